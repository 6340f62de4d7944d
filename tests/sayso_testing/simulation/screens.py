"""The cards of one run as people see them, kept up to date and put into the oracle's terms."""

from sayso.plans import references
from sayso.service.card_views import Status
from sayso.store.tables import Card, Run
from sayso_testing.simulation.record import Shown

TURNED_DOWN = (Status.DECLINED, Status.EXPIRED, Status.REFUSED)
STOPPABLE = (Status.PREPARING, Status.WAITING, Status.APPROVED, Status.WITHDRAWN)


class Screens:
    def __init__(self, installation, bot, run_id, oracle):
        self._site, self._bot, self._run_id, self._oracle = installation, bot, run_id, oracle
        self.cards = {}
        """By id, each as it is now."""
        self.seen = []
        """Every state that a card has been in while it had buttons. Someone may still have it open."""
        self._held_for = {}
        """By the ticket of a hold, the lines that had gone wrong when it was posted."""

    @property
    def waiting(self):
        return [card for card in self.cards.values() if card.waiting]

    def items(self, batch):
        """Each with its card, and each in its last version on that card."""
        cards = self.cards.values()
        return [(card, item) for card in cards for item in card.items if item.proposal.batch == batch]

    def latest(self, item):
        """The same call as it stands now, which may be on another card."""
        versions = (each for _, each in self.items(item.proposal.batch))
        same = (each for each in versions if each.proposal.lineage == item.proposal.lineage)
        return max(same, key=lambda each: (each.status != Status.MOVED, each.proposal.version))

    def warnings_on(self, card):
        """The lines that the card, or a hold under it, says will not go through or have not."""
        return frozenset(self._oracle.current.doomed) | frozenset(self._oracle.current.setbacks)

    def refresh(self, batch, *, everything=False):
        """Ids are random, so new cards are put in the job's order."""
        with self._site.db.read() as tx:
            run, ids = tx.get(Run, self._run_id), [card.id for card in tx.where(Card, run_id=self._run_id)]
        due = (
            id for id in ids if everything or id not in self.cards or _may_have_changed(self.cards[id], run)
        )
        for card in sorted(map(self._bot.cards.view, due), key=_lines):
            before, self.cards[card.card.id] = self.cards.get(card.card.id), card
            if card.waiting and (not before or _look(before) != _look(card)):
                self.seen.append(card)
                self._site.reached["a changed fact was asked about again"] += any(
                    "Payee" in (item.asked_again or "") for item in card.waiting
                )
            for item in card.items:
                if item.proposal.batch == batch:
                    self._note(card, item)

    def _note(self, card, item):
        current, line = self._oracle.current, item.arguments["line"]
        current.asked_at.setdefault(line, self._site.now)
        _LINES[item.proposal.asked_fingerprint] = line
        if item.status in TURNED_DOWN:
            current.doomed.setdefault(line, self._site.now)
        elif item.status == Status.WAITING and "was not kept" in (item.asked_again or ""):
            self._oracle.stands(as_shown(card, item).arguments)

    def check_they_tell_the_truth(self, batch):
        changes = [each.arguments for each in self._oracle.current.deliveries if each.changed_something]
        for _, item in self.items(batch):
            if item.status == Status.DONE:
                assert item.arguments in changes, "a card says done, and nothing was"
            elif item.status in (Status.FAILED, Status.WAITING, Status.CANCELLED, *TURNED_DOWN):
                assert item.arguments not in changes, f"a call ran, and is {item.status}"


_LINES = {}
"""By key, the line of every step that a card has shown. A card does not show those of other approvers."""


def as_shown(card, item):
    _LINES.update({each.proposal.asked_fingerprint: each.arguments["line"] for each in card.items})
    _LINES.update({each.key: each.arguments["line"] for each in card.others if each.arguments})
    arguments = references.substitute(item.arguments, lambda reference: f"‹{_LINES[reference.source]}›")
    return Shown(item.proposal.tool, arguments, item.preview, dict(item.facts.shown))


def by_number(items):
    return {item.proposal.position: item for item in items}


def names(item, user):
    """Whether the card asks this person to decide the call."""
    return all(user in tally.approvers for tally in item.tallies)


def _may_have_changed(card, run):
    live = (*STOPPABLE, Status.RUNNING, Status.MOVED)
    return card.run.chain_length != run.chain_length and any(item.status in live for item in card.items)


def _look(card):
    return card.ticket, [item.unticked_by for item in card.items]


def _lines(card):
    return [item.arguments["line"] for item in card.items]
