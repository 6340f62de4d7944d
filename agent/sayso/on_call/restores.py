"""Noticing that the database was restored from a back-up, and freezing until an admin has looked.

There are two signs. A dump that is loaded again no longer matches its stamp (`store/stamps.py`). A copy of
the database's files does, but its global audit chain is shorter than the length that Redis remembers.
"""

import sqlalchemy as sa
import structlog

from sayso.audit.display import utc
from sayso.base.wording import count
from sayso.ledger.chain import GLOBAL, global_chain
from sayso.on_call import alerts, freezes
from sayso.store import stamps
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import UNFINISHED, EventKind
from sayso.store.tables import Freeze, asked_schedules, events, runs, tokens
from sayso.store.transaction import Transaction
from sayso.store.wakeups import Wakeups

RESTORE = "sayso:restore"
"""The actor of the freeze that follows a restore."""
SUSPENDED = "Every token is suspended, because Sayso was restored from a back-up. An admin must thaw it."

_END_OF_CHAIN = (
    sa.select(events.c.seq, events.c.at)
    .where(events.c.chain == GLOBAL)
    .order_by(events.c.seq.desc())
    .limit(1)
)

log = structlog.get_logger()


def look(db: Database, wakeups: Wakeups) -> None:
    """Freeze writes if the database was restored. Every process checks as it starts; workers repeat it."""
    with db.read() as tx:
        stamp, matches = stamps.read(tx)
    if stamp and matches:
        # Redis is read first, so that a chain which grows meanwhile cannot seem to have shrunk.
        reached = wakeups.high_water(stamp)
        with db.read() as tx:
            length = tx.execute(_END_OF_CHAIN).scalar() or 0
        if length >= reached:
            if length > reached:
                wakeups.set_high_water(stamp, length)
            return
    with db.write() as tx:
        tx.lock(freezes.LOCK)
        if stamps.read(tx)[0] != stamp:
            return  # Another process has dealt with it.
        stamps.renew(tx)
        if stamp:
            _freeze(db, tx)


def is_unreviewed(tx: Transaction) -> bool:
    """Whether there was a restore that no admin has thawed."""
    return any(each.actor == RESTORE for each in freezes.in_force(tx))


def _freeze(db: Database, tx: Transaction) -> None:
    last = tx.execute(_END_OF_CHAIN).first()
    ends_at = utc(last.at) if last else None
    with global_chain(db, tx) as chain:
        freeze = Freeze(id=new_id("freeze"), tools=freezes.EVERYTHING, actor=RESTORE, frozen_at=chain.now)
        tx.insert(freeze)
        chain.append(EventKind.DATABASE_RESTORED, {"record_ends_at": ends_at})
        chain.append(EventKind.WRITES_FROZEN, {"tools": freeze.tools}, actor=RESTORE)
    alerts.post(tx, freeze.id, advice := _advice(tx, ends_at))
    log.warning("database_restored", advice=advice)


def _advice(tx: Transaction, ends_at: str | None) -> str:
    unfinished = tx.execute(sa.select(sa.func.count()).where(runs.c.state.in_(UNFINISHED))).scalar_one()
    unrevoked = tx.execute(sa.select(sa.func.count()).where(tokens.c.revoked_at.is_(None))).scalar_one()
    asked = tx.execute(sa.select(sa.func.count()).select_from(asked_schedules)).scalar_one()
    return (
        "Sayso's database seems to have been restored from a back-up, so writes are frozen, and tokens and "
        "people's schedules are suspended. If it was only moved or compacted, go to step 5. "
        "Otherwise Sayso has forgotten "
        f"whatever happened after {ends_at or 'the back-up'}.\n"
        f"1. `/sayso status all` lists {count(unfinished, 'unfinished run')}. Cancel any whose writes have "
        "been made or declined since, as its thread will show. A schedule's last slot may be among them.\n"
        f"2. `sayso token list` lists {count(unrevoked, 'token')}. Revoke any that had been revoked since.\n"
        f"3. `/sayso schedules` lists {count(asked, 'schedule')} that people asked for. Stop any that had "
        "been stopped since, or was to run once and has.\n"
        "4. Run `sayso reload`, in case the policy had changed. Budgets lack what was spent since.\n"
        "5. Then `/sayso thaw` lets them all work again."
    )
