"""SQLite. It has no roles, so its authorizer decides what a caller's statement may do."""

import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from sayso import ToolError
from sayso.base.canonical import encode
from sayso.tools.results import to_data
from sayso.tools.sql.changes import Change, NetRows, Operation, Row, TableChange, Values, holds_the_time
from sayso.tools.sql.database import (
    MAX_BYTES,
    TRIAL_SECONDS,
    Database,
    Table,
    TooManyRows,
    Use,
    check_repeatable,
    named,
    quoted,
    too_large,
)
from sayso.tools.sql.generators import default_is_generator
from sayso.tools.sql.statement import (
    ONE_CHANGE,
    Statement,
    bare,
    double_quoted,
    gravest_verb,
    naming_statement,
    statements_in,
)

_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_STEPS_BETWEEN_CLOCKS = 10_000
_TABLES = (
    "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"
)
_ORDINARY_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
# `hidden` is 1 for a virtual table's own columns, and 2 or 3 for a generated one.
_COLUMNS = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1'
_COMPUTED = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden > 1"
_DEFAULTS = "SELECT name, dflt_value FROM pragma_table_info(?)"
_FOREIGN_KEYS = """
    SELECT 'FOREIGN KEY (' || group_concat("from", ', ') || ') REFERENCES ' || "table"
           || coalesce('(' || group_concat("to", ', ') || ')', '')
           || iif(on_delete = 'NO ACTION', '', ' ON DELETE ' || on_delete)
    FROM pragma_foreign_key_list(?) GROUP BY id"""


@dataclass(frozen=True)
class Sqlite:
    file: Path
    timeout: float
    max_rows: int

    def tables(self) -> list[Table]:
        with self._connection("ro") as connection:
            return [_described(connection, name) for (name,) in connection.execute(_TABLES).fetchall()]

    def check_role(self, use: Use) -> None:
        self.tables()  # It has no roles, and need only open.

    def query(self, sql: str) -> list[Values]:
        """Read-only mode alone would still let ATTACH and VACUUM INTO create files."""
        rows, room = [], MAX_BYTES
        with self._connection("ro") as connection, _authorized(connection, writes=None):
            _check_quoted_names(connection, sql)
            cursor = connection.execute(bare(sql, "sqlite"))
            names = [column[0] for column in cursor.description or []]
            for values in islice(cursor, self.max_rows + 1):
                rows.append(named(zip(names, map(_plain, values), strict=True)))
                if (room := room - len(encode(rows[-1]))) < 0:
                    raise too_large()
        return rows

    @contextmanager
    def changing(self, sql: str, *, commit: bool) -> Iterator[Change]:
        statements = statements_in(sql, "sqlite")
        with self._connection("rw") as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")  # Python would open none for WITH ... UPDATE.
            yield self._change(connection, statements)
            if commit:
                connection.set_progress_handler(None, 0)
                connection.execute("COMMIT")

    def trial(self, sql: str, reader: Database) -> Change:
        """Here a rollback takes back all that a statement, its triggers and its functions can do."""
        if not isinstance(reader, Sqlite) or reader.file.resolve() != self.file.resolve():
            raise ToolError("Queries read another database than the one that it changes.")
        with replace(self, timeout=min(self.timeout, TRIAL_SECONDS)).changing(sql, commit=False) as made:
            for statement, step in zip(statements_in(sql, "sqlite"), made.steps, strict=True):
                check_repeatable(statement, step.columns)
            return made

    @contextmanager
    def _connection(self, mode: str) -> Iterator[sqlite3.Connection]:
        """Closing rolls back."""
        deadline, address = time.monotonic() + self.timeout, f"{self.file.as_uri()}?mode={mode}"
        with self._explained():
            opened = sqlite3.connect(address, self.timeout, uri=True, isolation_level=None)
            with closing(opened) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCKS)
                yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            explained = {
                sqlite3.SQLITE_INTERRUPT: f"It was stopped by the timeout of {self.timeout:g} s",
                sqlite3.SQLITE_AUTH: "The database does not allow that here",
                sqlite3.SQLITE_CANTOPEN: f"The file {self.file.name} is missing, or cannot be opened",
            }
            code = getattr(error, "sqlite_errorcode", 0)
            raise ToolError(f"{explained.get(code, str(error).rstrip('.'))}.") from None

    def _change(self, connection: sqlite3.Connection, statements: list[Statement]) -> Change:
        written = []
        # The recorder's functions do not exist yet, so a statement that calls them fails here.
        for number, statement in enumerate(statements, 1):
            with naming_statement(number, len(statements)), self._explained():
                written.append(_tables_written(connection, statement))
        recorder = _Recorder(connection, self.max_rows)
        for name in {name for names in written for name in names}:
            recorder.watch(_unchanged(connection, name))
        sizes = {name: _size(connection, name) for name in recorder.tables}
        targets = [names[0] for names in written]
        for number, (statement, target) in enumerate(zip(statements, targets, strict=True), 1):
            with naming_statement(number, len(statements)), self._explained():
                recorder.run(statement, target)
        for name, changed in recorder.tables.items():
            changed.rows = list(recorder.rows[name])
            for operation in ("insert", "update"):
                changed.leave_to_trigger(recorder.stamps[name], operation)
            done = Counter(row.operation for row in changed.rows)
            # REPLACE deletes a row without firing a trigger.
            if _size(connection, name) != sizes[name] + done["insert"] - done["delete"]:
                raise ToolError(
                    f"It would replace rows that cannot be shown, in {name}. Use ON CONFLICT ... DO UPDATE."
                )
        named_tables = [recorder.tables.pop(name) for name in dict.fromkeys(targets)]
        return Change(named_tables, list(recorder.tables.values()), gravest_verb(statements), recorder.steps)


