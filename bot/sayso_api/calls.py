"""Storing a call and waiting for its outcome, for HTTP and MCP. If the client hangs up, the call goes on."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

import structlog
from starlette.requests import Request

from sayso.audit.jobs import Ending
from sayso.base.outcomes import Outcome
from sayso.base.refusals import Cause, Refused
from sayso.service import Service
from sayso.service.gateway import Bearer, Submission
from sayso.store.database import DatabaseUnavailable
from sayso.store.ids import new_id
from sayso.store.tables import Token
from sayso.store.transaction import Signal
from sayso.tools.definition import ToolSpec
from sayso_api.errors import ApiError

P = ParamSpec("P")
T = TypeVar("T")

LOOK_SECONDS = 1.0
"""How often a watcher looks in SQL, in case Redis has lost word of a call's end."""
MAX_KEY = 255

log = structlog.get_logger()


@dataclass(frozen=True)
class Answer:
    id: str
    outcome: Outcome | None
    repeat: bool = False
    """The request was taken for a retry, and made no new call."""
    reason: str | None = None
    """Why a pending call is held up."""

    @property
    def is_done_as_asked(self) -> bool:
        """A script can end well although a write in it did not run, and an edited call is another call."""
        outcome = self.body.get("outcome", {})
        ending = outcome.get("writes", {}).get("ending", Ending.DONE)
        return bool(outcome.get("ok")) and ending == Ending.DONE and "edited" not in outcome

    @property
    def body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"id": self.id, "status": "done" if self.outcome else "pending"}
        if self.outcome:
            body["outcome"] = json.loads(self.outcome.envelope)
        if self.reason:
            body["reason"] = self.reason
        return body | ({"repeat": True} if self.repeat else {})


class Calls:
    """Every method may raise ApiError."""

    def __init__(self, service: Service, hold: float) -> None:
        self.hold = hold
        self._gateway = service.gateway
        self._room = service.room
        self._wakeups = service.wakeups
        self._watchers: dict[asyncio.Event, str] = {}
        self._stopping = threading.Event()

    def listen(self) -> None:
        """Hear of calls' ends from now until `stop`. Call it on the event loop."""
        loop = asyncio.get_running_loop()

        def wake(id: str | None = None) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._wake, id)

        def hear(signal: str, id: str) -> None:
            if signal == Signal.ENDED:
                wake(id)

        def listen() -> None:
            self._wakeups.listen(hear, wake, self._stopping)
            wake()

        threading.Thread(target=listen, name="sayso-doorbell", daemon=True).start()

    def stop(self) -> None:
        """Answer "pending" to every client that is waiting. Any thread may call this."""
        self._stopping.set()

    async def why_unhealthy(self) -> str | None:
        return await asyncio.to_thread(self._room.problem)

    async def authenticate(self, secret: str) -> Bearer:
        bearer = await in_thread(self._gateway.authenticate, secret)
        if isinstance(bearer, Refused):
            status = 401 if bearer.code == Cause.NOT_FOUND else 403
            raise ApiError(Cause.NOT_ALLOWED, bearer.reason, status=status)
        return bearer

    async def tools(self, token: Token) -> list[ToolSpec]:
        return await in_thread(self._gateway.tools, token)

    async def make(
        self, token: Token, tool: str, arguments: Any, key: object, seconds: float | None = None
    ) -> Answer:
        """Store a call, and wait for its outcome for `seconds`, or else for `api.hold`."""
        if not (key is None or (isinstance(key, str) and 0 < len(key.strip()) <= MAX_KEY)):
            raise ApiError(Cause.INVALID, f"An idempotency key is text of 1 to {MAX_KEY} characters.")
        deadline = time.monotonic() + (self.hold if seconds is None else seconds)
        submission = Submission(tool, json.dumps(arguments, ensure_ascii=False), key)
        with self._watching(id := new_id("run")) as ended:
            submitted = await in_thread(self._gateway.submit, token, submission, id)
            if isinstance(submitted, Refused):
                raise ApiError.of(submitted)
            if not submitted.repeat:  # It has only just been queued, so wait before reading its outcome.
                if seconds == 0:
                    return Answer(id, None)
                await self._pause(ended, deadline)
        try:
            answer = await self._answer(token, submitted.id, deadline)
        except ApiError as error:
            if error.status != 503:
                raise
            # The call is stored and will go on, so its caller must learn its id.
            answer = Answer(submitted.id, None)
        return replace(answer, repeat=submitted.repeat)

    async def watch(self, token: Token, id: str, seconds: float) -> Answer:
        return await self._answer(token, id, time.monotonic() + seconds)

    async def cancel(self, token: Token, id: str) -> Answer:
        await in_thread(self._gateway.cancel, token, id)
        return await self.watch(token, id, 0)

    async def hand_over(self, request: Request, answer: Answer) -> Answer:
        """Just before an answer is sent, mark its outcome as collected, unless the client has hung up."""
        if answer.outcome and not await request.is_disconnected():
            await in_thread(self._gateway.mark_collected, answer.id)
        return answer

    async def _answer(self, token: Token, id: str, deadline: float) -> Answer:
        with self._watching(id) as ended:
            while True:
                ended.clear()
                outcome = await in_thread(self._gateway.outcome, token, id)
                if isinstance(outcome, Refused):
                    raise ApiError.of(outcome)
                if outcome:
                    return Answer(id, outcome)
                if time.monotonic() >= deadline or self._stopping.is_set():
                    reason = await in_thread(self._gateway.why_waiting, token, id)
                    return Answer(id, None, reason=reason)
                await self._pause(ended, deadline)

    async def _pause(self, ended: asyncio.Event, deadline: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(deadline - time.monotonic(), LOOK_SECONDS)):
                await ended.wait()

    @contextmanager
    def _watching(self, id: str) -> Iterator[asyncio.Event]:
        self._watchers[ended := asyncio.Event()] = id
        try:
            yield ended
        finally:
            del self._watchers[ended]

    def _wake(self, id: str | None) -> None:
        for ended, watched in self._watchers.items():
            if id in (None, watched):
                ended.set()


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call the core off the event loop. A database that is away becomes an ApiError."""
    try:
        return await asyncio.to_thread(work, *args, **kwargs)
    except DatabaseUnavailable as error:
        log.warning("database_unavailable", error=str(error))
        message = "Sayso's database is away. Send the same request again: it will not run twice."
        raise ApiError(Cause.UNAVAILABLE, message) from None
