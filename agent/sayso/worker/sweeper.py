"""Finding in SQL whatever should be moving and is not. Every worker sweeps; twice is harmless."""

import time
from collections.abc import Callable

import sqlalchemy as sa

from sayso.approvals import sweeps
from sayso.gate import sign_ins
from sayso.ledger import sealing
from sayso.on_call import freezes, restores
from sayso.runs import questions
from sayso.runs.core import Core
from sayso.runs.drivers.outside import tokens
from sayso.store.states import RunState
from sayso.store.tables import runs
from sayso.store.transaction import Signal
from sayso.undo import timed
from sayso.worker import schedules


def chores(core: Core) -> list[Callable[[], object]]:
    """Separate, so that one which fails does not hold up the others."""
    return [
        lambda: restores.look(core.db, core.wakeups),
        lambda: sweeps.expire_due(core.db),
        lambda: questions.expire_due(core.db),
        lambda: tokens.cancel_calls_of_stopped(core.db),
        lambda: enqueue_stalled(core),
        lambda: sweeps.remind_due(core.db),
        lambda: sweeps.escalate_due(core.db, core.in_force),
        lambda: freezes.wake_thawed_runs(core.db),
        lambda: timed.tend_due(core),
        lambda: sign_ins.wake_connected(core.db),
        lambda: schedules.start_due(core),
        lambda: sealing.seal(core.db),
    ]


def enqueue_stalled(core: Core) -> None:
    """Queue the runs whose worker died, whose job or wake-up was lost, or whose retry is due."""
    now = time.time()
    abandoned = sa.select(runs.c.id, runs.c.state).where(runs.c.lease_until < now)
    with core.db.read() as tx:
        stalled = [*tx.execute(abandoned), *tx.execute(_woken(now))]
    queued = core.wakeups.queued_runs() if stalled else set()
    for run_id, state in stalled:
        if run_id not in queued:
            _enqueue(core, run_id, state)


def enqueue_next_of(core: Core, requester: str) -> bool:
    """Queue one of the person's runs that wait for a thread. False if there is none."""
    with core.db.read() as tx:
        due = tx.execute(_woken(time.time()).where(runs.c.requester == requester)).all()
    if due:
        resumes_first = min(due, key=lambda run: run.state == RunState.QUEUED)
        _enqueue(core, resumes_first.id, resumes_first.state)
    return bool(due)


def _woken(now: float) -> sa.Select[str, str]:
    idle = sa.select(runs.c.id, runs.c.state).where(runs.c.wake_at <= now, runs.c.lease.is_(None))
    return idle.order_by(runs.c.wake_at)


def _enqueue(core: Core, run_id: str, state: str) -> None:
    core.wakeups.ring(Signal.START if state == RunState.QUEUED else Signal.RESUME, run_id)
