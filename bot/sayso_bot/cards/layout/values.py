"""Laying out arguments for people to read, once `notation` has escaped them. No two values look alike."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from sayso.base import cpu
from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso_bot.cards.layout import notation

PART_ROOM = 6_500
"""No part is much larger than this, so a page can always take one."""
BESIDE = " · "
RULE = " │ "
"""Between the cells of a row."""
NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")

_SHORT = 100
_START = 700
_START_LINES = 12
_PER_PART = 12
# Unquoted, these would pass for another type, for nothing, or for more than one value.
_MISTAKABLE = re.compile(
    r"""\A(?:[ "\[{]|(?:true|false|null|[-+]?[\d.]+(?:e[-+]?\d+)?)?\Z)| \Z|  |\n|·""", re.IGNORECASE
)
_NUMBER = re.compile(r"-?[\d.]+")
_LIKE_A_RULE = re.compile("[|¦ǀ।‖∣⎜⎟⎢⎥⎪⎮⏐\u2500-\u259f❘❙❚⼁ㅣ丨︱｜￨]")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def note(words: str) -> Block:
    """A line of the card's own words, in italics."""
    return blocks.line(blocks.text(words, italic=True))


def is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _SHORT and ("\n" not in value or not value.strip())
    if not isinstance(value, dict | list):
        return True
    return len(value) < 30 and len(as_json(value)) <= 60 and not _has_gap(value)


def is_plain(value: Any) -> bool:
    """Whether it is text that needs no quotes."""
    return isinstance(value, str) and not _MISTAKABLE.search(value)


def inline(value: Any) -> list[Block]:
    """The value as part of a line, if it is short: ordinary text as it is, and all else as JSON in code."""
    if not is_short(value):
        return []
    return list(notation.elements(value) if is_plain(value) else notation.elements(as_json(value), code=True))


def cell(value: Any, *, in_text: bool = False) -> str | None:
    """The value for a row, if it is short. `in_text` says that it can only be text, even if it is digits."""
    cpu.check()
    bare = is_plain(value) or (in_text and _NUMBER.fullmatch(value))
    shown = notation.escaped(_LIKE_A_RULE, value if bare else as_json(value))
    if len(shown) > _SHORT:
        return None
    # Right-to-left text would change places with its neighbours. A value's own marks are written out.
    turns = any(unicodedata.bidirectional(each) in ("R", "AL", "AN") for each in shown)
    return f"\u200e{shown}\u200e" if turns else shown


def labelled(
    shown: dict[str, Any], *, lead: tuple[Inline, ...] = (), between: str = "\n", abridged: bool = False
) -> Iterator[Block]:
    """Rich-text parts that show each value after its label. `abridged` gives only the start of a long one."""
    pending, taken = list(lead), 0
    for label, value in shown.items():
        cpu.check()
        short = inline(value)
        pending += [(between if short else "\n") if taken else "", blocks.text(f"{label}: ", bold=True)]
        taken += 1
        if short:
            pending += short
        else:
            yield from _long(pending, value, abridged)
            pending, taken = [], 0
        if taken == _PER_PART:
            yield blocks.line(*pending)
            pending, taken = [], 0
    if pending:
        yield blocks.line(*pending)


def _long(heading: list[Inline], value: Any, abridged: bool) -> Iterator[Block]:
    """Text as a quotation, and a list or an object as an outline, in as many parts as it takes."""
    if isinstance(value, str):
        text = value[0] + value[1:].rstrip("\n")
        if breaks := len(value) - len(text):
            ending = "a line break" if breaks == 1 else f"{breaks} line breaks"
            heading = [*heading, blocks.text(f"(ends with {ending})", italic=True)]
        whole = notation.with_edges(text)
    else:
        whole = "\n".join(_outline(value))
    shown = "\n".join(next(blocks.split(whole, _START)).split("\n")[:_START_LINES]) if abridged else whole
    yield blocks.line(*heading)
    for piece in blocks.split(shown, PART_ROOM):
        cpu.check()
        if isinstance(value, str):
            yield blocks.quote(*notation.elements(piece))
        else:
            yield blocks.code_block(blocks.revealed(piece))
    if left := len(whole) - len(shown):
        yield note(f"… and {count(left, 'more character')}, not shown here")


def _has_gap(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_gap, value.values() if isinstance(value, dict) else value))
    return isinstance(value, notation.Gap)


def _outline(value: Any) -> list[str]:
    """Indented like YAML. Strings are in quotes, or behind a bar if they have several lines."""
    cpu.check()
    if isinstance(value, notation.Gap):
        return [value]
    if isinstance(value, str) and "\n" in value:
        return [f"│ {line}" for line in notation.with_edges(value).split("\n")]
    if not isinstance(value, dict | list) or not value:
        return [as_json(value)]
    lines = []
    if isinstance(value, list):
        for member in value:
            first, *rest = _outline(member)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines
    for name, member in value.items():
        key = name if NAME.fullmatch(name) else as_json(name)
        inner = _outline(member)
        if len(inner) == 1 and not (member and isinstance(member, dict | list)):
            lines.append(f"{key}: {inner[0]}")
        else:
            lines += [f"{key}:", *(f"  {line}" for line in inner)]
    return lines
