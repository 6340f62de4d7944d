"""Tool schemas as providers take them. Arguments are always checked against the original."""

import graphlib
import re
from collections.abc import Callable

from sayso.models.conversation import Prompt, ToolDefinition
from sayso.models.wire import Json
from sayso.schemas.walker import Part, rewritten

_IN_ORDER = "A tuple: its items follow the entries of anyOf, in order."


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


def current_draft(part: Json) -> Json:
    """Rewrites older drafts' tuples and bounds as 2020-12 has them, since providers refuse the old forms."""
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
    """Gives every array one schema in `items`, as OpenAI and Gemini insist. Apply `current_draft` first."""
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


def _redirected(part: Json, old: str, new: str) -> Json:
    """Zod refers to a tuple's member by its path, so a reference must follow a member that has moved."""
    return part | {"$ref": re.sub(old, new, part["$ref"])} if isinstance(part.get("$ref"), str) else part


def has_ref_cycle(schema: Json) -> bool:
    """Whether following `$ref` can lead back to where it began. Nothing is fetched."""
    graph = {id(part.schema): [id(each.schema) for each in part.links()] for part in Part.root(schema).walk()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False
