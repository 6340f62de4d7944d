"""Turning JSON arguments into values of a function's annotated types."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from sayso.tools.definition import ToolError


def convert(validator: TypeAdapter[Any] | SchemaValidator, value: Any) -> Any:
    """Fresh values of the annotated types. Strictly, so that each still means what was approved."""
    text = json.dumps(value)
    try:
        try:
            return validator.validate_json(text, strict=True)
        except ValidationError:
            # To JSON Schema 2.0 is an integer; to pydantic it is not.
            text = json.dumps(json.loads(text, parse_float=_whole_if_possible))
            return validator.validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise ToolError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}"[:300]) from None
    except Exception as error:  # From one of the plugin's own validators. The tool has not run.
        raise ToolError(f"The arguments could not be converted: {error!r}"[:300]) from error


def _whole_if_possible(text: str) -> float | int:
    number = float(text)
    return int(number) if number.is_integer() else number
