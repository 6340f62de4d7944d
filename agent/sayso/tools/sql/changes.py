"""What a transaction did to the rows, for its result and for telling whether a second run did the same."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from sayso.base.canonical import encode, fingerprint

Values = dict[str, Any]
Operation = Literal["insert", "update", "delete"]
OPERATIONS: tuple[Operation, ...] = ("insert", "update", "delete")
"""From the mildest to the gravest."""
Place = tuple[str, Operation, str]
"""A table, an operation and a column: where new values are written."""

IsSecret = Callable[[str, Any], bool]
"""Whether a column's value must be kept off cards, and out of a change's result."""
MASKED = "[secret]"

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d")
_DAY = 86_400


class ChangedRow(TypedDict):
    before: Values | None
    after: Values | None


class Indirect(TypedDict):
    table: str
    operation: Operation
    count: int
    rows: list[ChangedRow]


class Undo(TypedDict):
    sql: str
    checks: dict[str, str]
    """Queries for the changed rows, each with the digest of what it finds while they stay as they are."""


class Changed(TypedDict):
    count: int
    rows: list[ChangedRow]
    indirect: list[Indirect]
    undo: NotRequired[Undo | None]
    no_undo: NotRequired[str]


@dataclass(frozen=True)
class Row:
    before: Values | None
    after: Values | None
    assigned: Mapping[str, bool] = field(default_factory=dict, compare=False)
    """The columns that a statement set, in lower case, and whether a generator gave each value."""
    old_sql: Mapping[str, str] = field(default_factory=dict, compare=False)
    """`before` as SQL literals. JSON alone would not tell bytes from text, or NULL from a JSON null."""
    new_sql: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The same for `after`, or at least for its key."""

    @property
    def operation(self) -> Operation:
        return "insert" if self.before is None else "delete" if self.after is None else "update"

    @property
    def written(self) -> Values:
        """Its new values. They are compared as JSON, since to Python 1 and true are equal."""
        return {
            column: value
            for column, value in (self.after or {}).items()
            if self.before is None or encode(self.before[column]) != encode(value)
        }


class NetRows:
    """A table's changed rows. One that a later statement or a trigger changes again is still one row."""

    def __init__(self) -> None:
        self._by_after: defaultdict[str, list[Row]] = defaultdict(list)
        self.count = 0

    def __iter__(self) -> Iterator[Row]:
        return (row for rows in self._by_after.values() for row in rows)

    def add(self, row: Row) -> None:
        if row.before and (same := self._by_after.get(encode(row.before))):
            earlier, written = same.pop(), {column.lower() for column in row.written}
            later = {
                column: by_generator for column, by_generator in row.assigned.items() if column in written
            }
            row = Row(earlier.before, row.after, {**earlier.assigned, **later}, earlier.old_sql, row.new_sql)
            self.count -= 1
        if row.before or row.after:
            self._by_after[encode(row.after)].append(row)
            self.count += 1


@dataclass
class TableChange:
    """The rows that changed in one table."""

    name: str
    columns: list[str]
    key: list[str]
    generated_defaults: set[str]
    """The columns whose default is a generator."""
    computed: set[str] = field(default_factory=set)
    """The columns that the database works out from the others, and that no statement may set."""
    withheld: list[str] = field(default_factory=list)
    """The columns that the role may not read. They are in neither `columns` nor the rows."""
    rows: list[Row] = field(default_factory=list)
    updated: set[str] = field(default_factory=set)
    """In one of a change's `steps`, the columns after SET, in lower case."""
    stand_ins: list[str] = field(default_factory=list)
    """In a trial, the columns in which a negative number stands for a new id."""

    def is_generated(self, row: Row, column: str, generated: Collection[Place]) -> bool:
        """A value that one statement spells out is compared, even if another generates that column."""
        return (self.name, row.operation, column) in generated and row.assigned.get(column.lower(), True)

    def leave_to_trigger(self, columns: set[str], operation: Operation) -> None:
        """A trigger has put the time in these columns, so what a statement gave them does not count."""
        self.rows = [
            replace(row, assigned={name: row.assigned[name] for name in row.assigned.keys() - columns})
            if row.operation == operation
            else row
            for row in self.rows
        ]
        if operation == "update":
            self.updated = self.updated - columns

    def in_order(self) -> list[Row]:
        """By key, and then by value, since a database gives rows in any order."""

        def position(row: Row) -> tuple[list[tuple[float, str]], str]:
            key = [(row.before or row.after or {}).get(column) for column in self.key]
            parts = [(part, "") if isinstance(part, int | float) else (math.inf, str(part)) for part in key]
            return parts, encode([row.before, row.after])

        return sorted(self.rows, key=position)

    def by_operation(self) -> dict[Operation, list[Row]]:
        rows = self.in_order()
        grouped = {each: [row for row in rows if row.operation == each] for each in OPERATIONS}
        return {operation: group for operation, group in grouped.items() if group}


