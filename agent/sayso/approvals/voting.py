"""Approving and declining. Each click is one transaction under the run's lock, so racing clicks agree."""

from collections.abc import Collection, Sequence

from sayso.approvals import closing, proposals, quorum
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.outcomes import Code, Outcome
from sayso.policy import catalogue
from sayso.policy.judge import Judge
from sayso.policy.people import said_to_them
from sayso.policy.rules import Policy
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Card, Proposal, Vote

MAX_REASON = 3000
UNKNOWN_CARD = "This request is not known here. It may belong to another installation of Sayso."

_REPEATED = "You have already approved this request."
_TOO_LATE = {
    ProposalState.PREPARING: "Its dry run is still being computed. Try again in a moment.",
    ProposalState.EXPIRED: "This request has expired.",
    ProposalState.CANCELLED: "This request was closed, because its run has ended.",
    ProposalState.LAPSED: "This request is no longer needed.",
    ProposalState.WITHDRAWN: "This request was withdrawn. If it is still needed, there will be a new card.",
    ProposalState.REPLACED: "This request has been replaced by a newer version. Look at the card again.",
}


def ticket_of(card: Card) -> str:
    """What a card's buttons carry. It names exactly the proposals that the card showed."""
    return f"{card.id}.{card.revision}"


def find_card(db: Database, ticket: str) -> Card | None:
    with db.read() as tx:
        return tx.find(Card, ticket.partition(".")[0]) if ticket.isprintable() else None


def decide(
    db: Database,
    policy: Policy,
    ticket: str,
    user: str,
    *,
    approve: bool,
    reason: str = "",
    unticked: Collection[str] = (),
) -> str | None:
    """Vote on all that is open on the card, declining `unticked` proposals.

    Returns why not, if any of the click did not count.
    """
    if not (card := find_card(db, ticket)):
        return refuse_click(db, ticket, user, UNKNOWN_CARD)
    with open_ledger(db, card.run_id) as ledger:
        closing.expire(ledger)
        listed = proposals.on_card(ledger.tx, card.id)
        refusal: str | None
        if not any(proposal.state == ProposalState.OPEN for proposal in listed):
            reasons = {each.position: why_closed(ledger, each) for each in listed}
            refusal = _call_by_call(reasons) if len({*reasons.values()}) > 1 else reasons[listed[0].position]
        elif ticket != ticket_of(ledger.tx.get(Card, card.id)):
            refusal = "This card has changed since you saw it. Read it again, then decide."
        elif len(reason) > MAX_REASON:
            refusal = f"A reason can be at most {MAX_REASON:,} characters long."
        else:
            approved = {each.id for each in listed if approve and each.id not in unticked}
            refusal = _Ballot(ledger, policy, user, reason.strip()).cast(listed, approved)
        if refusal:
            record_refusal(ledger, card.id, user, refusal)
        return refusal


def refuse_click(db: Database, ticket: str, user: str, reason: str) -> str:
    """Audit a click that is turned down before it gets to `decide`, and return the reason."""
    if card := find_card(db, ticket):
        with open_ledger(db, card.run_id) as ledger:
            record_refusal(ledger, card.id, user, reason)
    else:
        record_global(db, "click.refused", {"card": None, "reason": reason}, actor=user)
    return reason


def record_refusal(ledger: Ledger, card_id: str, user: str, reason: str) -> None:
    ledger.append("click.refused", {"card": card_id, "reason": reason}, actor=user)


def record_vote(
    ledger: Ledger, proposal: Proposal, user: str, name: str, decision: Decision, reason: str = ""
) -> None:
    ledger.insert(
        Vote,
        f"vote.{decision}",
        actor=user,
        id=new_id("vote"),
        proposal_id=proposal.id,
        lineage=proposal.lineage,
        voter=user,
        name=name,
        decision=decision,
        reason=ledger.put(reason) if reason else None,
        at=ledger.now,
    )