def _tables_written(connection: sqlite3.Connection, statement: Statement) -> list[str]:
    """The table that it names, and then those that its triggers and foreign keys may change."""
    writes: list[str] = []
    with _authorized(connection, writes):
        connection.execute(f"EXPLAIN {statement.text}").fetchall()
        _check_quoted_names(connection, statement.text)
    ordinary = {name for (name,) in connection.execute(_ORDINARY_TABLES)}
    if not writes or writes[0] not in ordinary:
        raise ToolError(f"{ONE_CHANGE} A view or a virtual table will not do.")
    return [name for name in writes if name in ordinary]


class _Recorder:
    """Records, through temporary triggers, the rows that change in the tables that it watches."""

    def __init__(self, connection: sqlite3.Connection, max_rows: int) -> None:
        self._connection, self._max_rows = connection, max_rows
        self._cells: dict[str, dict[int, Any]] = {}
        self._assigned: dict[tuple[str, Operation], dict[str, bool]] = {}
        self._room = MAX_BYTES
        self.tables: dict[str, TableChange] = {}
        self.rows: dict[str, NetRows] = {}
        self.steps: list[TableChange] = []
        self._of_statement: defaultdict[str, NetRows] = defaultdict(NetRows)
        self._notes: Counter[str] = Counter()
        self.stamps: defaultdict[str, set[str]] = defaultdict(set)
        """By table, the columns in which a trigger has noted the time, in lower case."""
        self.refusal: ToolError | None = None
        """Why it stopped the statement. SQLite does not pass a function's exception on."""
        connection.create_function("sayso_cell", 3, self._note_cell)
        connection.create_function("sayso_row", 1, self._note_row)

    def watch(self, table: TableChange) -> None:
        self.tables[table.name], self.rows[table.name] = table, NetRows()
        literal = quoted(table.name, "'")
        for operation, sides in (("insert", ["new"]), ("update", ["old", "new"]), ("delete", ["old"])):
            selects = [
                ", ".join(
                    f"sayso_cell('{side}', {n}, {side}.{quoted(c)})" for n, c in enumerate(table.columns)
                )
                for side in sides
            ]
            selects.append(f"sayso_row({literal})")
            self._connection.execute(
                f"CREATE TEMP TRIGGER {quoted(f'sayso_{operation}_{table.name}')} AFTER {operation} "
                f"ON main.{quoted(table.name)} BEGIN {''.join(f'SELECT {each};' for each in selects)} END"
            )

    def run(self, statement: Statement, target: str) -> None:
        settable = [name for name, _ in self._connection.execute(_DEFAULTS, [target])]
        self._assigned = {(target, each): columns for each, columns in statement.assigned(settable).items()}
        by_triggers: set[tuple[str, str]] = set()
        try:
            with _authorized(self._connection, [], by_triggers):
                self._connection.execute(statement.text)
        except sqlite3.OperationalError as error:
            raise self.refusal or error from None
        rows = list(self._of_statement[target])
        self.steps.append(step := replace(self.tables[target], rows=rows, updated=statement.updated_columns))
        if self._notes[target] > len(rows):  # A trigger has changed a row again.
            times = {name for row in rows for name, value in row.written.items() if holds_the_time(value)}
            stamps = {name.lower() for name in times if (target, name) in by_triggers}
            self.stamps[target] |= stamps
            step.leave_to_trigger(stamps, "update")
        self._of_statement.clear()
        self._notes.clear()

    def _note_cell(self, side: str, number: int, value: Any) -> None:
        self._cells.setdefault(side, {})[number] = value

    def _note_row(self, name: str) -> None:
        table = self.tables[name]
        (before, old_sql), (after, new_sql) = self._take("old", table), self._take("new", table)
        self._notes[name] += 1
        self._of_statement[name].add(row := Row(before, after, {}, old_sql, new_sql))
        self.rows[name].add(replace(row, assigned=self._assigned.get((name, row.operation), {})))
        self._room -= len(encode([row.before, row.after]))
        if sum(rows.count for rows in self.rows.values()) > self._max_rows:
            self.refusal = TooManyRows(self._max_rows)
        elif self._room < 0:
            self.refusal = too_large()
        if self.refusal:
            raise self.refusal

    def _take(self, side: str, table: TableChange) -> tuple[Values | None, dict[str, str]]:
        """One side of the row, as data and as SQL."""
        cells = {table.columns[number]: value for number, value in self._cells.pop(side, {}).items()}
        values = {column: _plain(value) for column, value in cells.items()}
        return values or None, {column: _literal(value) for column, value in cells.items()}


