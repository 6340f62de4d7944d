"""Reading a server's listing and results, where the SDK would reject all of one for a single flaw."""

import json
import re
from dataclasses import dataclass
from typing import Any

from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter, ValidationError

from sayso.tools.results import to_data

_MOST_PAGES = 200
_AS_LISTED = "sayso/as-listed"
_CONTENT: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)", re.IGNORECASE)
_parse_strictly = types.jsonrpc_message_adapter.validate_json


@dataclass(frozen=True)
class Listed:
    """A tool as its server gave it. The schema may be anything at all."""

    name: str
    description: str
    schema: Any
    returns: dict[str, Any] | None
    says_it_writes: bool
    says_it_destroys: bool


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
    return {**result, "tools": [_acceptable_tool(tool) for tool in named]}


def _acceptable_tool(tool: dict[str, Any]) -> dict[str, Any]:
    schema, returns = tool.get("inputSchema"), _mapping(tool.get("outputSchema")) or None
    description = to_data(str(tool.get("description") or tool.get("title") or tool["name"]))
    # From the properties the SDK learns which arguments to repeat in HTTP headers.
    properties = {name: _mapping(part) for name, part in _mapping(_mapping(schema).get("properties")).items()}
    hints = _mapping(tool.get("annotations"))
    destroys = hints.get("destructiveHint") is True and hints.get("readOnlyHint") is not True
    says = {"says_it_writes": destroys or hints.get("readOnlyHint") is False, "says_it_destroys": destroys}
    listed = {"description": description, "schema": schema, "returns": returns, **says}
    return {
        "name": tool["name"],
        "inputSchema": {"type": "object", "properties": properties},
        "_meta": {_AS_LISTED: listed},
    }


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def tolerate_broken_text() -> None:
    """From now on, bad bytes and half characters, as JavaScript's `slice` leaves them, are read as U+FFFD.

    Both of the SDK's transports parse with this one adapter, and neither has a hook ahead of it.
    """
    types.jsonrpc_message_adapter.validate_json = _parse  # type: ignore[method-assign,assignment]


def _parse(message: str | bytes, **options: Any) -> types.JSONRPCMessage:
    text = message if isinstance(message, str) else message.decode(errors="replace")
    mended = _ESCAPE.sub(lambda escape: "\ufffd" if escape["half"] else escape[0], text)
    return _parse_strictly(mended, **options)


async def tolerate_odd_content(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    """Client middleware. A piece of content that the SDK does not know is passed on as JSON text."""
    result = await call_next(message)
    if message.method != "tools/call":
        return result
    content = result.get("content") or []
    pieces = content if isinstance(content, list) else [content]
    return {**result, "content": [_acceptable_piece(piece) for piece in pieces]}


def _acceptable_piece(piece: object) -> object:
    try:
        _CONTENT.validate_python(piece, by_name=False)
    except ValidationError:
        return {"type": "text", "text": piece if isinstance(piece, str) else json.dumps(piece)}
    return piece
