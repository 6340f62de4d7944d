"""The middleware that checks each request's token, that token's rate, and the size of the body."""

import math
import time
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.base.refusals import Cause
from sayso.store.tables import Token
from sayso_api.calls import Calls
from sayso_api.errors import ApiError

MAX_BODY = 1024 * 1024
"""Room for the gate's 256 KB of arguments, from a client that escapes everything beyond ASCII."""
PUBLIC = ("/healthz", "/openapi.json")
TRIGGERS = "/v1/triggers/"
"""These routes check a secret of their own."""


def token_of(request: Request) -> Token:
    token: Token = request.scope["auth"]
    return token


def bearer_secret(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class Rates:
    """A minute's allowance may go at once. After that, requests must be evenly spaced."""

    def __init__(self) -> None:
        self._booked_until: dict[str, float] = {}

    def take(self, token_id: str, per_minute: int, now: float) -> float:
        """Zero if the request may go ahead, or else the seconds until one may."""
        booked = max(self._booked_until.get(token_id, now), now) + 60 / per_minute
        if (wait := round(booked - now - 60, 6)) > 0:
            return wait
        self._booked_until[token_id] = booked
        return 0


class Guard:
    def __init__(self, app: ASGIApp, calls: Calls) -> None:
        self._app = app
        self._calls = calls
        self._rates = Rates()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PUBLIC or scope["path"].startswith(TRIGGERS):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            try:
                scope["auth"] = await self._admit(request)
                unread: list[Message] = [{"type": "http.request", "body": await read_body(request)}]
            except ApiError as error:
                await error.response()(scope, receive, send)
                return

            async def receive_again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, receive_again, send)

    async def _admit(self, request: Request) -> Token:
        if (secret := bearer_secret(request)) is None:
            raise ApiError(Cause.NOT_ALLOWED, "Send the header Authorization: Bearer TOKEN.", status=401)
        bearer = await self._calls.authenticate(secret)
        if wait := self._rates.take(bearer.token.id, bearer.rate, time.monotonic()):
            message = f"A token may make {bearer.rate} requests a minute. Slow down."
            raise ApiError(Cause.LIMIT, message, retry_after=math.ceil(wait))
        return bearer.token


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise ApiError(Cause.INVALID, f"A request's body can be at most {MAX_BODY >> 20} MB.", status=413)
    return bytes(body)
