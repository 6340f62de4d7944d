"""The calls on a card, in groups: what a group shares is shown once, and each call by what differs.

All of it follows from the card's ticket, so Review's pages cannot shift while someone reads them.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from sayso.service import CardView, Item
from sayso_bot.cards import notation, values
from sayso_bot.cards.factoring import Column, Holds, Shown, by_template, factor
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline

LONG_LIST = 20
"""From so many calls on, Review packs its rows closer, and the card offers a CSV."""

_DRY_RUN = "🔍 Dry run"
_LEAST_ROWS = 4
_MOST_COLUMNS = 8
_WIDEST_PADDED = 32
_CHANGES_LISTED = 6


@dataclass(frozen=True)
class Group:
    """Calls of one tool that are alike."""

    name: str
    numbers: list[int]
    shared: Shown
    columns: list[Column]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def row(self, index: int) -> list[str] | None:
        """The cells of its call at that index. None for a call that a table would not suit."""
        if len(self.numbers) < _LEAST_ROWS or not 0 < len(self.columns) <= _MOST_COLUMNS:
            return None
        cells = [values.cell(each.values[index], in_text=each.holds is Holds.TEXT) for each in self.columns]
        return [cell for cell in cells if cell] if all(cells) else None


class Calls:
    """Its methods take a call's number on the card."""

    def __init__(self, view: CardView) -> None:
        self._items = dict(enumerate(view.items, 1))
        self.groups = _groups(self._items)
        self._places = {n: (group, index) for group in self.groups for index, n in enumerate(group.numbers)}
        self.rows = {n: row for n, (group, index) in self._places.items() if (row := group.row(index))}
        """The cells of the calls that can be rows of a table."""

    def group_of(self, number: int) -> Group:
        return self._places[number][0]

    def shared(self, group: Group, *, abridged: bool = False) -> Iterator[Block]:
        count = len(group.numbers)
        which = "both" if count == 2 else f"all {count}"
        kind = "calls" if len(self.groups) == 1 else f"{group.name} calls"
        gaps = ", but for the ⟦gaps⟧" if "⟦" in values.as_json(group.shared) else ""
        if group.shared:
            lead = (blocks.text(f"The same in {which} {kind}{gaps}", italic=True), "\n")
            yield from values.labelled(group.shared, lead=lead, abridged=abridged)

    def own(
        self, number: int, *, lead: tuple[Inline, ...] = (), between: str = "\n", abridged: bool = False
    ) -> Iterator[Block]:
        """What is particular to one call, under labels."""
        (group, index), item = self._places[number], self._items[number]
        if shown := {column.heading: column.values[index] for column in group.columns}:
            yield from values.labelled(shown, lead=lead, between=between, abridged=abridged)
        else:
            yield blocks.line(*lead, blocks.text(f"No {'other ' * bool(group.shared)}arguments", italic=True))
        if item.editor:
            yield _edit(item)


def table(rows: list[list[str]]) -> Iterator[Block]:
    """In a code block, since Slack's own tables take several times the room, and no modal can hold one."""
    widths = [min(max(map(len, column)), _WIDEST_PADDED) for column in zip(*rows, strict=True)]
    lines = (values.RULE.join(map(str.ljust, row, widths)).rstrip(" ") for row in rows)
    for piece in blocks.split("\n".join(lines), values.PART_ROOM):
        yield blocks.code_block(blocks.revealed(piece))


def shown_of(item: Item) -> Shown:
    """A name that could pass for something else is no label. It is shown in quotes, in an outline."""
    arguments = notation.written(item.arguments)
    shown = {name: value for name, value in arguments.items() if values.NAME.fullmatch(name)}
    if others := {name: value for name, value in arguments.items() if name not in shown}:
        shown["other arguments"] = others
    if item.proposal.preview:
        shown[_DRY_RUN] = notation.written(item.preview)
    return shown


def _groups(items: dict[int, Item]) -> list[Group]:
    shown = {number: shown_of(item) for number, item in items.items()}
    kinds: dict[Hashable, list[int]] = {}
    for number, item in items.items():
        # An edited call stands alone, so that its edit is seen and the others' template is not spoilt.
        kind = number if item.editor else (item.proposal.tool, frozenset(shown[number]))
        kinds.setdefault(kind, []).append(number)
    sets = sorted(
        [numbers[index] for index in alike]
        for numbers in kinds.values()
        for alike in by_template([shown[number] for number in numbers])
    )
    sets_of_tool = Counter(items[numbers[0]].proposal.tool for numbers in sets)
    named: Counter[str] = Counter()
    groups = []
    for numbers in sets:
        name, factored = items[numbers[0]].proposal.tool, factor([shown[number] for number in numbers])
        if sets_of_tool[name] > 1 and len(numbers) > 1:
            named[name] += 1
            name = f"{name} (set {named[name]})"
        groups.append(Group(name, numbers, factored.shared, factored.columns))
    return groups


def _edit(item: Item) -> Block:
    """A pointer to what changed. The values being approved are above it, in full."""
    pieces: list[Inline] = [blocks.text(f"✏️ Edited by {blocks.shorten(item.editor or '', 40)}", italic=True)]
    for number, (name, sides) in enumerate(list(item.changes.items())[:_CHANGES_LISTED]):
        pieces += ["; " if number else ": ", blocks.text(blocks.shorten(name, 40), bold=True)]
        if "from" not in sides:
            pieces.append(" was added")
        else:
            before = notation.written(sides["from"])
            pieces.append(" was " if "to" in sides else " was removed, and had been ")
            pieces += values.inline(before) or [_excerpt(before)]
    if (more := len(item.changes) - _CHANGES_LISTED) > 0:
        pieces.append(f"; and {more} more")
    return blocks.line(*pieces)


def _excerpt(value: Any) -> Block:
    return blocks.revealed(
        f"“{blocks.shorten(value if isinstance(value, str) else values.as_json(value), 100)}”"
    )
