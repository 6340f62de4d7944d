"""Converting an MCP server's tools and results into Sayso's."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mcp import types

from sayso.base.canonical import fingerprint
from sayso.config.tool_sections import McpServer
from sayso.tools.definition import Accompanied, ToolSpec, host_of, scope_of, short_hash, tool_name
from sayso.tools.mcp.connection import Endpoint
from sayso.tools.mcp.tolerance import Listed
from sayso.tools.results import parsed_if_json, to_data


def spec_of(listed: Listed, endpoint: Endpoint, servers: Iterable[str]) -> ToolSpec:
    declared = endpoint.declared
    return ToolSpec(
        name=tool_name(endpoint.name, listed.name, servers),
        description=endpoint.scrubber.text(listed.description),
        scope=scope_of(listed.name, declared.reads, source_says_write=listed.says_it_writes),
        schema=endpoint.scrubber.data(listed.schema),
        target=_target(declared, endpoint.directory),
        timeout=declared.timeout,
        returns=endpoint.scrubber.data(to_data(listed.returns)),
        personal=endpoint.name if declared.person_headers else None,
        person_headers=declared.person_headers,
        destructive=listed.says_it_destroys,
    )


def data_of(result: types.CallToolResult) -> Any:
    """Structured content if there is any, else the one piece of content, else a list of the pieces."""
    if result.structured_content is None:
        pieces = [_data_of_piece(piece) for piece in result.content]
        return pieces[0] if len(pieces) == 1 else pieces or None
    structured = to_data(result.structured_content)
    news = _not_repeating(structured, result.content)
    beside = {
        "text": "\n".join(piece.text for piece in news if isinstance(piece, types.TextContent)).strip(),
        "media": [_data_of_piece(piece) for piece in news if not isinstance(piece, types.TextContent)],
    }
    beside = {field: value for field, value in beside.items() if value}
    return Accompanied(structured, beside) if beside else structured


def _data_of_piece(piece: types.ContentBlock) -> Any:
    if isinstance(piece, types.TextContent):
        return parsed_if_json(piece.text)
    return piece.model_dump(mode="json", exclude_none=True)


def _not_repeating(structured: Any, pieces: list[types.ContentBlock]) -> list[types.ContentBlock]:
    """Most servers repeat their structured content: whole, without its wrapper, or item by item."""
    members = list(structured.values()) if isinstance(structured, dict) else [structured]
    items = [item for member in members if isinstance(member, list) for item in member]
    known = set(map(fingerprint, [structured, *members, *items]))
    known.update(
        fingerprint(json.dumps(each)) for each in [*members, *items] if isinstance(each, int | float)
    )

    def forms(piece: types.ContentBlock) -> list[Any]:
        if isinstance(piece, types.TextContent):
            return [piece.text, parsed_if_json(piece.text)]
        return [piece.model_dump(mode="json", exclude_none=True, by_alias=True)]

    return [piece for piece in pieces if known.isdisjoint(map(fingerprint, forms(piece)))]


def error_of(result: types.CallToolResult) -> str:
    text = "\n".join(piece.text for piece in result.content if isinstance(piece, types.TextContent))
    if not text and result.structured_content is not None:
        return json.dumps(result.structured_content)
    return text or "The server reported an error and gave no reason."


def _target(declared: McpServer, directory: Path) -> str:
    if declared.command is None:
        return f"mcp:{host_of(str(declared.url))} {short_hash(declared.url)}"
    inside = re.compile(rf"^{re.escape(str(directory))}(?=/|$)")
    command = [inside.sub(".", word) for word in declared.command]
    return f"mcp:{Path(command[0]).name} {short_hash(command)}"
