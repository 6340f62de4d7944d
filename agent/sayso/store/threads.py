"""The earlier runs in a run's thread: those that its model is told of, and that its story links to."""

import sqlalchemy as sa

from sayso.store.tables import Run, runs
from sayso.store.transaction import Transaction

EARLIER_RUNS = 10


def runs_before(tx: Transaction, run: Run, most: int, as_of: float) -> list[Run]:
    """The latest first, without those that retention had erased by `as_of`."""
    if not run.thread_ts:
        return []
    before = sa.select(runs).where(
        runs.c.channel == run.channel,
        runs.c.thread_ts == run.thread_ts,
        runs.c.created_at < run.created_at,
        runs.c.erased_at.is_(None) | (runs.c.erased_at > as_of),
    )
    return tx.select(Run, before.order_by(runs.c.created_at.desc()).limit(most))
