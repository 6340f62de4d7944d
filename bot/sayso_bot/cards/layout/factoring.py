"""What a list of calls has in common, and what differs. The two together give back every call exactly.

It works on written values (see `notation`), so a gap that it leaves cannot be mistaken for text.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import Any

from sayso.base import cpu
from sayso_bot.cards.layout import notation
from sayso_bot.cards.layout.values import NAME, as_json, is_short

Shown = dict[str, Any]
"""All that a card shows of one call: written values, by their labels."""
_Tokens = list[str]
_Piece = str | list[str]
"""Text that all calls share, or what each of them has in that place."""

_LETTERS = r"[^\W\u3040-\u9fff]+"  # Chinese and Japanese have no spaces, so each character is a token.
_TOKEN = re.compile(rf"{notation.MARK}|{_LETTERS}(?:[-.,:+'@]{_LETTERS})*|\s|.")
_LEAST_SHARED = 20
_LEAST_SAVED = 60
_MOST_GAPS = 12
_MOST_SEARCHED = 2_000_000
"""Characters, in one argument of all the calls. It keeps the search for a template to a second or two."""
_LONG_TEXT = 100
_MOST_TEMPLATES = 6
_LEAST_ALIKE = 4
"""Fewer calls are quicker to read in full than to piece together."""
_GAP_KINDS = {
    "link": r"https?://\S+",
    "email": r"\S+@\S+",
    "date": r"\d{4}-\d\d-\d\d|\d\d? [A-Z][a-z]+(?: \d{4})?",
    "amount": r"[$€£]?\d[\d,]*\.\d\d",
}
_GREETINGS = {"hi", "hello", "dear"}
_STOP_WORDS = {"about", "after", "before", "from", "have", "since", "that", "this", "until", "with", "your"}


class Holds(Enum):
    VALUE = auto()
    """A whole value, under its own label."""
    PART = auto()
    """What fills a gap in a list or an object."""
    TEXT = auto()
    """What fills a gap in a text."""


@dataclass(frozen=True)
class Column:
    """Something that differs from call to call."""

    name: str
    values: list[Any]
    holds: Holds

    @property
    def heading(self) -> str:
        return self.name if self.holds is Holds.VALUE else notation.gap(self.name)


@dataclass
class Factored:
    shared: Shown = field(default_factory=dict)
    """With gaps, each of which names a column."""
    columns: list[Column] = field(default_factory=list)


def factor(calls: Sequence[Shown], whole: Collection[str] = ()) -> Factored:
    """The calls must all have the same labels. The values that are labelled `whole` get no gaps."""
    factored, common = Factored(), {}
    for label in calls[0]:
        values = [call[label] for call in calls]
        with_gaps = len(calls) >= _LEAST_ALIKE and label not in whole
        if len(calls) > 1 and (shape := _shape(values) if with_gaps else _same(values)) is not None:
            common[label] = shape
        else:
            factored.columns.append(Column(label, values, Holds.VALUE))
    # Last, so that a gap can take the name of an argument that holds the same.
    gaps = _Gaps(factored.columns, set(calls[0]))
    factored.shared = {label: gaps.named(shape, label) for label, shape in common.items()}
    return factored


def by_template(calls: Sequence[Shown]) -> list[list[int]]:
    """The calls' indexes, in sets whose long texts are alike. Those that are like too few make one set."""
    sets: list[tuple[set[str], list[int]]] = []
    for index, call in enumerate(calls):
        cpu.check()
        texts = (value for value in call.values() if isinstance(value, str) and len(value) > _LONG_TEXT)
        words = {word for text in texts for word in text.split()}
        alike = (members for first, members in sets if 2 * len(words & first) >= len(words | first))
        if members := next(alike, None):
            members.append(index)
        elif len(sets) < _MOST_TEMPLATES:
            sets.append((words, [index]))
    large = [members for _, members in sets if len(members) >= _LEAST_ALIKE]
    rest = sorted(set(range(len(calls))).difference(*large))
    return [*large, rest] if rest else large


@dataclass(frozen=True)
class _Same:
    value: Any


@dataclass(frozen=True)
class _Differs:
    values: list[Any]


@dataclass(frozen=True)
class _Template:
    pieces: list[_Piece]


_Shape = _Same | _Differs | _Template | dict[str, "_Shape"] | list["_Shape"]


def _same(values: list[Any]) -> _Same | None:
    cpu.check()
    # Compared as JSON, because Python takes 1, 1.0 and True to be equal.
    return _Same(values[0]) if len(set(map(as_json, values))) == 1 else None


def _shape(values: list[Any]) -> _Shape | None:
    """What the values share, or None if it is too little to be worth a reader's while."""
    if same := _same(values):
        return same
    first = values[0]
    if any(type(value) is not type(first) for value in values):
        return None
    if isinstance(first, str):
        return _template(values)
    if all(map(is_short, values)) or any(len(value) != len(first) for value in values):
        return None
    if isinstance(first, list):
        return [_part(list(members)) for members in zip(*values, strict=True)]
    if all(list(value) == list(first) for value in values):
        return {key: _part([value[key] for value in values]) for key in first}
    return None


def _part(values: list[Any]) -> _Shape:
    return _shape(values) or _Differs(values)


