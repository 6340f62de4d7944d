"""What a card says of undoing its calls."""

from collections.abc import Iterator

from sayso.base.earlier import Earlier
from sayso.config.units import describe_duration
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.card_views import CardView, Item, Status

ENDS = "⏱️ Undone automatically"
NO_UNDO = "↩️ Cannot be undone"
_UNTRIED = "Whether it can be undone is known only once it has run, since its SQL was not tried first."


def after(seconds: float) -> str:
    return f"{describe_duration(seconds)} after it runs"


def notes_on(item: Item) -> dict[str, str]:
    if item.no_undo:
        return {NO_UNDO: item.no_undo}
    return {ENDS: after(seconds)} if (seconds := item.proposal.undo_after) else {}


def lead(view: CardView) -> Iterator[Block]:
    """That the calls being asked about are for a limited time, which an approver should read first."""
    timed = [seconds for item in view.waiting if (seconds := item.proposal.undo_after)]
    if timed:
        period = f"{'up to ' if len(set(timed)) > 1 else ''}{describe_duration(max(timed))}"
        which = "For" if len(timed) == len(view.waiting) else f"{len(timed)} of {len(view.waiting)} for"
        then = f" Sayso then undoes {'them' if timed[1:] else 'it'}, without asking again."
        yield blocks.line(blocks.text(f"⏱️ {which} {period} only.", bold=True), then)


def in_brief(view: CardView) -> list[str]:
    """Whether its writes can be undone, with those that a rule allows. Nothing for reads, or once undone."""
    writes = [
        (item.proposal.tool, item.can_be_undone)
        for item in view.items
        if not item.tool or (item.tool.scope == "write" and not item.tool.is_own)
    ]
    allowed = [step for step in view.others if step.kind == "allowed"]
    writes += [(step.tool, step.can_be_undone) for step in allowed]
    if view.run.undoes or view.undo.undone or not writes:
        return []
    cannot = [tool for tool, can in writes if not can]
    if not cannot:
        untried = [
            *map(_is_untried_sql, view.items),
            *(s.is_sql and not _has_rows(s.earlier) for s in allowed),
        ]
        return [_UNTRIED if any(untried) else "Can be undone."]
    if len(cannot) == len(writes):
        return ["Cannot be undone."]
    tools = blocks.shorten(", ".join(dict.fromkeys(cannot)), 200)
    return [f"Can be undone, except for {len(cannot)} of {len(writes)} ({tools})."]


def _is_untried_sql(item: Item) -> bool:
    is_sql = bool(item.tool and item.tool.target.startswith("sql:"))
    return is_sql and not item.proposal.preview_facts and not _has_rows(item.facts.earlier)


def _has_rows(earlier: Earlier | None) -> bool:
    return bool(earlier and earlier.rows)


def left_alone(view: CardView) -> Iterator[Block]:
    if view.left_alone:
        left = ", ".join(f"{number} × {what}" for what, number in view.left_alone.items())
        yield blocks.line(blocks.text("↩️ Left alone: ", bold=True), blocks.shorten(left, 400))


def is_offered(view: CardView) -> bool:
    """On a settled card, if a call that it shows has run, has an undo, and still stands."""
    if view.run.undoes or view.run.erased_at or view.declinable:
        return False
    is_running = any(item.status == Status.RUNNING for item in view.items)
    standing = (item for item in view.items if item.proposal.lineage not in view.undo.settled)
    return not is_running and any(item.status == Status.DONE and item.can_be_undone for item in standing)
