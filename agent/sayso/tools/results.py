"""Making JSON-like data of whatever a tool returns. This never raises: the tool has already run."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_DEEPEST = 100
_LONGEST_INTEGER_BITS = 4096


def to_data(value: object) -> Any:
    """Dicts, lists, text, finite numbers, booleans and None. Any other part becomes its repr."""
    return _convert(value, ())


def parsed_if_json(text: str) -> Any:
    """The object or array that this text holds, or else the text. A file that holds `42` stays text.

    So does JSON of which data would lose a part, such as a repeated key.
    """
    if not text.lstrip().startswith(("{", "[")):
        return to_data(text)
    try:
        parsed = json.loads(text, parse_float=_number, object_pairs_hook=_object)
        return data if (data := to_data(parsed)) == parsed else to_data(text)
    except (ValueError, ArithmeticError, RecursionError):
        return to_data(text)


def _number(text: str) -> float | str:
    """A number with more digits than a float can hold stays text."""
    number, written = float(text), Decimal(text)
    digits = len(written.as_tuple().digits)
    return number if written in (Decimal(repr(number)), Decimal(f"{number:.{digits}g}")) else text


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _convert(value: Any, parents: tuple[int, ...]) -> Any:
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is str:
        return _encodable(value)
    if kind is int:
        return value if value.bit_length() <= _LONGEST_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else repr(value)
    if id(value) in parents:
        return "<circular reference>"
    if len(parents) >= _DEEPEST:
        return "<nested too deeply>"
    try:
        return _convert_compound(value, (*parents, id(value)))
    except Exception:
        return _described(value)


def _convert_compound(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, Mapping):
        return {_key(key, parents): _convert(item, parents) for key, item in value.items()}
    if type(value) is not list and (simpler := _simplified(value)) is not value:
        return _convert(simpler, parents)
    items = [_convert(item, parents) for item in value]
    return sorted(items, key=_order) if isinstance(value, set | frozenset) else items


def _simplified(value: Any) -> Any:
    """One step closer to JSON. A collection of items is left as it is."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    if hasattr(value, "_asdict"):  # Named tuples, and SQLAlchemy's rows.
        return value._asdict()
    if isinstance(value, Sequence | Set | ValuesView):
        return dict(value) if hasattr(value, "keys") else value  # sqlite3's rows have keys.
    if hasattr(value, "__next__"):  # It may never end.
        return _described(value)
    return to_jsonable_python(value, fallback=_described)


def _key(key: object, parents: tuple[int, ...]) -> str:
    return str(_convert(key, parents))


def _order(item: Any) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (math.inf, str(item))


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _described(value: object) -> str:
    try:
        return _encodable(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
