"""The shape of a tool's results: keys and types, and never a value.

A shape is a type's name, a dict of shapes, or a list of one shape. "object" has keys that are not known.
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from sayso.base.canonical import encode
from sayso.schemas.walker import Part

Shape = str | list["Shape"] | dict[str, "Shape"]

ANY, OBJECT, NULL = "any", "object", "null"
DEEPEST = 4
MOST_CHARACTERS = 1500
MOST_SEEN_KEYS = 20

_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): NULL}
_FIELD_NAME = re.compile(r"(?=.{1,30}$)_?[a-z][a-z0-9]*([A-Z_][A-Za-z0-9]*){0,3}")
"""Keys go into later runs' prompts, so a key that could be a sentence is left out."""


def declared(schema: dict[str, Any] | None) -> Shape:
    """The shape that a result's schema states, as deep as fits in MOST_CHARACTERS."""
    root = Part.root(schema or {})
    fitting: Shape = ANY
    for levels in range(1, DEEPEST + 1):
        shape = _of_schema(root, levels)
        if len(encode(shape)) > MOST_CHARACTERS:
            break
        fitting = shape
    return fitting


def shared_by(results: Sequence[Any]) -> Shape:
    """The shape of all these results. A key that only some have may be data, such as a customer's name."""
    return _few(_common([_of_value(each, DEEPEST - 1) for each in results]), iter(range(MOST_SEEN_KEYS)))


def is_vague(shape: Shape) -> bool:
    """Whether the shape names no keys, so that a script's author would have to guess them."""
    return is_vague(shape[0]) if isinstance(shape, list) else shape in (ANY, OBJECT)


def _of_schema(part: Part, levels: int) -> Shape:
    part = part.resolved()
    match part.keywords:
        case {"anyOf": [only, {"type": "null"}]} | {"anyOf": [{"type": "null"}, only]}:
            part = part.child(only).resolved()
    match kind := part.keywords.get("type"):
        case [only, "null"] | ["null", only]:
            kind = only
    if kind == "array":
        return [_of_schema(part.child(part.keywords.get("items")), levels - 1)] if levels > 0 else ANY
    if isinstance(fields := part.keywords.get("properties"), dict) and fields and levels > 0:
        return {key: _of_schema(part.child(field), levels - 1) for key, field in fields.items()}
    return kind if kind in (OBJECT, *_NAMES.values()) else ANY


def _of_value(value: Any, levels: int) -> Shape:
    if isinstance(value, list):
        return [_common([_of_value(each, levels - 1) for each in value[:3]])] if levels > 0 else ANY
    if isinstance(value, dict):
        named = [key for key in value if _FIELD_NAME.fullmatch(key)] if levels > 0 else []
        return {key: _of_value(value[key], levels - 1) for key in named} or OBJECT
    return _NAMES[type(value)]


def _common(shapes: list[Shape]) -> Shape:
    return reduce(_both, shapes) if shapes else NULL


def _both(one: Shape, other: Shape) -> Shape:
    """What two shapes have in common. A null gives way to the other shape."""
    if NULL in (one, other):
        return other if one == NULL else one
    if isinstance(one, list) and isinstance(other, list):
        return [_both(one[0], other[0])]
    if isinstance(one, dict) and isinstance(other, dict):
        return {key: _both(one[key], other[key]) for key in one if key in other} or OBJECT
    if one in ("integer", "number") and other in ("integer", "number") and one != other:
        return "number"
    return one if one == other else ANY


def _few(shape: Shape, room: Iterator[int]) -> Shape:
    """The shape cut down to as many keys as `room` has items. Outer keys are kept first."""
    if isinstance(shape, dict):
        kept = [key for key, _ in zip(shape, room, strict=False)]
        return {key: _few(shape[key], room) for key in kept} or OBJECT
    if isinstance(shape, list):
        return [_few(shape[0], room)]
    return ANY if shape == NULL else shape
