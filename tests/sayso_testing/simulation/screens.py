"""The cards of one run as people see them, kept up to date and put into the oracle's terms."""

from sayso.config.values import REQUESTER
from sayso.plans import references
from sayso.service.card_views import Status
from sayso.store.tables import Card, Run
from sayso_testing.simulation.record import Shown

TURNED_DOWN = (Status.DECLINED, Status.SENT_BACK, Status.EXPIRED, Status.REFUSED)
STOPPABLE = (Status.PREPARING, Status.WAITING, Status.APPROVED, Status.WITHDRAWN)


class Screens:
    def __init__(self, installation, bot, run_id, oracle):
        self._site, self._bot, self._run_id, self._oracle = installation, bot, run_id, oracle
        self.cards = {}
        """By id, each as it is now."""
        self.seen = []
        """Every state that a card has been in while it had buttons. Someone may still have it open."""
        self.accounts = {}
        """By proposal, the account that the requester had last connected when it was first shown."""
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
        listed = (line for line, step in self._steps_on(card).items() if _is_bad_news(step))
        return frozenset(listed).union(*(self._held_for[hold.ticket] for hold in card.holds))

    def _steps_on(self, card):
        """By line, the card's calls and its other steps. One with no arguments is known by its place."""
        listed = [step for step in card.others if not step.after and not step.key.startswith("earlier")]
        for number, item in by_number(card.items).items():
            listed += [item] * (item.status != Status.MOVED)
            listed += [step for step in card.others if step.after == number]
        current, lines = self._oracle.current, self._oracle.job.lines
        named = {step.arguments["line"] for step in listed if step.arguments}
        unnamed, found, last = sorted((current.attempted | current.steps) - named), {}, 0
        for step in listed:
            fits = (line for line in unnamed if line > last and lines[line - 1].tool == step.tool)
            if line := step.arguments["line"] if step.arguments else next(fits, None):
                found[last := line] = step
        return found

    def _check_it_shows_the_whole_job(self, card):
        current, shown = self._oracle.current, list(self._steps_on(card))
        assert shown == sorted(shown), "a card shows its steps out of order"
        assert current.attempted | current.to_come <= set(shown), "a card leaves out a step"

    def refresh(self, batch, *, everything=False):
        """Ids are random, so new cards are put in the job's order."""
        with self._site.db.read() as tx:
            run, ids = tx.get(Run, self._run_id), [card.id for card in tx.where(Card, run_id=self._run_id)]
        due = (
            id for id in ids if everything or id not in self.cards or _may_have_changed(self.cards[id], run)
        )
        for card in sorted(map(self._bot.cards.view, due), key=_lines):
            before, self.cards[card.card.id] = self.cards.get(card.card.id), card
            for item in card.items:
                self.accounts.setdefault(item.proposal.id, self._oracle.account)
            if card.waiting and (not before or _look(before) != _look(card)):
                self.seen.append(card)
                self._site.reached["a changed fact was asked about again"] += any(
                    "Payee" in (item.asked_again or "") for item in card.waiting
                )
                self._site.reached["a new sign-in was asked about again"] += any(
                    "signed in again" in (item.asked_again or "") for item in card.waiting
                )
            if card.items[0].proposal.batch == batch:
                self._note(card)
                if not before and card.items[0].proposal.version == 1:
                    self._check_it_shows_the_whole_job(card)

    def _note(self, card):
        current = self._oracle.current
        for item in card.items:
            current.asked_at.setdefault(line := item.arguments["line"], self._site.now)
            if not is_private(item):
                self._oracle.shown_to_others(as_shown(card, item))
            if item.status in TURNED_DOWN:
                current.doomed.setdefault(line, self._site.now)
            elif item.status == Status.WAITING and "was not kept" in (item.asked_again or ""):
                self._oracle.stands(as_shown(card, item).arguments)
            current.allowed.pop(line, None)
        for step in card.others:
            if step.kind == "allowed" and step.arguments and not step.status:
                current.allowed[step.arguments["line"]] = _as_read(card, step.arguments)
        for hold in card.holds:
            self._held_for.setdefault(hold.ticket, {*current.doomed, *current.setbacks})

    def check_they_tell_the_truth(self, batch):
        changes = [each.arguments for each in self._oracle.current.deliveries if each.changed_something]
        for _, item in self.items(batch):
            if item.status == Status.DONE:
                assert item.arguments in changes, "a card says done, and nothing was"
            elif item.status in (Status.FAILED, Status.WAITING, Status.CANCELLED, *TURNED_DOWN):
                assert item.arguments not in changes, f"a call ran, and is {item.status}"


def as_shown(card, item):
    return Shown(item.proposal.tool, _as_read(card, item.arguments), item.preview, dict(item.facts.shown))


def _as_read(card, arguments):
    lines = {each.proposal.asked_fingerprint: each.arguments["line"] for each in card.items}
    lines |= {each.key: each.arguments["line"] for each in card.others if each.arguments}
    # A card that withholds a step's arguments does not say which line it is. A job only uses the one before.
    before = arguments["line"] - 1
    return references.substitute(arguments, lambda each: f"‹{lines.get(each.source, before)}›")


def by_number(items):
    return {item.proposal.position: item for item in items}


def names(item, user):
    """Whether the card asks this person to decide the call."""
    return all(user in tally.approvers for tally in item.tallies)


def is_private(item):
    """Whether the card asks the requester alone."""
    return all(set(tally.approvers) == {REQUESTER} for tally in item.tallies)


def _is_bad_news(step):
    ended_badly = (*TURNED_DOWN, Status.FAILED, Status.UNKNOWN, Status.SKIPPED, Status.NOT_NEEDED)
    return step.status in ended_badly or getattr(step, "kind", None) in ("refused", "dropped")


def _may_have_changed(card, run):
    live = (*STOPPABLE, Status.RUNNING, Status.MOVED)
    return card.run.chain_length != run.chain_length and any(item.status in live for item in card.items)


def _look(card):
    return card.ticket, [item.unticked_by for item in card.items]


def _lines(card):
    return [item.arguments["line"] for item in card.items]
