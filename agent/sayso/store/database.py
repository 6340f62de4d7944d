"""Connections to SQLite or PostgreSQL, with the same guarantees from both."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Self

import sqlalchemy as sa
from sqlalchemy import exc

from sayso.config import ConfigError, Settings
from sayso.store.transaction import Signal, Transaction

if TYPE_CHECKING:
    import psycopg

# A frozen process must not keep a run's row locked. Behind a pooler, the session is not ours to set.
_BEGIN_WRITE = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'"
_ENCODING = sa.text("SHOW server_encoding")
_POSTGRESQL_DISK_FULL = "53100"
_USUAL_CONNECTIONS = 40
_CONNECTIONS_KEPT_OPEN = 10
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


class DatabaseUnavailable(Exception):
    """The database is away or too busy. The transaction may or may not have committed."""


class DiskFull(DatabaseUnavailable):
    """The database has no room. It may still take a write that is small enough."""


class Database:
    def __init__(
        self,
        url: str,
        *,
        audit_key: str | None = None,
        ring: Callable[[Signal, str], None] | None = None,
        connections: int | None = None,
    ) -> None:
        """`ring` hears each transaction's signals once it has committed. `connections` caps PostgreSQL's."""
        self.engine = _create_engine(url, connections or _USUAL_CONNECTIONS)
        self.audit_key = audit_key
        self._ring = ring
        self._sqlite = self.engine.dialect.name == "sqlite"
        # SQLite's own busy handler sleeps and polls; this process's threads can simply queue.
        self._writing = threading.Lock() if self._sqlite else nullcontext()

    @classmethod
    def of(cls, settings: Settings, ring: Callable[[Signal, str], None] | None = None) -> Self:
        key = settings.get("SAYSO_AUDIT_KEY")
        return cls(settings.database_url, audit_key=key, ring=ring, connections=settings.database_connections)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Each statement sees what is committed when it runs, and locks nothing."""
        try:
            with self.engine.connect() as connection:
                yield Transaction(connection)
        except _OUTAGES as error:
            raise (DiskFull if _is_for_lack_of_room(error) else DatabaseUnavailable)(_cause(error)) from error

    @contextmanager
    def snapshot(self) -> Iterator[Transaction]:
        """A read whose statements all see one moment."""
        with self.read() as transaction:
            begin = "BEGIN" if self._sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ"
            transaction.connection.exec_driver_sql(begin)
            yield transaction

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits durably, or rolls back on an exception. Never nest two."""
        with self._writing, self.read() as transaction:
            if self._sqlite:
                # Take the write lock first: a transaction that reads and then writes cannot wait for it.
                transaction.connection.begin()  # Or Alembic would begin and commit by itself.
                transaction.tell_sqlite("BEGIN IMMEDIATE")
            else:
                transaction.connection.exec_driver_sql(_BEGIN_WRITE)
            yield transaction
            if self._sqlite:
                # If a statement fails, the connection is rolled back. If `commit()` fails, it may not be.
                transaction.tell_sqlite("COMMIT")
            transaction.connection.commit()
        if self._ring:
            for signal, subject in transaction.signals:
                self._ring(signal, subject)

    def check(self) -> None:
        place = f"The database at {self.engine.url.set(query={})}"
        try:
            with self.read() as transaction:
                encoding = transaction.execute(sa.select(1) if self._sqlite else _ENCODING).scalar()
        except (DatabaseUnavailable, exc.DatabaseError) as error:
            cause = _cause(error).splitlines()[0]
            raise ConfigError(
                f"{place} cannot be reached: {cause}. Start it, or correct DATABASE_URL."
            ) from None
        # In any other, a write's result could fail to be stored. SQL_ASCII keeps the bytes that it is given.
        if not self._sqlite and encoding not in ("UTF8", "SQL_ASCII"):
            raise ConfigError(
                f"{place} is in {encoding}, which cannot hold all text. "
                "Make one with `createdb --encoding=UTF8 --template=template0`, and set DATABASE_URL."
            )

    def close(self) -> None:
        self.engine.dispose()


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).strip()


def _is_for_lack_of_room(error: Exception) -> bool:
    """To SQLite, a quota or a limit on a file's size is an error in writing."""
    cause = getattr(error, "orig", None)
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
    return getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL


def _create_engine(address: str, connections: int) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.drivername == "postgresql+psycopg":
        engine = sa.create_engine(
            url,
            pool_size=min(connections, _CONNECTIONS_KEPT_OPEN),
            max_overflow=max(connections - _CONNECTIONS_KEPT_OPEN, 0),
            hide_parameters=True,
            # As on SQLite, `Database` begins transactions itself. A read needs none, and its ROLLBACK
            # would make the driver forget every statement that it has prepared.
            connect_args={"connect_timeout": 5, "client_encoding": "utf8", "autocommit": True},
        )
        sa.event.listen(engine, "connect", _prepare_nothing_behind_a_pooler)
        return engine
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError(
            "DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///file.db."
        )
    try:
        Path(str(url.database)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"{error.filename} cannot be made: {error.strerror}. Set DATABASE_URL.") from None
    engine = sa.create_engine(
        url,
        pool_size=10,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args={"timeout": 30, "isolation_level": None},
    )
    sa.event.listen(engine, "connect", _set_pragmas)
    return engine


def _prepare_nothing_behind_a_pooler(connection: "psycopg.Connection", _record: object) -> None:
    """A pooler may give the next transaction to another server session, which lacks what was prepared.

    For the same reason, it greets its client with a process id of its own making, and not the session's.
    """
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None


def _set_pragmas(connection: sqlite3.Connection, _record: object) -> None:
    # A call writes some 30 pages, so the usual checkpoint after 1,000 would hold up too many calls.
    checkpoints = "wal_autocheckpoint = 4000"
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", checkpoints):
        connection.execute(f"PRAGMA {pragma}")
