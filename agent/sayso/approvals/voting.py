"""Approving and declining. Each click is one transaction under the run's lock, so racing clicks agree."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sayso.approvals import lifecycle, proposals, sweeps
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People, said_to_them
from sayso.policy.rules import Requirement
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.notices import Kind
from sayso.store.states import Decision, EventKind, ProposalState
from sayso.store.tables import Card, Draft, Hold, Proposal, Vote
from sayso.store.transaction import Transaction

MAX_REASON = 3000
UNKNOWN_CARD = Refused(
    Cause.NOT_FOUND, "This request is not known here. It may belong to another installation of Sayso."
)

_STALE = Refused(Cause.STALE, "This card has changed since you saw it. Read it again, then decide.")
_REPEATED = Refused(Cause.REPEATED, "You have already approved this request.")
_NOTHING_TO_RENEW = Refused(
    Cause.NOT_ALLOWED,
    "Carry on only renews the approvals that this hold paused, and yours is not among them. "
    "Read the call on its card, and decide there.",
)
_OWN_EDIT = Refused(Cause.NOT_ALLOWED, "You edited this call, so someone else must approve it.")
_NOT_OPEN = {
    ProposalState.PREPARING: (Cause.UNAVAILABLE, "It is still being prepared. Try again in a moment."),
    ProposalState.EXPIRED: (Cause.TOO_LATE, "This request has expired."),
    ProposalState.CANCELLED: (Cause.TOO_LATE, "This request was closed, because its run has ended."),
    ProposalState.LAPSED: (Cause.TOO_LATE, "This request is no longer needed."),
    ProposalState.WITHDRAWN: (
        Cause.TOO_LATE,
        "This request was withdrawn. If it is still needed, there will be a new card.",
    ),
    ProposalState.REPLACED: (
        Cause.STALE,
        "This request has been replaced by a newer version. Look at the card again.",
    ),
}


@dataclass(frozen=True)
class Click:
    ticket: str
    user: str
    approve: bool
    reason: str = ""
    unticked: Collection[int] = ()
    """The numbers of the calls to decline, besides those that the person unticked earlier."""
    key: str | None = None
    """A click that is handled again with the same key is counted once."""
    carry_on: Literal["once", "always"] | None = None
    """Set for a click on a hold's message. With "always", those tools may fail again with no new hold."""


@dataclass
class Counted:
    """What a click did, by the calls' numbers on the card."""

    approved: list[int] = field(default_factory=list)
    declined: list[int] = field(default_factory=list)
    missed: dict[int, Refused] = field(default_factory=dict)


def ticket_of(card: Card) -> str:
    """What a card's buttons carry. It names exactly the proposals that the card showed."""
    return f"{card.id}.{card.revision}"


def ticket_of_hold(hold: Hold) -> str:
    """What the buttons of a hold's message carry: its card's ticket, as the hold left that card."""
    return f"{hold.card_id}.{hold.revision}"


def find_card(db: Database, ticket: str) -> Card | None:
    with db.read() as tx:
        return tx.find(Card, ticket.partition(".")[0]) if ticket.isprintable() else None


def decide(db: Database, in_force: PolicyInForce, click: Click) -> Counted | Refused:
    """Vote on all that is open on the card."""
    if not (card := find_card(db, click.ticket)):
        return refuse_click(db, click.ticket, click.user, UNKNOWN_CARD)

    def count(assessor: Assessor) -> Counted | Refused:
        ledger = assessor.ledger
        if counted := _counted_before(ledger, click):
            return counted
        sweeps.expire(ledger)
        draft = draft_of(ledger.tx, card.run_id, click.user)
        result = _Ballot(assessor, card.id, click).cast(draft)
        if isinstance(result, Refused):
            record_refusal(ledger, card.id, click.user, result.reason)
        elif result.missed:
            record_refusal(ledger, card.id, click.user, call_by_call(result.missed))
        if click.reason:
            _keep_reason(ledger, click.user, click.reason if isinstance(result, Refused) else "")
        return result

    return assessing(db, in_force, card.run_id, count)


def draft_of(tx: Transaction, run_id: str, user: str) -> Draft:
    return tx.first(Draft, run_id=run_id, user=user) or Draft(run_id=run_id, user=user)


def refuse_click(db: Database, ticket: str, user: str, refused: Refused, reason: str = "") -> Refused:
    """Audit a click that is turned down before it gets to `decide`. A decline's `reason` is kept."""
    if card := find_card(db, ticket):
        with open_ledger(db, card.run_id) as ledger:
            record_refusal(ledger, card.id, user, refused.reason)
            if reason:
                _keep_reason(ledger, user, reason)
    else:
        record_global(db, EventKind.CLICK_REFUSED, {"card": None, "reason": refused.reason}, actor=user)
    return refused


