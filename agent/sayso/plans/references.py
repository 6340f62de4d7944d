"""References: places in a listed call's arguments that part of an earlier call's result will fill.

They are stored as markers inside strings. Only arguments that are flagged as holding references are searched.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from sayso_sandbox.protocol import PLACEHOLDER_MARKER, REFERENCE_MARKER

MAX_CHARACTERS = 500
OPEN = "⟦"

_STAND_IN = 1_935_766_905_000_000
_KEY = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
_STEP = re.compile(rf"\.({_KEY})|\[(-?[0-9]{{1,6}})\]")
_MARKER = re.compile(rf"⟦=?[0-9a-f]{{64}}(?:\.{_KEY}|\[-?[0-9]{{1,6}}\]){{0,8}}⟧")
# Unicode counts these as letters, marks or symbols, and they have no shape.
BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)


@dataclass(frozen=True)
class Reference:
    source: str
    """The key of the earlier call's step."""
    path: str
    """Such as ".items[0].id". It is empty for the whole result."""
    whole: bool
    """It is a whole argument, which keeps the value's type. Otherwise the value is put in as text."""

    @classmethod
    def of(cls, marker: str) -> Self:
        body = marker[1:-1].removeprefix("=")
        return cls(body[:64], body[64:], marker[1] == "=")

    @property
    def marker(self) -> str:
        return f"⟦{'=' * self.whole}{self.source}{self.path}⟧"

    @property
    def name(self) -> str:
        return self.path.removeprefix(".") or "result"

    def found_in(self, result: Any) -> Any:
        """Whatever is at its path, or None."""
        for key, index in _STEP.findall(self.path):
            try:
                result = result[key or int(index)] if isinstance(result, dict | list) else None
            except (LookupError, TypeError):
                return None
        return result

    def value_in(self, result: Any) -> str | int | None:
        """None unless it is an integer, or one short line of visible text."""
        if isinstance(result := self.found_in(result), str):
            visible = result.isprintable() and not BLANK.search(result) and OPEN not in result
            return result if visible and 0 < len(result) <= MAX_CHARACTERS else None
        return result if type(result) is int else None


def pieces(text: str) -> list[str | Reference]:
    parts = re.split(f"({_MARKER.pattern})", text)
    return [Reference.of(part) if number % 2 else part for number, part in enumerate(parts) if part]


def within(value: Any) -> Iterator[Reference]:
    if isinstance(value, str):
        yield from map(Reference.of, _MARKER.findall(value))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from within(item)


def sources(arguments: Any) -> set[str]:
    return {reference.source for reference in within(arguments)}


def unfilled(arguments: Mapping[str, Any]) -> frozenset[str]:
    """The names of the arguments that still contain a reference."""
    return frozenset(name for name, value in arguments.items() if any(within(value)))


def stand_ins(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that contain a reference, with an integer for each reference that is a whole value."""
    numbers = {each: _STAND_IN + n for n, each in enumerate(within(arguments)) if each.whole}
    return {name: substitute(arguments[name], numbers.get) for name in unfilled(arguments)}


def substitute(arguments: Any, value_of: Callable[[Reference], str | int | None]) -> Any:
    """In one pass, so that a value is never read for references. One with no value stays as it is."""
    if isinstance(arguments, dict):
        return {name: substitute(item, value_of) for name, item in arguments.items()}
    if isinstance(arguments, list):
        return [substitute(item, value_of) for item in arguments]
    if not isinstance(arguments, str):
        return arguments

    def filled(marker: str) -> str | int:
        value = value_of(reference := Reference.of(marker))
        if value is None:
            return marker
        return value if reference.whole else str(value)

    if _MARKER.fullmatch(arguments):
        return filled(arguments)
    return _MARKER.sub(lambda found: str(filled(found[0])), arguments)


def readable(text: str) -> str:
    """The text with each marker put in words, for a reader who has no card that numbers the calls."""
    return _MARKER.sub(lambda found: f"‹{Reference.of(found[0]).name} from an earlier call›", text)


def in_words(arguments: Any) -> Any:
    """`readable`, for every value of the arguments."""
    return substitute(arguments, lambda reference: readable(reference.marker))


def has_placeholder(text: str) -> bool:
    return PLACEHOLDER_MARKER in text.lower()


def declared_in(arguments: str, steps: Mapping[int, str]) -> str | None:
    """A rehearsed call's JSON, with its placeholders as references to the `steps` at their positions.

    None if one cannot be a reference. A script may forge a marker, but that only declares a reference.
    """

    def as_reference(found: re.Match[str]) -> str:
        path = json.loads(bytes.fromhex(found[3]))
        if not isinstance(path, list) or not all(type(key) is int or re.fullmatch(_KEY, key) for key in path):
            raise ValueError
        written = "".join(f"[{key}]" if type(key) is int else f".{key}" for key in path)
        marker = Reference(steps[int(found[1])], written, found[2] == "whole").marker
        if not _MARKER.fullmatch(marker):
            raise ValueError
        return marker

    try:
        declared = REFERENCE_MARKER.sub(as_reference, arguments)
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    # A marker that was in the text already, or that is in a key, would be shown as something that it is not.
    as_values = declared.count(OPEN) == sum(1 for _ in within(json.loads(declared)))
    return declared if OPEN not in arguments and as_values and not has_placeholder(declared) else None
