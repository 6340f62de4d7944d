"""The end of a run, whoever ends it."""

from sayso.approvals import lifecycle
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code
from sayso.gate.finish import abandon
from sayso.ledger.ledger import Ledger
from sayso.runs import questions
from sayso.store.notices import Kind
from sayso.store.states import EventKind, RunState
from sayso.store.tables import Call, File, Proposal
from sayso.store.transaction import Signal

_ENDED = "The run ended first."


def end_run(
    ledger: Ledger,
    state: RunState,
    *,
    answer: str | None = None,
    reason: str | None = None,
    by: str | None = None,
) -> None:
    """Nothing of the run is left pending, open or executing afterwards."""
    run = ledger.run
    abandon(ledger, reason or _ENDED)
    if run.approvals:
        lifecycle.move_all(
            ledger, ledger.tx.where(Proposal, run_id=run.id), Move.CANCEL, _ENDED, Code.CANCELLED
        )
    questions.close_all(ledger)
    with ledger.changing(run, EventKind(f"run.{state}"), actor=by):
        run.state, run.cancelled_by, run.ended_at = state, by, ledger.now
        run.answer = None if answer is None else ledger.put(answer)
        run.reason = None if reason is None else ledger.put(reason)
        run.lease = run.lease_until = run.wake_at = run.stalled_since = None
    if run.quiet and (state != RunState.DONE or answer or _left_a_trace(ledger)):
        run.quiet = None
    ledger.notify(Kind.ANSWER, run.id)
    ledger.notify(Kind.RUN, run.id)
    if run.token:
        ledger.tx.signal(Signal.ENDED, run.id)


def _left_a_trace(ledger: Ledger) -> bool:
    """Whether it saved a file, or had a call that failed or was refused."""
    calls = ledger.tx.where(Call, run_id=ledger.run.id)
    return any(call.outcome != Code.OK for call in calls) or ledger.tx.exists(File, run_id=ledger.run.id)
