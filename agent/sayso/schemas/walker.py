"""Reading a JSON Schema. This is the one place that follows `$ref`, and it fetches nothing.

Part.root(schema).at(["user", "password"])  # Every part that may describe that field.
Part.root(schema).walk()                    # Every part of the schema.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from jsonschema import ValidationError
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from sayso.base import cpu
from sayso.schemas.keywords import VALUE_FORMATS, validator_class
from sayso.schemas.patterns import matches

Key = str | int
"""The name of an object's field, or the index of an array's item."""
ANY_VALUE: Any = object()

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Of every draft at once, since tools often mix them.
_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_HOLD_NAMED_SCHEMAS = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
}


@dataclass(frozen=True, eq=False)
class Part:
    """A schema or one of its subschemas, which knows where its references lead."""

    schema: Any
    _resolver: Any
    _draft: Specification[Any]
    _validator: Any

    @classmethod
    def root(cls, schema: dict[str, Any]) -> Self:
        dialect = str(schema.get("$schema", ""))
        draft = specification_with(dialect, default=DRAFT202012)
        resource = draft.create_resource(schema)
        uri = (_has_id(schema) and resource.id()) or ""
        # An empty registry has no way to retrieve, so a reference can reach only the schema itself.
        resolver = Registry().with_resource(uri, resource).resolver(uri)
        return cls(schema, resolver, draft, validator_class(dialect)({}, format_checker=VALUE_FORMATS))

    @property
    def keywords(self) -> dict[str, Any]:
        """Empty for the schemas `true` and `false`."""
        return self.schema if isinstance(self.schema, dict) else {}

    def child(self, schema: Any) -> "Part":
        """A subschema that is written inside this part."""
        resolver = self._resolver
        if _has_id(schema):
            resolver = resolver.in_subresource(self._draft.create_resource(schema))
        return Part(schema, resolver, self._draft, self._validator)

    def references(self) -> dict[str, "Part | None"]:
        """Where each of this part's references leads. None if that is not in the schema."""
        written = (self.keywords.get(keyword) for keyword in _REFERENCES)
        return {each: self._look_up(each) for each in written if isinstance(each, str)}

    def resolved(self) -> "Part":
        """The part at the end of a chain of references, with the keywords that stand beside them."""
        part, beside, seen = self, self.keywords, {id(self.schema)}
        while (target := next(iter(part.references().values()), None)) and id(target.schema) not in seen:
            seen.add(id(target.schema))
            part, beside = target, target.keywords | beside
        keywords = {name: value for name, value in beside.items() if name not in _REFERENCES}
        return Part(keywords, part._resolver, self._draft, self._validator)

    def links(self) -> list["Part"]:
        """The subschemas that this part holds directly, and those that it refers to."""
        held: list[Any] = []
        for keyword, value in self.keywords.items():
            if keyword in _HOLD_SCHEMAS:
                held += value if isinstance(value, list) else [value]
            elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                held += value.values()
        return [*map(self.child, held), *filter(None, self.references().values())]

    def walk(self) -> list["Part"]:
        """This part and all that it leads to, each once."""
        return _reachable([self], Part.links)

    def members(self, key: Key) -> list["Part"]:
        """The subschemas that this part itself gives to one field or item."""
        schema = self.keywords
        if isinstance(key, int):
            rest = "additionalItems" if isinstance(schema.get("items"), list) else "items"
            found = self._positions()[key : key + 1]
        else:
            rest = "additionalProperties"
            found = [schema["properties"][key]] if key in schema.get("properties", {}) else []
            patterns = schema.get("patternProperties", {})
            found += [each for pattern, each in patterns.items() if matches(pattern, key)]
        if not found and rest in schema:
            found = [schema[rest]]
        return [self.child(each) for each in found]

    def declared_keys(self, value: dict[str, Any] | list[Any]) -> Sequence[Key]:
        """The fields that this part names, for an object, or the positions of its tuple, for an array."""
        if isinstance(value, dict):
            return list(self.keywords.get("properties", {}))
        return range(len(self._positions()))

    def at(self, path: Iterable[Key]) -> list["Part"]:
        """Every part that may describe the value at this path, in any branch."""
        parts = applying([self])
        for key in path:
            parts = applying(members(parts, key))
        return parts

    def errors(self, value: Any) -> Iterator[ValidationError]:
        yield from self._validator.descend(value, self.schema, resolver=self._resolver)

    def accepts(self, value: Any) -> bool:
        return next(self.errors(value), None) is None

    def _look_up(self, reference: str) -> "Part | None":
        try:
            target = self._resolver.lookup(reference)
        except (Unresolvable, AttributeError, TypeError, ValueError):  # A result's schema may be malformed.
            return None
        return Part(target.contents, target.resolver, self._draft, self._validator)

    def _positions(self) -> list[Any]:
        """Drafts before 2020 list a tuple's items under `items`."""
        positions = self.keywords.get("prefixItems", self.keywords.get("items"))
        return positions if isinstance(positions, list) else []


def members(parts: Iterable[Part], key: Key) -> list[Part]:
    return [member for part in parts for member in part.members(key)]


def applying(parts: list[Part], value: Any = ANY_VALUE) -> list[Part]:
    """These parts, what they refer to, and the branches that the value takes. With no value, every branch."""
    return _reachable(parts, lambda part: [*_branches(part, value)])


def rewritten(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A copy in which `change` has replaced every part, innermost first. Values such as a `default` stay."""
    if isinstance(schema, list):
        return [rewritten(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = rewritten(value, change)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: rewritten(each, change) for name, each in value.items()}
    return change(copy)


def _branches(part: Part, value: Any) -> Iterator[Part]:
    schema, takes_all = part.keywords, value is ANY_VALUE
    yield from filter(None, part.references().values())
    yield from map(part.child, schema.get("allOf", ()))
    for keyword in ("anyOf", "oneOf"):
        for branch in map(part.child, schema.get(keyword, ())):
            if takes_all:
                yield branch
            elif branch.accepts(value):
                yield branch
                break
    if takes_all:
        yield from (part.child(schema[keyword]) for keyword in ("then", "else") if keyword in schema)
    elif "if" in schema and isinstance(value, dict | list):
        yield part.child(schema.get("then" if part.child(schema["if"]).accepts(value) else "else"))
    for name, dependent in (schema.get("dependencies", {}) | schema.get("dependentSchemas", {})).items():
        if takes_all or (isinstance(value, dict) and name in value):
            yield part.child(dependent)


def _reachable(start: list[Part], following: Callable[[Part], list[Part]]) -> list[Part]:
    """Depth first, and without the schemas `true` and `false`."""
    found: dict[int, Part] = {}
    pending = start[::-1]
    while pending:
        cpu.check()
        part = pending.pop()
        if isinstance(part.schema, dict) and id(part.schema) not in found:
            found[id(part.schema)] = part
            pending += reversed(following(part))
    return [*found.values()]


def _has_id(schema: Any) -> bool:
    return isinstance(schema, dict) and isinstance(schema.get("$id", schema.get("id")), str)
