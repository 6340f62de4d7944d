"""The core's notices, claimed a run at a time: a run's messages keep their order, and wait for no other's."""

import asyncio
import threading
import time
from collections import defaultdict
from contextlib import suppress

import sqlalchemy as sa
import structlog

from sayso.service import Kind, RunView, Signal
from sayso.store.tables import Notice, Post, notices
from sayso.store.transaction import Transaction
from sayso_bot.bot import Bot
from sayso_bot.delivery.channels import Channels
from sayso_bot.delivery.courier import Courier, has_room_for_progress
from sayso_bot.delivery.posting import Poster
from sayso_bot.delivery.priorities import PRIORITIES, Priority, priority_of
from sayso_bot.queues.claims import Claimer
from sayso_bot.queues.retries import OUTAGES, backoff, retry_delay
from sayso_bot.slack.api import SlackRefused, SlackUnavailable

CALLS_PER_CHANNEL = 4

_LAST: dict[str, int] = {Kind.RUN: 1, Kind.CARD_PROGRESS: 2, Kind.PROGRESS: 2}
"""Progress follows the other edits of its message, which often leave it nothing to change."""
_PRIORITY = sa.case(
    {str(kind): int(priority) for kind, priority in PRIORITIES.items()},
    value=notices.c.kind,
    else_=int(Priority.MESSAGE),
)

log = structlog.get_logger()


class Outbox(Claimer[str]):
    table = notices

    def __init__(self, bot: Bot) -> None:
        super().__init__(bot.service)
        self._bot = bot
        self._channels = Channels(bot.slack)
        self._channel_limits: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(CALLS_PER_CHANNEL)
        )
        self._least_urgent = Priority.PROGRESS

    async def serve(self) -> None:
        loop, stop = asyncio.get_running_loop(), threading.Event()

        def ring() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self.wake)

        def hear(signal: str, _subject: str) -> None:
            if signal == Signal.NOTICE:
                ring()

        listen = self._bot.service.wakeups.listen
        threading.Thread(target=listen, args=(hear, ring, stop), name="sayso-doorbell", daemon=True).start()
        try:
            await super().serve()
        finally:
            stop.set()

    async def _start_due(self) -> None:
        self._least_urgent = Priority.PROGRESS if has_room_for_progress(self._bot.slack) else Priority.MESSAGE
        await super()._start_due()

    def _due(self, tx: Transaction, limit: int) -> list[str]:
        now, others = time.time(), notices.alias()
        claimed = sa.exists().where(others.c.run_id == notices.c.run_id, others.c.claimed_until >= now)
        due = (
            sa.select(notices.c.run_id)
            .where(int(self._least_urgent) >= _PRIORITY, notices.c.due_at <= now, ~claimed)
            .order_by(_PRIORITY, notices.c.created_at)
        )
        return list(dict.fromkeys(tx.execute(due.limit(limit)).scalars()))

    def _take(self, tx: Transaction, claims: dict[str, str], until: float) -> None:
        rows = [{"run": run_id, "claim": claim, "claimed_until": until} for claim, run_id in claims.items()]
        tx.execute(self._update_unlocked(notices.c.run_id == sa.bindparam("run")), rows)

    async def _do(self, claim: str, work: str) -> None:
        waiting, view, posts = await self._bot.run(self._read, work)
        if not any(notice.claim == claim for notice in waiting):
            return
        courier = Courier(
            self._bot, view, Poster(self._bot, work, claim, posts, self._channel_limits), self._channels
        )
        # The first message is posted as soon as anything needs its thread. Its edits come last.
        waiting.sort(key=lambda notice: (_LAST.get(notice.kind, 0), notice.created_at))
        outcomes = [(notice, await self._attempt(courier, notice)) for notice in waiting]
        await self._bot.run(self._release, work, claim, outcomes)

    def _read(self, run_id: str) -> tuple[list[Notice], RunView, list[Post]]:
        # Notices first: whatever changes after this leaves a newer version of its notice.
        with self._db.read() as tx:
            waiting, posts = tx.where(Notice, run_id=run_id), tx.where(Post, run_id=run_id)
        return waiting, self._bot.service.view_run(run_id), posts

    async def _attempt(self, courier: Courier, notice: Notice) -> float | None:
        """Returns how long to wait before trying again, or None if the notice is done with."""
        priority = priority_of(notice.kind)
        about = {"kind": notice.kind, "run_id": notice.run_id}
        try:
            await courier.deliver(notice)
        except SlackRefused as refusal:
            log.warning("notice_undeliverable", error=refusal.code, **about)
        except OUTAGES as error:
            if priority != Priority.PROGRESS:
                log.info("notice_delayed", error=str(error), **about)
            if isinstance(error, SlackUnavailable) and error.code == "ratelimited":
                # When the limit lifts, cards and decisions are first in line.
                return error.retry_after + (backoff(notice.attempts) if priority else 0)
            return retry_delay(error, notice.attempts)
        except Exception as error:
            log.exception("notice_failed", **about)
            return retry_delay(error, notice.attempts)
        return None

    def _release(self, run_id: str, claim: str, outcomes: list[tuple[Notice, float | None]]) -> None:
        with self._bot.service.locking_run(run_id) as tx:
            if not tx.update(
                Notice, {"run_id": run_id, "claim": claim}, {"claim": None, "claimed_until": None}
            ):
                return
            for notice, delay in outcomes:
                which = {"kind": notice.kind, "subject": notice.subject}
                if delay is None:
                    # One that has grown since it was read stays, and is delivered again.
                    tx.execute(sa.delete(notices).filter_by(**which, version=notice.version))
                    tx.update(Notice, which, {"due_at": time.time(), "attempts": 0})
                else:
                    tx.update(Notice, which, {"due_at": time.time() + delay, "attempts": notice.attempts + 1})
