"""JSON values, written for people to read. No two different values are written alike."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Inline
from sayso_bot.render.hidden_characters import visible

PART_ROOM = 6_500
"""No part is much larger than this, so a page can always take one."""
BESIDE = " · "

_SHORT = 100
_PER_PART = 12
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Unquoted, these would pass for another type, for nothing, or for more than one value.
_MISTAKABLE = re.compile(
    r"""\A(?:[ "\[{]|(?:true|false|null|[-+]?[\d.]+(?:e[-+]?\d+)?)?\Z)| \Z|  |\n|·""", re.IGNORECASE
)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def inline(value: Any) -> Block | None:
    """The value as part of a line, if it is short: ordinary text as it is, and all else as JSON in code."""
    if isinstance(value, str) and len(value) <= _SHORT and not _MISTAKABLE.search(value):
        element = blocks.text(value)
    elif _is_short(value):
        element = blocks.text(as_json(value), code=True)
    else:
        return None
    return element if blocks.size(element) <= 4 * _SHORT else None


def labelled(
    arguments: dict[str, Any], *, lead: tuple[Inline, ...] = (), between: str = "\n", abridged: bool = False
) -> Iterator[Block]:
    """Rich-text parts that show each argument after its name. `abridged` gives long values by size alone."""
    pending, count = list(lead), 0
    for label, value in _by_label(arguments):
        short = inline(value)
        pending += [between if count else "", blocks.text(f"{label}: ", bold=True)]
        count += 1
        if short:
            pending.append(short)
        elif abridged:
            length = len(value if isinstance(value, str) else as_json(value))
            pending.append(blocks.text(f"{length:,} characters, not shown here", italic=True))
        else:
            yield from in_full(pending, value)
            pending, count = [], 0
        if count == _PER_PART:
            yield blocks.line(*pending)
            pending, count = [], 0
    if pending:
        yield blocks.line(*pending)


def in_full(heading: list[Inline], value: Any) -> Iterator[Block]:
    """Text as a quotation, and a list or an object as an outline, in as many parts as it takes."""
    if isinstance(value, str) and value:
        text = value[0] + value[1:].rstrip("\n")
        if breaks := len(value) - len(text):
            ending = "a line break" if breaks == 1 else f"{breaks} line breaks"
            heading = [*heading, blocks.text(f"(ends with {ending})", italic=True)]
        shown = _with_edges(text)
    else:
        shown = "\n".join(_outline(value))
    yield blocks.line(*heading)
    for piece in blocks.split(shown, PART_ROOM):
        element = blocks.revealed(piece)
        yield blocks.quote(element) if isinstance(value, str) else blocks.code_block(element)


def _by_label(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A name that could pass for something else is no label. It is shown in quotes, in an outline."""
    yield from ((name, value) for name, value in arguments.items() if _NAME.fullmatch(name))
    if others := {name: value for name, value in arguments.items() if not _NAME.fullmatch(name)}:
        yield "other arguments", others


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _SHORT and ("\n" not in value or not value.strip())
    return not isinstance(value, dict | list) or (len(value) < 30 and len(as_json(value)) <= 60)


def _with_edges(text: str) -> str:
    """Visible, down to the spaces that end a line and the blank that begins the text."""
    lines = visible(text).split("\n")
    shown = "\n".join((kept := line.rstrip(" ")) + "⟨U+0020⟩" * (len(line) - len(kept)) for line in lines)
    return f"⟨U+{ord(shown[0]):04X}⟩{shown[1:]}" if shown[0] in " \n" else shown


def _outline(value: Any) -> list[str]:
    """Indented like YAML. Strings are in quotes, or behind a bar if they have several lines."""
    if isinstance(value, str) and "\n" in value:
        return [f"│ {line}" for line in _with_edges(value).split("\n")]
    if not isinstance(value, dict | list) or not value:
        return [visible(as_json(value))]
    lines = []
    if isinstance(value, list):
        for member in value:
            first, *rest = _outline(member)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines
    for name, member in value.items():
        key = name if _NAME.fullmatch(name) else visible(as_json(name))
        inner = _outline(member)
        if len(inner) == 1 and not (member and isinstance(member, dict | list)):
            lines.append(f"{key}: {inner[0]}")
        else:
            lines += [f"{key}:", *(f"  {line}" for line in inner)]
    return lines
