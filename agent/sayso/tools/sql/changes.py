"""What one statement did, for the card, for rules, and for telling whether a second run did the same."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from sayso import Preview
from sayso.canonical import fingerprint

Values = dict[str, Any]
Operation = Literal["insert", "update", "delete"]
Counts = Counter[tuple[str, Operation]]
"""Rows, by table and operation."""

_LONGEST_TEXT = 100_000
_LONGEST_VALUE = 500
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
        """The same if the same rows held the same values, and were given the same ones."""
        rows = sorted(fingerprint([row.before, row.after and self._chosen(row.after)]) for row in self.rows)
        return fingerprint([self.table, rows, sorted(self.indirect.items())])

    def result(self) -> Changed:
        return {
            "count": self.count,
            "rows": [{"before": row.before, "after": row.after} for row in self.rows],
            "indirect": [
                {"table": table, "operation": operation, "count": count}
                for (table, operation), count in sorted(self.indirect.items())
            ],
        }

    def preview(self) -> Preview:
        facts = {"rows": self.count, "table": self.table, "operation": self.operation, "digest": self.digest}
        return Preview("\n\n".join(self._paragraphs()), facts)

    def _place(self, row: Row) -> list[tuple[float, str]]:
        """By key, since a database gives rows in any order."""
        key = [(row.before or row.after or {}).get(column) for column in self.key]
        return [(part, "") if isinstance(part, int | float) else (math.inf, str(part)) for part in key]

    def _chosen(self, values: Values) -> Values:
        return {column: value for column, value in values.items() if column not in self.generated}

    def _paragraphs(self) -> Iterator[str]:
        own: Counts = Counter((self.table, row.operation) for row in self.rows)
        heading = [f"{sentence.capitalize()} in {table}." for sentence, table in _counted(own)]
        also = [f"Also {sentence} in {table}, not shown." for sentence, table in _counted(self.indirect)]
        yield "\n".join([*(heading or [f"Changes no row in {self.table}."]), *also])
        room = _LONGEST_TEXT
        for shown, row in enumerate(self.rows):
            if (room := room - len(text := "\n  ".join(self._lines(row)))) < 0:
                yield f"{len(self.rows) - shown:,} more rows are not shown."
                return
            yield text

    def _lines(self, row: Row) -> Iterator[str]:
        if row.before is None:
            yield "Insert"
            yield from (
                f"{column}: {self._new(column, value)}" for column, value in (row.after or {}).items()
            )
            return
        name = ", ".join(f"{column} {_shown(row.before[column])}" for column in self.key)
        yield f"{row.operation.capitalize()} {name}".rstrip()
        others = {column: value for column, value in row.before.items() if column not in self.key}
        if row.after is None:
            yield from (f"{column}: {_shown(value)}" for column, value in others.items())
            return
        changed = {column: new for column, new in row.after.items() if _differ(new, row.before[column])}
        for column, value in changed.items():
            yield f"{column}: {_shown(row.before[column])} → {self._new(column, value)}"
        if kept := [
            f"{c} {_shown(v, _LONGEST_UNCHANGED_VALUE)}" for c, v in others.items() if c not in changed
        ]:
            yield f"unchanged: {', '.join(kept)}"

    def _new(self, column: str, value: Any) -> str:
        return _shown(value) + (" (generated)" if column in self.generated and value is not None else "")


def _counted(counts: Counts) -> Iterator[tuple[str, str]]:
    for (table, operation), count in sorted(counts.items()):
        yield f"{operation}s {count:,} {'row' if count == 1 else 'rows'}", table


def _differ(one: Any, other: Any) -> bool:
    """To Python, 1 and true are equal."""
    return json.dumps(one) != json.dumps(other)


def _shown(value: Any, longest: int = _LONGEST_VALUE) -> str:
    """As JSON, so that no value can pass for another line or column."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"
