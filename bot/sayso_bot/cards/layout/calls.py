"""The calls on a card, in groups: what a group shares is shown once, and each call by what differs.

All of it follows from the card's ticket, so Review's pages cannot shift while someone reads them.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.card_views import CardView, Item, OtherStep, Status
from sayso_bot.cards.layout import (
    agent_actions,
    before_after,
    changes,
    notation,
    origins,
    summary,
    undo,
    values,
)
from sayso_bot.cards.layout.factoring import Column, Holds, Shown, by_template, factor

LONG_LIST = 20
"""From so many calls on, Review packs its rows closer, and an open card offers a CSV."""

_DRY_RUN = "🔍 Dry run"
_WHEN = "🗓️ When"
_TITLE = "📝 Title"
_ACCOUNT = "👤 Acts as"
_READ_AS = "👤 Looked up as"
_LEAST_ROWS = 4
_MOST_COLUMNS = 8
_CHANGES_LISTED = 6


@dataclass(frozen=True)
class Entry:
    """A call to show: one of the card's own, or another step of their reply or script."""

    name: str
    """Its number on the card, or else its letter."""
    tool: str
    shown: Shown
    status: Status | None = None
    edit: Block | None = None
    """What to say of its edits."""
    notes: frozenset[str] = frozenset()
    """The labels in `shown` that are not arguments."""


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
        if any(
            each.name in (_DRY_RUN, _WHEN, before_after.ROWS) and "\n" in str(each.values[index])
            for each in self.columns
        ):
            return None
        cells = [values.cell(each.values[index], in_text=each.holds is Holds.TEXT) for each in self.columns]
        return [cell for cell in cells if cell] if all(cells) else None


class Calls:
    """Its methods take a call's number, counted from 1."""

    def __init__(self, entries: list[Entry], *, always_named: bool = False) -> None:
        self.entries = dict(enumerate(entries, 1))
        self.groups = _groups(self.entries)
        self.mixed = always_named or len(self.groups) > 1
        """Whether each call must say what its tool is."""
        self._places = {n: (group, index) for group in self.groups for index, n in enumerate(group.numbers)}
        self.rows = {n: row for n, (group, index) in self._places.items() if (row := group.row(index))}
        """The cells of the calls that can be rows of a table."""

    @classmethod
    def on(cls, view: CardView, *, always_named: bool = False) -> Self:
        entries = [_entry(view, number, item) for number, item in enumerate(view.items, 1)]
        return cls(entries, always_named=always_named)

    def group_of(self, number: int) -> Group:
        return self._places[number][0]

    def shared(self, group: Group, *, abridged: bool = False) -> Iterator[Block]:
        count = len(group.numbers)
        which = "both" if count == 2 else f"all {count}"
        kind = f"{group.name} calls" if self.mixed else "calls"
        gaps = ", but for the ⟦gaps⟧" if "⟦" in values.as_json(group.shared) else ""
        if group.shared:
            lead = (blocks.text(f"The same in {which} {kind}{gaps}", italic=True), "\n")
            yield from values.labelled(group.shared, lead=lead, abridged=abridged)

    def own(
        self, number: int, *, lead: tuple[Inline, ...] = (), between: str = "\n", abridged: bool = False
    ) -> Iterator[Block]:
        """What is particular to one call, under labels."""
        group, index = self._places[number]
        if shown := {column.heading: column.values[index] for column in group.columns}:
            yield from values.labelled(shown, lead=lead, between=between, abridged=abridged)
        else:
            nothing = "No other arguments" if group.shared else "No arguments"
            yield blocks.line(*lead, blocks.text(nothing, italic=True))
        if edit := self.entries[number].edit:
            yield edit


def notes_on(view: CardView, item: Item) -> Shown:
    """What Sayso adds to a call's arguments, on the card, in Review and in the CSV. A note has no gaps.

    Each label begins with a symbol, so that no argument can pass for a note.
    """
    notes: Shown = {}
    if item.facts.title and len(view.items) > summary.MOST_LINES:
        notes[_TITLE] = notation.written(item.facts.title)
    if item.facts.account:
        notes[_ACCOUNT] = notation.written(item.facts.account)
    if item.facts.read_as:
        notes[_READ_AS] = notation.written(item.facts.read_as)
    notes |= before_after.notes_on(view, item, in_long_list=len(view.items) > summary.MOST_LINES)
    for name, fact in item.facts.shown.items():
        notes[changes.fact_label(item, name)] = notation.written(fact)
    if len(view.items) > 1 and (doubted := origins.note(item)):
        notes[origins.LABEL] = doubted
    if item.differs:
        notes[changes.LABEL] = changes.described(item.differs)
    if item.proposal.preview:
        notes[_WHEN if _has_times_in_words(item) else _DRY_RUN] = notation.written(item.preview)
    return notes | undo.notes_on(item)


