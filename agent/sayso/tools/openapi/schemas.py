"""From OpenAPI's schemas to JSON Schema 2020-12, for a tool's arguments and for the shape of its result."""

import re
from typing import Any

from sayso.tools.openapi.document import Document, Node, Unusable

_ONE_SCHEMA = frozenset({"items", "additionalProperties", "not", "contains", "propertyNames"})
_SCHEMA_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_AS_WRITTEN = frozenset(
    {"type", "description", "enum", "const", "default", "format", "pattern", "minLength", "maxLength"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "dependentRequired"}
)
"""Any other keyword is dropped: it is an annotation, or the server is left to check it."""
_RESULT_DEPTH = 5


class ArgumentSchemas:
    """Converts the schemas of one operation, and gathers in `definitions` those that they refer to."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._names: dict[tuple[str, bool], str] = {}
        self.definitions: Node = {}

    def convert(self, schema: Any, *, defaults: bool = True) -> Any:
        if not isinstance(schema, dict):
            return schema
        converted = {keyword: value for keyword, value in schema.items() if keyword in _AS_WRITTEN}
        if not defaults or converted.get("default") is None:
            converted.pop("default", None)
        for keyword, value in schema.items():
            if keyword == "$ref":
                converted[keyword] = f"#/$defs/{self._define(str(value), defaults)}"
            elif keyword in _ONE_SCHEMA:
                converted[keyword] = self.convert(value, defaults=defaults)
            elif keyword in _SCHEMA_LISTS:
                # oneOf would refuse a value that fits two branches which only a discriminator tells apart.
                lenient = "anyOf" if keyword == "oneOf" and "anyOf" not in schema else keyword
                converted[lenient] = [self.convert(each, defaults=defaults) for each in value]
            elif keyword in ("properties", "patternProperties"):
                converted[keyword] = {
                    str(name): self.convert(each, defaults=defaults)
                    for name, each in value.items()
                    if not self._is_read_only(each)
                }
        if isinstance(required := schema.get("required"), list):
            properties = schema.get("properties", {})
            converted["required"] = [
                str(name) for name in dict.fromkeys(required) if not self._is_read_only(properties.get(name))
            ]
        _modernise_bounds(converted)
        return _or_null(converted) if schema.get("nullable") is True else converted

    def _define(self, reference: str, defaults: bool) -> str:
        if (reference, defaults) not in self._names:
            self._document.resolve({"$ref": reference})  # Refuses a loop of bare references.
            name = unique_name(reference.rpartition("/")[2], self.definitions)
            self._names[reference, defaults] = name
            self.definitions[name] = True  # Holds the name while a schema that contains itself is converted.
            self.definitions[name] = self.convert(self._document.lookup(reference), defaults=defaults)
        return self._names[reference, defaults]

    def _is_read_only(self, schema: Any) -> bool:
        return isinstance(schema, dict) and self._document.resolve(schema).get("readOnly") is True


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
    if isinstance(schema.get("type"), str) and not schema.keys() & {"$ref", "enum", "const", *_SCHEMA_LISTS}:
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    about: Node = {
        keyword: schema.pop(keyword) for keyword in ("description", "default") if keyword in schema
    }
    return {"anyOf": [schema, {"type": "null"}], **about}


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
