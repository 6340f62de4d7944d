"""Copying the heads of changed runs into the global chain, so that a removed run or tail shows."""

import sqlalchemy as sa

from sayso.ledger.chain import global_chain
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import SealedLength, runs

RUNS_PER_SEAL = 500

_UNSEALED = (
    sa.select(runs.c.id, runs.c.chain_length, runs.c.chain_head)
    .where(runs.c.unsealed_since.is_not(None))
    .order_by(runs.c.unsealed_since)
    .limit(RUNS_PER_SEAL)
)


def seal(db: Database) -> int:
    """Append one "seal" event, if any run has changed, and return how many runs it covers."""
    with db.write() as tx:
        changed = tx.execute(_UNSEALED.with_for_update(key_share=True, skip_locked=True)).all()
        if changed:
            with global_chain(db, tx) as chain:
                chain.append(EventKind.SEAL, {run_id: [length, head] for run_id, length, head in changed})
            tx.insert_missing(*(SealedLength(run_id=run.id, length=run.chain_length) for run in changed))
            tx.execute(
                sa.update(runs).where(runs.c.id.in_([run.id for run in changed])).values(unsealed_since=None)
            )
        return len(changed)


def seal_all(db: Database) -> None:
    """Every run that has changed, except one that is in the middle of a transaction."""
    while seal(db) == RUNS_PER_SEAL:
        pass