def record_refusal(ledger: Ledger, card_id: str, user: str, reason: str) -> None:
    ledger.append(EventKind.CLICK_REFUSED, {"card": card_id, "reason": reason}, actor=user)


def record_vote(
    assessor: Assessor,
    proposal: Proposal,
    user: str,
    decision: Decision,
    reason: str = "",
    key: str | None = None,
    despite: list[str] | None = None,
) -> None:
    ledger = assessor.ledger
    vote = Vote(
        id=new_id("vote"),
        run_id=ledger.run.id,
        proposal_id=proposal.id,
        lineage=proposal.lineage,
        voter=user,
        name=assessor.people.name(user),
        decision=decision,
        reason=ledger.put(reason) if reason else None,
        at=ledger.now,
        click=key,
        despite=despite,
    )
    ledger.insert(vote, EventKind(f"vote.{decision}"), actor=user)
    ledger.notify(Kind.CARD, proposal.card_id)


def ask_again_after(ledger: Ledger, changed: Proposal, shown: Iterable[Proposal], how: str) -> None:
    """Void the approvals of the calls after `changed`: they assumed that it would run as it was shown."""
    for later in shown:
        follows = later.position > changed.position and later.state in Move.REOPEN.sources
        if follows and (votes := proposals.approvals(ledger.tx, later)):
            lifecycle.void(ledger, votes, later.card_id)
            why = f"Call {changed.position} was {how} after this had been approved."
            lifecycle.move(ledger, later, Move.REOPEN, why)


def why_not_vote(people: People, needed: Iterable[Requirement], user: str, requester: str) -> str | None:
    reasons = [people.why_not_approve(requirement.voters, user, requester) for requirement in needed]
    return reasons[0] if reasons and all(reasons) else None


def may_approve(people: People, needed: Iterable[Requirement], user: str, requester: str) -> bool:
    """False too for a person who edited the call and may not approve their own edit. They may decline."""
    return any(
        user not in each.barred and not people.why_not_approve(each.voters, user, requester)
        for each in needed
    )


def why_closed(tx: Transaction, proposal: Proposal) -> Refused:
    if known := _NOT_OPEN.get(proposal.state):
        return Refused(*known)
    if proposal.state == ProposalState.DECLINED:
        verb, votes = "declined", tx.where(Vote, proposal_id=proposal.id, decision=Decision.DECLINE)
    elif proposal.state in (ProposalState.APPROVED, ProposalState.USED):
        verb, votes = "approved", proposals.approvals(tx, proposal)
    else:
        return Refused(Cause.TOO_LATE, "This request is closed, and the call did not run.")
    names = " and ".join(vote.name for vote in sorted(votes, key=lambda vote: vote.at))
    return Refused(Cause.TOO_LATE, f"This request was already {verb} by {names}.")


def call_by_call(refusals: Mapping[int, Refused]) -> str:
    """`refusals` are by the calls' numbers on the card."""
    numbers: dict[str, list[str]] = {}
    for number, refused in sorted(refusals.items()):
        numbers.setdefault(refused.reason, []).append(str(number))
    return "\n".join(
        f"Call{'s' if len(each) > 1 else ''} {', '.join(each)}: {reason}" for reason, each in numbers.items()
    )


def _keep_reason(ledger: Ledger, user: str, reason: str) -> None:
    draft = draft_of(ledger.tx, ledger.run.id, user)
    draft.reason = ledger.put(reason[:MAX_REASON]) if reason and not ledger.run.erased_at else None
    ledger.tx.upsert(draft)


def _counted_before(ledger: Ledger, click: Click) -> Counted | None:
    if not click.key or not (votes := ledger.tx.where(Vote, run_id=ledger.run.id, click=click.key)):
        return None
    counted = Counted()
    numbered = [(ledger.tx.get(Proposal, vote.proposal_id).position, vote.decision) for vote in votes]
    for number, decision in sorted(numbered):
        (counted.approved if decision == Decision.APPROVE else counted.declined).append(number)
    return counted


