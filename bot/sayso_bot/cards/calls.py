"""The calls on a card: their arguments, edits and dry runs.

All of it follows from the card's ticket, so Review's pages cannot shift while someone reads them.
"""

from collections.abc import Iterator
from typing import Any

from sayso.service import CardView, Item
from sayso_bot.cards import values
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline

_CHANGES_LISTED = 6


class Calls:
    def __init__(self, view: CardView) -> None:
        self.by_tool: dict[str, list[Item]] = {}
        for item in view.items:
            self.by_tool.setdefault(item.proposal.tool, []).append(item)
        self._shared = {tool: _common(items) for tool, items in self.by_tool.items()}

    @property
    def share_values(self) -> bool:
        return any(self._shared.values())

    def shared(self, *, abridged: bool = False) -> Iterator[Block]:
        """The values that every call of a tool has in common."""
        for tool, arguments in self._shared.items():
            if arguments:
                count = len(self.by_tool[tool])
                which = "both" if count == 2 else f"all {count}"
                kind = "calls" if len(self.by_tool) == 1 else f"{tool} calls"
                lead = (blocks.text(f"The same in {which} {kind}", italic=True), "\n")
                yield from values.labelled(arguments, lead=lead, abridged=abridged)

    def own(
        self, item: Item, *, lead: tuple[Inline, ...] = (), between: str = "\n", abridged: bool = False
    ) -> Iterator[Block]:
        """What is particular to one call."""
        shared = self._shared[item.proposal.tool]
        if arguments := {name: value for name, value in item.arguments.items() if name not in shared}:
            yield from values.labelled(arguments, lead=lead, between=between, abridged=abridged)
        else:
            yield blocks.line(*lead, blocks.text(f"No {'other ' if shared else ''}arguments", italic=True))
        if item.editor:
            yield _edit(item)
        if item.proposal.preview:
            yield from _dry_run(item.preview, abridged)


def _common(items: list[Item]) -> dict[str, Any]:
    first, *others = (item.arguments for item in items)
    # Compared as JSON, because Python takes 1, 1.0 and True to be equal.
    return {
        name: value
        for name, value in first.items()
        if others
        and all(name in other and values.as_json(other[name]) == values.as_json(value) for other in others)
    }


def _edit(item: Item) -> Block:
    """A pointer to what changed. The values being approved are above it, in full."""
    pieces: list[Inline] = [blocks.text(f"✏️ Edited by {blocks.shorten(item.editor or '', 40)}", italic=True)]
    for number, (name, sides) in enumerate(list(item.changes.items())[:_CHANGES_LISTED]):
        pieces += ["; " if number else ": ", blocks.text(blocks.shorten(name, 40), bold=True)]
        if "from" not in sides:
            pieces.append(" was added")
        else:
            before = values.inline(sides["from"]) or _excerpt(sides["from"])
            pieces += [" was " if "to" in sides else " was removed, and had been ", before]
    if (more := len(item.changes) - _CHANGES_LISTED) > 0:
        pieces.append(f"; and {more} more")
    return blocks.line(*pieces)


def _excerpt(value: Any) -> str:
    return f"“{blocks.shorten(value if isinstance(value, str) else values.as_json(value), 100)}”"


def _dry_run(result: Any, abridged: bool) -> Iterator[Block]:
    heading = blocks.text("🔍 Dry run: ", bold=True)
    if short := values.inline(result):
        yield blocks.line(heading, short)
    elif abridged:
        yield blocks.line(heading, blocks.text("not shown here", italic=True))
    else:
        yield from values.in_full([heading], result)
