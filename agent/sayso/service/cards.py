"""Finding and reading approval cards, and deciding and editing the calls on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.approvals import editing, lifecycle, sweeps, unticks, voting
from sayso.approvals.audience import Audience, Viewer
from sayso.approvals.lifecycle import Move
from sayso.approvals.proposals import requirements, versions
from sayso.approvals.voting import MAX_REASON, UNKNOWN_CARD, Click, Counted, call_by_call
from sayso.audit.secrets import mask_of
from sayso.base.outcomes import Code
from sayso.base.refusals import Refused
from sayso.ledger.ledger import open_ledger
from sayso.policy import seats
from sayso.policy.rules import Requirement
from sayso.runs import questions
from sayso.runs.core import Core
from sayso.runs.questions import Answer
from sayso.service.card_reading.card import view_card
from sayso.service.card_reading.masking import masked
from sayso.service.card_reading.related import related_cards
from sayso.service.card_views import CardView, Related
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Card, Proposal, Script, Vote, proposals, runs, votes

__all__ = ["MAX_REASON", "UNKNOWN_CARD", "Access", "Cards", "Click", "Counted", "FailedEdit", "call_by_call"]


@dataclass(frozen=True)
class Access:
    """What to offer one person. A vote or an edit is checked again when it is made."""

    read: bool
    decide: bool
    edit: bool


@dataclass(frozen=True)
class FailedEdit:
    editor: str
    tool: str
    cause: str
    """A phrase, such as "its dry run failed"."""
    why: str
    """What its dry run or the rules said."""
    card_id: str
    """The card that shows the call as it now stands."""


class Cards:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    # Showing

    def view(self, card_id: str) -> CardView:
        """Raises LookupError if there is no such card."""
        with self._db.snapshot() as tx:
            return masked(tx, view_card(tx, self._core.people(tx), self._core.in_force.read(tx), card_id))

    def unmasked(self, view: CardView) -> CardView:
        """The card with its secret arguments, for the private window of someone who may decide or edit it."""
        if not view.has_secrets:
            return view
        with self._db.snapshot() as tx:
            return view_card(tx, self._core.people(tx), self._core.in_force.read(tx), view.card.id)

    def of_ticket(self, ticket: str) -> CardView | None:
        """The card as it is now. A ticket, which buttons carry, is a card's id and a revision of any age."""
        card = voting.find_card(self._db, ticket)
        return self.view(card.id) if card else None

    def of_proposal(self, proposal_id: str) -> CardView | None:
        with self._db.read() as tx:
            proposal = tx.find(Proposal, proposal_id) if proposal_id.isprintable() else None
        return self.view(proposal.card_id) if proposal else None

    def reassessed(self, view: CardView) -> CardView:
        """The card under the policy now in force, which the sweeper may not have applied to it yet."""
        sweeps.recount_run(self._db, self._core.in_force, view.run.id)
        return self.view(view.card.id)

    def related(self, card_id: str) -> Related:
        with self._db.snapshot() as tx:
            return related_cards(tx, card_id)

    def access_to(self, view: CardView, user: str) -> Access:
        requester = view.run.requester
        with self._db.read() as tx:
            people = self._core.people(tx)
            asked = [tally.requirement for item in view.items for tally in item.tallies]
            decide = bool(asked) and not seats.why_not_vote(people, asked, user, requester)
            own = user == requester and not people.why_not_start(user)
            audits = people.may_audit(user)
        return Access(read=decide or own or audits, decide=decide, edit=decide or own)

    def waiting_for(self, user: str) -> list[str]:
        """The ids of the cards that this person may approve and has not, the most urgent first."""
        approved = sa.exists().where(
            votes.c.proposal_id == proposals.c.id, votes.c.voter == user, votes.c.void.is_(None)
        )
        undecided = (
            sa.select(proposals.c.card_id, proposals.c.requirements, runs.c.requester)
            .join(runs, runs.c.id == proposals.c.run_id)
            .where(proposals.c.state == ProposalState.OPEN, ~approved)
            .order_by(proposals.c.expires_at, proposals.c.card_id)
        )
        found: dict[str, None] = {}
        with self._db.read() as tx:
            people = self._core.people(tx)
            judged = None
            for row in tx.execute(undecided).all():
                card_id, stored, requester = row
                if card_id in found or row == judged:  # The calls of a long card are mostly alike.
                    continue
                judged, needed = row, [Requirement.model_validate(each) for each in stored]
                if not seats.why_not_vote(people, needed, user, requester):
                    found[card_id] = None
        return list(found)

    def unsettled_of(self, run_id: str) -> list[str]:
        """The ids of the run's cards with calls that may yet run, the oldest first."""
        with self._db.read() as tx:
            found = [each for state in UNUSED for each in tx.where(Proposal, run_id=run_id, state=state)]
        return list(dict.fromkeys(each.card_id for each in sorted(found, key=lambda each: each.created_at)))

    def script_of(self, view: CardView) -> str | None:
        """The source of the card's script, unless it could hold values that only other approvers may see."""
        own = view.items[0].proposal
        with self._db.read() as tx:
            script, asked = tx.find(Script, own.batch), tx.where(Proposal, run_id=own.run_id, position=1)
            audience, readers = Audience(tx, view.run), Viewer.of_cards(item.proposal for item in view.items)
            # A script also has the text of calls with no card, which belongs in the run's thread.
            is_shared = audience.includes(readers, None) and all(
                audience.includes(readers, each.lineage) for each in asked
            )
            source = tx.payload(own.run_id, script.source) if script and is_shared else None
            return mask_of(tx, own.run_id).over(source)

    def channels_of(self, run_id: str) -> list[str]:
        """The channels, besides the run's thread, in which its cards wait. A member's id is their DM."""
        with self._db.read() as tx:
            waiting = tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN)
        return sorted({at for each in waiting for need in requirements(each) for at in need.places if at})

    def view_failed_edit(self, proposal_id: str) -> FailedEdit:
        with self._db.read() as tx:
            edited = tx.get(Proposal, proposal_id)
            standing = versions(tx, edited.lineage)[-1]
            why = mask_of(tx, edited.run_id).over(tx.payload(edited.run_id, edited.refusal) or "")
            cause = editing.why_undone(edited.refusal_code)
            return FailedEdit(edited.edited_by or "", edited.tool, cause, why, standing.card_id)

    # Deciding

    def decide(self, click: Click) -> Counted | Refused:
        return voting.decide(self._db, self._core.in_force, click)

    def correct(
        self, view: CardView, reply: Answer, *, private: bool
    ) -> tuple[Counted | Refused, tuple[str, ...]]:
        """Ask for changes in a message. Also returns what the person should know of their files."""
        return questions.correct(self._core, view.run.id, view.ticket, reply, private=private)

    def has_counted(self, run_ids: list[str], key: str) -> bool:
        """Whether the click or the message with this key has cast a vote in one of these runs."""
        with self._db.read() as tx:
            return any(tx.exists(Vote, run_id=run_id, click=key) for run_id in run_ids)

    def edit(self, proposal_id: str, user: str, arguments: str) -> Refused | None:
        """Replace a waiting call's arguments. `arguments` is the whole new object, as JSON text."""
        return editing.edit(self._db, self._core.in_force, proposal_id, user, arguments)

    def refuse_click(self, ticket: str, user: str, refused: Refused) -> Refused:
        """Audit a click that the caller turned down before `decide`."""
        return voting.refuse_click(self._db, ticket, user, refused)

    def set_ticks(self, ticket: str, user: str, ticks: Mapping[int, bool]) -> Counted:
        """Store a person's checkboxes, by call number. Unticking an approved call declines it."""
        return voting.set_ticks(self._db, self._core.in_force, ticket, user, ticks)

    def kept_reason(self, view: CardView, user: str) -> str:
        """What the person wrote with a decline that did not count."""
        with self._db.read() as tx:
            return tx.payload(view.run.id, unticks.draft_of(tx, view.run.id, user).reason) or ""

    def mark_undeliverable(self, card_id: str, cause: str) -> None:
        """Slack will never take this card. `cause` is a phrase such as "the bot is not in the channel"."""
        why = f"The request for approval could not be posted: {cause}. The call did not run."
        with self._db.read() as tx:
            run_id = tx.get(Card, card_id).run_id
        with open_ledger(self._db, run_id) as ledger:
            lifecycle.move_all(
                ledger, ledger.tx.where(Proposal, card_id=card_id), Move.BOUNCE, why, Code.UNDELIVERABLE
            )
