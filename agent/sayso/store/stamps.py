"""Telling the database from a restored copy of it, by a number that a back-up cannot carry.

The stamp is a row that repeats one of the database's own counters. A restore brings back the row, and
gives the counter another value:

- On PostgreSQL it is the id of the transaction that wrote the row. `pg_restore` writes the row anew.
- On SQLite it is the schema's version, which `.backup` and `.restore` both set afresh.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from sayso.store.ids import new_id
from sayso.store.tables import Stamp, stamps
from sayso.store.transaction import Transaction

_WITH_COUNTER = {
    "postgresql": sa.text("SELECT id, value = xmin::text::bigint FROM stamps"),
    "sqlite": sa.text("SELECT id, value = schema_version FROM stamps, pragma_schema_version"),
}
_THIS_TRANSACTION = sa.text("SELECT txid_current() % 4294967296")
_SCHEMA_VERSION = sa.text("PRAGMA schema_version")


def read(tx: Transaction) -> tuple[str | None, bool]:
    """The stamp's id, and whether it still matches its counter. A new database has no stamp."""
    row = tx.execute(_WITH_COUNTER[tx.connection.dialect.name]).first()
    return (row[0], bool(row[1])) if row else (None, False)


def renew(tx: Transaction) -> None:
    if is_sqlite := tx.connection.dialect.name == "sqlite":
        # A copy that is restored into a new file always gets version 1, so the stamp must not be that.
        tx.execute(sa.text(f"PRAGMA schema_version = {1000 + secrets.randbelow(2**30)}"))
    value = tx.execute(_SCHEMA_VERSION if is_sqlite else _THIS_TRANSACTION).scalar_one()
    tx.execute(sa.delete(stamps))
    tx.insert(Stamp(id=new_id("stamp"), value=value))


@contextmanager
def kept_valid(tx: Transaction) -> Iterator[None]:
    """For a migration, which changes SQLite's schema version. A stamp that did not match still will not."""
    has_stamps = tx.connection.dialect.name == "sqlite" and sa.inspect(tx.connection).has_table(stamps.name)
    matched = has_stamps and read(tx)[1]
    yield
    if matched:
        tx.execute(sa.update(stamps).values(value=tx.execute(_SCHEMA_VERSION).scalar_one()))
