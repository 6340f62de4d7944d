"""A work queue in an SQL table. Any number of bots share it by claiming its rows."""

import asyncio
import itertools
import secrets
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar, Generic, TypeVar

import sqlalchemy as sa

from sayso.store.database import Database
from sayso.store.transaction import Transaction
from sayso_bot.queues.retries import logging_failures
from sayso_bot.thread_pool import ThreadPool

Work = TypeVar("Work")

POLL = 0.5
GRACE = 5
"""How long a bot that is stopping lets its work go on."""
MAX_AT_ONCE = 256


class Claimer(ABC, Generic[Work]):
    """A claim lasts as long as a worker's lease and is renewed, so a dead bot's work passes to another."""

    table: ClassVar[sa.Table]

    def __init__(self, db: Database, lease: float) -> None:
        self._db = db
        self._lease = lease
        self._name = f"{secrets.token_hex(8)}-"
        self._numbers = itertools.count()
        self._bell = asyncio.Event()
        self._working: dict[str, asyncio.Task[None]] = {}
        # A thread of its own, so that a backlog of work cannot delay a renewal.
        self._own_thread = ThreadPool(1, f"sayso-{self.table.name}")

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
                with logging_failures(self.table.name):
                    await self._start_due()
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL):
                        await self._bell.wait()
        finally:
            if self._working:
                await asyncio.wait(self._working.values(), timeout=GRACE)
            for task in (renewing, *self._working.values()):
                task.cancel()
            await self._set_expiry(self.table.c.claim.startswith(self._name), until=0)
            self._own_thread.shutdown(wait=False)

    async def _start_due(self) -> None:
        claims = await self._own_thread.run(self._claim, MAX_AT_ONCE - len(self._working))
        for claim, work in claims.items():
            self._working[claim] = asyncio.create_task(self._do_and_forget(claim, work))

    def _claim(self, room: int) -> dict[str, Work]:
        with self._db.read() as tx:
            if not room or not self._due(tx, 1):
                return {}
        with self._db.write() as tx:
            tx.lock(self.table.name)
            if claims := {f"{self._name}{next(self._numbers)}": work for work in self._due(tx, room)}:
                self._take(tx, claims, time.time() + self._lease)
            return claims

    async def _do_and_forget(self, claim: str, work: Work) -> None:
        # After a failure the claim runs out, and the work is then done again.
        with logging_failures(self.table.name):
            await self._do(claim, work)
        del self._working[claim]
        self.wake()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(self._lease / 3)
            if self._working:
                await self._set_expiry(
                    self.table.c.claim.in_(list(self._working)), until=time.time() + self._lease
                )

    async def _set_expiry(self, which: sa.ColumnElement[bool], until: float) -> None:
        def update() -> None:
            with logging_failures(self.table.name), self._db.write() as tx:
                tx.execute(self._update_unlocked(which).values(claimed_until=until))

        await self._own_thread.run(update)

    def _update_unlocked(self, which: sa.ColumnElement[bool]) -> sa.Update:
        """It passes over rows that others are writing. Waiting for them in another order could deadlock."""
        key = self.table.primary_key.columns
        free = sa.select(*key).where(which).with_for_update(skip_locked=True).correlate(None)
        return sa.update(self.table).where(sa.tuple_(*key).in_(free))
