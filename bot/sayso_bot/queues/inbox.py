"""What Slack sends is stored before it is acknowledged, and handled afterwards by whichever bot is free.

Rows are handled side by side, except that those in one lane are handled one at a time, in order of arrival.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import structlog

from sayso.store.database import Database
from sayso.store.tables import Arrival, inbox
from sayso.store.transaction import Transaction
from sayso_bot.queues.claims import MAX_AT_ONCE, Claimer
from sayso_bot.queues.retries import (
    MAX_ATTEMPTS,
    MAX_ATTEMPTS_IN_OUTAGE,
    OUTAGES,
    logging_failures,
    retry_delay,
)
from sayso_bot.slack.api import Json
from sayso_bot.thread_pool import ThreadPool

Handler = Callable[[Json], Awaitable[object]]
LastResort = Callable[[Json, Exception], Awaitable[object]]

REMEMBER = 2 * 86400
"""How long a key is kept, which is longer than Slack retries an event."""
LANE_TIMEOUT = 600
"""Seconds for which one try may hold up a lane. The row is then given up."""
KEPT_FREE = 64
"""How many of the MAX_AT_ONCE places are reserved for kinds that are not `patient`."""

_THE_ROW = (inbox.c.kind == sa.bindparam("its_kind"), inbox.c.key == sa.bindparam("its_key"))
_EARLIER = inbox.alias("earlier")
_BEHIND_ANOTHER = sa.exists().where(
    _EARLIER.c.lane == inbox.c.lane,
    _EARLIER.c.received_at < inbox.c.received_at,
    _EARLIER.c.due_at.is_not(None),
)

log = structlog.get_logger()


@dataclass(frozen=True)
class _Handling:
    handler: Handler
    give_up: LastResort | None
    patient: bool


class Inbox(Claimer[Arrival]):
    table = inbox

    def __init__(self, db: Database, lease: float, threads: ThreadPool) -> None:
        super().__init__(db, lease)
        self._threads = threads
        self._handlers: dict[str, _Handling] = {}
        self._unwritten: list[tuple[Arrival, asyncio.Future[None]]] = []
        self._writing: asyncio.Task[None] | None = None

    def handle(
        self, kind: str, handler: Handler, *, give_up: LastResort | None = None, patient: bool = False
    ) -> None:
        """The handler gets each body at least once. If it raises, it gets that body again later.

        `give_up` is told of a body that has failed too often. A `patient` kind may wait long in its handler,
        so all other kinds go first.
        """
        self._handlers[kind] = _Handling(handler, give_up, patient)

    async def put(self, kind: str, key: str, body: Json, *, lane: str | None = None) -> None:
        """Returns once it is on disk. A key that this kind has had before is ignored."""
        now = time.time()
        row = Arrival(kind=kind, key=key, body=json.dumps(body), received_at=now, due_at=now, lane=lane)
        stored = asyncio.get_running_loop().create_future()
        self._unwritten.append((row, stored))
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_in_groups())
        await stored

    async def drained(self, lane: str, *, at_most: float) -> None:
        """Wait until the lane's rows have been handled, or for that many seconds."""

        def busy() -> bool:
            with self._db.read() as tx:
                return tx.exists(Arrival, lane=lane)

        deadline = time.monotonic() + at_most
        while await self._threads.run(busy) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)

    async def unhandled(self, kind: str, key_prefix: str = "", *, lane: str | None = None) -> list[Json]:
        """The bodies that are waiting, or being handled, in order of arrival."""
        wanted = inbox.c.due_at.is_not(None), inbox.c.kind == kind, inbox.c.key.startswith(key_prefix)
        bodies = sa.select(inbox.c.body).where(*wanted).order_by(inbox.c.received_at)
        if lane:
            bodies = bodies.filter_by(lane=lane)

        def read() -> list[Json]:
            with self._db.read() as tx:
                return [*map(json.loads, tx.execute(bodies).scalars())]

        return await self._threads.run(read)

    async def arrived_at(self, key: str) -> float:
        """When the row with this key was stored, however long it has waited since."""

        def read() -> float:
            wanted = inbox.c.kind.in_(self._handlers), inbox.c.key == key
            with self._db.read() as tx:
                return float(
                    tx.execute(sa.select(sa.func.min(inbox.c.received_at)).where(*wanted)).scalar_one()
                )

        return await self._threads.run(read)

    def forget_old(self) -> None:
        """Only handled rows go: what was acknowledged outlasts any stop."""
        old = inbox.c.received_at < time.time() - REMEMBER
        with self._db.write() as tx:
            tx.execute(sa.delete(inbox).where(old, inbox.c.due_at.is_(None)))

    async def _write_in_groups(self) -> None:
        """Whatever arrives during one commit shares the next, so a burst costs a few commits."""
        while self._unwritten:
            group, self._unwritten = self._unwritten, []
            [failure] = await asyncio.gather(
                self._own_thread.run(self._insert, [row for row, _ in group]), return_exceptions=True
            )
            for _, stored in group:
                if stored.cancelled():
                    continue
                if failure:
                    stored.set_exception(failure)
                else:
                    stored.set_result(None)
            self.wake()

    def _insert(self, rows: list[Arrival]) -> None:
        with self._db.write() as tx:
            if in_lanes := [row for row in rows if row.lane]:
                self._put_last_in_lanes(tx, in_lanes)
            tx.insert_missing(*rows)

    def _put_last_in_lanes(self, tx: Transaction, rows: list[Arrival]) -> None:
        """Make each row's time later than any in its lane, since the clocks of two bots can differ."""
        tx.lock("inbox lanes")
        lanes = inbox.c.lane.in_({row.lane for row in rows})
        last = sa.select(inbox.c.lane, sa.func.max(inbox.c.received_at)).where(lanes).group_by(inbox.c.lane)
        latest = dict(tx.execute(last).all())
        for row in rows:
            row.received_at = latest[row.lane] = max(row.received_at, latest.get(row.lane, 0) + 1e-6)

    def _due(self, tx: Transaction, limit: int) -> list[Arrival]:
        urgent = self._oldest(tx, limit, patient=False)
        spare = min(limit, MAX_AT_ONCE - KEPT_FREE - len(self._working)) - len(urgent)
        return urgent + (self._oldest(tx, spare, patient=True) if spare > 0 else [])

    def _oldest(self, tx: Transaction, limit: int, *, patient: bool) -> list[Arrival]:
        now = time.time()
        due = sa.select(inbox).where(
            inbox.c.due_at <= now,
            sa.func.coalesce(inbox.c.claimed_until, 0) < now,
            sa.or_(inbox.c.lane.is_(None), ~_BEHIND_ANOTHER),
            inbox.c.kind.in_([kind for kind, each in self._handlers.items() if each.patient == patient]),
        )
        return tx.select(Arrival, due.order_by(inbox.c.due_at).limit(limit))

    def _take(self, tx: Transaction, claims: dict[str, Arrival], until: float) -> None:
        rows = [
            {"its_kind": each.kind, "its_key": each.key, "claim": claim, "claimed_until": until}
            for claim, each in claims.items()
        ]
        tx.execute(sa.update(inbox).where(*_THE_ROW), rows)

    async def _do(self, claim: str, work: Arrival) -> None:
        changes: dict[str, Any] = {"body": None, "due_at": None, "lane": None}
        handling, body = self._handlers[work.kind], json.loads(work.body or "{}")
        limit = asyncio.timeout(LANE_TIMEOUT if work.lane else None)
        try:
            async with limit:
                await handling.handler(body)
        except Exception as error:
            outage = isinstance(error, OUTAGES)
            log.warning("handling_failed", kind=work.kind, error=repr(error), exc_info=not outage)
            most = MAX_ATTEMPTS_IN_OUTAGE if outage and not work.lane else MAX_ATTEMPTS
            if (attempts := work.attempts + 1) < most and not limit.expired():
                due_at = time.time() + retry_delay(error, work.attempts)
                changes = {"due_at": due_at, "attempts": attempts}
            elif handling.give_up:
                with logging_failures(work.kind):
                    await handling.give_up(body, error)
        await self._threads.run(self._release, claim, changes)

    def _release(self, claim: str, changes: dict[str, Any]) -> None:
        with self._db.write() as tx:
            tx.update(Arrival, {"claim": claim}, changes | {"claim": None, "claimed_until": None})
