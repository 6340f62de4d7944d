"""The API as an ASGI application, and the server that runs it on a thread."""

import socket
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.config import ConfigError, Settings
from sayso.config.schema import Api, host_and_port
from sayso.service import Service
from sayso_api import mcp_server, triggers
from sayso_api.calls import Calls
from sayso_api.errors import ApiError
from sayso_api.guard import Guard
from sayso_api.routes import routes

GRACE_SECONDS = 5


@dataclass(frozen=True)
class Serving:
    port: int
    stopped: Future[None]
    """Done before the `with` block is left only if the server has failed."""


def api_section(settings: Settings) -> Api:
    """Raises ConfigError if there is none."""
    if not settings.config.api:
        raise ConfigError("The API is off. To serve outside callers, add the line [api] to sayso.toml.")
    return settings.config.api


@contextmanager
def serving(service: Service) -> Iterator[Serving]:
    """Raises ConfigError if the API is off, or cannot listen."""
    section = api_section(service.settings)
    calls = Calls(service, section.hold)
    config = uvicorn.Config(
        _application(service, calls),
        lifespan="on",
        ws="none",
        log_config=None,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server, stopped = uvicorn.Server(config), Future[None]()

    def serve() -> None:
        try:
            server.run([listener])
        finally:
            stopped.set_result(None)

    with _listener(service.settings.get("SAYSO_API_LISTEN") or section.listen) as listener:
        port = listener.getsockname()[1]
        threading.Thread(target=serve, name="sayso-api", daemon=True).start()
        try:
            yield Serving(port, stopped)
        finally:
            calls.stop()
            server.should_exit = True
            stopped.result()


def _application(service: Service, calls: Calls) -> Starlette:
    mcp = mcp_server.session_manager(calls)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        calls.listen()
        async with mcp.run():
            yield

    async def refuse(_: Request, error: Exception) -> Response:
        return ApiError.of(error).response()

    application = Starlette(
        routes=[
            *routes(calls),
            triggers.route(service.playbooks),
            *(Route(path, StreamableHTTPASGIApp(mcp)) for path in ("/mcp", "/mcp/")),
        ],
        middleware=[Middleware(Guard, calls)],
        exception_handlers=dict.fromkeys([ApiError, ValidationError, HTTPException, Exception], refuse),
        lifespan=lifespan,
    )
    application.router.redirect_slashes = False  # Behind a TLS proxy, a redirect would lead to http.
    return application


def _listener(address: str) -> socket.socket:
    try:
        host, port = host_and_port(address)
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The API cannot listen on {address}: {error}. Change api.listen or SAYSO_API_LISTEN."
        ) from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