def _entry(view: CardView, number: int, item: Item) -> Entry:
    edit = _edit(view, item) if item.editor else None
    notes = notes_on(view, item)
    shown = arguments_of(view, item) | notes
    return Entry(str(number), item.proposal.tool, shown, item.status, edit, frozenset(notes))


def arguments_of(view: CardView, call: Item | OtherStep) -> Shown:
    """By name. Names that could pass for something else are gathered, in quotes, under one label."""
    labels = notation.labels_in(view, call.arguments) if call.templated else {}
    given = call.arguments or {}
    if isinstance(call, Item) and agent_actions.is_one(view, call):
        given = agent_actions.readable(given)
    if isinstance(call, Item) and _has_times_in_words(call):
        given = {name: value for name, value in given.items() if name not in ("cron", "at")}
    arguments = notation.written(given, labels)
    shown = {name: value for name, value in arguments.items() if values.NAME.fullmatch(name)}
    if others := {name: value for name, value in arguments.items() if name not in shown}:
        shown["other arguments"] = others
    return shown


def _has_times_in_words(item: Item) -> bool:
    """The dry run of Sayso's own `schedule_task` says all that its `cron` or `at` does."""
    return bool(item.preview and item.tool and item.tool.is_own) and item.proposal.tool == "schedule_task"


def _groups(entries: dict[int, Entry]) -> list[Group]:
    shown = {number: entry.shown for number, entry in entries.items()}
    notes = {label for entry in entries.values() for label in entry.notes}
    arguments = {n: {label: each[label] for label in each.keys() - notes} for n, each in shown.items()}
    kinds: dict[Hashable, list[int]] = {}
    for number, entry in entries.items():
        # An edited call stands alone, so that its edit is seen and the others' template is not spoilt.
        kinds.setdefault(number if entry.edit else (entry.tool, frozenset(entry.shown)), []).append(number)
    sets = sorted(
        [numbers[index] for index in alike]
        for numbers in kinds.values()
        for alike in by_template([arguments[number] for number in numbers])
    )
    sets_of_tool = Counter(entries[numbers[0]].tool for numbers in sets)
    named: Counter[str] = Counter()
    groups = []
    for numbers in sets:
        name, factored = entries[numbers[0]].tool, factor([shown[number] for number in numbers], notes)
        if sets_of_tool[name] > 1 and len(numbers) > 1:
            named[name] += 1
            name = f"{name} (set {named[name]})"
        groups.append(Group(name, numbers, factored.shared, factored.columns))
    return groups


def _edit(view: CardView, item: Item) -> Block:
    """A pointer to what changed. The values being approved are above it, in full."""
    by_author: dict[str, list[str]] = {}
    for name in list(item.changes)[:_CHANGES_LISTED]:
        by_author.setdefault(" and ".join(item.authors.get(name, [item.editor or ""])), []).append(name)
    pieces: list[Inline] = []
    for author, changed in (by_author or {item.editor or "": []}).items():
        credit = blocks.text(f"✏️ Edited by {blocks.shorten(author, 60)}", italic=True)
        pieces += ["\n" if pieces else "", credit]
        for number, name in enumerate(changed):
            pieces += ["; " if number else ": ", blocks.text(blocks.shorten(name, 40), bold=True)]
            pieces += _was(view, item.changes[name])
    if (more := len(item.changes) - _CHANGES_LISTED) > 0:
        pieces.append(f"; and {more} more")
    return blocks.line(*pieces)


def _was(view: CardView, sides: dict[str, Any]) -> list[Inline]:
    if "from" not in sides:
        return [" was added"]
    # Not by `item.templated`, which is false once an edit has removed every reference.
    before = notation.written(sides["from"], notation.labels_in(view, sides["from"]))
    verb = " was " if "to" in sides else " was removed, and had been "
    return [verb, *(values.inline(before) or [_excerpt(before)])]


def _excerpt(value: Any) -> Block:
    return blocks.revealed(
        f"“{blocks.shorten(value if isinstance(value, str) else values.as_json(value), 100)}”"
    )
