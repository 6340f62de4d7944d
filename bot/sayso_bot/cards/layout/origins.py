"""Saying where the values that a call acts on came from, such as the task or outside text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sayso.policy.evidence import Origin
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.card_views import CardView, Item
from sayso_bot.cards.layout import notation

LABEL = "⚠️ Origin"

_MOST_LINES = 5
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Target:
    number: int
    """Of its call."""
    value: str


def lines(view: CardView) -> Iterator[Block]:
    """One for each argument and origin. The rarest warning is the first."""
    alike: dict[tuple[bool, str, str], list[_Target]] = {}
    for item in view.items:
        for origin in item.facts.origins:
            target = _Target(item.proposal.position, _value(item, origin))
            alike.setdefault((origin.vouched, _name(origin), origin.in_words), []).append(target)
    kinds = sorted(alike, key=lambda kind: (kind[0], len(alike[kind])))
    for kind in kinds[:_MOST_LINES]:
        yield blocks.line(*_line(*kind, alike[kind], numbered=len(view.items) > 1))
    if rest := kinds[_MOST_LINES:]:
        doubted = sum(len(alike[kind]) for kind in rest if not kind[0])
        yield blocks.line(
            f"⚠️ {doubted} more that nothing vouches for" if doubted else "Others are vouched for."
        )


def note(item: Item) -> str:
    """What marks an exception in a list. Empty if every target of the call is vouched for."""
    doubted = (f"{_name(each)}: {each.in_words}" for each in item.facts.origins if not each.vouched)
    return "; ".join(dict.fromkeys(doubted))


def _line(vouched: bool, name: str, said: str, targets: list[_Target], *, numbered: bool) -> Iterator[Inline]:
    yield "" if vouched else "⚠️ "
    yield from notation.elements(name, code=True)
    yield f" × {len(targets)}: " if len(targets) > 1 else ": "
    yield blocks.text(said, bold=not vouched)
    if not vouched and len(targets) <= _MOST_NAMED:
        named = (each.value + f" in call {each.number}" * numbered for each in targets)
        yield blocks.revealed(f" ({', '.join(named)})")


def _name(origin: Origin) -> str:
    path = ".".join(key for key in origin.path if isinstance(key, str))
    return "link in " * bool(origin.link) + str(notation.written(blocks.shorten(path, 40)))


def _value(item: Item, origin: Origin) -> str:
    """From the arguments that the card shows, so that a secret stays masked."""
    value: Any = item.arguments
    try:
        for key in origin.path:
            value = value[key]
    except (LookupError, TypeError):
        value = "not shown"
    return str(notation.written(blocks.shorten(origin.link or str(value), 80)))
