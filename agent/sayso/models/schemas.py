"""Tool schemas as providers take them. Arguments are always checked against the original."""

import graphlib
from collections.abc import Callable

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.wire import Json
from sayso.schemas.walker import Part, rewritten


def offered_tools(prompt: Prompt, *forms: Callable[[Json], Json]) -> list[ToolDefinition]:
    """The tools by name, so that the provider's cache holds. Each of `forms` rewrites every subschema."""
    tools = []
    for tool in sorted(prompt.tools, key=lambda tool: tool.name):
        schema = original = {"properties": {}, **tool.parameters, "type": "object"}
        for form in forms:
            schema = rewritten(schema, form)
        # A schema that needs no change gets none, since a run's thinking is signed together with its tools.
        if schema != original:
            schema.pop("$schema", None)
        tools.append(tool.model_copy(update={"parameters": schema}))
    return tools


def has_ref_cycle(schema: Json) -> bool:
    """Whether following `$ref` can lead back to where it began. Nothing is fetched."""
    graph = {id(part.schema): [id(each.schema) for each in part.links()] for part in Part.root(schema).walk()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False
