"""The calls as the card itself lists them: all of them, or the start of a list that is too long."""

from collections import Counter
from collections.abc import Iterator

from sayso.service import CardView
from sayso_bot.cards import values, wording
from sayso_bot.cards.calls import Calls, Group, table
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline

_TOOLS_COUNTED = 10


class Listing:
    def __init__(self, view: CardView) -> None:
        self._view = view
        self._calls = Calls(view)
        self._marked = len({item.status for item in view.items}) > 1

    @property
    def has_tables(self) -> bool:
        return bool(self._calls.rows)

    def whole(self) -> Iterator[Block]:
        return self._listed(self._calls.groups, len(self._view.items), abridged=False)

    def start(self, most: int) -> Iterator[Block]:
        """The count by tool. Then at `most` so many groups, each with the start of so many calls."""
        items, groups = self._view.items, self._calls.groups[:most]
        if len(items) > 1:
            tools = Counter(item.proposal.tool for item in items)
            counts = [f"{tool} × {count}" for tool, count in tools.most_common(_TOOLS_COUNTED)]
            counts += ["other tools"] * (len(tools) > _TOOLS_COUNTED)
            yield blocks.line(blocks.text(f"{len(items)} calls: ", bold=True), ", ".join(counts))
        yield from self._listed(groups, most, abridged=True)
        left = len(items) - sum(len(group.numbers[:most]) for group in groups)
        if left and groups:
            yield _note(f"… and {left} more, not shown here")

    def _listed(self, groups: list[Group], most: int, *, abridged: bool) -> Iterator[Block]:
        calls = self._calls
        if groups and len(self._view.items) == 1:
            yield from calls.own(1, abridged=abridged)
        elif self.has_tables:
            if len(groups) > 1:
                yield _note("The calls are grouped here, and run in the order of their numbers.")
            for group in groups:
                yield from self._group(group, group.numbers[:most], abridged)
        else:
            for group in groups:
                yield from calls.shared(group, abridged=abridged)
            if any(group.shared for group in groups):
                yield _note("\nCall by call")
            for number in sorted(number for group in groups for number in group.numbers[:most]):
                yield from self._call(number, abridged)

    def _group(self, group: Group, numbers: list[int], abridged: bool) -> Iterator[Block]:
        calls = self._calls
        yield from calls.shared(group, abridged=abridged)
        if rows := [[self._numbered(n), *calls.rows[n]] for n in numbers if n in calls.rows]:
            if not group.shared and len(calls.groups) > 1:
                yield _note(f"The {len(group.numbers)} {group.name} calls")
            yield from table([["#", *group.headings], *rows])
        for number in numbers:
            if number not in calls.rows:
                yield from self._call(number, abridged)

    def _numbered(self, number: int) -> str:
        icon = wording.STATUSES[self._view.items[number - 1].status].partition(" ")[0]
        return f"{icon} {number}" if self._marked else str(number)

    def _call(self, number: int, abridged: bool) -> Iterator[Block]:
        lead: list[Inline] = [blocks.text(f"{number}.  ", bold=True)]
        if self._marked:
            lead.append(wording.STATUSES[self._view.items[number - 1].status] + values.BESIDE)
        if len(self._calls.groups) > 1:
            lead += [blocks.text(self._calls.group_of(number).name, code=True), " "]
        return self._calls.own(number, lead=tuple(lead), between=values.BESIDE, abridged=abridged)


def _note(words: str) -> Block:
    return blocks.line(blocks.text(words, italic=True))
