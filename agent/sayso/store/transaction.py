"""SQLAlchemy Core statements over the records, since the ORM would double the cost of a commit."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cache, lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from sayso.store.records import Record, Row
from sayso.store.tables import payloads

Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Query = sa.Select[*tuple[Any, ...]] | sa.CompoundSelect[*tuple[Any, ...]]

_SQLITE = sqlite.dialect()
_PAYLOAD = sa.select(payloads.c.body).where(
    payloads.c.chain == sa.bindparam("chain"), payloads.c.digest == sa.bindparam("digest")
)


class NoSuchRow(LookupError):
    pass


class Signal(StrEnum):
    """What to tell other processes after a commit. Losing one costs only time."""

    START = "start"
    RESUME = "resume"
    WAKE = "wake"
    STOP = "stop"
    NOTICE = "notice"
    ENDED = "ended"


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.signals: dict[tuple[Signal, str], None] = {}
        driver = connection.connection.driver_connection
        self._sqlite = driver if isinstance(driver, sqlite3.Connection) else None

    def execute(
        self, statement: sa.Executable, parameters: Parameters = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def select(self, model: type[Row], statement: sa.Executable, parameters: Parameters = None) -> list[Row]:
        result = self.execute(statement, parameters)
        names = tuple(result.keys())
        return [model.loaded(dict(zip(names, row, strict=True))) for row in result]

    def where(self, model: type[Row], **equal: Any) -> list[Row]:
        return [model.loaded(row) for row in self.fetch(_select(model.__table__, tuple(equal), False), equal)]

    def first(self, model: type[Row], **equal: Any) -> Row | None:
        """For columns that at most one row has."""
        return next(iter(self.where(model, **equal)), None)

    def find(self, model: type[Row], id: str, *, lock: bool = False) -> Row | None:
        rows = self.fetch(_select(model.__table__, ("id",), lock), {"id": id})
        return model.loaded(rows[0]) if rows else None

    def get(self, model: type[Row], id: str, *, lock: bool = False) -> Row:
        if (row := self.find(model, id, lock=lock)) is None:
            raise NoSuchRow(f"There is no {model.__name__.lower()} {id}")
        return row

    def exists(self, model: type[Record], **equal: Any) -> bool:
        return bool(self.fetch(_exists(model.__table__, tuple(equal)), equal)[0]["found"])

    def insert(self, *rows: Record) -> None:
        """The rows are of one table."""
        self._change(_insert(rows[0].__table__), [row.columns() for row in rows])

    def insert_missing(self, *rows: Record) -> None:
        self._change(
            _insert_missing(rows[0].__table__, self.connection.dialect.name), [row.columns() for row in rows]
        )

    def upsert(self, row: Record) -> None:
        """Insert the row, or replace the one that has its primary key."""
        statement = _dialect_insert(row.__table__, self.connection.dialect.name).on_conflict_do_update(
            index_elements=list(row.__table__.primary_key), set_=row.columns()
        )
        self.execute(statement, row.columns())

    def insert_or_count(self, row: Record, counter: str) -> None:
        """Insert the row. If its primary key is taken, add one to that column of the row that has it."""
        self._change(_insert_or_count(row.__table__, self.connection.dialect.name, counter), [row.columns()])

    def update(self, model: type[Record], expect: Mapping[str, Any], changes: Mapping[str, Any]) -> bool:
        """A guarded update: true if a row had the expected values."""
        guards = {f"expected_{name}": value for name, value in expect.items()}
        return self._change(_update(model.__table__, tuple(expect)), [guards | dict(changes)]) > 0

    def payload_text(self, chain: str, digest: str | None) -> str | None:
        """None where there is no digest, or retention has erased the payload."""
        rows = self.fetch(_PAYLOAD, {"chain": chain, "digest": digest}) if digest else []
        return rows[0]["body"] if rows else None

    def payload(self, chain: str, digest: str | None) -> Any:
        return json.loads(self.payload_text(chain, digest) or "null")

    def payload_texts(self, chain: str, digests: Iterable[str | None]) -> dict[str, str]:
        wanted = payloads.c.digest.in_({digest for digest in digests if digest})
        rows = self.execute(
            sa.select(payloads.c.digest, payloads.c.body).where(payloads.c.chain == chain, wanted)
        )
        return {row.digest: row.body for row in rows}

    def lock(self, name: str, *, shared: bool = False) -> None:
        """Hold a named lock until the transaction ends. On SQLite a writer is alone already."""
        if self.connection.dialect.name == "postgresql":
            take = sa.func.pg_advisory_xact_lock_shared if shared else sa.func.pg_advisory_xact_lock
            self.execute(sa.select(take(zlib.crc32(f"sayso:{name}".encode()))))

    def signal(self, signal: Signal, subject: str = "") -> None:
        self.signals[signal, subject] = None

    def fetch(self, statement: Query, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Faster than `execute`, for a statement that is built once and has only named parameters."""
        if self._sqlite:
            return _prepared(statement, ()).fetch(self._sqlite, parameters)
        result = self.execute(statement, parameters)
        names = tuple(result.keys())
        return [dict(zip(names, row, strict=True)) for row in result.all()]

    def tell_sqlite(self, sql: str) -> None:
        """For BEGIN and COMMIT, which through SQLAlchemy would take a tenth of a call's time."""
        assert self._sqlite
        try:
            self._sqlite.execute(sql)
        except sqlite3.Error as error:
            raise _translated(sql, error) from error

    def _change(self, statement: sa.UpdateBase, rows: Sequence[Mapping[str, Any]]) -> int:
        if self._sqlite:
            return _prepared(statement, tuple(rows[0])).change(self._sqlite, rows)
        return self.execute(statement, rows).rowcount