@dataclass(frozen=True)
class Change:
    """Each row as it was before the first statement, and as it is after the last."""

    targets: list[TableChange]
    """In the tables that the statements name, in order."""
    indirect: list[TableChange]
    """What foreign keys, triggers and functions changed in other tables."""
    verb: Operation
    """The gravest thing that a statement calls itself. An upsert says insert, whatever it does."""
    steps: list[TableChange]
    """What each statement did in the table that it names, in order."""

    @property
    def tables(self) -> list[TableChange]:
        return [*self.targets, *sorted((each for each in self.indirect if each.rows), key=lambda t: t.name)]

    @property
    def count(self) -> int:
        return sum(len(table.rows) for table in self.tables)

    @property
    def operations(self) -> list[Operation]:
        """All that happened to any row, with the gravest last."""
        done = {row.operation for table in self.tables for row in table.rows}
        return [operation for operation in OPERATIONS if operation in done]

    def result(self, is_secret: IsSecret) -> Changed:
        """The model and the audit log get this. An undo is written from the rows themselves."""

        def masked(values: Values | None) -> Values | None:
            return values and {
                column: MASKED if is_secret(column, value) else value for column, value in values.items()
            }

        def listed(rows: list[Row]) -> list[ChangedRow]:
            return [{"before": masked(row.before), "after": masked(row.after)} for row in rows]

        return {
            "count": self.count,
            "rows": listed(self.targets[0].in_order()),
            "indirect": [
                {"table": table.name, "operation": operation, "count": len(rows), "rows": listed(rows)}
                for table in self.tables[1:]
                for operation, rows in table.by_operation().items()
            ],
        }

    def digest(self, generated: Collection[Place]) -> str:
        """Two runs have one digest if they changed the same rows, from and to the same values.

        Of a generated value, it holds only whether there is one.
        """

        def compared(table: TableChange, row: Row) -> str:
            after = row.after and {
                column: value is None if table.is_generated(row, column, generated) else value
                for column, value in row.after.items()
            }
            return fingerprint([table.name, row.before, after])

        return fingerprint(sorted(compared(table, row) for table in self.tables for row in table.rows))

    def generated(self) -> set[Place]:
        """Where the statement or a column's default is a generator, or a trigger has written the time."""
        places = set()
        for table in self.tables:
            for row in table.rows:
                by_default = table.generated_defaults if row.operation == "insert" else set()
                places |= {
                    (table.name, row.operation, column)
                    for column in table.columns
                    if row.assigned.get(column.lower(), column in by_default)
                }
        # Two runs within a second would not tell a clock of whole seconds from a constant.
        return places | {place for place, value in self._written_by_database() if holds_the_time(value)}

    def unexplained(self) -> dict[Place, list[str]]:
        """The other values that defaults and triggers wrote. A second run tells which are generated."""
        generated, values = self.generated(), defaultdict(list)
        for place, value in self._written_by_database():
            if place not in generated and value is not None:
                values[place].append(encode(value))
        return {place: sorted(written) for place, written in values.items()}

    def _written_by_database(self) -> Iterator[tuple[Place, Any]]:
        for table in self.tables:
            for row in table.rows:
                for column, value in row.written.items():
                    if column.lower() not in row.assigned:
                        yield (table.name, row.operation, column), value


def holds_the_time(value: Any) -> bool:
    """Whether it has a time within a day of now, which allows for any time zone."""
    now = time.time()
    if isinstance(value, int | float):
        return any((now - _DAY) * ticks < value < (now + _DAY) * ticks for ticks in (1, 1000))  # s or ms
    days = {date.fromtimestamp(now + shift).isoformat() for shift in (-_DAY, 0, _DAY)}
    return not days.isdisjoint(_TIME.findall(encode(value)))
