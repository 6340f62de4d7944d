"""Checking arguments in which some values are not yet known. The real values are checked again."""

from contextlib import suppress
from typing import Any

from sayso.schemas.arguments import InvalidArguments, validate


def validate_incomplete(
    schema: dict[str, Any], arguments: dict[str, Any], stand_ins: dict[str, Any]
) -> dict[str, Any]:
    """As `validate`. `stand_ins` names the arguments that are incomplete, and gives each a likely value.

    They are tried as written, then as their stand-ins. If neither fits, only the other arguments are checked.
    """
    with suppress(InvalidArguments):
        return validate(schema, arguments)
    with suppress(InvalidArguments):
        return dict(_put_back(validate(schema, arguments | stand_ins), arguments))
    properties = schema.get("properties", {})
    anything: dict[str, Any] = {name: {} for name in stand_ins if name in properties}
    return validate(schema | {"properties": properties | anything}, arguments)


def _put_back(filled: Any, written: Any) -> Any:
    """The value as it was written, with the defaults that were filled in beside its stand-ins."""
    if isinstance(written, dict):
        return {
            name: _put_back(value, written[name]) if name in written else value
            for name, value in filled.items()
        }
    return list(map(_put_back, filled, written)) if isinstance(written, list) else written
