"""Checking arguments in which some values are still to come. The real values are checked again."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sayso.plans import references
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.tools.definition import ToolSpec

_STAND_IN = 1_935_766_905_000_000


def validate_template(spec: ToolSpec, template: dict[str, Any]) -> dict[str, Any]:
    """As `validate`. A reference is taken for text, or else for an integer, or else for whatever fits."""
    with suppress(InvalidArguments):
        return validate(spec, template)
    numbers = {each: _STAND_IN + n for n, each in enumerate(references.within(template)) if each.whole}
    with suppress(InvalidArguments):
        filled = validate(spec, references.substitute(template, numbers.get))
        return dict(_put_back(filled, template))
    properties = spec.schema.get("properties", {})
    anything: dict[str, Any] = {name: {} for name in references.unfilled(template) if name in properties}
    return validate(replace(spec, schema=spec.schema | {"properties": properties | anything}), template)


def _put_back(filled: Any, template: Any) -> Any:
    """The template, with the defaults that were filled in beside its stand-ins."""
    if isinstance(template, dict):
        return {
            name: _put_back(value, template[name]) if name in template else value
            for name, value in filled.items()
        }
    return list(map(_put_back, filled, template)) if isinstance(template, list) else template
