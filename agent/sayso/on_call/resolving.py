"""Closing an unknown outcome with what a person found. The finding is recorded, and no tool runs."""

import sqlalchemy as sa

from sayso.base.outcomes import RAN, Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.ledger import Ledger
from sayso.policy.people import People
from sayso.store.notices import Kind
from sayso.store.states import EventKind, Resolution
from sayso.store.tables import Call, calls

STILL_UNKNOWN = sa.and_(
    calls.c.outcome == Code.OUTCOME_UNKNOWN, calls.c.resolution.is_(None), calls.c.late_outcome.is_(None)
)
FINDINGS = {Resolution.HAPPENED: "it happened", Resolution.DID_NOT_HAPPEN: "it did not happen"}


def resolve(ledger: Ledger, call: Call, user: str, found: Resolution) -> None:
    with ledger.changing(call, EventKind.CALL_RESOLVED, actor=user):
        call.resolution, call.resolved_by, call.resolved_at = found, user, ledger.now
    ledger.notify(Kind.UNKNOWN, call.id)
    ledger.notify(Kind.RUN, call.run_id)


def already_known(people: People, call: Call) -> Refused | None:
    """The refusal to give if a person, or the tool itself, has already said how the call ended."""
    if call.resolution and call.resolved_by:
        said = f"{people.name(call.resolved_by)} has already said that {FINDINGS[call.resolution]}."
        return Refused(Cause.TOO_LATE, said)
    if call.late_outcome:
        ending = "ran" if call.late_outcome in RAN else "did not run"
        return Refused(Cause.TOO_LATE, f"The tool has since answered: the call {ending}.")
    return None
