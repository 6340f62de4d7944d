"""JSON Schema's keywords, where jsonschema's own take unbounded time or differ from what servers mean."""

import functools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing.jsonschema import lookup_recursive_ref

from sayso.base import cpu
from sayso.base.canonical import fingerprint
from sayso.schemas.patterns import compiled, matches

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, dict[str, Any]], Errors]
"""Takes the validator, the keyword's value, the instance, and the schema that holds the keyword."""

VALUE_FORMATS = FormatChecker(["date", "uuid"])
"""The formats that every tool reads alike. Checked here, a mistake costs no approver's time."""
SCHEMA_FORMATS = FormatChecker([])
"""For checking a schema itself."""


@SCHEMA_FORMATS.checks("regex", raises=regex.error)
def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(compiled(value))


def validator_class(dialect: str) -> Any:
    """For a schema with this `$schema`, which may be empty."""
    return _with_own_keywords(validator_for({"$schema": dialect}, default=Draft202012Validator))


@functools.cache
def _with_own_keywords(draft: type[Validator]) -> Any:
    """The draft's validator class, with these keywords, and with `cpu.check` before every keyword."""
    own: dict[str, Any] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": functools.partial(_additional, draft.VALIDATORS["additionalProperties"]),
        "uniqueItems": _unique_items,
        "multipleOf": _multiple_of,
    }
    if theirs := draft.VALIDATORS.get("unevaluatedProperties"):
        own["unevaluatedProperties"] = functools.partial(_unevaluated, theirs)
    keywords = {name: _checking(keyword) for name, keyword in (dict(draft.VALIDATORS) | own).items()}
    extended = extend(draft, keywords)  # type: ignore[no-untyped-call]
    evolve = extended.evolve

    def keeping_class(validator: Validator, *, schema: Any, **changes: Any) -> Any:
        # jsonschema goes back to its own class at a subschema that names a draft, as "#" often does.
        if isinstance(schema, dict) and "$schema" in schema:
            schema = {name: value for name, value in schema.items() if name != "$schema"}
        return evolve(validator, schema=schema, **changes)

    extended.evolve = keeping_class
    return extended


def _checking(keyword: Keyword) -> Keyword:
    def checked(validator: Any, value: Any, instance: Any, schema: dict[str, Any]) -> Errors:
        cpu.check()
        return keyword(validator, value, instance, schema)

    return checked


def _pattern(_validator: Any, pattern: str, instance: Any, _schema: object) -> Errors:
    if isinstance(instance, str) and not matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, parts: dict[str, Any], instance: Any, _schema: object) -> Errors:
    for name in instance if isinstance(instance, dict) else ():
        for pattern, part in parts.items():
            if matches(pattern, name):
                yield from validator.descend(instance[name], part, path=name, schema_path=pattern)


def _additional(theirs: Keyword, validator: Any, part: Any, instance: Any, schema: dict[str, Any]) -> Errors:
    """jsonschema's keyword, with the patterns replaced by the names that they match."""
    if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
        matched = [name for name in instance if any(matches(pattern, name) for pattern in patterns)]
        schema = {"properties": {*schema.get("properties", ()), *matched}}
    return theirs(validator, part, instance, schema)


def _unevaluated(theirs: Keyword, validator: Any, part: Any, instance: Any, schema: dict[str, Any]) -> Errors:
    """jsonschema's keyword, given the evaluated names, since it would match patterns with no timeout.

    Trying `matches` first would be no bound: `regex` is quick on some patterns that take `re` years.
    """
    if isinstance(instance, dict):
        others = {name: value for name, value in schema.items() if name != "unevaluatedProperties"}
        schema = {"properties": dict.fromkeys(_evaluated(validator, instance, others), True)}
    return theirs(validator, part, instance, schema)


def _evaluated(validator: Any, instance: dict[str, Any], schema: Any) -> Iterator[str]:
    """The names that the schema describes, itself or through its references and the branches that apply."""
    cpu.check()
    if not isinstance(schema, dict):
        return
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        yield from instance
        return
    yield from schema.get("properties", ())
    for pattern in schema.get("patternProperties", ()):
        yield from (name for name in instance if matches(pattern, name))

    resolver = validator._resolver
    for key in {"$ref", "$dynamicRef", "$recursiveRef"} & schema.keys() & validator.VALIDATORS.keys():
        target = lookup_recursive_ref(resolver) if key == "$recursiveRef" else resolver.lookup(schema[key])
        there = validator.evolve(schema=target.contents, _resolver=target.resolver)
        yield from _evaluated(there, instance, target.contents)

    def holds(branch: Any) -> bool:
        return next(validator.descend(instance, branch), None) is None

    branches = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ()) if holds(each)]
    branches += [each for name, each in schema.get("dependentSchemas", {}).items() if name in instance]
    if "if" in schema:
        branches += [schema["if"], schema.get("then")] if holds(schema["if"]) else [schema.get("else")]
    for branch in branches:
        yield from _evaluated(validator, instance, branch)


def _unique_items(_validator: Any, unique: bool, instance: Any, _schema: object) -> Errors:
    if unique and isinstance(instance, list) and len({*map(_identity, instance)}) < len(instance):
        yield ValidationError(f"{instance!r} has non-unique elements")


def _identity(item: Any) -> str:
    cpu.check()
    return fingerprint(item)


def _multiple_of(validator: Any, step: float, instance: Any, _schema: object) -> Errors:
    """By the decimals as they are written. In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