def why_closed(ledger: Ledger, proposal: Proposal) -> str:
    if known := _TOO_LATE.get(ProposalState(proposal.state)):
        return known
    if proposal.state in (ProposalState.REFUSED, ProposalState.UNDELIVERABLE):
        return "This request is closed, and the call did not run."
    verb, decision = (
        ("declined", "decline") if proposal.state == ProposalState.DECLINED else ("approved", "approve")
    )
    names = [vote.name for vote in ledger.tx.where(Vote, proposal_id=proposal.id, decision=decision)]
    return f"This request was already {verb} by {' and '.join(names)}."


def _call_by_call(reasons: dict[int, str]) -> str:
    """`reasons` are by the calls' numbers on the card."""
    numbers: dict[str, list[str]] = {}
    for number, reason in reasons.items():
        numbers.setdefault(reason, []).append(str(number))
    return "\n".join(
        f"Call{'s' if len(each) > 1 else ''} {', '.join(each)}: {reason}" for reason, each in numbers.items()
    )


class _Ballot:
    """One person's click, on each proposal that it covers."""

    def __init__(self, ledger: Ledger, policy: Policy, user: str, reason: str) -> None:
        self._ledger = ledger
        self._judge = Judge.of_run(ledger.tx, policy, ledger.run)
        self._tools = catalogue.published(ledger.tx)
        self._user = user
        self._reason = reason

    def cast(self, listed: Sequence[Proposal], approved: Collection[str]) -> str | None:
        """Approve the open proposals with these ids, and decline the other open ones."""
        refusals: dict[int, str | None] = {}
        too_late: dict[int, str] = {}
        for each in listed:
            if each.state == ProposalState.OPEN:
                refusals[each.position] = self._vote(each, approve=each.id in approved)
            elif each.state in (ProposalState.APPROVED, ProposalState.USED) and each.id not in approved:
                too_late[each.position] = why_closed(self._ledger, each)
        if all(refusals.values()):
            return next(iter(refusals.values()))
        # An approval that they gave earlier still stands, so nothing of the click is lost there.
        missed = too_late | {number: why for number, why in refusals.items() if why and why != _REPEATED}
        if not missed:
            return None
        covered = len(refusals) + len(too_late)
        return f"Your click counted for {covered - len(missed)} of {covered} calls.\n{_call_by_call(missed)}"

    def _vote(self, proposal: Proposal, *, approve: bool) -> str | None:
        ledger, people = self._ledger, self._judge.people
        requirements = quorum.present_requirements(
            ledger, self._judge, self._tools.get(proposal.tool), proposal
        )
        refusal: str | None
        if unfit := quorum.why_not_vote(people, requirements, self._user, ledger.run.requester):
            refusal = f"You cannot decide this request: {said_to_them(unfit)}."
        else:
            refusal = self._approve(proposal) if approve else self._decline(proposal)
        if proposal.state == ProposalState.OPEN:
            quorum.recount(ledger, people, proposal, requirements)
        if proposal.state != ProposalState.OPEN:
            ledger.wake()
        return refusal

    def _approve(self, proposal: Proposal) -> str | None:
        ledger = self._ledger
        if ledger.tx.where(Vote, proposal_id=proposal.id, voter=self._user, decision=Decision.APPROVE):
            return _REPEATED
        record_vote(ledger, proposal, self._user, self._judge.people.name(self._user), Decision.APPROVE)
        proposals.announce(ledger, proposal.card_id)
        return None

    def _decline(self, proposal: Proposal) -> str | None:
        name = self._judge.people.name(self._user)
        record_vote(self._ledger, proposal, self._user, name, Decision.DECLINE, self._reason)
        message = f"{name} declined this call, so it did not run."
        why = Outcome.error(Code.DECLINED, f"{message} Reason: {self._reason}" if self._reason else message)
        closing.close(self._ledger, proposal, ProposalState.DECLINED, why, actor=self._user)
        return None
