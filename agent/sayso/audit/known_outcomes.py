"""What is now known of a call, which may be more than its caller was told."""

import sqlalchemy as sa

from sayso.base.outcomes import RAN, Code
from sayso.store.states import Resolution
from sayso.store.tables import Call, calls
from sayso.store.transaction import Transaction, among

_MAY_HAVE_RUN = (*RAN, Code.OUTCOME_UNKNOWN, Code.PENDING)
FOUND = {Resolution.HAPPENED: Code.OK, Resolution.DID_NOT_HAPPEN: Code.TOOL_FAILED}
"""The outcome that a person's finding stands for."""
KNOWN_OUTCOME = sa.func.coalesce(
    calls.c.late_outcome,
    sa.case(*((among(calls.c.resolution, [how]), sa.literal_column(f"'{FOUND[how]}'")) for how in FOUND)),
    calls.c.outcome,
)
"""`known_outcome`, in SQL, with no parameters."""
MAY_HAVE_RUN = calls.c.executed_at.is_not(None) & KNOWN_OUTCOME.in_(_MAY_HAVE_RUN)
"""`may_have_run`, in SQL."""


def known_outcome(call: Call) -> Code:
    """The call's outcome as now known. A late result from the tool outranks what a person found."""
    return call.late_outcome or (FOUND[call.resolution] if call.resolution else call.outcome)


def may_have_run(call: Call) -> bool:
    """Also true while it is running."""
    return bool(call.executed_at) and known_outcome(call) in _MAY_HAVE_RUN


def changes_of(tx: Transaction, run_id: str) -> list[Call]:
    """The run's writes that ran or may have, the latest first."""
    writes = tx.where(Call, run_id=run_id, scope="write", rehearsal=False)
    return sorted(filter(may_have_run, writes), key=lambda call: call.id.order, reverse=True)


def undoing(tx: Transaction, call_id: str) -> Call | None:
    """The call that has undone this one, may have, or is doing so. There is never a second."""
    return next(filter(may_have_run, tx.where(Call, undoes=call_id)), None)
