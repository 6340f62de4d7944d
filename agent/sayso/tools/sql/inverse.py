"""The statements that undo a change. They are written when it is made, and kept in its result.

They reverse its statements one by one, so keys and constraints hold at each step as they did on the way out.
Their first line is a comment with a digest of the rows. `check_guard` lets them commit only if they turn
exactly the rows that the change left back into those that it found.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sayso import ToolError
from sayso.base.canonical import fingerprint
from sayso.base.scrubbing import Scrubber
from sayso.tools.inverses import CannotUndo, Inverse, Made, Read
from sayso.tools.sql.changes import Change, IsSecret, Row, TableChange, Undo, Values
from sayso.tools.sql.database import LONGEST_SQL, quoted

_HEADING = "-- Undo, only if the rows are as they were left: "
_APART = " apart from "

_Versions = Counter[tuple[str, str]]
"""Rows, each by its table and the fingerprint of its values."""


def undo_of(change: Change, dialect: str, scrubber: Scrubber, is_secret: IsSecret) -> Undo | None:
    """None if it changed nothing. Raises CannotUndo."""
    stamps = _time_stamps(change)
    gone, come = _difference(change.tables, stamps)
    if not gone and not come:
        return None
    if (gone, come) != _difference(change.steps, stamps):
        raise CannotUndo("a foreign key or a trigger changes other rows too")
    writer = _Writer(dialect == "SQLite", is_secret, stamps)
    statements = [each for step in reversed(change.steps) for each in writer.reverse(step)]
    sql = _heading(change, stamps, is_secret) + ";\n".join(statements)
    checks = {}
    for table in change.targets:
        rows = [row for step in change.steps if step.name == table.name for row in step.rows]
        sides = [side for row in rows for side in ((row.before, row.old_sql), (row.after, row.new_sql))]
        if keys := [key for values, key in sides if values and _in(table, values, stamps, gone, come)]:
            # What a check finds is audited, so it reads no secret column.
            unread = stamps | _secret_columns(table, is_secret)
            left = [row.after for row in table.rows if row.after and _in(table, row.after, stamps, come)]
            expected = _digest(_version(table, values, unread)[1] for values in left)
            checks[writer.select(table, keys, unread)] = expected
    if max(map(len, [sql, *checks])) > LONGEST_SQL:
        raise CannotUndo(f"putting its rows back takes more than {LONGEST_SQL:,} characters of SQL")
    if any(scrubber.text(text) != text for text in (sql, sql.replace("''", "'"))):
        raise CannotUndo("an earlier value holds a credential, which Sayso does not keep")
    return {"sql": sql, "checks": checks}


def check_guard(sql: str, made: Change) -> None:
    """Raises ToolError if `sql` is an undo, and has not done exactly what it was written to do."""
    if not sql.startswith(_HEADING):
        return
    try:
        digest, _, stamps = sql.removeprefix(_HEADING).partition("\n")[0].partition(_APART)
        gone, come = _difference(made.tables, set(json.loads(stamps or "[]")))
    except (ValueError, TypeError):
        raise ToolError("The first line of this undo has been altered.") from None
    if digest != _digest(gone.elements(), come.elements()):
        raise ToolError(
            "Nothing was undone: the rows have changed since, or a foreign key or trigger would change more."
        )


@dataclass(frozen=True)
class SqlUndoer:
    name: str
    """The section's, with which its tools' names begin."""

    def inverse(self, made: Made) -> Inverse | None:
        result = made.result
        if why := result.get("no_undo"):
            raise CannotUndo(why)
        rows = [*result["rows"], *(row for other in result["indirect"] for row in other["rows"])]
        if "undo" not in result:
            raise CannotUndo("it was made before Sayso could undo SQL")
        # A later write to a row found it as this one left it, so the two share a name.
        things = {f"{self.name} {fingerprint(side)}" for row in rows for side in row.values() if side}
        undo = result["undo"]
        return Inverse(f"{self.name}_change", {"sql": undo["sql"]}, frozenset(things)) if undo else None

    def is_unchanged(self, made: Made, read: Read) -> bool:
        return all(
            _digest(map(fingerprint, read(f"{self.name}_query", {"sql": query})["rows"])) == expected
            for query, expected in made.result["undo"]["checks"].items()
        )


def _heading(change: Change, stamps: set[str], is_secret: IsSecret) -> str:
    """Approvers see this line and a row's other values, so the digest must not let them try out a secret.

    The secrets of a new row stay in it: the change supplied them, and the undo would delete them.
    """
    updated = [table for table in change.tables if any(row.before for row in table.rows)]
    uncompared = stamps.union(*(_secret_columns(table, is_secret) for table in updated))
    gone, come = _difference(change.tables, uncompared)
    apart = _APART + json.dumps(sorted(uncompared)) if uncompared else ""
    return f"{_HEADING}{_digest(come.elements(), gone.elements())}{apart}\n"


def _time_stamps(change: Change) -> set[str]:
    """The columns in which a trigger notes the time of an update, as it will for the undo.

    Raises CannotUndo if a trigger writes anything else there, since it would overwrite what is put back.
    """
    stamps, generated = set(), change.generated()
    for table in change.targets:
        set_here = {column for step in change.steps if step.name == table.name for column in step.updated}
        for column in {column for row in table.rows if row.before for column in row.written} - table.computed:
            if column.lower() in set_here:
                continue
            if (table.name, "update", column) not in generated:
                raise CannotUndo(f"a foreign key or a trigger also changes {column}")
            stamps.add(column)
    return stamps


def _secret_columns(table: TableChange, is_secret: IsSecret) -> set[str]:
    """Those that hold a secret, and those that by their name would, were they filled in later."""
    sides = [side for row in table.rows for side in (row.before, row.after) if side]
    return {
        column
        for column in table.columns
        if column not in table.key
        and (is_secret(column, "any value") or any(is_secret(column, side[column]) for side in sides))
    }


def _version(table: TableChange, values: Values, stamps: Collection[str]) -> tuple[str, str]:
    return table.name, fingerprint({name: value for name, value in values.items() if name not in stamps})


def _in(table: TableChange, values: Values, stamps: Collection[str], *found: _Versions) -> bool:
    return any(_version(table, values, stamps) in each for each in found)


def _difference(tables: list[TableChange], stamps: Collection[str]) -> tuple[_Versions, _Versions]:
    """The rows that were there only before, and those that are there only after."""
    rows = [(table, row) for table in tables for row in table.rows]
    old = Counter(_version(table, row.before, stamps) for table, row in rows if row.before)
    new = Counter(_version(table, row.after, stamps) for table, row in rows if row.after)
    return old - new, new - old


def _digest(*groups: Iterable[object]) -> str:
    return fingerprint([sorted(map(str, group)) for group in groups])[:16]


@dataclass(frozen=True)
class _Writer:
    is_sqlite: bool
    is_secret: IsSecret
    stamps: Collection[str]

    def reverse(self, step: TableChange) -> Iterator[str]:
        """The last row first, as a unique column that was shifted along needs. Raises CannotUndo."""
        rows = [row for row in reversed(step.rows) if row.written or row.after is None]
        for row in rows:
            _check_restorable(step, row, self.is_secret)
        table, settable = self._name(step), [each for each in step.columns if each not in step.computed]
        if inserted := [row.new_sql for row in rows if row.operation == "insert"]:
            yield f"DELETE FROM {table} WHERE {self._among(step, inserted)}"
        # A trigger would overwrite a time that was put back, so the undo could never commit as shown.
        restored = [each for each in settable if each not in self.stamps or each.lower() in step.updated]
        updated = defaultdict(list)
        for row in (row for row in rows if row.operation == "update"):
            if old := [f"{quoted(each)} = {row.old_sql[each]}" for each in restored if each in row.written]:
                updated[", ".join(old)].append(row.new_sql)
        for assignments, keys in updated.items():
            yield f"UPDATE {table} SET {assignments} WHERE {self._among(step, keys)}"
        if deleted := [row.old_sql for row in reversed(rows) if row.operation == "delete"]:
            values = ",\n".join(_listed(each[column] for column in settable) for each in deleted)
            overriding = "" if self.is_sqlite else " OVERRIDING SYSTEM VALUE"
            yield f"INSERT INTO {table} {_listed(map(quoted, settable))}{overriding} VALUES\n{values}"

    def select(self, table: TableChange, keys: list[Mapping[str, str]], unread: Collection[str]) -> str:
        columns = ", ".join(quoted(each) for each in table.columns if each not in unread)
        return f"SELECT {columns} FROM {self._name(table)} WHERE {self._among(table, keys)}"

    def _name(self, table: TableChange) -> str:
        return quoted(table.name) if self.is_sqlite else table.name  # PostgreSQL has quoted it.

    def _among(self, table: TableChange, rows: list[Mapping[str, str]]) -> str:
        keys = sorted({tuple(row[each] for each in table.key) for row in rows}, key=lambda k: (len(k[0]), k))
        if len(table.key) == 1:
            return f"{quoted(table.key[0])} IN {_listed(key for (key,) in keys)}"
        listed = ("VALUES " if self.is_sqlite else "") + ", ".join(map(_listed, keys))
        return f"{_listed(map(quoted, table.key))} IN ({listed})"


def _check_restorable(table: TableChange, row: Row, is_secret: IsSecret) -> None:
    key = [side[column] for side in (row.before, row.after) if side for column in table.key]
    if not key or None in key:
        raise CannotUndo(f"{table.name} has no primary key")
    if row.operation == "delete" and table.withheld:
        raise CannotUndo(f"the role may not read every column of {table.name}")
    if row.before and not row.old_sql:
        raise CannotUndo("its rows are too large to keep")
    # These are the values that the undo spells out, for its approvers and in the audit log.
    spelt = {"insert": [], "update": [*row.written], "delete": table.columns}[row.operation]
    for column in (*table.key, *spelt):
        if is_secret(column, (row.before or row.written)[column]):
            raise CannotUndo(f"its undo would show {column}, which is secret")


def _listed(items: Iterable[str]) -> str:
    return f"({', '.join(items)})"
