"""Working through a table of things to do, which any number of bots may share."""

import asyncio
import random
import secrets
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar, Generic, TypeVar

import sqlalchemy as sa
import structlog

from sayso.runs.core import Core
from sayso.store.database import DatabaseUnavailable
from sayso.store.transaction import Transaction
from sayso_bot.offloading import Threads
from sayso_bot.slack import SlackUnavailable

Work = TypeVar("Work")

POLL = 0.5
GRACE = 5
"""How long a bot that is stopping lets its work go on."""
MAX_AT_ONCE = 256

log = structlog.get_logger()


class Claimer(ABC, Generic[Work]):
    """A claim lasts as long as a worker's lease and is renewed, so a dead bot's work passes to another."""

    table: ClassVar[sa.Table]

    def __init__(self, core: Core) -> None:
        self._db = core.db
        self._lease = core.policy.config.worker.lease
        self._bell = asyncio.Event()
        self._working: dict[str, asyncio.Task[None]] = {}
        # A thread of its own, so that a backlog of work cannot delay a renewal.
        self._clerk = Threads(1, f"sayso-{self.table.name}")

    @abstractmethod
    def _due(self, tx: Transaction, limit: int) -> list[Work]:
        """What nobody has a claim on and should be done now, the most urgent first."""

    @abstractmethod
    def _take(self, tx: Transaction, claims: dict[str, Work], until: float) -> None: ...

    @abstractmethod
    async def _do(self, claim: str, work: Work) -> None:
        """Do the work, and give up the claim."""

    def wake(self) -> None:
        self._bell.set()

    async def serve(self) -> None:
        """Until cancelled."""
        renewing = asyncio.create_task(self._keep_renewing())
        try:
            while True:
                self._bell.clear()
                await self._start_due()
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL):
                        await self._bell.wait()
        finally:
            if self._working:
                await asyncio.wait(self._working.values(), timeout=GRACE)
            renewing.cancel()
            unfinished = dict(self._working)
            for task in unfinished.values():
                task.cancel()
            await self._hold(list(unfinished), until=0)
            self._clerk.shutdown(wait=False)

    async def _start_due(self) -> None:
        try:
            claims = await self._clerk.run(self._claim, MAX_AT_ONCE - len(self._working))
        except DatabaseUnavailable as error:
            log.warning("database_unavailable", error=str(error))
            await asyncio.sleep(1)
        else:
            for claim, work in claims.items():
                self._working[claim] = asyncio.create_task(self._see_through(claim, work))

    def _claim(self, room: int) -> dict[str, Work]:
        with self._db.read() as tx:
            if not room or not self._due(tx, 1):
                return {}
        with self._db.write() as tx:
            tx.lock(self.table.name)
            if claims := {secrets.token_hex(8): work for work in self._due(tx, room)}:
                self._take(tx, claims, time.time() + self._lease)
            return claims

    async def _see_through(self, claim: str, work: Work) -> None:
        try:
            await self._do(claim, work)
        except DatabaseUnavailable as error:
            # The claim runs out, and the work is then done again.
            log.warning("database_unavailable", error=str(error))
        finally:
            del self._working[claim]
            self.wake()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._lease / 3)
            await self._hold(list(self._working), until=time.time() + self._lease)

    async def _hold(self, claims: list[str], until: float) -> None:
        def update() -> None:
            with suppress(DatabaseUnavailable), self._db.write() as tx:
                tx.execute(self._update_unlocked(self.table.c.claim.in_(claims)).values(claimed_until=until))

        if claims:
            await self._clerk.run(update)

    def _update_unlocked(self, which: sa.ColumnElement[bool]) -> sa.Update:
        """It passes over rows that others are writing. Waiting for them in another order could deadlock."""
        key = self.table.primary_key.columns
        free = sa.select(*key).where(which).with_for_update(skip_locked=True).correlate(None)
        return sa.update(self.table).where(sa.tuple_(*key).in_(free))


def backoff(attempts: int) -> float:
    """Grows to about 15 s, and is spread out so that what failed together does not return together."""
    return min(0.25 * 2.0 ** min(attempts, 6), 15) * random.uniform(0.5, 1)


def retry_delay(error: Exception, attempts: int) -> float:
    return max(error.retry_after if isinstance(error, SlackUnavailable) else 0, backoff(attempts))
