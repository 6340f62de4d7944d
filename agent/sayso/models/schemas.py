"""Tool schemas as providers accept them. The gate always checks a call against the original."""

import graphlib
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.wire import Json, encode

_REFUSED_AT_ROOT = {"oneOf", "anyOf", "allOf", "not", "enum"}
_PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def offered_tools(prompt: Prompt) -> list[ToolDefinition]:
    """In a fixed order, for the cache, and each acceptable: one refused schema fails the whole request."""
    return [_acceptable(tool) for tool in sorted(prompt.tools, key=lambda tool: tool.name)]


def _acceptable(tool: ToolDefinition) -> ToolDefinition:
    schema = {"properties": {}, **tool.parameters, "type": "object"}
    description = tool.description
    odd_names = {name for name in schema["properties"] if not _PROPERTY_NAME.fullmatch(name)}
    if odd_names or _REFUSED_AT_ROOT & schema.keys():
        description += f"\n\nThe arguments must fit this JSON Schema: {encode(tool.parameters).decode()}"
        schema = {key: value for key, value in schema.items() if key not in _REFUSED_AT_ROOT}
        schema["properties"] = {
            key: value for key, value in schema["properties"].items() if key not in odd_names
        }
        schema["required"] = [name for name in schema.get("required", []) if name not in odd_names]
        schema["additionalProperties"] = True
    return tool.model_copy(update={"description": description, "parameters": schema})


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
