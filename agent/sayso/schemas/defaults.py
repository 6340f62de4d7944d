"""Filling in the defaults that a JSON Schema states, at every depth."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012, specification_with

from sayso.base import cpu
from sayso.schemas.patterns import matches

_ANY_VALUE = object()
_ABOUT_THE_WHOLE = frozenset(
    {"anyOf", "oneOf", "not", "if", "enum", "const", "maxProperties", "propertyNames", "maxItems"}
    | {"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}
)
"""Without these keywords, adding a member that fits cannot spoil the object or array that holds it."""


class TooLarge(Exception):
    """The defaults alone are larger than the limit."""


class _Endless(Exception):
    """A default holds a place for itself. The argument is the id of its schema."""


class _Part(NamedTuple):
    """A subschema, and the resolver for its references."""

    schema: Any
    resolver: Any


@dataclass
class _Progress:
    room: int
    making: list[int] = field(default_factory=list)
    endless: set[int] = field(default_factory=set)


class SchemaDefaults:
    def __init__(self, validator: Any) -> None:
        self._validator = validator
        schema = validator.schema
        self._draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
        self._root = _Part(schema, Registry().resolver_with_root(self._draft.create_resource(schema)))
        self._fitting: dict[tuple[int, int], bool] = {}
        top = {name: part for name, part in schema.get("properties", {}).items() if _has_default(part)}
        text = json.dumps(schema)
        self._flat: dict[str, str] | None = None
        """The defaults as JSON, where all are at the top level and none depends on another argument."""
        all_at_top = text.count('"default":') == len(top)
        entangled = re.search(r'"\$(dynamicR|r)ef":', text) or schema.keys() & {*_ABOUT_THE_WHOLE, "allOf"}
        if all_at_top and not (top and entangled):
            self._flat = {
                name: json.dumps(part["default"])
                for name, part in top.items()
                if self._all_accept(self._inside([self._root], name), part["default"])
                and not _is_masked(part)
            }

    def fill(self, arguments: dict[str, Any], limit: int) -> dict[str, Any]:
        """A copy with each missing default, except one that the schema itself rules out in that place."""
        if self._flat is not None:
            missing = {name: json.loads(text) for name, text in self._flat.items() if name not in arguments}
            return arguments | missing
        progress = _Progress(limit)
        # A default can switch on another branch of the schema, which has defaults of its own.
        while (filled := self._fill([self._root], arguments, progress)) != arguments:
            arguments = filled
        return dict(arguments)

    @property
    def is_flat(self) -> bool:
        return self._flat is not None

    def stated(self) -> Iterator[Any]:
        """Every default that fits the subschema which states it."""
        pending = [self._root]
        while pending:
            part = pending.pop()
            if _has_default(part.schema) and self._is_usable(part, part):
                yield part.schema["default"]
            resource: Resource[Any] = self._draft.create_resource(part.schema)
            pending += [self._child(part, each.contents) for each in resource.subresources()]

    def has_place_for(self, path: Sequence[str | int], value: Any = _ANY_VALUE) -> bool:
        """False if no branch of the schema lets a caller give the value there."""
        parts = [self._root]
        for key in path:
            shapes = [each for each in self._applying(parts, _ANY_VALUE) if _describes_members(each.schema)]
            inside = [self._inside([shape], key) for shape in shapes]
            if not shapes or not all(inside):
                return True
            parts = [part for each in inside for part in each if part.schema is not False]
            if not parts:
                return False
        return value is _ANY_VALUE or any(self._all_accept([part], value) for part in parts)

    def _fill(self, parts: list[_Part], value: Any, progress: _Progress) -> Any:
        if not parts or not isinstance(value, dict | list):
            return value
        applying = self._applying(parts, value)
        is_delicate = any(each.schema.keys() & _ABOUT_THE_WHOLE for each in applying)
        # To a tool that updates a record, a null field means "clear it", and a missing one "leave it".
        takes_null = parts[0] is self._root or isinstance(value, list)
        filled: Any = value.copy()
        for key in value if isinstance(value, dict) else range(len(value)):
            if isinstance(value[key], dict | list):
                filled[key] = self._fill(self._inside(applying, key), value[key], progress)
        for key in _declared(applying, value):
            is_missing = key not in filled if isinstance(value, dict) else key == len(filled)
            if not is_missing:
                continue
            for default in self._default(self._inside(applying, key), progress):
                if default is None and not takes_null:
                    continue
                longer = {**filled, key: default} if isinstance(value, dict) else [*filled, default]
                if not is_delicate or self._all_accept(parts, longer):
                    filled = longer
                    progress.room -= len(str(key)) if isinstance(value, dict) else 0
        return filled

    def _default(self, parts: list[_Part], progress: _Progress) -> list[Any]:
        """The default for a place, with its own defaults filled in: a list of one, or of none."""
        for source in self._applying(parts, None):
            site = id(source.schema)
            if not _has_default(source.schema) or site in progress.endless:
                continue
            if not all(self._is_usable(source, part) for part in parts):
                continue
            if site in progress.making:
                raise _Endless(site)
            text = json.dumps(source.schema["default"], ensure_ascii=False, separators=(",", ":"))
            progress.room -= len(text)
            if progress.room < 0:
                raise TooLarge
            progress.making.append(site)
            try:
                return [self._fill(parts, json.loads(text), progress)]
            except _Endless as error:
                if error.args != (site,):
                    raise
                progress.endless.add(site)
            finally:
                progress.making.pop()
        return []

    def _is_usable(self, source: _Part, place: _Part) -> bool:
        pair = id(source.schema), id(place.schema)
        if pair not in self._fitting:
            fits = self._all_accept([place], source.schema["default"])
            self._fitting[pair] = fits and not _is_masked(source.schema)
        return self._fitting[pair]

    def _applying(self, parts: list[_Part], value: Any) -> list[_Part]:
        """These parts, what they refer to, and the branches of them that the value takes."""
        found: dict[int, _Part] = {}
        pending = parts[::-1]
        while pending:
            cpu.check()
            part = pending.pop()
            if isinstance(part.schema, dict) and id(part.schema) not in found:
                found[id(part.schema)] = part
                pending += reversed([*self._branches(part, value)])
        return [*found.values()]

    def _branches(self, part: _Part, value: Any) -> Iterator[_Part]:
        schema = part.schema
        for keyword in ("$ref", "$dynamicRef"):
            if keyword in schema:
                target = part.resolver.lookup(schema[keyword])
                yield _Part(target.contents, target.resolver)
        yield from (self._child(part, each) for each in schema.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            for branch in (self._child(part, each) for each in schema.get(keyword, ())):
                if value is _ANY_VALUE:
                    yield branch
                elif self._all_accept([branch], value):
                    yield branch
                    break
        if not isinstance(value, dict | list):
            return
        if "if" in schema:
            holds = self._all_accept([self._child(part, schema["if"])], value)
            yield self._child(part, schema.get("then" if holds else "else", True))
        for name, dependent in (schema.get("dependencies", {}) | schema.get("dependentSchemas", {})).items():
            if isinstance(value, dict) and name in value:
                yield self._child(part, dependent)

    def _inside(self, parts: list[_Part], key: str | int) -> list[_Part]:
        return [self._child(part, each) for part in parts for each in _member_schemas(part.schema, key)]

    def _child(self, parent: _Part, schema: Any) -> _Part:
        if isinstance(schema, dict) and ("$id" in schema or "id" in schema):
            return _Part(schema, parent.resolver.in_subresource(self._draft.create_resource(schema)))
        return _Part(schema, parent.resolver)

    def _all_accept(self, parts: list[_Part], value: Any) -> bool:
        errors = (self._validator.descend(value, part.schema, resolver=part.resolver) for part in parts)
        return all(next(each, None) is None for each in errors)


def _member_schemas(schema: dict[str, Any], key: str | int) -> list[Any]:
    if isinstance(key, int):
        positions = _positions(schema)
        if key < len(positions):
            return [positions[key]]
        rest = "additionalItems" if isinstance(schema.get("items"), list) else "items"
        return [schema[rest]] if rest in schema else []
    named = [part for pattern, part in schema.get("patternProperties", {}).items() if matches(pattern, key)]
    if key in schema.get("properties", {}):
        return [schema["properties"][key], *named]
    return named or ([schema["additionalProperties"]] if "additionalProperties" in schema else [])


def _declared(parts: list[_Part], value: dict[str, Any] | list[Any]) -> Sequence[str | int]:
    if isinstance(value, dict):
        return [name for part in parts for name in part.schema.get("properties", {})]
    return range(max((len(_positions(part.schema)) for part in parts), default=0))


def _positions(schema: dict[str, Any]) -> list[Any]:
    """The schemas of a tuple's items. Drafts before 2020 list them under `items`."""
    positions = schema.get("prefixItems", schema.get("items"))
    return positions if isinstance(positions, list) else []


def _describes_members(schema: dict[str, Any]) -> bool:
    return schema.get("type") in ("object", "array") or "properties" in schema


def _has_default(schema: Any) -> bool:
    return isinstance(schema, dict) and "default" in schema


def _is_masked(schema: dict[str, Any]) -> bool:
    """Pydantic writes asterisks for the default of a SecretStr. They are not the value."""
    return json.dumps("*" * 10) in json.dumps(schema["default"])
