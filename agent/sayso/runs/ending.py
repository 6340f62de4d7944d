"""The end of a run, whoever ends it."""

from sayso import notices
from sayso.approvals import closing
from sayso.gate.recording import abandon
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy.people import People
from sayso.runs import questions
from sayso.runs.core import Core
from sayso.store.ids import RUN_ID
from sayso.store.states import RunState
from sayso.store.transaction import NoSuchRow, Signal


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
    abandon(ledger, reason or "The run ended first.")
    closing.close_all(ledger)
    questions.close_all(ledger)
    ledger.change_run(
        f"run.{state}",
        actor=by,
        state=state,
        answer=None if answer is None else ledger.put(answer),
        reason=None if reason is None else ledger.put(reason),
        cancelled_by=by,
        ended_at=ledger.now,
        lease=None,
        lease_until=None,
        wake_at=None,
        stalled_since=None,
    )
    notices.post(ledger.tx, notices.Kind.ANSWER, run.id, run.id, notices.Priority.MESSAGE)
    notices.post(ledger.tx, notices.Kind.RUN, run.id, run.id, notices.Priority.MESSAGE)


def cancel_run(core: Core, run_id: str, user: str) -> str | None:
    """Returns why not, if refused."""
    missing = "There is no run with that id. `/sayso status` lists yours."
    if not RUN_ID.fullmatch(run_id):
        return missing
    try:
        with open_ledger(core.db, run_id) as ledger:
            people = People(ledger.tx, core.policy.config)
            if user != ledger.run.requester and not people.is_admin(user):
                refusal = "Only the person who started a run, or an admin, can cancel it."
            elif ledger.run.ended_at:
                refusal = f"That run has already ended ({ledger.run.state})."
            else:
                end_run(ledger, RunState.CANCELLED, reason=f"{people.name(user)} cancelled the run.", by=user)
                ledger.tx.signal(Signal.STOP, run_id)
                return None
            ledger.append("cancel.refused", {"reason": refusal}, actor=user)
            return refusal
    except NoSuchRow:
        return missing
