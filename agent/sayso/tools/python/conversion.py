"""Turning JSON arguments into values of a function's annotated types."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sayso.schemas.arguments import InvalidArguments

_NOT_IN_JSON = {
    *("date_type", "datetime_type", "time_type", "time_delta_type", "bytes_type", "is_instance_of"),
    *("tuple_type", "set_type", "frozen_set_type", "dataclass_exact_type"),
}
"""Strict mode's objections to a value that had to be written as text, an array or an object."""


def convert(validator: TypeAdapter[Any], value: Any) -> Any:
    """The JSON value as new objects of the annotated types. Raises InvalidArguments."""
    try:
        return _convert(validator, json.dumps(value))
    except ValidationError as error:
        first = error.errors()[0]
        path = [str(part) for part in first["loc"]]
        reason = first["msg"].removeprefix("Value error, ")
        raise InvalidArguments(f"{'.'.join(path)}: {reason}", next(iter(path), None)) from None
    except (Exception, SystemExit) as error:  # From one of the plugin's own validators.
        raise InvalidArguments(f"The arguments could not be converted: {error!r}") from error


def _convert(validator: TypeAdapter[Any], text: str) -> Any:
    """Converts in strict mode where that is possible, so that each value still means what was approved."""
    try:
        return validator.validate_json(text, strict=True)
    except ValidationError as error:
        # Behind a "before" or "wrap" validator, strict mode forgets that its input is JSON.
        strict = not any(each["type"] in _NOT_IN_JSON or "[key]" in each["loc"] for each in error.errors())
    # To JSON Schema 2.0 is an integer; to pydantic it is not.
    return validator.validate_json(
        json.dumps(json.loads(text, parse_float=_whole_if_possible)), strict=strict
    )


def _whole_if_possible(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() else number