def among(column: sa.ColumnElement[Any], states: Iterable[StrEnum]) -> sa.ColumnElement[bool]:
    """`in_`, for `fetch`: the values are in the statement's text."""
    return column.in_([sa.literal_column(f"'{state}'") for state in states])


# Building a statement costs more than running it, so each shape is built once.


@cache
def _exists(table: sa.Table, names: tuple[str, ...]) -> Query:
    equal = (table.c[name] == sa.bindparam(name) for name in names)
    return sa.select(sa.exists().where(*equal).label("found"))


@cache
def _select(table: sa.Table, names: tuple[str, ...], lock: bool) -> Query:
    statement = sa.select(table).where(*(table.c[name] == sa.bindparam(name) for name in names))
    return statement.with_for_update(key_share=True) if lock else statement


@cache
def _insert(table: sa.Table) -> sa.Insert:
    return sa.insert(table)


@cache
def _insert_missing(table: sa.Table, dialect: str) -> sa.Insert:
    return _dialect_insert(table, dialect).on_conflict_do_nothing()


@cache
def _insert_or_count(table: sa.Table, dialect: str, counter: str) -> sa.Insert:
    return _dialect_insert(table, dialect).on_conflict_do_update(
        index_elements=list(table.primary_key), set_={counter: table.c[counter] + sa.literal_column("1")}
    )


@cache
def _update(table: sa.Table, names: tuple[str, ...]) -> sa.Update:
    return sa.update(table).where(*(table.c[name] == sa.bindparam(f"expected_{name}") for name in names))


def _dialect_insert(table: sa.Table, dialect: str) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


class _Prepared:
    """A statement that runs straight on SQLite's driver, which saves about a fifth of a call's CPU time.

    SQLAlchemy still writes the SQL, converts the values and names the errors.
    """

    def __init__(self, statement: sa.ClauseElement, parameters: tuple[str, ...]) -> None:
        compiled = statement.compile(dialect=_SQLITE, column_keys=list(parameters))
        assert isinstance(compiled, SQLCompiler)
        columns = list(statement.selected_columns) if isinstance(statement, sa.SelectBase) else []
        self._sql = compiled.string
        self._parameters = compiled.positiontup or []
        self._writers = [
            (index, write)
            for index, name in enumerate(self._parameters)
            if (write := compiled.binds[name].type.dialect_impl(_SQLITE).bind_processor(_SQLITE))
        ]
        self._columns = [column.name for column in columns]
        self._readers = {
            column.name: read
            for column in columns
            if (read := column.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None))
        }

    def fetch(self, driver: sqlite3.Connection, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        try:
            found = driver.execute(self._sql, self._values(parameters)).fetchall()
        except sqlite3.Error as error:
            raise _translated(self._sql, error) from error
        rows = [dict(zip(self._columns, values, strict=True)) for values in found]
        for row in rows:
            for name, read in self._readers.items():
                row[name] = read(row[name])
        return rows

    def change(self, driver: sqlite3.Connection, rows: Iterable[Mapping[str, Any]]) -> int:
        try:
            return driver.executemany(self._sql, map(self._values, rows)).rowcount
        except sqlite3.Error as error:
            raise _translated(self._sql, error) from error

    def _values(self, parameters: Mapping[str, Any]) -> Sequence[Any]:
        values = [*map(parameters.__getitem__, self._parameters)]
        for index, write in self._writers:
            values[index] = write(values[index])
        return values


def _translated(sql: str, error: sqlite3.Error) -> Exception:
    return exc.DBAPIError.instance(sql, None, error, sqlite3.Error)


_prepared = lru_cache(maxsize=1024)(_Prepared)
