"""Anthropic's programmatic tool calling: scripts that run on its servers and call our tools."""

from collections.abc import Sequence

from sayso.models.conversation import ModelError, Reply, ToolDefinition, Turn
from sayso.models.schemas import has_ref_cycle
from sayso.models.wire import Json, encode, readable

_NAME = "code_execution"
_TYPE = "code_execution_20260120"


def runner(tools: Sequence[ToolDefinition]) -> Json:
    if any(tool.name == _NAME for tool in tools):
        raise ModelError(
            f"Hosted scripts need the tool name {_NAME}. "
            "An admin should rename that tool or turn model.hosted_scripts off."
        )
    return {"type": _TYPE, "name": _NAME}


def callers(tool: ToolDefinition) -> Json:
    """This only steers the model: a call can still arrive from either caller."""
    if tool.hosted and not has_ref_cycle(tool.parameters):
        return {"allowed_callers": ["direct", _TYPE]}
    return {}


def calling_script(block: Json) -> str | None:
    caller = block.get("caller") or {"type": "direct"}
    if block["type"] != "tool_use" or caller["type"] == "direct":
        return None
    # A caller that we cannot name must still not pass for the model itself.
    return readable(caller.get("tool_id") or caller["type"])


def sources(blocks: list[Json]) -> dict[str, str]:
    """The runner also has shell and editor commands; their whole input is recorded."""
    inputs = {block["id"]: block.get("input") or {} for block in blocks if block["type"] == "server_tool_use"}
    return {id: readable(given.get("code") or encode(given).decode()) for id, given in inputs.items()}


def container_in_use(history: Sequence[Turn]) -> str | None:
    """The container of an unfinished script. An idle container expires, and naming it then is an error."""
    replies = [turn.raw for turn in history if isinstance(turn, Reply) and turn.raw]
    if not _unfinished([block for raw in replies for block in raw["content"]]):
        return None
    return next((raw["container"] for raw in reversed(replies) if raw["container"]), None)


def without_unfinished(blocks: list[Json]) -> list[Json]:
    """For a reply that broke off: the API would wait for the end of a script that never ran."""
    abandoned = _unfinished(blocks)
    return [
        block | {"caller": {"type": "direct"}} if calling_script(block) in abandoned else block
        for block in blocks
        if block.get("id") not in abandoned
    ]


def _unfinished(blocks: list[Json]) -> set[str]:
    begun = {block["id"] for block in blocks if block["type"] == "server_tool_use"}
    return begun - {block.get("tool_use_id") for block in blocks}
