"""Listening to Slack, by Socket Mode or over HTTP, and serving /healthz."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.signature import SignatureVerifier

from sayso.config import ConfigError, Settings
from sayso_bot.slack.api import Slack, proxy_for, require_token


@dataclass(frozen=True)
class Transport:
    """It has an app token, for Socket Mode, or else a signing secret, for HTTP."""

    host: str
    port: int
    app_token: str = field(default="", repr=False)
    signing_secret: str = field(default="", repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        require_token(settings, "SLACK_BOT_TOKEN")
        host, port = settings.get("SAYSO_HOST"), settings.get("PORT") or "3000"
        if not (port.isascii() and port.isdecimal() and int(port) <= 65535):
            raise ConfigError(f"PORT must be a number from 0 to 65535, not {port!r}.")
        if settings.get("SLACK_APP_TOKEN"):
            return cls(host or "127.0.0.1", int(port), app_token=require_token(settings, "SLACK_APP_TOKEN"))
        if secret := settings.get("SLACK_SIGNING_SECRET"):
            return cls(host or "0.0.0.0", int(port), signing_secret=secret)
        raise ConfigError(
            "Neither SLACK_APP_TOKEN (for Socket Mode) nor SLACK_SIGNING_SECRET (for HTTP) is set. "
            f"Put one of them in the environment or in {settings.directory / '.env'}."
        )


@asynccontextmanager
async def listening(
    transport: Transport, app: AsyncApp, slack: Slack, why_unhealthy: Callable[[], str | None]
) -> AsyncIterator[int]:
    """Yields the port."""
    async with _http(transport, app, why_unhealthy) as port:
        if transport.app_token:
            async with _socket_mode(transport.app_token, app, slack):
                yield port
        else:
            yield port


@asynccontextmanager
async def _http(
    transport: Transport, app: AsyncApp, why_unhealthy: Callable[[], str | None]
) -> AsyncIterator[int]:
    async def health(_: web.Request) -> web.Response:
        problem = await asyncio.to_thread(why_unhealthy)
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    async def events(request: web.Request) -> web.Response:
        # Bolt checks the signature too, but only after it has parsed the body.
        if not _is_signed(transport.signing_secret, await request.read(), request):
            raise web.HTTPUnauthorized(text="The signature is wrong or too old.\n")
        return await to_aiohttp_response(await app.async_dispatch(await to_bolt_request(request)))

    server = web.Application()
    server.router.add_get("/healthz", health)
    if transport.signing_secret:
        server.router.add_post("/slack/events", events)
    runner = web.AppRunner(server, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, transport.host, transport.port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(
                f"The bot cannot listen on {transport.host}:{transport.port}: {cause}. "
                "Choose another PORT or SAYSO_HOST."
            ) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _is_signed(secret: str, body: bytes, request: web.Request) -> bool:
    try:
        return SignatureVerifier(secret).is_valid_request(body, dict(request.headers))
    except (ValueError, TypeError, OverflowError):
        return False


@asynccontextmanager
async def _socket_mode(token: str, app: AsyncApp, slack: Slack) -> AsyncIterator[None]:
    # The SDK would try a rejected token for ever, so the first address is asked for here.
    url = await slack.socket_url(token)
    handler = AsyncSocketModeHandler(app, token, web_client=slack.client, ping_interval=5)
    handler.client.wss_uri = url
    handler.client.proxy = proxy_for(url)
    try:
        await handler.connect_async()  # type: ignore[no-untyped-call]
        yield
    finally:
        await handler.close_async()  # type: ignore[no-untyped-call]
