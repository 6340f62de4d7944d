"""Reading a call's arguments and checking them against the tool's schema. Nothing is repaired or coerced."""

import functools
import itertools
import json
import math
import re
from typing import Any, Never

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing.exceptions import Unresolvable

from sayso.base import cpu
from sayso.schemas.complaints import in_plain_words
from sayso.schemas.defaults import SchemaDefaults, TooLarge
from sayso.schemas.keywords import SCHEMA_FORMATS
from sayso.schemas.patterns import SlowPattern
from sayso.schemas.walker import Part

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_SECONDS = 3
"""Processor time to check one call and fill in its defaults."""

_INTEGERS = range(-(2**63), 2**63)
_ERRORS_WEIGHED = 20
_NOT_JSON = "<not JSON: "
_PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class InvalidArguments(Exception):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field
        """The top-level argument at fault, where there is one."""
        self.for_people = {field: message.removeprefix(f"{field}: ")}
        """What is wrong with each argument, in plain words. The key None is for the call as a whole."""

    @property
    def in_plain_words(self) -> str:
        return " ".join(f"{name}: {said}" if name else said for name, said in self.for_people.items())


def parse(text: str) -> dict[str, Any]:
    """The JSON object in this text. What parsers may read differently, like a repeated key, is refused."""
    if len(text) > MAX_BYTES or len(_encoded(text)) > MAX_BYTES:
        raise _too_large()
    if text.startswith(_NOT_JSON):
        reason = text.removeprefix(_NOT_JSON).removesuffix(">")
        raise InvalidArguments(f"The arguments cannot be sent as JSON: {_short(reason, 200)}")
    try:
        arguments = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidArguments(f"The arguments are not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(arguments, dict):
        raise InvalidArguments(f"The arguments must be a JSON object, not {_short(text.strip(), 40)}.")
    _check_depth(text, arguments)
    if "\\u" in text:
        _encoded(json.dumps(arguments, ensure_ascii=False))
    return arguments


def validate(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with the schema's defaults filled in at every depth, so that what is shown runs."""
    try:
        root, defaults = _prepared(json.dumps(schema))
        with cpu.limit(MAX_SECONDS):
            _check(root, arguments)
            filled = defaults.fill(arguments, MAX_BYTES)
            if filled != arguments:
                _check_limits(filled)
                if not defaults.is_flat:  # Defaults can make two items equal where they must be unique.
                    _check(root, filled)
        return filled
    except cpu.Overrun:
        raise InvalidArguments("The arguments take too long to check. Send fewer or simpler ones.") from None
    except SlowPattern as slow:
        raise InvalidArguments(
            f"A text takes too long to match against {_short(str(slow), 100)!r}, so it probably does not fit."
        ) from None
    except TooLarge:
        raise _too_large() from None
    except Unresolvable as error:
        raise InvalidArguments(f"The tool's schema refers to {_short(error.ref)}, which it lacks.") from None
    except RecursionError:
        raise InvalidArguments("The tool's schema refers to itself without end.") from None
    except (re.error, OverflowError) as error:
        raise InvalidArguments(f"The tool's schema cannot be applied to them: {error}.") from None


def check_schema(schema: object) -> str | None:
    """Why this schema is invalid, or why a model provider would reject it. None if it is fine."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return 'its top level must have type = "object"'
    if combined := [keyword for keyword in ("oneOf", "anyOf", "allOf", "not", "enum") if keyword in schema]:
        return f"providers reject {combined[0]} at the top level"
    try:
        _check_against_draft(json.dumps(schema, allow_nan=False, ensure_ascii=False).encode())
        problems = [
            f"$ref {_short(reference)!r} is not in the schema, and nothing is fetched"
            for part in Part.root(schema).walk()
            for reference, target in part.references().items()
            if target is None
        ]
    except SchemaError as error:
        return f"it is not valid JSON Schema at {error.json_path}: {_short(error.message, 200)}"
    except RecursionError:
        return "it is nested too deeply"
    except (TypeError, ValueError, AttributeError) as error:
        return f"it is not valid JSON Schema: {_short(str(error), 200)}"
    problems += [
        f"the argument name {_short(name)!r} must be 1 to 64 ASCII letters, digits, _, . or -"
        for name in schema.get("properties", {})
        if not _PROPERTY_NAME.fullmatch(name)
    ]
    return problems[0] if problems else None


@functools.lru_cache(maxsize=512)
def _check_against_draft(schema_text: bytes) -> None:
    """Cached, since it takes milliseconds and every reload and refresh brings the same schemas again."""
    schema = json.loads(schema_text)
    draft = validator_for(schema, default=Draft202012Validator)
    draft.check_schema(schema, format_checker=SCHEMA_FORMATS)  # type: ignore[call-arg]


@functools.lru_cache(maxsize=2048)
def _prepared(schema_text: str) -> tuple[Part, SchemaDefaults]:
    """Keyed by text, since the same schema comes back from storage as a new object for each run."""
    root = Part.root(json.loads(schema_text))
    return root, SchemaDefaults(root)


def _check(root: Part, arguments: dict[str, Any]) -> None:
    if errors := list(itertools.islice(root.errors(arguments), _ERRORS_WEIGHED)):
        invalid = _explain(best_match(errors))
        invalid.for_people = dict(map(_for_people, errors))
        raise invalid


def _for_people(error: ValidationError) -> tuple[str | None, str]:
    path = [str(part + 1 if isinstance(part, int) else part) for part in error.absolute_path]
    inside = f"At {_short('.'.join(path[1:]), 100)}: " if path[1:] else ""
    return path[0] if path else _named_by(error), inside + _short(in_plain_words(error), 300)


def _check_limits(arguments: dict[str, Any]) -> None:
    text = _ENCODER.encode(arguments)
    if len(_encoded(text)) > MAX_BYTES:
        raise _too_large()
    _check_depth(text, arguments)


def _explain(error: Any) -> InvalidArguments:
    path = [str(part) for part in error.absolute_path]
    message = error.message
    if len(shown := repr(error.instance)) > 60:
        message = message.replace(shown, _short(shown), 1)
    place = f"{_short('.'.join(path), 100)}: " if path else ""
    return InvalidArguments(place + _short(message, 300), path[0] if path else _named_by(error))


def _named_by(error: ValidationError) -> str | None:
    """The argument that is missing or unexpected, if that is the error."""
    schema: Any = error.schema
    given: Any = error.instance
    if error.validator == "required":
        return next((name for name in schema["required"] if name not in given), None)
    if error.validator == "additionalProperties" and "patternProperties" not in schema:
        return next((name for name in given if name not in schema.get("properties", {})), None)
    return None


def _short(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidArguments("The arguments hold half of a surrogate pair, which is not text.") from None


def _too_large() -> InvalidArguments:
    return InvalidArguments(f"The arguments are larger than {MAX_BYTES // 1024} KB.")


def _too_deep() -> InvalidArguments:
    return InvalidArguments(f"The arguments are nested more than {MAX_DEPTH} levels deep.")


def _check_depth(text: str, arguments: dict[str, Any]) -> None:
    if text.count("{") + text.count("[") <= MAX_DEPTH:
        return
    level: list[Any] = [arguments]
    for _ in range(MAX_DEPTH):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise _too_deep()


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidArguments(f"The key {_short(key)!r} appears twice in one object.")
        members[key] = value
    return members


def _integer(text: str) -> int:
    if len(text) > 20 or int(text) not in _INTEGERS:
        raise InvalidArguments(
            f"The integer {_short(text, 24)} does not fit in 64 bits. Send it as a string."
        )
    return int(text)


def _float(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _not_finite(text)


def _not_finite(text: str) -> Never:
    raise InvalidArguments(f"{_short(text, 24)} is not a finite number.")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_float, parse_constant=_not_finite
)
