"""From OpenAPI's schemas to JSON Schema 2020-12, for a tool's arguments and for the shape of its result."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from sayso.base.canonical import encode
from sayso.schemas.walker import rewritten
from sayso.tools.openapi.document import Document, Node, Unusable

_ONE_SCHEMA = frozenset({"items", "additionalProperties", "not", "contains", "propertyNames"})
_BRANCHES = frozenset({"allOf", "anyOf", "oneOf"})
_SCHEMA_LISTS = _BRANCHES | {"prefixItems"}
_AS_WRITTEN = frozenset(
    {"type", "description", "enum", "const", "default", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "dependentRequired"}
)
"""Any other keyword is dropped: it is an annotation, or the server is left to check it."""
_RESULT_DEPTH = 5
_NULL = re.compile(r"\bnull\b", re.IGNORECASE)


class ArgumentSchemas:
    """Converts the schemas of one operation, and gathers in `definitions` those that they refer to."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[tuple[object, ...], str] = {}
        self.definitions: Node = {}

    def convert(
        self, schema: Any, *, defaults: bool = True, nulls: bool = False, hidden: frozenset[str] = frozenset()
    ) -> Any:
        """With `nulls`, every field may be null, which is how a merge patch removes it.

        `hidden` are the fields that an enclosing schema of the same object marks as read-only.
        """
        if not isinstance(schema, dict):
            return schema
        hidden |= self._read_only_fields(schema)

        def inner(each: Any, hidden: frozenset[str] = frozenset()) -> Any:
            return self.convert(each, defaults=defaults, nulls=nulls, hidden=hidden)

        def field(each: Any) -> Any:
            return _or_null(inner(each)) if nulls and isinstance(each, dict) else inner(each)

        converted = {keyword: value for keyword, value in schema.items() if keyword in _AS_WRITTEN}
        if not defaults or converted.get("default") is None:
            converted.pop("default", None)
        for keyword, value in schema.items():
            if keyword == "$ref":
                converted[keyword] = f"#/$defs/{self._define(str(value), defaults, nulls, hidden)}"
            elif keyword in _ONE_SCHEMA:
                converted[keyword] = field(value) if keyword == "additionalProperties" else inner(value)
            elif keyword in _SCHEMA_LISTS:
                # oneOf would refuse a value that fits two branches which only a discriminator tells apart.
                lenient = "anyOf" if keyword == "oneOf" and "anyOf" not in schema else keyword
                converted[lenient] = [inner(each, hidden) for each in value]
            elif keyword in ("properties", "patternProperties"):
                converted[keyword] = {
                    str(name): field(each) for name, each in value.items() if str(name) not in hidden
                }
        if isinstance(required := schema.get("required"), list):
            converted["required"] = [name for name in dict.fromkeys(map(str, required)) if name not in hidden]
        _modernise_bounds(converted)
        return _or_null(converted) if schema.get("nullable") is True else converted

    def allow_documented_nulls(self, body: Node, prose: str) -> None:
        """Many documents say only in words that a field takes null: in its description, or in `prose`."""
        named = set(re.findall(r"[\w-]+", prose)) if _NULL.search(prose) else set()

        def allow(schema: Node) -> Node:
            fields = schema.get("properties", {})
            for name, each in fields.items():
                if isinstance(each, dict) and (name in named or _NULL.search(str(each.get("description")))):
                    fields[name] = _or_null(each)
            return schema

        body |= rewritten(body, allow)
        self.definitions = {name: rewritten(each, allow) for name, each in self.definitions.items()}

    def _define(self, reference: str, defaults: bool, nulls: bool, hidden: frozenset[str]) -> str:
        self._document.resolve({"$ref": reference})  # Refuses a loop of bare references.
        target = self._document.lookup(reference)
        # It needs a second definition only if the enclosing schema hides more of its fields.
        hidden = (hidden - self._read_only_fields(target)) & self._mentioned_fields(target)
        if (key := (reference, defaults, nulls, hidden)) not in self._names:
            name = self._names[key] = unique_name(reference.rpartition("/")[2], self.definitions)
            self.definitions[name] = True  # Holds the name while a schema that contains itself is converted.
            self.definitions[name] = self.convert(target, defaults=defaults, nulls=nulls, hidden=hidden)
        return self._names[key]

    def _read_only_fields(self, schema: Any) -> frozenset[str]:
        return frozenset(
            str(name)
            for part in self._parts(schema, ["allOf"])
            for name, field in part.get("properties", {}).items()
            if any(each.get("readOnly") is True for each in self._parts(field, ["allOf"]))
        )

    def _mentioned_fields(self, schema: Any) -> set[str]:
        lists = (
            part.get(key) for part in self._parts(schema, _BRANCHES) for key in ("properties", "required")
        )
        return {str(name) for names in lists if isinstance(names, dict | list) for name in names}

    def _parts(self, schema: Any, through: Collection[str]) -> Iterator[Node]:
        """The schema, and those that describe the same value by a `$ref` or one of these keywords."""
        pending, seen = [schema], set()
        while pending:
            if isinstance(part := pending.pop(), dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                pending += [each for keyword in through for each in part.get(keyword, [])]
                if "$ref" in part:
                    pending.append(self._document.lookup(str(part["$ref"])))


def without_defaults(schema: Node) -> Node:
    """Each default becomes a sentence, so that callers know of it and the gate does not fill it in."""

    def describe(part: Node) -> Node:
        if "default" in part:
            sentence = f"The server's default is {encode(part.pop('default'))}."
            part["description"] = f"{part.get('description', '')} {sentence}".strip()
        return part

    described: Node = rewritten(schema, describe)
    return described


def unique_name(wanted: str, taken: Node) -> str:
    """The wanted name in characters that model providers accept, with a number if it is taken."""
    spelt = wanted.replace("<", "_lt").replace(">", "_gt")
    name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", spelt.strip("[]$"))[:60] or "_"
    number = 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name


def _modernise_bounds(schema: Node) -> None:
    """In 3.0, exclusiveMinimum is a flag on minimum."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _or_null(schema: Node) -> Node:
    if {"type": "null"} in schema.get("anyOf", []) or _lists_null(schema):
        return schema
    if isinstance(schema.get("type"), str) and not schema.keys() & {"$ref", "enum", "const", *_SCHEMA_LISTS}:
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    about: Node = {
        keyword: schema.pop(keyword) for keyword in ("description", "default") if keyword in schema
    }
    return {"anyOf": [schema, {"type": "null"}], **about}


def _lists_null(schema: Node) -> bool:
    return isinstance(schema.get("type"), list) and "null" in schema["type"] and "enum" not in schema


def result_shape(document: Document, schema: Any, depth: int = _RESULT_DEPTH) -> Node:
    """Only names and types, to a fixed depth. A part that cannot be read may be anything."""
    try:
        schema = document.resolve(schema)
    except Unusable:
        return {}
    shape = {"type": schema["type"]} if "type" in schema else {}
    if depth:
        if properties := schema.get("properties"):
            shape["properties"] = {
                str(name): result_shape(document, each, depth - 1)
                for name, each in properties.items()
                if not (isinstance(each, dict) and each.get("writeOnly"))
            }
            required = schema.get("required") if isinstance(schema.get("required"), list) else []
            shape["required"] = [name for name in shape["properties"] if name in (required or [])]
        if "items" in schema:
            shape["items"] = result_shape(document, schema["items"], depth - 1)
        if branches := schema.get("anyOf") or schema.get("oneOf"):
            shape["anyOf"] = [result_shape(document, each, depth - 1) for each in branches]
        for part in schema.get("allOf", []):
            shape = _merged(result_shape(document, part, depth - 1), shape)
    return _or_null(shape) if shape and schema.get("nullable") is True else shape


def _merged(first: Node, second: Node) -> Node:
    merged = first | second
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | second["properties"]
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    return merged
