"""The loop that claims notices and retries them. A run's messages go in order, and wait for no other's."""

import asyncio
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress

import sqlalchemy as sa
import structlog

from sayso.store.notices import Kind
from sayso.store.tables import Notice, Post, Run, notices, posts, runs
from sayso.store.transaction import Signal, Transaction
from sayso_bot.bot import Bot
from sayso_bot.delivery.courier import Courier
from sayso_bot.delivery.posting import Poster
from sayso_bot.delivery.priorities import ALLOWANCES, PRIORITIES, Priority, edits_left
from sayso_bot.queues.claims import Claimer
from sayso_bot.queues.retries import (
    MAX_ATTEMPTS,
    MAX_ATTEMPTS_IN_OUTAGE,
    OUTAGES,
    backoff,
    logging_failures,
    retry_delay,
)
from sayso_bot.slack.api import SlackRefused, SlackUnavailable
from sayso_bot.slack.channels import Channels

CALLS_PER_CHANNEL = 4

_ORDER: dict[str, int] = {Kind.RUN: 1, Kind.CARD_PROGRESS: 2, Kind.PROGRESS: 2}
"""Other kinds are 0. Progress follows the other edits of its message, which may make it needless."""
_HELD_BACK = sa.and_(
    notices.c.kind == Kind.RUN,
    notices.c.attempts > 0,
    sa.exists().where(runs.c.id == notices.c.run_id, runs.c.ended_at.is_(None)),
    sa.exists().where(posts.c.run_id == notices.c.run_id, posts.c.kind == Kind.RUN, posts.c.ts.is_not(None)),
)
_PRIORITY = sa.case(
    (_HELD_BACK, int(Priority.WAITING)),
    *((notices.c.kind == kind, int(priority)) for kind, priority in PRIORITIES.items()),
    else_=int(Priority.MESSAGE),
).label("priority")
_NOW, _OTHERS = sa.bindparam("now", type_=sa.Float), notices.alias()
_DUE = (
    sa.select(notices.c.run_id, _PRIORITY)
    .where(
        sa.bindparam("least_urgent") >= _PRIORITY,
        notices.c.due_at <= _NOW,
        ~sa.exists().where(_OTHERS.c.run_id == notices.c.run_id, _OTHERS.c.claimed_until >= _NOW),
    )
    .order_by(_PRIORITY, notices.c.created_at)
)

log = structlog.get_logger()


