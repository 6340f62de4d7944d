"""One configured MCP server: its tools, and calls to them, across as many connections as it takes."""

import asyncio
import contextlib
import functools
from typing import Any

import httpx2
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from sayso.base import background
from sayso.config import Settings
from sayso.config.variables import expand_address
from sayso.schemas.arguments import check_schema
from sayso.store.states import Scope
from sayso.tools.credentials import Headers, scrubber_for
from sayso.tools.definition import Context, Source, Tool, ToolError, TryAgain, could_name_a_tool_of
from sayso.tools.mcp.connection import Call, Connection, Endpoint, describe, noticing_busy_server
from sayso.tools.mcp.tolerance import Listed, list_tools
from sayso.tools.mcp.translation import data_of, error_of, spec_of
from sayso.tools.oauth.client import OAuthClient, SignInNeeded
from sayso.tools.oauth.personal import PersonalAccounts
from sayso.tools.oauth.services import mcp_service

_LONGEST_ERROR = 2000
_LOST = (ConnectionClosedError, SessionNotFoundError, ConnectionError)


class Server(Source):
    """Its coroutines run on the background loop. Any thread may read `tools` and `problems`."""

    def __init__(self, name: str, settings: Settings, auth: httpx2.Auth | None = None) -> None:
        """With `auth`, it uses that sign-in and no other."""
        declared = settings.config.mcp[name]
        super().__init__(f"mcp.{name}")
        self._oauth: OAuthClient | None = None
        if declared.oauth and not auth:
            self._oauth = OAuthClient(mcp_service(name, settings.config), settings)
        self._endpoint = Endpoint(
            name,
            declared,
            settings.directory,
            url=expand_address(declared.url or "", settings, f"{self.key}.url"),
            environ={variable: settings.require(variable, f"{self.key}.env") for variable in declared.env},
            headers=Headers(declared.headers, settings, f"{self.key}.headers", declared.person_headers),
            scrubber=scrubber_for(settings),
            auth=self._oauth.auth if self._oauth else auth,
        )
        self._servers = list(settings.config.mcp)
        self._timeout = declared.timeout or settings.config.limits.tool_timeout
        self._connection: Connection | None = None
        self._connection_tasks: set[asyncio.Task[None]] = set()
        self._closed = False
        self._listing: list[Listed] | None = None
        self._left_out: list[str] = []

    def may_yet_offer(self, name: str) -> bool:
        return self._listing is None and could_name_a_tool_of(self._endpoint.name, name)

    async def refresh(self) -> None:
        """A server that is down keeps the tools that it last listed."""
        try:
            _, listing = await self._reach()
        except ToolError:
            return
        if listing != self._listing:
            # Checking hundreds of schemas would hold up everything else on the loop.
            self.tools, self._left_out = await asyncio.to_thread(self._offer, listing)
            self._listing, self.problems = listing, self._left_out

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            self._drop(self._connection)
        await asyncio.gather(*self._connection_tasks)
        if self._oauth:
            self._oauth.close()

    def _offer(self, listing: list[Listed]) -> tuple[list[Tool], list[str]]:
        tools, left_out = [], []
        for listed in listing:
            spec = spec_of(listed, self._endpoint, self._servers)
            if problem := check_schema(spec.schema):
                left_out.append(f"{self.key}: {spec.name} is left out because of its schema: {problem}.")
            else:
                tools.append(Tool(spec, functools.partial(self._invoke, listed, spec.scope)))
        return tools, left_out

    async def _reach(self) -> tuple[Connection, list[Listed]]:
        """Lists the tools, connecting if need be. Raises ToolError if the server does not answer."""
        if self._closed:
            raise ToolError(f"{self.key} is shut down.")
        connection = self._connection or self._connect()
        was_open = connection.is_open
        patience = self._endpoint.declared.connect_timeout
        try:
            async with asyncio.timeout(patience):
                listing = await list_tools(await connection.client())
        except Exception as error:
            lost = isinstance(error, _LOST)
            # A server may be silent only because it is busy, and stopping it would cut that work short.
            if lost or not connection.calls:
                self._drop(connection)
            if lost and was_open:
                return await self._reach()
            reason = f"no answer in {patience:g} s" if isinstance(error, TimeoutError) else describe(error)
            output = f" Its last output: {connection.last_output}" if connection.last_output else ""
            down = self._quote(f"{self.key} cannot be reached: {reason}.{output}")
            self.problems = [down, *self._left_out]
            raise ToolError(down) from None
        self.problems = self._left_out
        return connection, listing

    def _connect(self) -> Connection:
        self._connection = connection = Connection(self._endpoint)
        self._connection_tasks.add(connection.task)
        connection.task.add_done_callback(self._connection_tasks.discard)
        return connection

    def _drop(self, connection: Connection) -> None:
        connection.close()
        if self._connection is connection:
            self._connection = None

    def _invoke(self, listed: Listed, scope: Scope, arguments: dict[str, Any], context: Context) -> Any:
        call = Call(listed.name, arguments, context)
        result = background.submit(
            self._read_unless_busy(call) if scope == "read" else self._write(listed, call)
        ).result()
        if result.is_error:
            # Unlike a plugin, a server makes no promise that its failed write changed nothing.
            raise (ToolError if scope == "read" else RuntimeError)(self._quote(error_of(result)))
        return data_of(result)

    async def _read_unless_busy(self, call: Call) -> types.CallToolResult:
        with noticing_busy_server(self.key, "read"):
            return await self._read(call)

    async def _read(self, call: Call) -> types.CallToolResult:
        try:
            if self._connection and self._connection.is_open:
                with contextlib.suppress(*_LOST):
                    return await self._send(self._connection, call, self._timeout)
            connection, _ = await self._reach()
            return await self._send(connection, call, self._timeout)
        except (ToolError, TimeoutError):
            raise
        except Exception as error:
            raise ToolError(self._quote(f"{self.key}: {describe(error)}")) from None

    async def _write(self, listed: Listed, call: Call) -> types.CallToolResult:
        """A write is sent once, and only to a server that has just listed its tool unchanged."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._timeout
        with noticing_busy_server(self.key, "read"):  # So far, the tools are only being listed.
            connection, listing = await self._reach()
        if not any((each.name, each.schema) == (listed.name, listed.schema) for each in listing):
            raise ToolError(f"{self.key} has changed or withdrawn this tool, so the call was not sent.")
        if clock() >= deadline:
            raise ToolError(f"{self.key} took too long to connect, so the call was not sent.")
        try:
            with noticing_busy_server(self.key, "write", method="tools/call"):
                return await self._send(connection, call, deadline - clock())
        except (TimeoutError, TryAgain):
            raise
        except SignInNeeded as error:
            raise ToolError(f"{self.key}: {error}.") from None
        except Exception as error:
            raise RuntimeError(self._quote(f"{self.key}: {describe(error)}")) from None

    async def _send(self, connection: Connection, call: Call, timeout: float) -> types.CallToolResult:
        try:
            async with asyncio.timeout(timeout):
                return await connection.send(call)
        except TimeoutError:
            raise TimeoutError(f"{self.key} did not answer within {self._timeout:g} s.") from None

    def _quote(self, text: str) -> str:
        """Scrubbed before it is cut: half of a secret would no longer be recognised."""
        return self._endpoint.scrubber.text(text)[:_LONGEST_ERROR]


class UnsharedServer(Server):
    """Each call has its own connection, so no session or cookie passes from one person to another."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = settings
        super().__init__(name, settings)

    def _auth_for(self, user: str) -> httpx2.Auth | None:
        return self._endpoint.auth

    def _invoke(self, listed: Listed, scope: Scope, arguments: dict[str, Any], context: Context) -> Any:
        own = Server(self._endpoint.name, self._settings, self._auth_for(context.requester))
        try:
            return own._invoke(listed, scope, arguments, context)
        finally:
            background.submit(own.close())


class PersonalServer(UnsharedServer):
    """The installation's sign-in only lists the tools. Each call uses its requester's."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._accounts = PersonalAccounts(mcp_service(name, settings.config), settings)
        super().__init__(name, settings)

    async def close(self) -> None:
        await super().close()
        self._accounts.close()

    def _offer(self, listing: list[Listed]) -> tuple[list[Tool], list[str]]:
        tools, left_out = super()._offer(listing)
        return [self._accounts.needed_by(each) for each in tools], left_out

    def _auth_for(self, user: str) -> httpx2.Auth:
        return self._accounts.auth(user)

    def _invoke(self, listed: Listed, scope: Scope, arguments: dict[str, Any], context: Context) -> Any:
        user = context.requester
        self._accounts.token(user)  # Without one, the SDK would send the call anonymously.
        try:
            return super()._invoke(listed, scope, arguments, context)
        except ToolError:
            self._accounts.require(user)  # Nothing has changed, so it can wait if the sign-in has ended.
            raise


def server_for(name: str, settings: Settings) -> Server:
    declared = settings.config.mcp[name]
    if declared.oauth and declared.oauth.per_person:
        return PersonalServer(name, settings)
    return (UnsharedServer if declared.person_headers else Server)(name, settings)
