"""A change as its dry run reports it: text for the card, and facts for rules and for the commit."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from sayso import Preview, ToolError
from sayso.base.canonical import encode
from sayso.base.earlier import name_in
from sayso.base.scrubbing import Scrubber
from sayso.base.wording import count
from sayso.tools.sql.changes import MASKED, Change, IsSecret, Place, Row, TableChange

_FEW = 5
_LONGEST_TEXT = 250_000
"""The gate takes a dry run of 256 KB."""
_LONGEST_UNCHANGED_VALUE = 60
_ROOM = ((True, _LONGEST_TEXT), (False, _LONGEST_TEXT), (False, 2000))
"""What is tried until the text fits: whether unchanged columns are shown, and the length of a value."""


def preview_of(
    change: Change, generated: Collection[Place], scrubber: Scrubber, is_secret: IsSecret
) -> Preview:
    """Shows every row, in every table."""
    facts: dict[str, Any] = {
        "rows": change.count,
        "tables": [table.name for table in change.tables],
        "operation": (change.operations or [change.verb])[-1],
        "operations": change.operations,
        "generated": [list(place) for place in sorted(generated)],
        "digest": change.digest(generated),
    }
    # Otherwise a rule about one table would pass a change to several. Without it, that rule refuses the call.
    if len(change.targets) == 1:
        facts["table"] = change.targets[0].name
    tables = [_scrubbed(table, scrubber) for table in change.tables]
    named = len(change.targets)
    for with_unchanged, longest in _ROOM:
        parts = [
            _Part(
                table,
                number < named,
                number == 0 and named == 1,
                generated,
                is_secret,
                with_unchanged,
                longest,
            )
            for number, table in enumerate(tables)
        ]
        summary = "\n".join(line for part in parts for line in part.summary())
        text = "\n\n".join([summary, *(row for part in parts for row in part.rows())])
        if len(encode(text)) <= _LONGEST_TEXT:
            return Preview(text, facts)
    raise ToolError(f"Its {change.count:,} rows are too much to show. Change fewer at a time.")


@dataclass(frozen=True)
class _Part:
    """The text about one table."""

    table: TableChange
    is_target: bool
    is_sole_target: bool
    generated: Collection[Place]
    is_secret: IsSecret
    with_unchanged: bool
    longest: int

    def summary(self) -> Iterator[str]:
        name = self.table.name
        if not self.table.rows:
            yield f"Changes no row in {name}."
        for operation, rows in self.table.by_operation().items():
            verb = operation.capitalize() if self.is_target else f"Also {operation}"
            yield f"{verb}s {count(len(rows), 'row')} in {name}."
        if self.table.rows and self.table.withheld:
            yield f"  not shown, since the role may not read them: {', '.join(self.table.withheld)}"
        # The one row that is unlike the others would be hard to find among hundreds.
        alike = Counter(
            line
            for row in self.table.rows
            for column, line in self._updates(row).items()
            if not self.table.is_generated(row, column, self.generated)
        )
        if len(alike) <= _FEW < len(self.table.rows):
            yield from (f"  {line} in {count(rows, 'row')}" for line, rows in alike.most_common())

    def rows(self) -> list[str]:
        return ["\n  ".join([self._heading(row), *self._lines(row)]) for row in self.table.in_order()]

    def _heading(self, row: Row) -> str:
        key = [
            f"{column} {self._shown(column, row.before[column])}" for column in self.table.key if row.before
        ]
        where = "" if self.is_sole_target else f"in {self.table.name}"
        values = (row.before or row.written).items()
        name = name_in({c: v for c, v in values if c not in self.table.key and not self.is_secret(c, v)})
        named = name and f"({encode(name)})"
        return " ".join(filter(None, [row.operation.capitalize(), ", ".join(key), named, where]))

    def _lines(self, row: Row) -> Iterator[str]:
        if row.before is None:
            yield from (f"{column}: {self._new(row, column, value)}" for column, value in row.written.items())
            return
        updates = self._updates(row)
        yield from updates.values()
        named = {*self.table.key, *updates}
        rest = {column: value for column, value in row.before.items() if column not in named}
        if row.after is None:
            yield from (f"{column}: {self._shown(column, value)}" for column, value in rest.items())
        elif rest and self.with_unchanged:
            kept = (
                f"{name} {self._shown(name, value, _LONGEST_UNCHANGED_VALUE)}" for name, value in rest.items()
            )
            yield f"unchanged: {', '.join(kept)}"

    def _updates(self, row: Row) -> dict[str, str]:
        return {
            column: f"{column}: {self._shown(column, row.before[column])} → {self._new(row, column, value)}"
            for column, value in row.written.items()
            if row.before
        }

    def _new(self, row: Row, column: str, value: Any) -> str:
        is_generated = value is not None and self.table.is_generated(row, column, self.generated)
        if column in self.table.stand_ins and isinstance(value, int) and value < 0:
            return "(the next number)"
        return self._shown(column, value) + (" (generated)" if is_generated else "")

    def _shown(self, column: str, value: Any, longest: int | None = None) -> str:
        """As JSON, so that no value can pass for another line or column."""
        if self.is_secret(column, value):
            return MASKED
        text, longest = encode(value), longest or self.longest
        return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"


def _scrubbed(table: TableChange, scrubber: Scrubber) -> TableChange:
    """Scrubbed before a value is cut: half of a secret would no longer be recognised."""

    def scrubbed(row: Row) -> Row:
        before, after = (
            side and {name: scrubber.data(value) for name, value in side.items()}
            for side in (row.before, row.after)
        )
        return replace(row, before=before, after=after)

    return replace(table, rows=list(map(scrubbed, table.rows)))
