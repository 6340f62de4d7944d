"""Closing an unknown outcome with what a person found. It is recorded, and runs nothing."""

import sqlalchemy as sa

from sayso.approvals import proposals, voting
from sayso.base.outcomes import RAN, Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.ledger import open_ledger
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.store.database import Database
from sayso.store.notices import Kind
from sayso.store.states import EventKind, Resolution
from sayso.store.tables import Call, calls
from sayso.store.transaction import Transaction

STILL_UNKNOWN = sa.and_(
    calls.c.outcome == Code.OUTCOME_UNKNOWN, calls.c.resolution.is_(None), calls.c.late_outcome.is_(None)
)
FINDINGS = {Resolution.HAPPENED: "it happened", Resolution.DID_NOT_HAPPEN: "it did not happen"}


def known_outcome(call: Call) -> Code:
    """The best that is known by now. The tool's own late word comes before a person's."""
    found = {Resolution.HAPPENED: Code.OK, Resolution.DID_NOT_HAPPEN: Code.TOOL_FAILED}
    return call.late_outcome or (found[call.resolution] if call.resolution else call.outcome)


def resolve(
    db: Database, in_force: PolicyInForce, call_id: str, user: str, found: Resolution
) -> Refused | None:
    with db.read() as tx:
        known = tx.find(Call, call_id) if call_id.isprintable() else None
    if not known or known.outcome != Code.OUTCOME_UNKNOWN:
        return voting.refuse_click(db, "", user, voting.UNKNOWN_CARD)
    with open_ledger(db, known.run_id) as ledger:
        call = ledger.tx.get(Call, call_id)
        people = in_force.people(ledger.tx)
        if (call.resolved_by, call.resolution) == (user, found):
            return None  # The same click, twice.
        if refused := _why_not(ledger.tx, people, call, user):
            ledger.append(EventKind.CLICK_REFUSED, {"call": call.id, "reason": refused.reason}, actor=user)
            return refused
        with ledger.changing(call, EventKind.CALL_RESOLVED, actor=user):
            call.resolution, call.resolved_by, call.resolved_at = found, user, ledger.now
        ledger.notify(Kind.UNKNOWN, call.id)
        ledger.notify(Kind.RUN, call.run_id)
        if proposal := proposals.latest(ledger.tx, call.lineage):
            ledger.notify(Kind.CARD, proposal.card_id)
    return None


def open_for(db: Database, in_force: PolicyInForce, user: str) -> list[str]:
    """The ids of the calls whose outcome this person may settle, the latest first."""
    with db.read() as tx:
        people = in_force.people(tx)
        found = tx.select(Call, sa.select(calls).where(STILL_UNKNOWN).order_by(calls.c.requested_at.desc()))
        return [call.id for call in found if not _why_not(tx, people, call, user)]


def _why_not(tx: Transaction, people: People, call: Call, user: str) -> Refused | None:
    if not people.is_admin(user):
        proposal = proposals.latest(tx, call.lineage)
        needed = proposals.requirements(proposal) if proposal else []
        if not proposal or voting.why_not_vote(people, needed, user, call.requester):
            return Refused(
                Cause.NOT_ALLOWED, "Only this call's approvers, or an admin, can say how it ended."
            )
    if call.resolution and call.resolved_by:
        said = f"{people.name(call.resolved_by)} has already said that {FINDINGS[call.resolution]}."
        return Refused(Cause.TOO_LATE, said)
    if call.late_outcome:
        ending = "ran" if call.late_outcome in RAN else "did not run"
        return Refused(Cause.TOO_LATE, f"The tool has since answered: the call {ending}.")
    return None
