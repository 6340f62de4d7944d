"""What a card leads with: a plain line for each kind of call. The exact calls follow it."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.card_views import CardView, Item, Status
from sayso_bot.cards.layout import agent_actions, names, origins, undo, values
from sayso_bot.render.brief import first_few, tool_in_words

MOST_LINES = 5
"""Up to so many calls can each have a line. On a longer card, a title is listed with its call."""

_MOST_NAMES = 3
_MOST_TOTALS = 4
_GOING_AHEAD = (Status.PREPARING, Status.WAITING, Status.APPROVED, Status.RUNNING, Status.DONE)
_AMOUNT = re.compile(r"(?i:(?:^|[_.])(?:amount|total|price|cost|fee|salary)(?:_?(?:due|cents))?)$|Amount$")
_CURRENCY = re.compile(r"currency|ccy|(?:^|[_.])(?:unit|asset|coin)$", re.IGNORECASE)
_MONEY = re.compile(r"([$€£¥]?)(-?[0-9]{1,18}(?:\.[0-9]{1,8})?)(?: ?([A-Z]{3}))?")


def lines(view: CardView, unticked: Collection[int] = ()) -> Iterator[Block]:
    """Calls that are unticked, or that did not go ahead, are in no count or total."""
    left_out, named = {*view.unticked, *unticked}, names.of_calls(view)
    kinds: dict[str, list[Item]] = {}
    for item in view.items:
        kinds.setdefault(item.proposal.tool, []).append(item)
    for tool, items in list(kinds.items())[:MOST_LINES]:
        live = [each for each in items if each.status in _GOING_AHEAD]
        # Where nothing went ahead, the card's title says so, and this line says what was asked.
        asked = live if any(each.status in _GOING_AHEAD for each in view.items) else items
        ahead = [each for each in asked if each.proposal.position not in left_out]
        how_many = f" × {len(ahead)} of {len(items)}" if len(ahead) < len(items) else f" × {len(items)}"
        kind = blocks.text(tool_in_words(tool) + (how_many if how_many != " × 1" else ""), bold=True)
        sentences = [_sentence(view, each) for each in ahead]
        if not (ahead and all(sentences) and len(view.items) <= MOST_LINES):
            yield blocks.line(kind, *_examples(ahead, named), *_totals(ahead), *_idle(ahead))
        elif len(items) > 1:
            yield blocks.line(kind, *_totals(ahead), *(f"\n• {each}" for each in sentences))
        elif ahead[0].facts.title or agent_actions.is_one(view, ahead[0]):
            yield blocks.line(blocks.text(sentences[0], bold=True))
        else:
            yield blocks.line(kind, f": {sentences[0]}")
    if rest := list(kinds.values())[MOST_LINES:]:
        yield values.note(f"… and {sum(map(len, rest))} more, of other kinds")
    yield from undo.lead(view)
    yield from origins.lines(view)


def _sentence(view: CardView, item: Item) -> str:
    """Its title, or else its dry run's opening, if that is a sentence which stands alone."""
    if item.facts.title:
        return blocks.shorten(item.facts.title, 200)
    if agent_actions.is_one(view, item):
        return agent_actions.sentence(view, item)
    said = item.preview or (item.facts.earlier and item.facts.earlier.rows)
    opening = said.partition("\n\n")[0].strip() if isinstance(said, str) else ""
    return blocks.shorten(opening, 200) if opening.endswith(".") and len(opening) <= 200 else ""


def _examples(items: list[Item], named: Mapping[int, str]) -> list[Inline]:
    known = [*dict.fromkeys(filter(None, (named[each.proposal.position] for each in items)))]
    return [blocks.revealed(f": {first_few(known, _MOST_NAMES)}")] if known else []


def _idle(items: list[Item]) -> list[Inline]:
    """How many of the updates find their thing as they would leave it."""
    idle = sum(bool(each.facts.earlier and each.facts.earlier.changes_nothing) for each in items)
    said = f"{idle} with no change" if len(items) > 1 else "no change"
    return [values.BESIDE, blocks.text(said, bold=True)] if idle else []


def _totals(items: list[Item]) -> Iterator[Inline]:
    """For each argument that is an amount. There is no total unless every call's amount can be read."""
    calls = [dict(names.leaves(each.arguments)) for each in items]
    paths = dict.fromkeys(path for call in calls for path in call if _AMOUNT.search(path))
    for path in [each for each in paths if values.NAME.fullmatch(each)][:2]:
        sums = _sums([(call.get(path), _currencies(item)) for call, item in zip(calls, items, strict=True)])
        if 0 < len(sums) <= _MOST_TOTALS:
            yield f"{values.BESIDE}{path.rpartition('.')[2]} "
            yield blocks.text(" and ".join(sums), bold=True)
            yield " in all" if len(items) > 1 else ""


def _sums(amounts: list[tuple[Any, set[str]]]) -> list[str]:
    """One for each currency. Negative amounts are added apart, or they would hide the positive ones."""
    sums: dict[tuple[str, bool], Decimal] = {}
    for amount, currencies in amounts:
        if not (money := _MONEY.fullmatch(str(amount))):
            return []
        if len(units := currencies | ({money[1], money[3] or ""} - {""})) > 1:
            return []
        key = min(units, default=""), money[2].startswith("-")
        sums[key] = sums.get(key, Decimal()) + Decimal(money[2])
    return [f"{_figure(total)} {blocks.shorten(unit, 12)}".strip() for (unit, _), total in sums.items()]


def _currencies(item: Item) -> set[str]:
    known = names.leaves({"args": item.arguments, "facts": dict(item.facts.facts), **item.facts.shown})
    return {str(value).upper() for path, value in known if value and _CURRENCY.search(path)}


def _figure(total: Decimal) -> str:
    return f"{total:,.2f}" if total.as_tuple().exponent == -1 else f"{total:,f}"
