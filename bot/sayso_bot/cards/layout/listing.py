"""Listing the calls on the card itself, as lines or a table: all of them, or the start of a long list."""

import unicodedata
from collections.abc import Iterator

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso_bot.cards.layout import values, wording
from sayso_bot.cards.layout.calls import Calls, Group

_MOST_BESIDE = 4
"""More values than this run together on a phone, so each gets a line."""
_WIDEST_PADDED = 32
_PHONE_WIDTH = 38
"""The characters in a line of code on a phone."""


class Listing:
    def __init__(self, calls: Calls, *, marked: bool = False) -> None:
        """Each call has its status beside it if it is `marked`, or if the statuses differ."""
        self._calls = calls
        self._entries = calls.entries
        self._marked = marked or len({entry.status for entry in calls.entries.values()}) > 1

    def whole(self) -> Iterator[Block]:
        return self._listed(self._calls.groups, len(self._entries), abridged=False)

    def start(self, most: int) -> Iterator[Block]:
        """The first `most` calls of each of the first `most` groups, abridged."""
        total, groups = len(self._entries), self._calls.groups[:most]
        yield from self._listed(groups, most, abridged=True)
        left = total - sum(len(group.numbers[:most]) for group in groups)
        if left and groups:
            yield values.note(f"… and {left} more, not shown here")

    def _listed(self, groups: list[Group], most: int, *, abridged: bool) -> Iterator[Block]:
        calls = self._calls
        if groups and len(self._entries) == 1 and not calls.mixed:
            yield from calls.own(1, abridged=abridged)
        elif calls.rows:
            listed = [n for group in groups for n in sorted(group.numbers, key=lambda n: n not in calls.rows)]
            if len(groups) > 1 and listed != sorted(listed):
                order = "numbers" if self._entries[1].name.isdigit() else "letters"
                yield values.note(f"Grouped here by tool. They run in the order of their {order}.")
            for group in groups:
                yield from self._group(group, group.numbers[:most], abridged)
        else:
            for group in groups:
                yield from calls.shared(group, abridged=abridged)
            if any(group.shared for group in groups):
                yield values.note("\nCall by call")
            for number in sorted(number for group in groups for number in group.numbers[:most]):
                yield from self.call(number, abridged=abridged)

    def _group(self, group: Group, numbers: list[int], abridged: bool) -> Iterator[Block]:
        calls = self._calls
        yield from calls.shared(group, abridged=abridged)
        if rows := [[self._row_name(n), *calls.rows[n]] for n in numbers if n in calls.rows]:
            if not group.shared and calls.mixed:
                yield values.note(f"The {len(group.numbers)} {group.name} calls")
            yield from _table([["#", *group.headings], *rows])
        for number in numbers:
            if number not in calls.rows:
                yield from self.call(number, abridged=abridged)

    def _row_name(self, number: int) -> str:
        icon = self._status(number).partition(" ")[0]
        return f"{icon} {self._entries[number].name}".lstrip()

    def call(self, number: int, *, abridged: bool = False) -> Iterator[Block]:
        lead: list[Inline] = [blocks.text(f"{self._entries[number].name}.  ", bold=True)]
        if status := self._status(number):
            lead.append(status + values.BESIDE)
        if self._calls.mixed:
            lead += [blocks.text(self._calls.group_of(number).name, code=True), " "]
        between = values.BESIDE if len(self._calls.group_of(number).columns) <= _MOST_BESIDE else "\n"
        if between == "\n" and number > 1:
            lead.insert(0, "\n")
        return self._calls.own(number, lead=tuple(lead), between=between, abridged=abridged)

    def _status(self, number: int) -> str:
        status = self._entries[number].status
        return wording.STATUSES[status] if status and self._marked else ""


def _table(rows: list[list[str]]) -> Iterator[Block]:
    """In a code block, since Slack's own tables take several times the room, and no modal can hold one."""
    widths = [min(max(map(_width, column)), _WIDEST_PADDED) for column in zip(*rows, strict=True)]
    folds = _folds(widths)
    lines = ("\n".join(_folded([*map(_padded, row, widths)], folds)) for row in rows)
    for piece in blocks.split(("\n\n" if folds[1:] else "\n").join(lines), values.PART_ROOM):
        yield blocks.code_block(blocks.revealed(piece))


def _folds(widths: list[int]) -> list[list[int]]:
    """Which columns share a line, after the first. A phone would break a wider row anywhere."""
    folds: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        needed = widths[0] + sum(len(values.RULE) + widths[each] for each in (*folds[-1], column))
        if folds[-1] and needed > _PHONE_WIDTH:
            folds.append([])
        folds[-1].append(column)
    return folds


def _folded(cells: list[str], folds: list[list[int]]) -> Iterator[str]:
    for index, fold in enumerate(folds):
        number = " " * _width(cells[0]) if index else cells[0]
        yield values.RULE.join([number, *(cells[column] for column in fold)]).rstrip(" ")


def _width(cell: str) -> int:
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in cell)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))
