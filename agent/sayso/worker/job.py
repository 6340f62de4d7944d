"""The one job. It moves a run as far as it will go, so a spare one is harmless."""

import time
from collections.abc import Callable

import structlog

from sayso.agent import loop
from sayso.ledger.lease import Lease, LeaseLost
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import RunKind, RunState
from sayso.store.tables import Run
from sayso.worker import claiming, sweeper
from sayso.worker.capacity import Capacity

Driver = Callable[[Runtime, Lease], None]
"""Works on a run until it has ended. Raises Park or LeaseLost to leave it unfinished."""

DRIVERS: dict[RunKind, Driver] = {RunKind.AGENT: loop.drive}

log = structlog.get_logger()


def advance(runtime: Runtime, capacity: Capacity, run_id: str) -> None:
    db = runtime.core.db
    with db.read() as tx:
        run = tx.find(Run, run_id)
    if not run or not claiming.is_due(run, time.time()):
        return
    with capacity.seat(run.requester, resuming=run.state != RunState.QUEUED) as seated:
        if not seated:
            return
        if lease := claiming.claim(db, run_id, runtime.lease_seconds):
            with capacity.holding(lease), structlog.contextvars.bound_contextvars(run_id=run_id):
                _see_through_outages(runtime, lease, DRIVERS[run.kind])
    capacity.call_back(run.requester, lambda: sweeper.enqueue_next_of(runtime.core, run.requester))


def _see_through_outages(runtime: Runtime, lease: Lease, drive: Driver) -> None:
    after_outage = False
    while True:
        try:
            if after_outage:
                # A database that only reads would otherwise cost a model call at every try.
                claiming.renew(lease, runtime.lease_seconds)
            _work(runtime, lease, drive)
            return
        except LeaseLost:
            log.info("run_let_go")
            return
        except DatabaseUnavailable as error:
            log.warning("database_unavailable", error=str(error))
            after_outage = True
            if runtime.threads.stopping.wait(1):
                return


def _work(runtime: Runtime, lease: Lease, drive: Driver) -> None:
    try:
        drive(runtime, lease)
        log.info("run_ended")
    except Park as park:
        claiming.release(lease, park.until)
        log.info("run_parked")
    except (LeaseLost, DatabaseUnavailable):
        raise
    except Exception:
        log.exception("run_broke")
        with lease.ledger() as ledger:
            end_run(
                ledger,
                RunState.FAILED,
                reason="Sayso hit an error of its own. The worker's log has the details.",
            )