class Outbox(Claimer[str]):
    table = notices

    def __init__(self, bot: Bot) -> None:
        super().__init__(bot.db, bot.service.settings.config.worker.lease)
        self._bot = bot
        self._channels = Channels(bot.slack)
        self._channel_limits: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(CALLS_PER_CHANNEL)
        )
        self._room: dict[int, int] = {}
        """By priority, how many more runs may be claimed for an edit that can be held back."""
        self._errors: Counter[tuple[str, str]] = Counter()
        """By notice. A notice's own `attempts` also count the times that it was only put off."""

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
        # Each run that is being delivered may be about to use an edit.
        self._room = {each: edits_left(self._bot.slack, each) - len(self._working) for each in ALLOWANCES}
        await super()._start_due()

    def _due(self, tx: Transaction, limit: int) -> list[str]:
        least_urgent = max(each for each in Priority if self._room.get(each, 1) > 0)
        found: dict[str, None] = {}
        for run_id, priority in tx.execute(
            _DUE.limit(limit), {"now": time.time(), "least_urgent": int(least_urgent)}
        ):
            if len(found) < self._room.get(priority, limit):
                found[run_id] = None
        return list(found)

    def _take(self, tx: Transaction, claims: dict[str, str], until: float) -> None:
        rows = [{"run": run_id, "claim": claim, "claimed_until": until} for claim, run_id in claims.items()]
        tx.execute(self._update_unlocked(notices.c.run_id == sa.bindparam("run")), rows)

    async def _do(self, claim: str, work: str) -> None:
        waiting, known = await self._bot.run(self._read, work)
        if not any(notice.claim == claim for notice in waiting):
            return
        # The first message is posted as soon as anything needs its thread. Its edits come last.
        waiting.sort(key=lambda notice: (_ORDER.get(notice.kind, 0), notice.created_at))
        try:
            # Read the run after its notices, so that a later change leaves a newer notice behind.
            view = await self._bot.run(self._bot.service.runs.view, work)
        except Exception as error:
            outcomes = [(notice, await self._after_failure(notice, error)) for notice in waiting]
        else:
            poster = Poster(self._bot, work, claim, known, self._channel_limits)
            courier = Courier(self._bot, view, poster, self._channels)
            outcomes = [(notice, await self._attempt(courier, notice)) for notice in waiting]
        await self._bot.run(self._release, work, claim, outcomes)

    def _read(self, run_id: str) -> tuple[list[Notice], list[Post]]:
        with self._db.read() as tx:
            return tx.where(Notice, run_id=run_id), tx.where(Post, run_id=run_id)

    async def _attempt(self, courier: Courier, notice: Notice) -> float | None:
        """Returns how long to wait before trying again, or None if the notice is done with."""
        try:
            await courier.deliver(notice)
        except SlackRefused as refusal:
            log.warning("notice_undeliverable", error=refusal.code, kind=notice.kind, run_id=notice.run_id)
        except Exception as error:
            if (delay := await self._after_failure(notice, error)) is not None:
                return delay
            with logging_failures("notices"):
                await courier.apologise(notice)
        del self._errors[notice.kind, notice.subject]
        return None

    async def _after_failure(self, notice: Notice, error: Exception) -> float | None:
        """The wait before the next try, or None to give up, in which case its run stops waiting for it."""
        priority, key = PRIORITIES.get(notice.kind, Priority.MESSAGE), (notice.kind, notice.subject)
        about = {"kind": notice.kind, "run_id": notice.run_id}
        if not isinstance(error, OUTAGES):
            self._errors[key] += 1
            log.error("notice_failed", exc_info=error, **about)
        elif priority != Priority.PROGRESS:
            log.info("notice_delayed", error=str(error), **about)
        if self._errors[key] >= MAX_ATTEMPTS or notice.attempts >= MAX_ATTEMPTS_IN_OUTAGE:
            log.error("notice_given_up", **about)
            del self._errors[key]
            with logging_failures("notices"):
                await self._bot.run(self._mark_undeliverable, notice)
            return None
        if isinstance(error, SlackUnavailable) and error.code == "ratelimited":
            # When the limit lifts, cards and decisions are first in line.
            return error.retry_after + (backoff(notice.attempts) if priority != Priority.DECISION else 0)
        return retry_delay(error, notice.attempts)

    def _mark_undeliverable(self, notice: Notice) -> None:
        if notice.kind == Kind.CARD:
            self._bot.service.cards.mark_undeliverable(notice.subject, "Sayso failed to show it")
        elif notice.kind == Kind.QUESTION:
            self._bot.service.runs.mark_question_undeliverable(notice.subject)

    def _release(self, run_id: str, claim: str, outcomes: list[tuple[Notice, float | None]]) -> None:
        with self._db.write() as tx:
            tx.get(Run, run_id, lock=True)  # The core writes a run's notices under this lock.
            if not tx.update(
                Notice, {"run_id": run_id, "claim": claim}, {"claim": None, "claimed_until": None}
            ):
                return
            for notice, delay in outcomes:
                which = {"kind": notice.kind, "subject": notice.subject}
                if delay is None:
                    # A notice that was posted again since it was read stays, for another delivery.
                    tx.execute(sa.delete(notices).filter_by(**which, version=notice.version))
                    tx.update(Notice, which, {"due_at": time.time(), "attempts": 0})
                else:
                    tx.update(Notice, which, {"due_at": time.time() + delay, "attempts": notice.attempts + 1})
