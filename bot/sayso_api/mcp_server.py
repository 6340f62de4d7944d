"""The API as a stateless MCP server. No tool has an output schema, since any may answer "not done yet"."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request

from sayso.base.canonical import encode
from sayso.config.schema import Api
from sayso.schemas.portable import for_any_provider
from sayso_api.calls import Answer, Calls
from sayso_api.errors import ApiError
from sayso_api.guard import token_of

Context = ServerRequestContext[Any, Request]

KEY = "sayso/idempotency-key"
"""In a request's `_meta`. A header would not do, since clients send the same ones with every call."""

_INSTRUCTIONS = """\
Some calls need a person's approval. Just make the call: the right people are asked in Slack. If the result \
starts "Not done yet", call sayso_wait with its id until it is done. An approved call runs whether or not \
you wait. If a call is declined, expired or not permitted, do not repeat it or look for another way to the \
same end. For a loop of writes use run_script, so that the approvers get one card."""
_PENDING = """\
Not done yet. {reason} It will go on without you. \
Call sayso_wait with {{"id": "{id}"}} for its outcome, or sayso_cancel to withdraw it."""
_UNDER_WAY = "It is waiting for a person's approval, or is still running."
_REPEAT = "This is the outcome of the same call, made earlier. Nothing was done again."


class _Cancel(BaseModel):
    model_config = ConfigDict(extra="forbid", title="Arguments")

    id: str = Field(description='From the result that said "Not done yet".')


class _Wait(_Cancel):
    seconds: float | None = Field(
        None,
        ge=0,
        le=Api.LONGEST_HOLD,
        description="Leave it out unless your client is known to wait longer.",
    )


_WAIT = types.Tool(
    name="sayso_wait",
    description="Wait a few seconds for a call that was not done yet, and get its outcome.",
    input_schema=_Wait.model_json_schema(),
    annotations=types.ToolAnnotations(read_only_hint=True),
)
_CANCEL = types.Tool(
    name="sayso_cancel",
    description="Withdraw a call that was not done yet, and get its outcome. A write that has begun goes on.",
    input_schema=_Cancel.model_json_schema(),
)


def session_manager(calls: Calls) -> StreamableHTTPSessionManager:
    """Host and Origin are not checked: a page that rebinds its name to this port still has no token."""

    async def list_tools(context: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=for_any_provider(tool.schema),
                # Clients skip their own confirmation for a read, and a script may write.
                annotations=types.ToolAnnotations(
                    read_only_hint=tool.scope == "read" and not tool.direct_only
                ),
            )
            for tool in await calls.tools(token_of(_request(context)))
            if tool.name not in (_WAIT.name, _CANCEL.name)
        ]
        return types.ListToolsResult(tools=[*tools, _WAIT, _CANCEL])

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        token, arguments = token_of(_request(context)), call.arguments or {}
        try:
            if call.name == _WAIT.name:
                wait = _Wait.model_validate(arguments)
                answer = await calls.watch(
                    token, wait.id, calls.hold if wait.seconds is None else wait.seconds
                )
            elif call.name == _CANCEL.name:
                answer = await calls.cancel(token, _Cancel.model_validate(arguments).id)
            else:
                answer = await calls.make(token, call.name, arguments, (call.meta or {}).get(KEY))
            return _result(await calls.hand_over(_request(context), answer))
        except (ApiError, ValidationError) as error:
            return types.CallToolResult(content=[_text(encode(ApiError.of(error).envelope))], is_error=True)

    server: Server[Any] = Server(
        "sayso",
        version=version("sayso"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _name: None,  # Or the SDK would list every tool before each call.
    )
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)


def _request(context: Context) -> Request:
    assert context.request
    return context.request


def _result(answer: Answer) -> types.CallToolResult:
    if not answer.outcome:
        # It is no error, or agents would make the call again. Some show a model only the structured part.
        advice = _PENDING.format(id=answer.id, reason=answer.reason or _UNDER_WAY)
        return types.CallToolResult(
            content=[_text(advice)], structured_content=answer.body | {"next": advice}
        )
    media: list[types.ContentBlock] = []
    body = _without_media(answer.body, media)
    envelope = encode(body["outcome"]) if media else answer.outcome.envelope
    return types.CallToolResult(
        content=[_text(envelope), *([_text(_REPEAT)] if answer.repeat else []), *media],
        structured_content=body,
        is_error=not answer.is_done_as_asked,
    )


def _without_media(value: Any, media: list[types.ContentBlock]) -> Any:
    """Moves pictures and sounds to `media`, so that a client does not give them to its model as text."""
    match value:
        case {"type": "image" | "audio" as kind, "data": str(data), "mime_type": str(mime_type)}:
            content = types.ImageContent if kind == "image" else types.AudioContent
            media.append(content(data=data, mime_type=mime_type))
            return {name: each for name, each in value.items() if name != "data"} | {"attached": len(media)}
        case dict():
            return {name: _without_media(each, media) for name, each in value.items()}
        case list():
            return [_without_media(each, media) for each in value]
    return value


def _text(text: str) -> types.TextContent:
    return types.TextContent(text=text)