class _Ballot:
    """One person's click, on each proposal that it covers."""

    def __init__(self, assessor: Assessor, card_id: str, click: Click) -> None:
        self._assessor = assessor
        self._ledger = assessor.ledger
        self._card_id = card_id
        self._click = click
        self._shown = proposals.on_card(self._ledger.tx, card_id)
        self._holds = self._ledger.tx.where(Hold, card_id=card_id)
        self._counted = Counted()

    def cast(self, draft: Draft) -> Counted | Refused:
        if refused := self._why_not_now():
            return refused
        click, counted = self._click, self._counted
        # A card of one call has no box to tick again, and its Approve can mean nothing else.
        drafted = set(draft.unticked) if len(self._shown) > 1 else set()
        unwanted = {
            each.position: each
            for each in self._shown
            if not click.approve or each.position in click.unticked or each.lineage in drafted
        }
        unwanted |= self._referencing(unwanted) if unwanted else {}
        # Chosen first: a call that a decline reopens had no box to tick, so this click cannot confirm it.
        wanted = [each for each in self._open() if each.position not in unwanted]
        self._decline_open(unwanted.values())
        if counted.declined:
            ask_again_after(self._ledger, unwanted[min(counted.declined)], self._shown, "declined")
            self._decline_open(unwanted.values())  # Approved ones that have just been reopened.
            counted.declined.sort()
        # Say which declines came too late. Calls approved before the last hold were not on offer to decline.
        held_at = max((hold.at for hold in self._holds), default=0)
        for each in unwanted.values():
            is_approved = each.state in (ProposalState.APPROVED, ProposalState.USED)
            if is_approved and (each.decided_at or 0) >= held_at:
                counted.missed[each.position] = why_closed(self._ledger.tx, each)
        for each in filter(self._may_vote, wanted):
            self._approve(each)
        if counted.approved or counted.declined:
            return counted
        return _as_one(counted.missed) if counted.missed else _REPEATED

    def _referencing(self, numbers: Collection[int]) -> dict[int, Proposal]:
        """By number, the calls that cannot run without these."""
        listed = ((each, each.templated and self._ledger.value(each.arguments)) for each in self._shown)
        found = proposals.referencing(listed, numbers)
        return {each.position: each for each in self._shown if each.position in found}

    def _why_not_now(self) -> Refused | None:
        tx = self._ledger.tx
        if fault := self._assessor.policy.fault:
            return Refused(Cause.UNAVAILABLE, fault)
        # If the rules have changed and no sweep has been by, this revises the card.
        for each in self._open():
            self._assessor.recount(each)
        if not self._open():
            return _as_one({each.position: why_closed(tx, each) for each in self._shown} or {0: _STALE})
        if self._click.ticket != ticket_of(tx.get(Card, self._card_id)):
            return _STALE
        if len(self._click.reason) > MAX_REASON:
            return Refused(Cause.LIMIT, f"A reason can be at most {MAX_REASON:,} characters long.")
        return None

    def _open(self) -> Sequence[Proposal]:
        return [each for each in self._shown if each.state == ProposalState.OPEN]

    def _may_vote(self, proposal: Proposal) -> bool:
        people, requester = self._assessor.people, self._ledger.run.requester
        if unfit := why_not_vote(people, proposals.requirements(proposal), self._click.user, requester):
            refused = Refused(Cause.NOT_ALLOWED, f"You cannot decide this request: {said_to_them(unfit)}.")
            self._counted.missed[proposal.position] = refused
        return not unfit

    def _is_barred(self, proposal: Proposal) -> bool:
        people, user = self._assessor.people, self._click.user
        return not may_approve(people, proposals.requirements(proposal), user, self._ledger.run.requester)

    def _approve(self, proposal: Proposal) -> None:
        click = self._click
        if self._is_barred(proposal):
            self._counted.missed[proposal.position] = _OWN_EDIT
        elif all(vote.voter != click.user for vote in proposals.approvals(self._ledger.tx, proposal)):
            if (despite := self._carried_on(proposal) if click.carry_on else []) is None:
                self._counted.missed[proposal.position] = _NOTHING_TO_RENEW
                return
            record_vote(
                self._assessor, proposal, click.user, Decision.APPROVE, "", click.key, despite or None
            )
            self._assessor.recount(proposal)
            self._counted.approved.append(proposal.position)

    def _carried_on(self, proposal: Proposal) -> list[str] | None:
        """The tools whose failures will not void this approval again.

        None unless the hold voided an approval by this person. If an edit or a decline did, they must read
        the card, since the hold's message shows neither.
        """
        click = self._click
        hold = next((each for each in self._holds if click.ticket == ticket_of_hold(each)), None)
        for vote in self._ledger.tx.where(Vote, proposal_id=proposal.id, voter=click.user):
            if hold and vote.id in hold.voided:
                return sorted({*(hold.tools if click.carry_on == "always" else ()), *(vote.despite or ())})
        return None

    def _decline_open(self, unwanted: Iterable[Proposal]) -> None:
        for each in unwanted:
            if each.state == ProposalState.OPEN and self._may_vote(each):
                self._decline(each)

    def _decline(self, proposal: Proposal) -> None:
        user, reason = self._click.user, self._click.reason.strip()
        record_vote(self._assessor, proposal, user, Decision.DECLINE, reason, self._click.key)
        why = f"{self._assessor.people.name(user)} declined this call, so it did not run."
        why += f" Reason: {reason}" if reason else ""
        lifecycle.move(self._ledger, proposal, Move.DECLINE, why, Code.DECLINED, actor=user)
        self._counted.declined.append(proposal.position)


def _as_one(refusals: Mapping[int, Refused]) -> Refused:
    first, *others = dict.fromkeys(refusals.values())
    return Refused(first.code, call_by_call(refusals)) if others else first
