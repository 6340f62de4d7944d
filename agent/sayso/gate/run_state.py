"""Recording that a run waits. It is apart from `gate` so that the bot can import it and load no tool."""

from sayso.ledger.ledger import Ledger
from sayso.requests import Wait
from sayso.store.notices import Kind
from sayso.store.states import EventKind, RunState


def set_waiting(ledger: Ledger, waiting: bool) -> None:
    """Call this in the transaction that looked for a decision, so that no wake-up falls between the two."""
    run = ledger.run
    run.wake_at = None
    if waiting:
        run.stalled_since = run.retrying_since = run.given_up_at = None
    if run.state != (state := RunState.WAITING if waiting else RunState.RUNNING):
        ledger.notify(Kind.PROGRESS if run.state == RunState.QUEUED else Kind.RUN, run.id)
        with ledger.changing(run, EventKind.RUN_WAITING if waiting else EventKind.RUN_RUNNING):
            run.state = state


def set_waiting_for(ledger: Ledger, wait: Wait | None) -> None:
    """Have the thread say why the run waits for a time, or that it no longer does."""
    run = ledger.run
    if wait:
        run.waiting_for, run.waiting_until, run.stalled_since = wait.why, wait.until, None
    elif run.waiting_for:
        run.waiting_for = run.waiting_until = None
    else:
        return
    ledger.notify(Kind.PROGRESS, run.id)
