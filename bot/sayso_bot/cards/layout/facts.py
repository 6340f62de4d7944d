"""The facts on a card: what Sayso looked up itself, kept apart from what the model wrote."""

from collections.abc import Iterator
from typing import Any

from sayso.approvals.views import CardView, Item
from sayso_bot.cards.layout import notation
from sayso_bot.render import blocks

_MARK = "📌"
"""No argument's label can begin with it."""


def labelled(item: Item) -> dict[str, Any]:
    return {f"{_MARK} {label}": notation.written(value) for label, value in item.facts.shown.items()}


def provenance(view: CardView) -> Iterator[blocks.Block]:
    """With the time of the oldest."""
    if times := [item.facts.fetched_at or 0 for item in view.items if item.facts.shown]:
        again = " It looks again before a call runs." if view.waiting else ""
        yield blocks.context(
            f"{_MARK} Looked up by Sayso, not written by the model · {blocks.when(min(times))}.{again}"
        )