@contextmanager
def _authorized(
    connection: sqlite3.Connection, writes: list[str] | None, by_triggers: set[tuple[str, str]] | None = None
) -> Iterator[None]:
    """Allows reading. Given a list, it also allows changing rows, and adds each changed table to the list.

    It adds to `by_triggers` each table and column that a trigger may update.
    """

    def authorize(action: int, subject: str | None, column: str | None, _: object, trigger: object) -> int:
        if action == sqlite3.SQLITE_UPDATE and trigger and by_triggers is not None:
            by_triggers.add((str(subject), str(column)))
        if action in _WRITES and str(subject).startswith("sqlite_"):
            # Opening a table such as json_each asks for this, and does without it.
            return sqlite3.SQLITE_IGNORE if action == sqlite3.SQLITE_UPDATE else sqlite3.SQLITE_DENY
        if action in _WRITES and writes is not None:
            writes.append(str(subject))
            allowed = True
        else:  # Full-text search asks for data_version.
            allowed = action in _READS or (action, subject) == (sqlite3.SQLITE_PRAGMA, "data_version")
        return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

    connection.set_authorizer(authorize)
    try:
        yield
    finally:
        connection.set_authorizer(None)


def _check_quoted_names(connection: sqlite3.Connection, sql: str) -> None:
    """SQLite takes a misspelt "name" for text, which makes `"name" <> 'x'` true of every row.

    Python 3.11 cannot switch that off, so the statement is compiled with backticks, which always mark names.
    """
    strict = sql
    for token in reversed(double_quoted(sql, "sqlite")):
        strict = strict[: token.start] + quoted(token.text, "`") + strict[token.end + 1 :]
    try:
        if strict != sql:
            connection.execute(f"EXPLAIN {strict}")
    except sqlite3.Error as error:  # Any other error is reported when the statement itself runs.
        if str(error).startswith("no such column"):
            raise ToolError(f"{error}. Double quotes are for names, and single quotes for text.") from None


def _described(connection: sqlite3.Connection, table: str) -> Table:
    try:
        columns = connection.execute(_COLUMNS, [table]).fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        # A view of a table that is gone, or a virtual table whose extension is not loaded.
        return {"name": table, "columns": {}, "keys": [], "error": str(error)}
    computed = _computed(connection, table)
    key = ", ".join(name for name, *_, in_key in columns if in_key)
    keys = [f"PRIMARY KEY ({key})"] if key else []
    return {
        "name": table,
        "columns": {
            name: f"{kind}{' NOT NULL' * required}{' GENERATED' * (name in computed)}".strip()
            for name, kind, required, _ in columns
        },
        "keys": keys + [text for (text,) in connection.execute(_FOREIGN_KEYS, [table])],
    }


def _unchanged(connection: sqlite3.Connection, table: str) -> TableChange:
    """The table's columns and key, with no rows yet."""
    described = connection.execute(_COLUMNS, [table]).fetchall()
    columns = [name for name, *_ in described]
    kinds = {name: kind.upper() for name, kind, _, in_key in described if in_key} or {"rowid": "INTEGER"}
    defaults = connection.execute(_DEFAULTS, [table])
    generated = {name for name, default in defaults if default_is_generator(default, "sqlite")}
    if list(kinds.values()) == ["INTEGER"]:  # SQLite numbers the rows of such a key itself.
        generated |= kinds.keys()
    return TableChange(
        table, list(dict.fromkeys([*columns, *kinds])), list(kinds), generated, _computed(connection, table)
    )


def _computed(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in connection.execute(_COMPUTED, [table])}


def _size(connection: sqlite3.Connection, table: str) -> int:
    return int(connection.execute(f"SELECT count(*) FROM main.{quoted(table)}").fetchone()[0])


def _literal(value: Any) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return f"CAST(X'{value.encode().hex()}' AS TEXT)" if "\0" in value else quoted(value, "'")
    return "NULL" if value is None else repr(value).replace("inf", "9e999")


def _plain(value: Any) -> Any:
    """Bytes are written as PostgreSQL writes them."""
    return f"\\x{value.hex()}" if isinstance(value, bytes) else to_data(value)
