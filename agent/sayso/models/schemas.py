"""Tool schemas as providers take them. A tool whose schema they would refuse is never loaded."""

import graphlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.wire import Json


def offered_tools(prompt: Prompt) -> list[ToolDefinition]:
    """In a fixed order, for the cache, and each with the two keywords that providers insist on."""
    return [
        tool.model_copy(update={"parameters": {"properties": {}, **tool.parameters, "type": "object"}})
        for tool in sorted(prompt.tools, key=lambda tool: tool.name)
    ]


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
