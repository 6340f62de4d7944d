"""Tool schemas as providers take them. Arguments are always checked against the original."""

import graphlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.wire import Json

_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_HOLD_NAMED_SCHEMAS = {
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
}
_IN_ORDER = "A tuple: its items follow the entries of anyOf, in order."


def offered_tools(prompt: Prompt, *forms: Callable[[Json], Json]) -> list[ToolDefinition]:
    """In a fixed order, for the cache. Each of `forms` in turn rewrites every part of a schema."""
    tools = []
    for tool in sorted(prompt.tools, key=lambda tool: tool.name):
        schema = original = {"properties": {}, **tool.parameters, "type": "object"}
        for form in forms:
            schema = _rewritten(schema, form)
        # A schema that needs no change gets none, since a run's thinking is signed together with its tools.
        if schema != original:
            schema.pop("$schema", None)
        tools.append(tool.model_copy(update={"parameters": schema}))
    return tools


def current_draft(part: Json) -> Json:
    """Without the forms of older drafts that are invalid in 2020-12, for which providers refuse a request."""
    if isinstance(part.get("items"), list):
        if positions := part.pop("items"):
            part["prefixItems"] = positions
        if "additionalItems" in part:
            part["items"] = part.pop("additionalItems")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(part.get(exclusive), bool) and part.pop(exclusive) and bound in part:
            part[exclusive] = part.pop(bound)
    return _redirected(part, r"/items/(?=\d+(/|$))", "/prefixItems/")


def plain_arrays(part: Json) -> Json:
    """Every array with one schema in `items`, which OpenAI and Gemini insist on. Takes `current_draft`."""
    if positions := part.pop("prefixItems", None):
        rest = part.get("items")
        if rest is False:
            part.setdefault("maxItems", len(positions))
        part["items"] = {"anyOf": [*positions, rest] if isinstance(rest, dict) else positions}
        part["description"] = f"{part.get('description', '')} {_IN_ORDER}".strip()
    kinds = part.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]) and not isinstance(part.get("items"), dict):
        part["items"] = {}
    return _redirected(part, r"/prefixItems/(?=\d+(/|$))", "/items/anyOf/")


def _rewritten(part: Any, form: Callable[[Json], Json]) -> Any:
    """A copy. Values such as a `default` are no schemas, and stay as they are."""
    if isinstance(part, list):
        return [_rewritten(each, form) for each in part]
    if not isinstance(part, dict):
        return part
    copy = dict(part)
    for keyword, value in part.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = _rewritten(value, form)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: _rewritten(each, form) for name, each in value.items()}
    return form(copy)


def _redirected(part: Json, old: str, new: str) -> Json:
    """Zod refers to a tuple's member by its path, which moves with it."""
    return part | {"$ref": re.sub(old, new, part["$ref"])} if isinstance(part.get("$ref"), str) else part


def has_ref_cycle(schema: Json) -> bool:
    """Whether following `$ref` can lead back to where it began. Nothing is fetched."""
    nodes = list(_containers(schema))
    named = {
        prefix + node[keyword]: node
        for node in nodes
        if isinstance(node, dict)
        for keyword, prefix in (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#"))
        if isinstance(node.get(keyword), str)
    }
    graph: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for node in nodes:
        graph.add(id(node), *map(id, _children(node)))
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if isinstance(node, dict) and isinstance(reference := node.get(keyword), str):
                graph.add(id(node), id(_target(reference, schema, named)))
    try:
        graph.prepare()
    except graphlib.CycleError:
        return True
    return False


def _children(node: Json | list[Any]) -> list[Json | list[Any]]:
    values = node.values() if isinstance(node, dict) else node
    return [value for value in values if isinstance(value, dict | list)]


def _containers(schema: Json) -> Iterator[Json | list[Any]]:
    pending: list[Json | list[Any]] = [schema]
    while pending:
        yield (node := pending.pop())
        pending += _children(node)


def _target(reference: str, root: Json, named: dict[str, Json]) -> object:
    document, _, fragment = reference.partition("#")
    if fragment and not fragment.startswith("/"):
        return named.get(f"#{fragment}")
    node: Any = named.get(document) if document else root
    for part in unquote(fragment).split("/")[1:]:
        try:
            node = node[int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
    return node
