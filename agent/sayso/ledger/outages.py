"""When a run's transaction fails: its worker tries again within a bound, and a sweep goes on without it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import sqlalchemy as sa
import structlog

from sayso.ledger.lease import Lease
from sayso.store.database import DatabaseUnavailable, DiskFull
from sayso.store.tables import runs

T = TypeVar("T")

MAX_FAILURES = 4
PAUSE_SECONDS = 1.0

log = structlog.get_logger()


class KeepsFailing(Exception):
    """The database takes other writes and not this one, as when PostgreSQL cuts off a slow transaction."""


def retry_in_outage(lease: Lease, work: Callable[[], T], give_up: Callable[[], bool] = lambda: False) -> T:
    """Repeat the work for as long as the database is away or full, and a few times if it is not.

    Raises KeepsFailing, or DatabaseUnavailable on giving up.
    """
    failures, progress = 0, None
    while True:
        try:
            return work()
        except DiskFull as error:  # The probe needs no room, so it would succeed.
            log.warning("disk_full", error=str(error))
            time.sleep(PAUSE_SECONDS)
            if give_up():
                raise
        except DatabaseUnavailable as error:
            log.warning("database_unavailable", error=str(error))
            before = progress
            time.sleep(PAUSE_SECONDS)
            while (progress := _probe(lease)) is None:
                if give_up():
                    raise
                before = None
                time.sleep(PAUSE_SECONDS)
            failures = failures + 1 if progress == before else 1
            if failures == MAX_FAILURES:
                raise KeepsFailing(str(error)) from error


def _probe(lease: Lease) -> int | None:
    """How many events the run has, or None if the database takes no writes."""
    touch = sa.update(runs).where(runs.c.id == lease.run_id).values(crashes=runs.c.crashes)
    try:
        with lease.db.write() as tx:
            length: int = tx.execute(touch.returning(runs.c.chain_length)).scalar_one()
    except DatabaseUnavailable:
        return None
    return length


@contextmanager
def skipping_on_error(subject: str) -> Iterator[None]:
    """Around one run's part in a sweep over many. If it fails, that is logged and the sweep goes on."""
    try:
        yield
    except Exception as error:
        log.warning("sweep_failed", subject=subject, exc_info=not isinstance(error, DatabaseUnavailable))
