"""How a card writes text, so that no text can pass for one of the card's own marks.

| Mark | Is |
|---|---|
| `⟨U+200B⟩` | one character: a hidden one, a look-alike among other letters, or the start of a mark |
| `⟦name⟧` | a gap in a text that calls share |
| `‹url from 1›` | a reference: part of an earlier call's result |

A value is `written` once, before anything else is done with it. From then on every mark in it is Sayso's.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sayso.base import cpu
from sayso.plans import references
from sayso.plans.references import Reference
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.rich_text.hidden_characters import visible
from sayso.schemas.arguments import InvalidArguments
from sayso.service.card_views import CardView

MARK = r"⟨U\+[0-9A-F]+⟩|⟦[^⟧]*⟧|‹[^›]*›"
FACT = "📌"
"""Begins the label of a fact, which Sayso looked up itself. No argument's label can begin with it."""
Labels = Mapping[Reference, str]
"""What the card calls each reference in a value. Where there are none, nothing is taken for one."""

_BRACKETS = re.compile("[⟦〚‹˂ᐸ❮❬]")
_STANDS_OUT = re.compile(r"(⟦[^⟧]*⟧|‹[^›]*›)")
_TYPED_REFERENCE = re.compile(r"(‹[^‹›]* from [^‹›]*›)")
_WORD = re.compile(r"(\w+(?:[.@]\w+)*)")
_LATIN = re.compile("[A-Za-z]")
_LOOK_ALIKE = re.compile("[\u0370-\u058f\u13a0-\u13ff\u1f00-\u1fff\u2c80-\u2cff\ua4d0-\ua4ff]")
"""Greek, Cyrillic, Armenian, Cherokee, Coptic and Lisu."""
_AS_TEXT = ", as text"
_CHARACTER = re.compile(r"⟨U\+([0-9A-Fa-f]{4,6})⟩")


class Gap(str):
    """A gap that stands for a whole value, of any type. One inside a text stands for text."""

    __slots__ = ()


def gap(name: str) -> Gap:
    return Gap(f"⟦{name}⟧")


def labels_in(view: CardView, template: Any) -> Labels:
    return {reference: view.label_of(reference) for reference in references.within(template)}


def written(value: Any, labels: Labels | None = None) -> Any:
    """The JSON value with every key and text in the card's notation. Different values stay different."""
    cpu.check()
    if isinstance(value, list):
        return [written(member, labels) for member in value]
    if isinstance(value, dict):
        return {written(key): written(member, labels) for key, member in value.items()}
    if not isinstance(value, str):
        return value
    if not labels:
        return escaped(_BRACKETS, visible(value)) if value.isascii() else _marked(value)
    match references.pieces(value):
        case [Reference(whole=False) as alone]:
            return f"‹{labels[alone]}{_AS_TEXT}›"  # It gives "5" where a whole one would give 5.
        case pieces:
            return "".join(written(each) if isinstance(each, str) else f"‹{labels[each]}›" for each in pieces)


def _marked(text: str) -> str:
    """Words are examined first, since the code of a hidden character is itself written in Latin letters."""
    pieces = _WORD.split(text)
    shown = [escaped(_BRACKETS, visible(text))]
    if any(map(_strangers_in, pieces[1::2])):
        shown = [escaped(_BRACKETS, visible(piece)) for piece in pieces]
        for index in range(1, len(pieces), 2):
            if strangers := _strangers_in(pieces[index]):
                shown[index] = escaped(strangers, shown[index])
    return "".join(shown)


def _strangers_in(word: str) -> re.Pattern[str] | None:
    """In a word that mixes Latin letters with their look-alikes, the pattern of those to write as codes."""
    latin, others = len(_LATIN.findall(word)), len(_LOOK_ALIKE.findall(word))
    if not latin or not others:
        return None
    return _LATIN if latin < others and word.isalpha() else _LOOK_ALIKE


def read(value: Any, labels: Labels) -> Any:
    """What a person means by a written value. Raises InvalidArguments."""
    if isinstance(value, list):
        return [read(member, labels) for member in value]
    if isinstance(value, dict):
        return {_CHARACTER.sub(_character, key): read(member, labels) for key, member in value.items()}
    if not isinstance(value, str):
        return value
    return "".join(
        _marker(piece, labels, alone=piece == value) if index % 2 else _CHARACTER.sub(_character, piece)
        for index, piece in enumerate(_TYPED_REFERENCE.split(value))
    )


def escaped(characters: re.Pattern[str], text: str) -> str:
    return characters.sub(lambda found: "".join(f"⟨U+{ord(each):04X}⟩" for each in found[0]), text)


def with_edges(text: str) -> str:
    """A written text that also shows the spaces that end a line, and the blank that begins it."""
    lines = text.split("\n")
    shown = "\n".join((kept := line.rstrip(" ")) + "⟨U+0020⟩" * (len(line) - len(kept)) for line in lines)
    return escaped(re.compile(r"\A[ \n]"), shown)


def elements(text: str, *, code: bool = False) -> Iterator[Block]:
    """A written text as rich text, in which gaps and references stand out."""
    for index, piece in enumerate(_STANDS_OUT.split(text)):
        style = {"bold": True, "code": True} if index % 2 else {"code": True} if code else {}
        if piece:
            yield blocks.revealed(piece) | ({"style": style} if style else {})


def _marker(typed: str, labels: Labels, *, alone: bool) -> str:
    label = typed[1:-1].removesuffix(_AS_TEXT)
    if not (known := next((reference for reference in labels if labels[reference] == label), None)):
        raise InvalidArguments(f"An edit can keep or remove a reference, and cannot add {typed}.")
    return replace(known, whole=alone and label == typed[1:-1]).marker


def _character(found: re.Match[str]) -> str:
    point = int(found[1], 16)
    if point > sys.maxunicode or 0xD800 <= point <= 0xDFFF:
        raise InvalidArguments(f"{found[0]} is not a character.")
    return chr(point)
