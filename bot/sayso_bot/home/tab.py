"""The App Home tab: what waits for me, my runs and, for an admin, everyone's."""

import asyncio
import time
from dataclasses import dataclass, field

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Refused
from sayso.rich_text import blocks
from sayso_bot.bot import Bot
from sayso_bot.home import lists, overviews
from sayso_bot.on_call import freezing
from sayso_bot.playbooks.offers import playbooks_on_home
from sayso_bot.playbooks.schedules import schedules_on_home
from sayso_bot.queues.retries import logging_failures
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.undo.listeners import due_on_home

WATCHED_FOR = 600
"""Slack does not say when someone leaves the tab, so it is kept current for this long."""
MOST_WATCHED = 20
INTERVAL = 3
MOST_BLOCKS = 100


@dataclass
class _Visit:
    began: float
    shown: list[blocks.Block] | None = None
    pages: dict[str, int] = field(default_factory=dict)
    """By the list's name."""
    drawn: dict[str, tuple[object, list[blocks.Block]]] = field(default_factory=dict)
    """By the list's name, the version of its page that was last drawn, and the blocks."""


class Home:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._visits: dict[str, _Visit] = {}
        bot.inbox.handle("home", self._opened)

    def register(self, app: AsyncApp) -> None:
        for action_id in (lists.PREVIOUS, lists.NEXT):
            app.action(action_id)(self.on_page)

    async def on_page(self, ack: AsyncAck, body: Json, action: Json) -> None:
        name, _, number = action["value"].partition(" ")
        user = body["user"]["id"]
        await self._bot.inbox.put("home", body["trigger_id"], {"user": user, "pages": {name: int(number)}})
        await ack()

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            latest = sorted(self._visits.items(), key=lambda pair: pair[1].began)[-MOST_WATCHED:]
            self._visits = {user: visit for user, visit in latest if visit.began > time.time() - WATCHED_FOR}
            for user, visit in list(self._visits.items()):
                with logging_failures("home"):
                    await self._publish(user, visit)

    async def _opened(self, body: Json) -> None:
        """Draw Home for someone who has opened it, or has turned a list's page."""
        user, visit = body["user"], _Visit(time.time())
        if turned := body.get("pages"):
            visit.pages = self._visits.get(user, visit).pages | turned
        if not await self._bot.directory.refresh(user):
            self._visits.pop(user, None)
            await self._show(user, [blocks.section(LOOKUP_FAILED)])
            return
        self._visits[user] = visit
        await self._publish(user, visit)

    async def _publish(self, user: str, visit: _Visit) -> None:
        bot, on_call = self._bot, self._bot.service.on_call
        listings = [await lists.waiting(bot, user), await lists.own_runs(bot, user)]
        if (unknown := await lists.unknown_outcomes(bot, user)).ids:
            listings.insert(1, unknown)
        everyones = await lists.everyones_runs(bot, user)
        if not isinstance(everyones, Refused):
            listings.append(everyones)
        state = await bot.run(on_call.freeze_state)
        shown = freezing.state_blocks(state) if everyones in listings or state.freezes else []
        for listing in listings:
            shown += [*await self._page(listing, visit), blocks.divider()]
        shown += await due_on_home(bot, user)
        ending = [
            *await playbooks_on_home(bot, user),
            blocks.header("How to use Sayso"),
            *overviews.HELP.blocks,
        ]
        shown += await schedules_on_home(bot, user, room=MOST_BLOCKS - len(shown) - len(ending))
        shown += ending
        # The page may have been turned while this one was being drawn.
        if shown != visit.shown and self._visits.get(user, visit) is visit:
            await self._show(user, shown)
            visit.shown = shown

    async def _page(self, listing: lists.PagedList, visit: _Visit) -> list[blocks.Block]:
        """Long cards are slow to read, so a page is drawn again only when one of its runs has changed."""
        number = visit.pages.get(listing.name, 0)
        ids = listing.ids_on(number)
        version = ids, len(listing.ids), await self._bot.run(lists.version_of, self._bot.db, ids)
        if listing.name not in visit.drawn or visit.drawn[listing.name][0] != version:
            visit.drawn[listing.name] = version, await listing.page(number)
        return visit.drawn[listing.name][1]

    async def _show(self, user: str, shown: list[blocks.Block]) -> None:
        await self._bot.slack.call("views.publish", user_id=user, view=view_of(shown))


def view_of(shown: list[blocks.Block]) -> blocks.Block:
    return {"type": "home", "blocks": shown}
