"""Carrying events, commands and clicks to the bot, over Socket Mode or signed HTTP."""

import asyncio
import itertools
import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from sayso_playground.errors import Json
from sayso_playground.state import State
from sayso_playground.surfaces import Message
from sayso_playground.workspace import APP_ID

MAX_CONNECTIONS = 10
DISCONNECT_SECONDS = 10
"""How long a connection stays open after its bot has been told that it will close."""


@dataclass(frozen=True)
class Ack:
    """The bot's acknowledgement of something that a person did."""

    status: int
    """The HTTP status; 200 for a Socket Mode acknowledgement; 0 if there was none."""
    body: Json = field(default_factory=dict)
    """Its JSON, or `{"text": ...}` for plain text."""
    seconds: float = 0
    failure: str | None = None
    """None, "http_timeout", "http_error", "connection_failed", or "not_sent" if Slack sent nothing."""
    message: Message | None = None
    """What `say` posted."""
    event_id: str | None = None

    @property
    def ok(self) -> bool:
        return self.failure is None


class Delivery:
    def __init__(self, state: State, ack_timeout: float, retry_delays: Sequence[float]) -> None:
        self.ack_timeout = ack_timeout
        self.request_urls: tuple[str, ...] = ()
        self.sockets: list[web.WebSocketResponse] = []
        self._state = state
        self._retry_delays = retry_delays
        self._turn = itertools.count()
        self._awaited: dict[str, asyncio.Future[Json]] = {}
        self._retries: set[asyncio.Task[None]] = set()

    @property
    def connected(self) -> bool:
        return bool(self.sockets or self.request_urls)

    async def serve_socket(self, request: web.Request) -> web.WebSocketResponse:
        ticket = request.match_info["ticket"]
        if ticket not in self._state.socket_tickets or len(self.sockets) >= MAX_CONNECTIONS:
            raise web.HTTPForbidden(text="The ticket is spent or unknown, or too many connections are open.")
        self._state.socket_tickets.remove(ticket)
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        await socket.send_json(
            {"type": "hello", "num_connections": len(self.sockets) + 1, "connection_info": {"app_id": APP_ID}}
        )
        self.sockets.append(socket)
        self._state.changed()
        try:
            async for frame in socket:
                with suppress(ValueError, TypeError, KeyError):  # Slack ignores what it does not expect.
                    ack = json.loads(frame.data)
                    awaited = self._awaited.pop(ack["envelope_id"])
                    if not awaited.done():
                        awaited.set_result(_as_body(ack.get("payload")))
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
            self._state.changed()
        return socket

    async def drop_connections(self, reason: str | None = None) -> None:
        dropped, self.sockets = self.sockets, []
        for socket in dropped:
            with suppress(ConnectionError):
                if reason:
                    await socket.send_json({"type": "disconnect", "reason": reason})
                    await self._wait_for_hang_up(socket)
                await socket.close()

    async def _wait_for_hang_up(self, socket: web.WebSocketResponse) -> None:
        """Closed at once, Slack's SDK may reconnect twice, and lose what was sent in between."""
        with suppress(TimeoutError):
            async with asyncio.timeout(DISCONNECT_SECONDS):
                while not socket.closed:
                    await self._state.next_change.wait()

    async def send_event(self, payload: Json) -> Ack:
        """Return the first attempt's result; if it failed, go on trying in the background."""
        ack = await self.send("events_api", payload)
        if not ack.ok:
            task = asyncio.create_task(self._retry(payload, ack))
            self._retries.add(task)
            task.add_done_callback(self._retries.discard)
        return ack

    async def _retry(self, payload: Json, ack: Ack) -> None:
        for attempt, delay in enumerate(self._retry_delays, 1):
            await asyncio.sleep(delay)
            ack = await self.send("events_api", payload, attempt, ack.failure or "")
            if ack.ok:
                return

    async def send(self, kind: str, payload: Json, attempt: int = 0, reason: str = "") -> Ack:
        started = time.monotonic()
        status = 0
        body: Json = {}
        try:
            async with asyncio.timeout(self.ack_timeout):
                if self.sockets:
                    status, body = 200, await self._over_socket(kind, payload, attempt, reason)
                elif self.request_urls:
                    status, body = await self._over_http(kind, payload, attempt, reason)
                else:
                    raise ConnectionError
            failure = None if 200 <= status < 300 else "http_error"
        except TimeoutError:
            failure = "http_timeout"
        except (aiohttp.ClientError, ConnectionError):
            failure = "connection_failed"
        return Ack(status, body, time.monotonic() - started, failure, event_id=payload.get("event_id"))

    async def _over_socket(self, kind: str, payload: Json, attempt: int, reason: str) -> Json:
        id = str(uuid.uuid4())
        is_event = kind == "events_api"
        envelope = {
            "type": kind,
            "envelope_id": id,
            "payload": payload,
            "accepts_response_payload": not is_event,
        }
        if is_event:
            envelope |= {"retry_attempt": attempt, "retry_reason": reason.removeprefix("http_")}
        acknowledged = self._awaited[id] = asyncio.Future[Json]()
        try:
            await self.sockets[next(self._turn) % len(self.sockets)].send_json(envelope)
            return await acknowledged
        finally:
            self._awaited.pop(id, None)

    async def _over_http(self, kind: str, payload: Json, attempt: int, reason: str) -> tuple[int, Json]:
        if kind == "events_api":
            content_type, body = "application/json", json.dumps(payload)
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            content_type, body = "application/x-www-form-urlencoded", urlencode(form)
        now = str(int(time.time()))
        signature = SignatureVerifier(self._state.signing_secret).generate_signature(timestamp=now, body=body)
        assert signature
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": signature,
        }
        if attempt:
            headers |= {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": reason}
        url = self.request_urls[next(self._turn) % len(self.request_urls)]
        async with aiohttp.request(
            "POST", url, data=body, headers=headers, allow_redirects=False
        ) as response:
            text = await response.text(errors="replace")
        try:
            return response.status, _as_body(json.loads(text))
        except ValueError:
            return response.status, _as_body(text)


def _as_body(answer: Any) -> Json:
    if isinstance(answer, dict):
        return answer
    return {"text": str(answer)} if answer else {}
