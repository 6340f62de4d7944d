"""Finding the rows that an open PostgreSQL transaction has changed, with no privilege but SELECT.

PostgreSQL writes a new version of a row at a new address, its `ctid`. A second connection takes the
transaction's snapshot, and so sees the database as it was. A version that only the second connection sees has
been replaced or deleted, and one that only the transaction sees is new.
"""

import time
from typing import Any

import psycopg
from psycopg.sql import SQL, Composable, Identifier

from sayso.tools.sql.changes import Operation, TableChange, Values
from sayso.tools.sql.database import MAX_BYTES, too_large

Connection = psycopg.Connection[Values]

# These only narrow the search. A lock also sets xmax, and a very old xmin can look like a recent one.
_MAY_BE_OLD = "NOT xmax = '0'"
_MAY_BE_NEW = "age(xmin) BETWEEN -100000000 AND 0"
_CANDIDATES = (
    "SELECT array_agg(ctid)::text AS found FROM {table} WHERE tableoid = {partition}::oid AND {hint}"
)
_UNSEEN = """
    SELECT array_agg(address)::text AS found FROM (
      SELECT unnest({addresses}::tid[]) EXCEPT
      SELECT ctid FROM {table} WHERE tableoid = {partition}::oid AND ctid = ANY ({addresses}::tid[])
    ) AS unseen (address)"""
_ROWS = """
    SELECT CASE WHEN sum(octet_length(json)) <= {room} THEN array_agg(json) END AS found FROM (
      SELECT to_json(readable.*)::text FROM (
        SELECT {columns} FROM {table} AS version
        WHERE tableoid = {partition}::oid AND ctid = ANY ({addresses}::tid[])
      ) AS readable
    ) AS versions (json)"""


def listed(columns: list[str], alias: str) -> Composable:
    """In place of `alias.*`, which a role with a grant by columns may not select."""
    return SQL(", ").join(Identifier(alias, column) for column in columns)


def stop_at(connection: Connection, deadline: float) -> None:
    left = max(1, round((deadline - time.monotonic()) * 1000))
    connection.execute(SQL("SET LOCAL statement_timeout = {}").format(left))


class Versions:
    """All of its searches together get `timeout` seconds, and may find `MAX_BYTES`."""

    def __init__(self, changing: Connection, other: Connection, timeout: float) -> None:
        self._after, self._before = changing, other
        self._deadline, self._room = time.monotonic() + timeout, MAX_BYTES
        snapshot = changing.execute("SELECT pg_export_snapshot() AS id").fetchall()[0]["id"]
        other.execute(SQL("SET TRANSACTION SNAPSHOT {}").format(snapshot))
        for connection in (changing, other):  # A policy that would hide rows is then an error.
            connection.execute("SET LOCAL row_security = off")

    def changed(self, table: TableChange, done: set[tuple[int, Operation]]) -> tuple[list[str], list[str]]:
        """The old and the new versions as JSON, given what was done in each partition of the table."""
        old, new = [], []
        for partition in {partition for partition, operation in done if operation != "insert"}:
            old += self._only_in(self._before, self._after, _MAY_BE_OLD, table, partition)
        for partition in {partition for partition, operation in done if operation != "delete"}:
            new += self._only_in(self._after, self._before, _MAY_BE_NEW, table, partition)
        return old, new

    def _only_in(
        self, one: Connection, other: Connection, hint: str, table: TableChange, partition: int
    ) -> list[str]:
        place = {"table": SQL(table.name), "partition": partition}  # The server has quoted the name.
        candidates = self._find(one, _CANDIDATES, hint=SQL(hint), **place)
        if not (addresses := candidates and self._find(other, _UNSEEN, addresses=candidates, **place)):
            return []
        columns = listed(table.columns, "version")
        rows: list[str] | None = self._find(
            one, _ROWS, columns=columns, addresses=addresses, room=self._room, **place
        )
        if rows is None:
            raise too_large()
        self._room -= sum(map(len, rows))
        return rows

    def _find(self, connection: Connection, query: str, **parts: Any) -> Any:
        stop_at(connection, self._deadline)
        return connection.execute(SQL(query).format(**parts)).fetchall()[0]["found"]
