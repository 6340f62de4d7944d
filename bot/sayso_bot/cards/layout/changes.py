"""How a card marks what has changed since the card before, and the facts that are expected to change."""

from collections.abc import Iterator

from sayso.approvals.shown import Change, ChangedLines, ChangedValue, Part
from sayso.base.wording import count
from sayso.policy.evidence import Changing
from sayso.service.card_views import Item
from sayso_bot.cards.layout import notation, values

LABEL = "🔄 Changed"

_MOST_LINES = 40
_CHANGING = {
    Changing.WITH_THE_LIST: "now; this list's calls change it",
    Changing.BY_ITSELF: "keeps changing; may differ when it runs",
}
_MARKS = {Part.FACTS: f"{notation.FACT} ", Part.DRY_RUN: "🔍 ", Part.EARLIER: "present "}


def fact_label(item: Item, name: str) -> str:
    how = item.facts.changing.get(name)
    return f"{notation.FACT} {name}" + (f" ({_CHANGING[how]})" if how else "")


def described(changes: list[Change]) -> str:
    """In the card's notation. It only points things out, so it may be cut: the call is shown in full."""
    lines = [line for change in changes for line in _lines(change)]
    if (more := len(lines) - _MOST_LINES) > 0:
        lines[_MOST_LINES:] = [f"… and {count(more, 'more line')}"]
    return "\n".join(lines)


def _lines(change: Change) -> Iterator[str]:
    match change:
        case ChangedValue(part, name, sides):
            old, new = (_value(sides, side) for side in ("from", "to"))
            shown = name if part is Part.FACTS or values.NAME.fullmatch(name) else values.as_json(name)
            yield f"{_MARKS.get(part, '')}{notation.written(shown)}: {old} → {new}"
        case ChangedLines(heading, removed, added):
            if heading:
                yield notation.written(heading)
            indent = "  " if heading else ""
            yield from (f"{indent}was: {notation.written(line)}" for line in removed)
            yield from (f"{indent}now: {notation.written(line)}" for line in added)


def _value(sides: dict[str, object], side: str) -> str:
    """Text is quoted, so that an arrow inside a value cannot pass for the card's own."""
    return values.as_json(notation.written(sides[side])) if side in sides else "(none)"
