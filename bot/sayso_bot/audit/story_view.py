"""The window that tells a run's story (all that happened in it, in order), a page at a time."""

from collections.abc import Iterator

from sayso.audit.display import Zone, local
from sayso.audit.reports.story import Entry, Passage, Story
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso_bot.modals import modal

TITLE = "Story of a run"
TURN = "sayso_audit_turn"
"""The start of the action ids of the paging buttons."""
OTHER_RUN = f"{TURN}_to_run"

_PAGE_SIZE = 24_000
_PAGE_BLOCKS = 80
_PIECE_SIZE = 2_500


def page_of(story: Story, number: int, zone: Zone) -> Block:
    """The first page is 1. Past the end, it is the last."""
    shown: list[Block] = []
    last = 0
    for last, page in enumerate(blocks.pages(_blocks(story, zone), _PAGE_SIZE, _PAGE_BLOCKS), 1):
        if last <= number:
            shown = page
    number = min(number, last)
    extent = story.run.state if story.is_whole else "only the calls that you decided"
    facts = [f"`{story.run.id}`", extent, local(story.run.created_at, zone, "times in %Z")]
    if last == 1:
        return modal(TITLE, [blocks.context(" · ".join(facts)), *shown])
    moves = {"First": 1, "Previous": number - 1} if number > 1 else {}
    moves |= {"Next": number + 1, "Last": last} if number < last else {}
    turning = blocks.actions(
        *(
            blocks.button(label, f"{TURN}_{label.lower()}", f"{story.run.id} {to}")
            for label, to in moves.items()
        )
    )
    heading = blocks.context(" · ".join([*facts, f"page {number} of {last}"]))
    return modal(TITLE, [heading, turning, *shown, turning])


def _blocks(story: Story, zone: Zone) -> Iterator[Block]:
    """An entry is one block, unless it is long."""
    day = None
    for entry in story.entries():
        yield blocks.divider()
        new_day = day != (day := local(entry.at, zone, "%Y-%m-%d"))
        parts = [_title(entry, local(entry.at, zone, "%Y-%m-%d %H:%M:%S" if new_day else "%H:%M:%S"))]
        for line in entry.lines:
            if not isinstance(line, Passage):
                parts.append(blocks.line(line))
                continue
            parts.append(blocks.line(blocks.text(line.label, italic=True)))
            for piece in blocks.split(line.text or "(nothing)", _PIECE_SIZE):
                parts.append(blocks.code_block(piece))
                if blocks.size(parts) > _PIECE_SIZE:
                    yield blocks.rich(*parts)
                    parts = []
        if parts:
            yield blocks.rich(*parts)
        if entry.other_run:
            yield blocks.actions(blocks.button("Open its story", OTHER_RUN, f"{entry.other_run} 1"))


def _title(entry: Entry, time: str) -> Block:
    outcome: list[blocks.Inline] = ["  ", blocks.text(entry.outcome, code=True)] if entry.outcome else []
    title = blocks.text(entry.title, bold=True)
    return blocks.line("↳ " if entry.depth == 2 else "", title, *outcome, f"  ·  {time}")
