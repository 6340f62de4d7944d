"""The one job. It moves a run as far as it will go, so a spare one is harmless."""

import time

import structlog

from sayso.agent.loop import Agent
from sayso.ledger.lease import Lease, LeaseLost
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import RunState
from sayso.store.tables import Run
from sayso.worker import claiming, sweeper
from sayso.worker.capacity import Capacity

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
                _see_through_outages(runtime, lease)
    capacity.call_back(run.requester, lambda: sweeper.enqueue_next_of(runtime.core, run.requester))


def _see_through_outages(runtime: Runtime, lease: Lease) -> None:
    after_outage = False
    while True:
        try:
            if after_outage:
                # A database that only reads would otherwise cost a model call at every try.
                claiming.renew(lease, runtime.lease_seconds)
            _work(runtime, lease)
            return
        except LeaseLost:
            log.info("run_let_go")
            return
        except DatabaseUnavailable as error:
            log.warning("database_unavailable", error=str(error))
            after_outage = True
            if runtime.threads.stopping.wait(1):
                return


def _work(runtime: Runtime, lease: Lease) -> None:
    try:
        Agent(runtime, lease).work()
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
