"""Pacing lookups within Slack's rate limits, and waiting for those that are slow."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from sayso_bot.slack.api import SlackRefused, SlackUnavailable

T = TypeVar("T")

PATIENT_SHARE = 0.75
"""The share of a minute's lookups that new tasks may use, so that some are left for clicks."""
LONGEST_WAIT = 240
"""Seconds for which a rate limit or timeouts are waited out. Two such waits fit in a lane's timeout."""
TRIES_IN_OUTAGE = 3

log = structlog.get_logger()


class Lookups:
    """Rate-limited lookups. Callers share one only if it begins after they asked, so none is stale."""

    def __init__(
        self,
        read: Callable[[str], Awaitable[None]],
        pause_left: Callable[[], float],
        per_minute: int,
        *,
        ration: bool = False,
    ) -> None:
        """`ration` holds patient callers to their share of every 60 seconds, and not just on average."""
        self._read = read
        self._share = int(per_minute * PATIENT_SHARE) if ration else 0
        self._begun: deque[float] = deque(maxlen=self._share)
        self._pause_left = pause_left
        self._patient_queue = asyncio.Lock()
        self._interval = 60 / per_minute
        self._booked_until = 0.0
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[str, tuple[float, bool]] = {}

    async def fresh(self, id: str, asked_at: float, *, patient: bool) -> bool:
        if patient:
            # Nothing is booked while it waits here, so nothing urgent can end up behind it.
            async with self._patient_queue:
                while not self._read_since(id, asked_at) and (wait := self._until_spare()) > 0:
                    await asyncio.sleep(min(wait, 1))
        async with self._turns[id]:
            if not self._read_since(id, asked_at):
                await self._keep_pace()
                self._latest[id] = await self._try(id)
            return self._latest[id][1]

    def _read_since(self, id: str, moment: float) -> bool:
        return id in self._latest and self._latest[id][0] > moment

    def _until_spare(self) -> float:
        spare_at = self._booked_until - 60 * PATIENT_SHARE
        if self._begun and len(self._begun) == self._share:
            spare_at = max(spare_at, self._begun[0] + 61)  # A second over, for the call's own journey.
        return max(spare_at - time.monotonic(), self._pause_left())

    async def _keep_pace(self) -> None:
        """A minute's allowance may go at once; after that, lookups are evenly spaced."""
        now = time.monotonic()
        self._booked_until = max(self._booked_until, now) + self._interval
        self._begun.append(begins := max(now, self._booked_until - 60))
        await asyncio.sleep(begins - now)

    async def _try(self, id: str) -> tuple[float, bool]:
        """When the last attempt began, and whether it succeeded."""
        began = 0.0

        async def attempt() -> None:
            nonlocal began
            began = time.monotonic()
            await self._read(id)

        try:
            await persistently(attempt)
        except (SlackRefused, SlackUnavailable) as error:
            log.warning("lookup_failed", id=id, error=error.code)
            return began, False
        return began, True


async def persistently(call: Callable[[], Awaitable[T]]) -> T:
    """Wait for as long as Slack is slow, up to LONGEST_WAIT. Any other outage gets a few quick tries."""
    deadline, failures = time.monotonic() + LONGEST_WAIT, 0
    while True:
        try:
            return await call()
        except SlackUnavailable as error:
            if not error.retry_after:
                failures += 1
            if failures == TRIES_IN_OUTAGE or time.monotonic() + error.retry_after > deadline:
                raise
            await asyncio.sleep(error.retry_after + 0.1)
