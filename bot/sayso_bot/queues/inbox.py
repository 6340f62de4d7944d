"""What Slack sends is stored before it is acknowledged, and handled afterwards by whichever bot is free."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import structlog

from sayso.service import Service
from sayso.store.tables import Arrival, inbox
from sayso.store.transaction import Transaction
from sayso_bot.queues.claims import MAX_AT_ONCE, Claimer
from sayso_bot.queues.retries import OUTAGES, logging_failures, retry_delay
from sayso_bot.queues.threads import Threads
from sayso_bot.slack.api import Json

Handler = Callable[[Json], Awaitable[object]]
LastResort = Callable[[Json, Exception], Awaitable[object]]

REMEMBER = 2 * 86400
"""How long a key is kept, which is longer than Slack retries an event."""
MAX_ATTEMPTS = 10
"""Tries before a row is given up. An outage is retried without limit."""
KEPT_FREE = 64
"""How many of the MAX_AT_ONCE places are reserved for kinds that are not `patient`."""

_THE_ROW = (inbox.c.kind == sa.bindparam("its_kind"), inbox.c.key == sa.bindparam("its_key"))

log = structlog.get_logger()


@dataclass(frozen=True)
class _Handling:
    first: Handler
    again: Handler
    give_up: LastResort | None
    patient: bool


class Inbox(Claimer[Arrival]):
    table = inbox

    def __init__(self, service: Service, threads: Threads) -> None:
        super().__init__(service)
        self._threads = threads
        self._handlers: dict[str, _Handling] = {}
        self._unwritten: list[tuple[dict[str, Any], asyncio.Future[None]]] = []
        self._writing: asyncio.Task[None] | None = None

    def handle(
        self,
        kind: str,
        handler: Handler,
        *,
        again: Handler | None = None,
        give_up: LastResort | None = None,
        patient: bool = False,
    ) -> None:
        """The handler gets each body at least once. If it raises, it gets that body again later.

        `again` takes its place for a body that may have been handled in part. `give_up` is told of one
        that has failed too often. A `patient` kind may wait long in its handler, so all others go first.
        """
        self._handlers[kind] = _Handling(handler, again or handler, give_up, patient)

    async def put(self, kind: str, key: str, body: Json) -> None:
        """Returns once it is on disk. A key that this kind has had before is ignored."""
        now = time.time()
        row = {"kind": kind, "key": key, "body": json.dumps(body), "received_at": now, "due_at": now}
        stored = asyncio.get_running_loop().create_future()
        self._unwritten.append((row | {"attempts": 0}, stored))
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._write_in_groups())
        await stored

    def forget_old(self) -> None:
        with self._db.write() as tx:
            tx.execute(sa.delete(inbox).where(inbox.c.received_at < time.time() - REMEMBER))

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

    def _insert(self, rows: list[dict[str, Any]]) -> None:
        with self._db.write() as tx:
            tx.insert_missing(Arrival, rows)

    def _due(self, tx: Transaction, limit: int) -> list[Arrival]:
        urgent = self._oldest(tx, limit, patient=False)
        spare = min(limit, MAX_AT_ONCE - KEPT_FREE - len(self._working)) - len(urgent)
        return urgent + (self._oldest(tx, spare, patient=True) if spare > 0 else [])

    def _oldest(self, tx: Transaction, limit: int, *, patient: bool) -> list[Arrival]:
        now = time.time()
        due = sa.select(inbox).where(
            inbox.c.due_at <= now,
            sa.func.coalesce(inbox.c.claimed_until, 0) < now,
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
        changes: dict[str, Any] = {"body": None, "due_at": None}
        handling, body = self._handlers[work.kind], json.loads(work.body or "{}")
        try:
            # A claim that is still on the row was a dead bot's.
            await (handling.again if work.claim or work.attempts else handling.first)(body)
        except Exception as error:
            outage = isinstance(error, OUTAGES)
            log.warning("handling_failed", kind=work.kind, error=repr(error), exc_info=not outage)
            if outage or work.attempts < MAX_ATTEMPTS:
                due_at = time.time() + retry_delay(error, work.attempts)
                changes = {"due_at": due_at, "attempts": work.attempts + 1}
            elif handling.give_up:
                with logging_failures(work.kind):
                    await handling.give_up(body, error)
        await self._threads.run(self._release, claim, changes)

    def _release(self, claim: str, changes: dict[str, Any]) -> None:
        with self._db.write() as tx:
            tx.update(Arrival, {"claim": claim}, changes | {"claim": None, "claimed_until": None})
