"""Approving and declining. Each click is one transaction under the run's lock, so racing clicks agree."""

from collections.abc import Collection

from sayso.approvals import closing, proposals, quorum
from sayso.audit.chain import record_global
from sayso.audit.ledger import Ledger, open_ledger
from sayso.outcomes import Code, Outcome
from sayso.policy import catalogue
from sayso.policy.judge import Judge
from sayso.policy.roster import said_to_them
from sayso.policy.rules import Policy
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Card, Proposal, Vote

MAX_REASON = 3000
UNKNOWN_CARD = "This request is not known here. It may belong to another installation of Sayso."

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
    """Vote on all that is open on the card, declining `unticked` proposals. Returns why not, if refused."""
    if not (card := find_card(db, ticket)):
        return refuse_click(db, ticket, user, UNKNOWN_CARD)
    with open_ledger(db, card.run_id) as ledger:
        closing.expire(ledger)
        listed = sorted(
            ledger.tx.where(Proposal, card_id=card.id), key=lambda each: (each.position, each.version)
        )
        refusal: str | None
        if not (undecided := [proposal for proposal in listed if proposal.state == ProposalState.OPEN]):
            refusal = why_closed(ledger, listed[-1])
        elif ticket != ticket_of(ledger.tx.get(Card, card.id)):
            refusal = "This card has changed since you saw it. Read it again, then decide."
        elif len(reason) > MAX_REASON:
            refusal = f"A reason can be at most {MAX_REASON:,} characters long."
        else:
            ballot = _Ballot(ledger, policy, user, reason.strip())
            refusals = [ballot.cast(each, approve=approve and each.id not in unticked) for each in undecided]
            refusal = refusals[0] if all(refusals) else None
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


class _Ballot:
    """One person's click, on each proposal that it covers."""

    def __init__(self, ledger: Ledger, policy: Policy, user: str, reason: str) -> None:
        self._ledger = ledger
        self._judge = Judge.of_run(ledger.tx, policy, ledger.run)
        self._tools = catalogue.published(ledger.tx)
        self._user = user
        self._reason = reason

    def cast(self, proposal: Proposal, *, approve: bool) -> str | None:
        ledger, roster = self._ledger, self._judge.roster
        requirements = quorum.present_requirements(
            ledger, self._judge, self._tools.get(proposal.tool), proposal
        )
        refusal: str | None
        if unfit := quorum.why_not_vote(roster, requirements, self._user, ledger.run.requester):
            refusal = f"You cannot decide this request: {said_to_them(unfit)}."
        else:
            refusal = self._approve(proposal) if approve else self._decline(proposal)
        if proposal.state == ProposalState.OPEN:
            quorum.recount(ledger, roster, proposal, requirements)
        if proposal.state != ProposalState.OPEN:
            ledger.wake()
        return refusal

    def _approve(self, proposal: Proposal) -> str | None:
        ledger = self._ledger
        if ledger.tx.where(Vote, proposal_id=proposal.id, voter=self._user, decision=Decision.APPROVE):
            return "You have already approved this request."
        record_vote(ledger, proposal, self._user, self._judge.roster.name(self._user), Decision.APPROVE)
        proposals.announce(ledger, proposal.card_id)
        return None

    def _decline(self, proposal: Proposal) -> str | None:
        name = self._judge.roster.name(self._user)
        record_vote(self._ledger, proposal, self._user, name, Decision.DECLINE, self._reason)
        message = f"{name} declined this call, so it did not run."
        why = Outcome.error(Code.DECLINED, f"{message} Reason: {self._reason}" if self._reason else message)
        closing.close(self._ledger, proposal, ProposalState.DECLINED, why, actor=self._user)
        return None
