"""How a card writes text, so that no text can pass for one of the card's own marks.

| Mark | Is |
|---|---|
| `⟨U+200B⟩` | one character: a hidden one, or one that would begin a mark |
| `⟦name⟧` | a gap in a text that calls share |

A value is `written` once, before anything else is done with it. From then on every mark in it is Sayso's.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any

from sayso.service import InvalidArguments
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block
from sayso_bot.render.hidden_characters import visible

MARK = r"⟨U\+[0-9A-F]+⟩|⟦[^⟧]*⟧"

_BRACKETS = re.compile("[⟦〚]")
_STANDS_OUT = re.compile(r"(⟦[^⟧]*⟧)")
_CHARACTER = re.compile(r"⟨U\+([0-9A-Fa-f]{4,6})⟩")


class Gap(str):
    """A gap that stands for a whole value, of any type. One inside a text stands for text."""

    __slots__ = ()


def gap(name: str) -> Gap:
    return Gap(f"⟦{name}⟧")


def written(value: Any) -> Any:
    """The JSON value with every key and text in the card's notation. Different values stay different."""
    if isinstance(value, str):
        return escaped(_BRACKETS, visible(value))
    if isinstance(value, list):
        return [written(member) for member in value]
    if isinstance(value, dict):
        return {written(key): written(member) for key, member in value.items()}
    return value


def read(text: str) -> str:
    """What a person means by a written text. Raises InvalidArguments."""
    return _CHARACTER.sub(_character, text)


def escaped(characters: re.Pattern[str], text: str) -> str:
    return characters.sub(lambda found: "".join(f"⟨U+{ord(each):04X}⟩" for each in found[0]), text)


def with_edges(text: str) -> str:
    """A written text that also shows the spaces that end a line, and the blank that begins it."""
    lines = text.split("\n")
    shown = "\n".join((kept := line.rstrip(" ")) + "⟨U+0020⟩" * (len(line) - len(kept)) for line in lines)
    return escaped(re.compile(r"\A[ \n]"), shown)


def elements(text: str, *, code: bool = False) -> Iterator[Block]:
    """A written text as rich text, in which the gaps stand out."""
    for index, piece in enumerate(_STANDS_OUT.split(text)):
        style = {"bold": True, "code": True} if index % 2 else {"code": True} if code else {}
        if piece:
            yield blocks.revealed(piece) | ({"style": style} if style else {})


def _character(found: re.Match[str]) -> str:
    point = int(found[1], 16)
    if point > sys.maxunicode or 0xD800 <= point <= 0xDFFF:
        raise InvalidArguments(f"{found[0]} is not a character.")
    return chr(point)
