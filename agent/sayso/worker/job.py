"""The one job. It moves a run as far as it will go, so a spare one is harmless."""

import time
from collections.abc import Callable
from functools import partial

import structlog

from sayso.gate.execute import Returned
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.outages import MAX_FAILURES, KeepsFailing, retry_in_outage
from sayso.runs.drivers.agent import loop
from sayso.runs.drivers.outside import driver as outside
from sayso.runs.drivers.playbooks import driver as playbook
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park, waiting_out
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import RunKind, RunState
from sayso.store.tables import Run
from sayso.undo import driver as undo
from sayso.worker import claiming, sweeper
from sayso.worker.capacity import Capacity

Driver = Callable[[Runtime, Lease], None]
"""Works on a run until it has ended. Raises Park or LeaseLost to leave it unfinished."""

DRIVERS: dict[RunKind, Driver] = {
    RunKind.AGENT: loop.drive,
    RunKind.PLAYBOOK: playbook.drive,
    RunKind.OUTSIDE: outside.drive,
    RunKind.UNDO: undo.drive,
}

log = structlog.get_logger()


def advance(runtime: Runtime, capacity: Capacity, keeper: claiming.Keeper, run_id: str) -> None:
    db = runtime.core.db
    with db.read() as tx:
        run = tx.find(Run, run_id)
    if not run or not claiming.is_due(run, time.time()):
        return
    if run.lease and (capacity.leases(run_id) or not keeper.may_take_over):
        return  # The sweeper offers it again if its lease is not renewed.
    with capacity.seat(run) as seated:
        if not seated:
            return
        if lease := claiming.claim(db, run_id, runtime.lease_seconds):
            with capacity.working_on(lease), structlog.contextvars.bound_contextvars(run_id=run_id):
                try:
                    _work_or_fail(runtime, lease, DRIVERS[run.kind])
                except LeaseLost:
                    log.info("run_let_go")
    capacity.call_back(run.requester, partial(sweeper.enqueue_next_of, runtime.core))


def _work_or_fail(runtime: Runtime, lease: Lease, drive: Driver) -> None:
    stopping = runtime.threads.stopping.is_set
    try:
        retry_in_outage(lease, partial(_work, runtime, lease, drive), stopping)
    except (LeaseLost, DatabaseUnavailable):
        raise
    except Exception as error:
        log.exception("run_broke")
        retry_in_outage(lease, partial(_fail, lease, error), stopping)


def _work(runtime: Runtime, lease: Lease, drive: Driver) -> None:
    try:
        waiting_out(runtime, lease, partial(drive, runtime, lease))
        log.info("run_ended")
    except Park as park:
        claiming.release(lease, park.until)
        log.info("run_parked")
    except Returned:
        claiming.release(lease)


def _fail(lease: Lease, error: Exception) -> None:
    what = "Sayso hit an error of its own"
    if isinstance(error, KeepsFailing):
        what = f"The database would not store this run's next step, in {MAX_FAILURES} tries"
    with lease.ledger() as ledger:
        end_run(ledger, RunState.FAILED, reason=f"{what}. The worker's log has the details.")
