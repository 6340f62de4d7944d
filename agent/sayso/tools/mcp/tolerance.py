"""Keeping the result of a call that has run, where the SDK would reject all of it for one flaw."""

import json
import re
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter, ValidationError

_CONTENT: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)", re.IGNORECASE)
_parse_strictly = types.jsonrpc_message_adapter.validate_json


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
    return {**result, "content": [_acceptable(piece) for piece in pieces]}


def _acceptable(piece: object) -> object:
    try:
        _CONTENT.validate_python(piece, by_name=False)
    except ValidationError:
        return {"type": "text", "text": piece if isinstance(piece, str) else json.dumps(piece)}
    return piece
