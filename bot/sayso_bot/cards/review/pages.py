"""Which calls are on which page of Review. It is the same for every reader, however the calls stand."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from sayso.base import cpu
from sayso.base.canonical import fingerprint
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView
from sayso_bot.cards import ticks
from sayso_bot.cards.layout import names, values, wording
from sayso_bot.cards.layout.calls import LONG_LIST, Calls
from sayso_bot.cards.layout.steps import other_steps
from sayso_bot.modals import CannotShow

MAX_SECONDS = 15
"""Of processor time, for all of a card's pages, or for its CSV."""
_PAGE_ROOM = 21_000
_PASSAGES_PER_PAGE = 42
"""Each takes up to two of a modal's hundred blocks."""
_MOST_FOUND = 30
_LAYOUTS_KEPT = 8
# Slack does not say that a label keeps entities or runs of spaces as they are.
_UNFIT_FOR_A_LABEL = re.compile("[&<>]|  ")


@dataclass
class Passage:
    """A part of a page: some one-row calls, or one long call, or the values that the calls share."""

    numbers: list[int]
    """Empty for what comes first: the steps that are not decided here, and the shared values."""
    parts: list[Block] = field(default_factory=list)
    """Empty for rows."""
    continued: bool = False


class Layout:
    def __init__(self, view: CardView) -> None:
        self.calls = Calls.on(view)
        self.pages: list[list[Passage]] = [[]]
        self.labels: dict[int, str] = {}
        """What stands beside each call's box: its row, or else its name."""
        self.names = names.of_calls(view)
        self._ids = [item.proposal.id for item in view.items]
        self._used = 0
        self._rows_together = 1 if len(view.items) < LONG_LIST else ticks.MOST_BOXES
        self._others = list(other_steps(view))
        shared = (part for group in self.calls.groups for part in self.calls.shared(group))
        self._add_parts([], [*self._others, *shared])
        for number in range(1, len(view.items) + 1):
            self._add_call(number)
        self.breaks = fingerprint([[each.numbers for each in page] for page in self.pages])[:16]
        """A digest of which calls are on which page. If it changes, Review starts again at page 1."""

    def page_of(self, number: int) -> int:
        return next(n for n, page in enumerate(self.pages) if any(number in each.numbers for each in page))

    def digest_before(self, number: int) -> str:
        """A digest of everything that Review shows before that call."""
        shared = sorted(values.as_json(group.shared) for group in self.calls.groups if group.shared)
        return fingerprint([self._others, shared, self._ids[: number - 1]])[:16]

    def search(self, words: str) -> tuple[list[int], list[Passage]]:
        """The numbers of the calls that have all the words, and as many of those as a page can show."""
        wanted = words.casefold().split()
        texts = {
            number: f"{number}. {entry.tool} {self.names[number]} {values.as_json(entry.shown)}".casefold()
            for number, entry in self.calls.entries.items()
        }
        found = [number for number, text in texts.items() if all(word in text for word in wanted)]
        passages: list[Passage] = []
        room = _PAGE_ROOM
        for number in found[:_MOST_FOUND]:
            own = [each for page in self.pages for each in page if number in each.numbers]
            parts = [part for each in own for part in each.parts]
            if (size := blocks.size(parts)) > room:
                parts, size = (
                    [values.note(f"Too long to show here. It is on page {self.page_of(number) + 1}.")],
                    0,
                )
            room -= size
            passages.append(Passage([number], parts))
        return found, passages

    def _add_call(self, number: int) -> None:
        calls = self.calls
        name, cells = calls.group_of(number).name, calls.rows.get(number)
        lead = f"{number}. {name}: " if calls.mixed else f"{number}. "
        if cells and (row := _as_label(lead, cells)):
            self.labels[number] = row
            self._add_row(number, len(row.encode()))
        else:
            named = self.names[number] and _as_label(f"{number}. {name}: ", [self.names[number]])
            self.labels[number] = named or blocks.plain(f"{number}. {name}")["text"]
            self._add_parts([number], list(calls.own(number, between=values.BESIDE if cells else "\n")))

    def _add_row(self, number: int, size: int) -> None:
        last = self.pages[-1][-1] if self.pages[-1] else None
        if last and not last.parts and len(last.numbers) < self._rows_together and self._has_room(size):
            last.numbers.append(number)
        else:
            self._begin(Passage([number]), size)
        self._used += size

    def _add_parts(self, numbers: list[int], parts: list[Block]) -> None:
        cpu.check()
        sizes = list(map(blocks.size, parts))
        for index, (part, size) in enumerate(zip(parts, sizes, strict=True)):
            if index == 0:
                # What could have a page to itself is not split over two.
                self._begin(Passage(numbers), sum(sizes) if sum(sizes) <= _PAGE_ROOM else size)
            elif not self._has_room(size):
                self._begin(Passage(numbers, continued=True), size)
            self.pages[-1][-1].parts.append(part)
            self._used += size

    def _begin(self, passage: Passage, size: int) -> None:
        if self.pages[-1] and (len(self.pages[-1]) == _PASSAGES_PER_PAGE or not self._has_room(size)):
            self.pages.append([])
            self._used = 0
        self.pages[-1].append(passage)

    def _has_room(self, size: int) -> bool:
        return self._used + size <= _PAGE_ROOM


def _as_label(lead: str, cells: list[str]) -> str | None:
    """The row on one line or two, if a checkbox can show it as it is."""
    for cut in range(len(cells), 0, -1):
        first, rest = lead + values.RULE.join(cells[:cut]), values.RULE.join(cells[cut:])
        if max(blocks.units(first), blocks.units(rest)) <= ticks.LABEL_LENGTH:
            label = f"{first}\n{rest}" if rest else first
            return None if _UNFIT_FOR_A_LABEL.search(label) else label
    return None


class Layouts:
    """A cache of page layouts. A large card is slow to lay out, and one version's pages never change."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Layout | None] = {}
        """None for one that took too long, so that another click does not cost as much again."""

    def of(self, view: CardView) -> Layout:
        """All of the pages, or CannotShow: nobody may reach Approve with a page missing."""
        shown = ((item.proposal.id, item.proposal.preview) for item in view.items)
        version = view.ticket, view.has_secrets, *shown  # An auditor's pages are masked.
        kept = self._kept if view.waiting else {}  # Retention may have erased a settled card's arguments.
        layout = kept[version] if version in kept else _in_time(view)
        if view.waiting:  # Replaced and never changed, since several threads come here.
            self._kept = dict([*self._kept.items(), (version, layout)][-_LAYOUTS_KEPT:])
        if not layout:
            raise too_large(view)
        return layout


def too_large(view: CardView) -> CannotShow:
    advice = wording.in_the_audit_log(view)
    if view.waiting:
        advice = "Nothing can be approved unseen, so decline it, and ask for the work in smaller parts."
    return CannotShow(f"This request is too large to show in full. {advice}")


def _in_time(view: CardView) -> Layout | None:
    try:
        with cpu.limit(MAX_SECONDS):
            return Layout(view)
    except cpu.Overrun:
        return None
