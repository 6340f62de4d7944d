"""One connection to an MCP server: a child process, or a URL."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import httpx2
import structlog
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from sayso.base.retry_after import means_later, seconds_in
from sayso.base.scrubbing import Scrubber
from sayso.config.tool_sections import McpServer
from sayso.store.states import Scope
from sayso.tools.credentials import Headers
from sayso.tools.definition import Context, TryAgain
from sayso.tools.mcp.tolerance import tolerate_broken_text, tolerate_odd_content, tolerate_odd_tools
from sayso.tools.results import parsed_if_json

log = structlog.get_logger(__name__)

_LARGEST_EVENT = 32 * 1024**2
_LONGEST_LINE_READ = 64 * 1024
_LONGEST_LINE_LOGGED = 2000
_MAY_BE_SSE = (400, 404, 405)
"""How a server that has only the older transport answers a POST."""
_CALL_HEADERS: ContextVar[dict[str, str]] = ContextVar("call_headers")
"""The SDK takes no headers for one call, but it builds each request in the context of the task that asked."""
_REFUSALS: ContextVar[list[httpx2.Response]] = ContextVar("refusals")
"""The SDK's errors hide the status, so the answers that refused a task's requests are collected here."""


@dataclass(frozen=True)
class Endpoint:
    """How to reach a server, with its own credentials and no others."""

    name: str
    declared: McpServer
    directory: Path
    url: str = field(repr=False)
    """With its variables filled in, so never to be shown. Empty for a command."""
    environ: dict[str, str] = field(repr=False)
    headers: Headers
    scrubber: Scrubber
    auth: httpx2.Auth | None


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]
    context: Context


class _HttpClient(httpx2.AsyncClient):
    def build_request(self, *arguments: Any, headers: Any = None, **options: Any) -> httpx2.Request:
        merged = httpx2.Headers(_CALL_HEADERS.get({}))
        merged.update(headers)
        return super().build_request(*arguments, headers=merged, **options)


class Connection:
    """Starts to connect at once. Create and use it on the background loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client: Client | None = None
        self._failure = "the connection was closed"
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._last_status = 0
        self.calls = 0
        """How many tool calls are in flight."""
        self.last_output = ""
        """The latest line of a child's stderr, or a URL's error status. It often says what is wrong."""
        self.task = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return self._client is not None

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise ConnectionError(self._failure)
        return self._client

    async def send(self, call: Call) -> types.CallToolResult:
        before = _CALL_HEADERS.set(self._endpoint.headers.for_call(call.context))
        self.calls += 1
        try:
            # The session sends once. The client's own call_tool may send again.
            return await (await self.client()).session.call_tool(call.name, call.arguments)
        finally:
            self.calls -= 1
            _CALL_HEADERS.reset(before)

    def close(self) -> None:
        """`task` ends when the connection, and any child process, is gone."""
        self._scope.cancel()

    async def _hold(self) -> None:
        """The SDK's client must be entered and left by one task."""
        tolerate_broken_text()
        try:
            with self._scope:
                await self._stay_on(self._stdio() if self._endpoint.declared.command else self._http())
                if not self._settled.is_set() and self._last_status in _MAY_BE_SSE:
                    why_not_http = self._failure
                    await self._stay_on(self._sse())
                    if not self._settled.is_set():
                        self._failure = why_not_http
        finally:
            self._client = None
            self._settled.set()

    async def _stay_on(self, transport: Any) -> None:
        """Returns when the transport has failed."""
        middleware = [tolerate_odd_tools, tolerate_odd_content]
        try:
            # Checking a result against its schema could only turn a finished write into an error.
            client = Client(transport, cache=None, validate_tool_results=False, middleware=middleware)
            async with client as self._client:
                self._settled.set()
                await anyio.sleep_forever()
        except Exception as error:
            self._failure = describe(error)

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        endpoint = self._endpoint
        program, *arguments = endpoint.declared.command or []
        child = StdioServerParameters(
            command=program, args=arguments, env=endpoint.environ, cwd=endpoint.directory
        )
        reading, writing = os.pipe()
        relay = threading.Thread(target=self._relay, args=(reading,), name="sayso-mcp-stderr", daemon=True)
        relay.start()
        try:
            with os.fdopen(writing, "w") as stderr:
                async with stdio_client(child, errlog=stderr) as streams:
                    yield streams
        finally:
            await asyncio.to_thread(relay.join, 1)  # So that its last output is logged.

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async with (
            self._http_client() as http,
            streamable_http_client(
                self._endpoint.url,
                http_client=http,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _sse(self) -> Any:
        def client(headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
            return self._http_client()

        return sse_client(self._endpoint.url, httpx_client_factory=client, max_sse_event_size=_LARGEST_EVENT)

    def _http_client(self) -> httpx2.AsyncClient:
        """Every request has a deadline of its own, so the client sets none."""
        endpoint = self._endpoint
        hooks = {"response": [self._note_status, _notice_lost_session, _collect_refusal]}
        return _HttpClient(
            headers=endpoint.headers.shared, auth=endpoint.auth, timeout=None, event_hooks=hooks
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keeps the HTTP status for error messages: the SDK describes a refused token and an outage alike."""
        if response.request.method == "POST" and not (self._endpoint.auth and response.status_code == 401):
            self._last_status = response.status_code
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            wants_oauth = "resource_metadata=" in response.headers.get("www-authenticate", "")
            if wants_oauth and not self._endpoint.auth:
                name = self._endpoint.name
                status += (
                    f". It wants OAuth: set `oauth = {{}}` in [mcp.{name}], and run `sayso login {name}`."
                )
            self.last_output = status if response.is_error else ""

    def _relay(self, descriptor: int) -> None:
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as stderr:
            at_line_start = True
            while piece := stderr.readline(_LONGEST_LINE_READ):
                # The rest of an overlong line is dropped: it might begin in the middle of a secret.
                if at_line_start and piece.strip():
                    self.last_output = self._endpoint.scrubber.text(piece).strip()[:_LONGEST_LINE_LOGGED]
                    log.info("mcp_server_output", server=self._endpoint.name, line=self.last_output)
                at_line_start = piece.endswith("\n")


@contextmanager
def noticing_busy_server(name: str, scope: Scope, *, method: str | None = None) -> Iterator[None]:
    """Turn the block's failure into TryAgain if the server answered "not now", to `method` if given."""
    refusals: list[httpx2.Response] = []
    before = _REFUSALS.set(refusals)
    try:
        yield
    except Exception:
        for each in refusals:
            if means_later(each.status_code, scope) and method in (None, _method_of(each.request)):
                wait = seconds_in(each.headers.get("retry-after"))
                raise TryAgain(wait, f"{name} answered {each.status_code}.") from None
        raise
    finally:
        _REFUSALS.reset(before)


async def _collect_refusal(response: httpx2.Response) -> None:
    if response.is_error and response.request.method == "POST":
        _REFUSALS.get([]).append(response)


def _method_of(request: httpx2.Request) -> object:
    message = parsed_if_json(request.content.decode(errors="replace"))
    return message.get("method") if isinstance(message, dict) else None


async def _notice_lost_session(response: httpx2.Response) -> None:
    """Many restarted servers answer 400 to an old session. The SDK takes only 404 to mean that."""
    if response.status_code == 400 and MCP_SESSION_ID in response.request.headers:
        response.status_code = 404


def describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, httpx2.ConnectError):  # Only this tells of a bad name or certificate.
        error = error.__cause__
    return str(error) or type(error).__name__
