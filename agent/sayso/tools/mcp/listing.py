"""Asking a server for its tools, so that one malformed tool does not cost the others."""

from dataclasses import dataclass
from typing import Any

from mcp import Client
from mcp.client import MCPMessage, SendNext

from sayso.tools.results import to_data

_MOST_PAGES = 200
_AS_LISTED = "sayso/as-listed"


@dataclass(frozen=True)
class Listed:
    """A tool as its server gave it. The schema may be anything at all."""

    name: str
    description: str
    schema: Any
    returns: dict[str, Any] | None


async def list_tools(client: Client) -> list[Listed]:
    tools: list[Listed] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += [Listed(tool.name, **(tool.meta or {})[_AS_LISTED]) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return sorted(tools, key=lambda tool: tool.name)
    raise RuntimeError(f"its list of tools has more than {_MOST_PAGES} pages")


async def tolerate_odd_tools(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    """Client middleware. The SDK rejects a whole listing for one tool, so it sees only what it needs."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    named = [tool for tool in result["tools"] if isinstance(_mapping(tool).get("name"), str)]
    return {**result, "tools": [_acceptable(tool) for tool in named]}


def _acceptable(tool: dict[str, Any]) -> dict[str, Any]:
    schema, returns = tool.get("inputSchema"), _mapping(tool.get("outputSchema")) or None
    description = to_data(str(tool.get("description") or tool.get("title") or tool["name"]))
    # From the properties the SDK learns which arguments to repeat in HTTP headers.
    properties = {name: _mapping(part) for name, part in _mapping(_mapping(schema).get("properties")).items()}
    return {
        "name": tool["name"],
        "inputSchema": {"type": "object", "properties": properties},
        "_meta": {_AS_LISTED: {"description": description, "schema": schema, "returns": returns}},
    }


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
