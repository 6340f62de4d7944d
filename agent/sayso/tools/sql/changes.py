"""What one statement did, for the card, for rules, and for telling whether a second run did the same."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from typing_extensions import TypedDict

from sayso import Preview, ToolError
from sayso.base.canonical import encode, fingerprint
from sayso.base.scrubbing import Scrubber
from sayso.base.wording import count

Values = dict[str, Any]
Operation = Literal["insert", "update", "delete"]
Counts = Counter[tuple[str, Operation]]
"""Rows, by table and operation."""

_FEW = 5
_LONGEST_TEXT = 250_000
"""The gate takes a dry run of 256 KB."""
_LONGEST_VALUE = 2000
_LONGEST_UNCHANGED_VALUE = 60


class ChangedRow(TypedDict):
    before: Values | None
    after: Values | None


class Indirect(TypedDict):
    table: str
    operation: Operation
    count: int


class Changed(TypedDict):
    count: int
    rows: list[ChangedRow]
    indirect: list[Indirect]


@dataclass(frozen=True)
class Row:
    before: Values | None
    after: Values | None

    @property
    def operation(self) -> Operation:
        return "insert" if self.before is None else "delete" if self.after is None else "update"

    def scrubbed(self, scrubber: Scrubber) -> "Row":
        sides = (self.before, self.after)
        return Row(*(side and {name: scrubber.data(value) for name, value in side.items()} for side in sides))


@dataclass(frozen=True)
class Change:
    table: str
    operation: Operation
    key: list[str]
    rows: list[Row]
    generated: frozenset[str]
    """The columns whose new values may differ from one run to the next."""
    indirect: Counts
    """What foreign keys, triggers and functions changed besides."""

    def __post_init__(self) -> None:
        self.rows.sort(key=self._place)

    @property
    def count(self) -> int:
        return len(self.rows) + self.indirect.total()

    @property
    def digest(self) -> str:
        """Two runs have one digest if they changed the same rows, from and to the same values."""
        rows = sorted(fingerprint([row.before, row.after and self._chosen(row.after)]) for row in self.rows)
        return fingerprint([self.table, rows, sorted(self.indirect.items())])

    def result(self) -> Changed:
        return {
            "count": self.count,
            "rows": [{"before": row.before, "after": row.after} for row in self.rows],
            "indirect": [
                {"table": table, "operation": operation, "count": rows}
                for (table, operation), rows in sorted(self.indirect.items())
            ],
        }

    def preview(self, scrubber: Scrubber) -> Preview:
        """Shows every row. If room is short, unchanged columns are the first to be left out."""
        facts = {"rows": self.count, "table": self.table, "operation": self.operation, "digest": self.digest}
        # Scrubbed before a value is cut: half of a secret would no longer be recognised.
        shown = replace(self, rows=[row.scrubbed(scrubber) for row in self.rows])
        for whole in (True, False):
            rows = ("\n  ".join(shown._lines(row, whole=whole)) for row in shown.rows)
            if len(encode(text := "\n\n".join(["\n".join(shown._summary()), *rows]))) <= _LONGEST_TEXT:
                return Preview(text, facts)
        raise ToolError(f"Its {len(self.rows):,} rows are too much to show. Change fewer at a time.")

    def _place(self, row: Row) -> list[tuple[float, str]]:
        """By key, since a database gives rows in any order."""
        key = [(row.before or row.after or {}).get(column) for column in self.key]
        return [(part, "") if isinstance(part, int | float) else (math.inf, str(part)) for part in key]

    def _chosen(self, values: Values) -> Values:
        return {column: value for column, value in values.items() if column not in self.generated}

    def _summary(self) -> Iterator[str]:
        if not self.rows:
            yield f"Changes no row in {self.table}."
        for operation, rows in sorted(Counter(row.operation for row in self.rows).items()):
            yield f"{operation.capitalize()}s {count(rows, 'row')} in {self.table}."
        for (table, operation), rows in sorted(self.indirect.items()):
            yield f"Also {operation}s {count(rows, 'row')} in {table}, not shown."
        # The one row that is unlike the others would be hard to find among hundreds.
        alike = Counter(
            line
            for row in self.rows
            for column, line in self._updates(row).items()
            if column not in self.generated
        )
        if len(alike) <= _FEW < len(self.rows):
            yield from (f"  {line} in {count(rows, 'row')}" for line, rows in alike.most_common())

    def _lines(self, row: Row, *, whole: bool) -> Iterator[str]:
        if row.before is None:
            yield "Insert"
            yield from (
                f"{column}: {self._new(column, value)}" for column, value in (row.after or {}).items()
            )
            return
        name = ", ".join(f"{column} {_shown(row.before[column])}" for column in self.key)
        yield f"{row.operation.capitalize()} {name}".rstrip()
        updates = self._updates(row)
        yield from updates.values()
        rest = {column: value for column, value in row.before.items() if column not in {*self.key, *updates}}
        if row.after is None:
            yield from (f"{column}: {_shown(value)}" for column, value in rest.items())
        elif rest and whole:
            kept = (f"{column} {_shown(value, _LONGEST_UNCHANGED_VALUE)}" for column, value in rest.items())
            yield f"unchanged: {', '.join(kept)}"

    def _updates(self, row: Row) -> dict[str, str]:
        """By column. They are compared as JSON, since to Python 1 and true are equal."""
        return {
            column: f"{column}: {_shown(old)} → {self._new(column, row.after[column])}"
            for column, old in (row.before or {}).items()
            if row.after and encode(old) != encode(row.after[column])
        }

    def _new(self, column: str, value: Any) -> str:
        return _shown(value) + (" (generated)" if column in self.generated and value is not None else "")


def _shown(value: Any, longest: int = _LONGEST_VALUE) -> str:
    """As JSON, so that no value can pass for another line or column."""
    text = encode(value)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"
