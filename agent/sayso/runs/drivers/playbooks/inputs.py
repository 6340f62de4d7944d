"""A playbook's inputs: from the words that a person typed to values that fit its schema."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sayso.base.canonical import encode
from sayso.config.schema import Playbook
from sayso.schemas.arguments import InvalidArguments, parse, validate

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_DECIMAL = re.compile(r"[+-]?[0-9]{0,30}\.[0-9]{1,30}")
_STRAIGHT_QUOTES = str.maketrans("“”„", '"""')


def checked(playbook: Playbook, given: Mapping[str, Any]) -> dict[str, Any]:
    """With text read as the type that the schema names, and defaults filled in. Raises InvalidArguments."""
    schema = playbook.inputs_schema
    known = schema["properties"]
    if schema["additionalProperties"] is False and (unknown := [key for key in given if key not in known]):
        takes = ", ".join(known) or "none"
        raise InvalidArguments(f"It has no input named {unknown[0][:64]!r}. It takes {takes}.")
    values = {key: _value(each, known.get(key)) for key, each in given.items()}
    try:
        text = encode(values)
    except (ValueError, RecursionError):
        raise InvalidArguments(
            "An input holds a number that is not finite, or is nested too deeply."
        ) from None
    return validate(schema, parse(text))


def as_words(value: Any) -> str:
    """What a person would type for it."""
    return value if isinstance(value, str) else encode(value)


def _value(given: Any, schema: Any) -> Any:
    """Text that cannot be read as its type stays text, so that the schema's check says what is wrong."""
    if not isinstance(given, str) or not isinstance(schema, dict):
        return given
    if "default" in schema and given == as_words(schema["default"]):  # As the form had filled it in.
        return schema["default"]
    choices, declared = schema.get("enum", []), schema.get("type", [])
    types, words = {declared} if isinstance(declared, str) else set(declared), given.strip()
    if len(same := [each for each in choices if as_words(each).casefold() == words.casefold()]) == 1:
        return same[0]
    if "string" in types:
        return given
    if "boolean" in types and words.lower() in _BOOLEANS:
        return _BOOLEANS[words.lower()]
    if types & {"integer", "number"} and _INTEGER.fullmatch(words):
        return int(words)
    if "number" in types and _DECIMAL.fullmatch(words):
        return float(words)
    if "array" in types and not words.startswith("["):
        return [
            _value(item.strip(), schema.get("items")) for item in re.split("[,\n]", words) if item.strip()
        ]
    if types - {"integer", "number", "boolean"}:
        for text in (words, words.translate(_STRAIGHT_QUOTES)):
            with suppress(ValueError, RecursionError):
                return json.loads(text)
    return given
