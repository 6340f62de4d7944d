"""Taking, keeping and giving back the lease on a run."""

import math
import secrets
import time

import sqlalchemy as sa

from sayso.gate.run_state import set_waiting, set_waiting_for
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import open_ledger
from sayso.runs.ending import end_run
from sayso.store import notices
from sayso.store.database import Database
from sayso.store.states import EventKind, RunKind, RunState
from sayso.store.tables import Run, runs

MAX_CRASHES = 3


def is_due(run: Run, now: float) -> bool:
    """Whether the run should be moving and is not."""
    if run.lease_until:
        return run.lease_until < now
    # Only a retry waits for its time. Any other wake-up is due at once, even if its host's clock is ahead.
    return run.wake_at is not None and (run.stalled_since is None or run.wake_at <= now)


def is_last_try(run: Run) -> bool:
    """Whether the run, once claimed, is failed if its worker dies again."""
    return run.crashes + _has_crashed(run) == MAX_CRASHES - 1


def _has_crashed(run: Run) -> bool:
    """Whether the last worker of a run that is due died while it was running."""
    return bool(run.lease) and run.state == RunState.RUNNING


def claim(db: Database, run_id: str, seconds: float) -> Lease | None:
    with open_ledger(db, run_id) as ledger:
        run = ledger.run
        if not is_due(run, ledger.now):
            return None
        if _has_crashed(run):
            with ledger.changing(run, EventKind.RUN_RECOVERED):
                run.crashes += 1
        if run.crashes >= MAX_CRASHES:
            reason = f"Its worker stopped unexpectedly {MAX_CRASHES} times, so the run was not tried again."
            end_run(ledger, RunState.FAILED, reason=reason)
            return None
        run.lease, run.lease_until, run.wake_at = secrets.token_hex(16), ledger.now + seconds, None
        set_waiting(ledger, False)
        set_waiting_for(ledger, None)
    return Lease(db, run)


def release(lease: Lease, until: float | None = None) -> None:
    """Park the run. Unless it waits for people, it carries on at `until`, or at once in another worker."""
    with lease.ledger() as ledger:
        run = ledger.run
        run.lease, run.lease_until, run.crashes = None, None, 0
        # A decision that came since the last look woke nobody, because the lease was still held.
        at_once = run.wake_at is not None or (run.state == RunState.RUNNING and not until)
        if run.state == RunState.RUNNING:
            with ledger.changing(run, EventKind.RUN_PARKED):
                run.state = RunState.WAITING
            ledger.notify(notices.Kind.PROGRESS, run.id)
        if at_once:
            ledger.wake()
        else:
            run.wake_at = until


class Keeper:
    """Renews a worker's leases, and reports the progress of their runs while it is at it."""

    def __init__(self, db: Database, seconds: float) -> None:
        self._db = db
        self._seconds = seconds
        self._progress: dict[str, int] = {}
        self._answered_at = time.monotonic()
        self._back_at = -math.inf

    @property
    def may_take_over(self) -> bool:
        """False just after a database outage, so that healthy workers can renew their leases first."""
        return not self._has_missed_renewals and time.monotonic() - self._back_at > self._seconds / 2

    @property
    def _has_missed_renewals(self) -> bool:
        return time.monotonic() - self._answered_at > 0.8 * self._seconds

    def renew(self, leases: list[Lease]) -> None:
        if leases:
            self._renew(leases)
        else:
            with self._db.read() as tx:
                tx.execute(sa.select(1))
        if self._has_missed_renewals:
            self._back_at = time.monotonic()
        self._answered_at = time.monotonic()

    def _renew(self, leases: list[Lease]) -> None:
        ours = sa.and_(
            runs.c.id.in_([each.run_id for each in leases]), runs.c.lease.in_([each.token for each in leases])
        )
        with self._db.write() as tx:
            renewal = sa.update(runs).where(ours).values(lease_until=time.time() + self._seconds)
            kept = tx.execute(
                renewal.returning(runs.c.id, runs.c.lease, runs.c.chain_length, runs.c.kind)
            ).all()
            for run_id, token, length, kind in kept:
                if self._progress.get(token) != length and kind != RunKind.OUTSIDE:  # It may be silent.
                    notices.post(tx, notices.Kind.PROGRESS, run_id, run_id)
        self._progress = {token: length for _, token, length, _ in kept}
        for lease in leases:
            if lease.token not in self._progress:
                lease.lose()
