"""The App Home tab: what waits for me, and my runs."""

import asyncio
import time
from dataclasses import dataclass

from sayso_bot.bot import Bot
from sayso_bot.home import overviews
from sayso_bot.queues.retries import logging_failures
from sayso_bot.render import blocks
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED

WATCHED_FOR = 600
"""Slack does not say when someone leaves the tab, so it is kept current for this long."""
MOST_WATCHED = 20
INTERVAL = 3


@dataclass
class _Visit:
    began: float
    shown: list[blocks.Block] | None = None


class Home:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._visits: dict[str, _Visit] = {}
        bot.inbox.handle("home", self._opened)

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            latest = sorted(self._visits.items(), key=lambda pair: pair[1].began)[-MOST_WATCHED:]
            self._visits = {user: visit for user, visit in latest if visit.began > time.time() - WATCHED_FOR}
            for user, visit in list(self._visits.items()):
                with logging_failures("home"):
                    await self._publish(user, visit)

    async def _opened(self, body: Json) -> None:
        user, visit = body["user"], _Visit(time.time())
        if not await self._bot.directory.refresh(user):
            self._visits.pop(user, None)
            await self._show(user, [blocks.section(LOOKUP_FAILED)])
            return
        await self._publish(user, visit)
        self._visits[user] = visit

    async def _publish(self, user: str, visit: _Visit) -> None:
        pending = await overviews.pending_entries(self._bot, user)
        runs = await overviews.run_entries(self._bot, user)
        shown = [
            blocks.header("Waiting for you"),
            *overviews.listing(pending, overviews.NOTHING_PENDING, most_blocks=50, room=50_000),
            blocks.divider(),
            blocks.header("Your runs"),
            *overviews.listing(runs, overviews.NO_RUNS, most_blocks=40, room=30_000),
            blocks.divider(),
            blocks.header("How to use Sayso"),
            *overviews.HELP.blocks,
        ]
        if shown != visit.shown:
            await self._show(user, shown)
            visit.shown = shown

    async def _show(self, user: str, shown: list[blocks.Block]) -> None:
        await self._bot.slack.call("views.publish", user_id=user, view={"type": "home", "blocks": shown})