def _template(texts: list[str]) -> _Template | None:
    if (total := sum(map(len, texts))) > _MOST_SEARCHED:
        return None
    pieces = _tidied(_align([_TOKEN.findall(text) for text in texts]))
    shared = sum(len(piece) for piece in pieces if isinstance(piece, str))
    gaps = {tuple(piece) for piece in pieces if isinstance(piece, list)}
    worthwhile = shared >= _LEAST_SHARED and shared * (len(texts) - 1) >= _LEAST_SAVED
    # Texts that merely have some words in common read better whole.
    mostly_shared = 5 * shared * len(texts) >= 3 * total
    return _Template(pieces) if worthwhile and mostly_shared and len(gaps) <= _MOST_GAPS else None


def _align(texts: list[_Tokens], depth: int = 3) -> Iterator[_Piece]:
    """Pieces that add up to each text. Like a patience diff, it takes linear time, however many texts."""
    cpu.check()
    if texts.count(texts[0]) == len(texts):  # As between most neighbouring anchors.
        yield "".join(texts[0])
        return
    start = _common_start(texts)
    end = _common_start([text[start:][::-1] for text in texts])
    middles = [text[start : len(text) - end] for text in texts]
    yield "".join(texts[0][:start])
    if depth and (anchors := _anchors(middles)):
        cuts = [[-1] * len(texts), *anchors, [len(middle) for middle in middles]]
        for before, after in pairwise(cuts):
            between = zip(middles, before, after, strict=True)
            yield from _align([middle[left + 1 : right] for middle, left, right in between], depth - 1)
            yield "".join(middles[0][after[0] : after[0] + 1])
    else:
        yield ["".join(middle) for middle in middles]
    yield "".join(texts[0][len(texts[0]) - end :])


def _common_start(texts: list[_Tokens]) -> int:
    differs = (index for index, tokens in enumerate(zip(*texts, strict=False)) if len(set(tokens)) > 1)
    return next(differs, min(map(len, texts)))


def _anchors(texts: list[_Tokens]) -> list[list[int]]:
    """Where each text has the tokens that all have equally often, and in the same order."""
    places: list[dict[str, list[int]]] = [{} for _ in texts]
    for text, found in zip(texts, places, strict=True):
        cpu.check()
        for index, token in enumerate(text):
            found.setdefault(token, []).append(index)
    candidates = {
        token
        for token, first in places[0].items()
        if not token.isspace() and all(len(found.get(token, ())) == len(first) for found in places)
    }
    anchors: list[list[int]] = []
    seen: Counter[str] = Counter()
    for token in filter(candidates.__contains__, texts[0]):
        cpu.check()
        anchor = [found[token][seen[token]] for found in places]
        seen[token] += 1
        if not anchors or all(last < here for last, here in zip(anchors[-1], anchor, strict=True)):
            anchors.append(anchor)
    return anchors


def _tidied(pieces: Iterator[_Piece]) -> list[_Piece]:
    """Text and gaps by turns. Two gaps with next to nothing between them, as in 1/2/2026, become one."""
    tidy: list[_Piece] = []
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
            continue
        if tidy and len(text) < 2 and text != "\n":
            tidy[-1] = [left + text + right for left, right in zip(tidy[-1], piece, strict=True)]
        else:
            tidy += [text, piece]
        text = ""
    return [*tidy, text]


class _Gaps:
    """Gives each gap a column. Gaps that every call fills alike get the same one."""

    def __init__(self, columns: list[Column], labels: set[str]) -> None:
        self._columns = columns
        self._taken = labels

    def named(self, shape: _Shape, key: str) -> Any:
        match shape:
            case _Same(value):
                return value
            case _Differs(values):
                return self._add(key if NAME.fullmatch(key) else "value", values, Holds.PART)
            case _Template(pieces):
                before = ["", *pieces]
                return "".join(
                    piece if isinstance(piece, str) else self._in_text(piece, str(before[index]))
                    for index, piece in enumerate(pieces)
                )
            case dict():
                return {name: self.named(member, name) for name, member in shape.items()}
            case list():
                return [self.named(member, key) for member in shape]

    def _in_text(self, fills: list[str], before: str) -> str:
        for column in self._columns:
            cpu.check()
            as_text = [str(value) if type(value) is int else value for value in column.values]
            if as_text == fills and NAME.fullmatch(column.name):
                return notation.gap(column.name)
        return self._add(_name_for(fills, before), fills, Holds.TEXT)

    def _add(self, name: str, values: list[Any], holds: Holds) -> str:
        cpu.check()
        names = (name if number == 1 else f"{name}{number}" for number in range(1, len(self._taken) + 2))
        free = next(each for each in names if each not in self._taken)
        self._taken.add(free)
        self._columns.append(Column(free, values, holds))
        return notation.gap(free)


def _name_for(fills: list[str], before: str) -> str:
    """A guess at what a gap holds, from its contents or the word before it. Nothing depends on it."""
    if referenced := re.fullmatch(r"‹(?:[^›]*\.)?([A-Za-z_]{1,20}) from \w+›", fills[0]):
        return referenced[1]
    for kind, pattern in _GAP_KINDS.items():
        if all(re.fullmatch(pattern, fill) for fill in fills):
            return kind
    found = re.search(r"\b([a-z]{2,20}):? #?\Z", before[-30:].lower())
    word = found[1] if found else ""
    if word in _GREETINGS:
        return "name"
    if len(word) > 3 and word not in _STOP_WORDS:
        return word
    return "number" if all(fill.isdecimal() for fill in fills) else "text"
