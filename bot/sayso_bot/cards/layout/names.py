"""Short names for calls, such as "INV-7178", for where a card only refers to one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sayso.base import cpu
from sayso.plans import references
from sayso.rich_text import blocks
from sayso.service.card_views import CardView
from sayso_bot.cards.layout import before_after, notation, values

_LONGEST = 48
_NAMING = re.compile(r"(?:^|[_.])(?:name|title|to|email|user|customer|vendor|invoice|order|ticket|id)$")


def of_calls(view: CardView) -> dict[int, str]:
    """By each call's number: its title, its thing's name, or its most telling argument. Written, or empty."""
    by_tool: dict[str, list[int]] = {}
    for number, item in enumerate(view.items, 1):
        by_tool.setdefault(item.proposal.tool, []).append(number)
    named: dict[int, str] = {}
    for numbers in by_tool.values():
        items = [view.items[number - 1] for number in numbers]
        for number, item, name in zip(numbers, items, telling([i.arguments for i in items]), strict=True):
            title = notation.written(blocks.shorten(item.facts.title, 2 * _LONGEST))
            named[number] = title or before_after.name_of(item.facts.earlier) or name
    return named


def telling(calls: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each call of one tool, the short argument that best tells it from the others."""
    columns: dict[str, dict[int, str]] = {}
    for index, call in enumerate(calls):
        for path, value in leaves(call):
            if name := _as_name(path, value):
                columns.setdefault(path, {})[index] = name

    def merit(path: str) -> tuple[bool, bool, int]:
        distinct = len(set(columns[path].values()))
        return 2 * distinct > len(calls), bool(_NAMING.search(path)), distinct

    best = columns[max(columns, key=merit)] if columns else {}
    return [best.get(index, "") for index in range(len(calls))]


def leaves(value: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values inside nested objects, by paths such as "body.amount"."""
    cpu.check()
    for key, member in value.items():
        if isinstance(member, dict):
            yield from leaves(member, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", member


def _as_name(path: str, value: Any) -> str:
    if not values.NAME.fullmatch(path):
        return ""
    if type(value) is int:
        return f"{path.rpartition('.')[2]} {value}"
    if not isinstance(value, str) or len(value) > _LONGEST or any(references.within(value)):
        return ""
    written = notation.written(value)
    shown = written if values.is_plain(written) and "," not in written else values.as_json(written)
    return shown if len(shown) <= _LONGEST else ""
