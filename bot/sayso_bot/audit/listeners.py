"""Handling `/sayso-audit` and its buttons. They skip the inbox, since a lost search can be made again."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.audit.search.filters import BadFilter, from_slack
from sayso.rich_text.blocks import Block, Rendered
from sayso_bot import modals
from sayso_bot.audit import results, story_view, summary_view
from sayso_bot.audit.reader import Reader
from sayso_bot.audit.results import Place
from sayso_bot.bot import Bot
from sayso_bot.delivery.run_messages import DETAILS
from sayso_bot.modals import CannotShow
from sayso_bot.queues.retries import OUTAGES, describe_failure
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import INERT, Json
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.thread_pool import ThreadPool

T = TypeVar("T")

THREADS = 2

log = structlog.get_logger()


def register(app: AsyncApp, bot: Bot) -> None:
    on = _Listeners(bot)
    app.command("/sayso-audit")(on.answered(on.search))
    for action_id in (results.OLDER, results.NEWER):
        app.action(action_id)(on.answered(on.turn_results))
    for action_id in results.EXPORTS:
        app.action(action_id)(on.answered(on.export))
    for action_id in (results.STORY, DETAILS):
        app.action(action_id)(on.answered(on.open_story))
    app.action(re.compile(f"^{story_view.TURN}_"))(on.answered(on.turn_story))
    app.action(re.compile(f"^{summary_view.REGROUP}_"))(on.answered(on.regroup))


class _Listeners:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        # A long search must not take the threads that approvals need.
        self._threads = ThreadPool(THREADS, "sayso-audit")

    def answered(
        self, handle: Callable[[ReplyAddress, Json], Awaitable[None]]
    ) -> Callable[..., Awaitable[None]]:
        """A Bolt listener that says so when it fails."""

        async def listen(ack: AsyncAck, body: Json) -> None:
            await ack()
            where = ReplyAddress.of(body)
            try:
                await handle(where, body)
            except CannotShow as why:
                await self._bot.tell(where, str(why))
            except Exception as error:
                log.warning("audit_reply_failed", error=repr(error), exc_info=not isinstance(error, OUTAGES))
                await self._bot.tell(where, describe_failure(error))

        return listen

    async def search(self, where: ReplyAddress, command: Json) -> None:
        text = from_slack(command.get("text", "")).strip()
        if text.lower() == "help":
            page = results.HELP
        elif asked := summary_view.asked_for(text):
            page = await self._read(where.user, lambda reader: reader.summarise(*asked))
        else:
            text = re.sub(r"^show\s+(?=`?run_\w+`?$)", "", text, flags=re.IGNORECASE)
            page = await self._read(where.user, lambda reader: reader.search(text))
        await self._bot.tell(where, page)

    async def turn_results(self, where: ReplyAddress, click: Json) -> None:
        place = Place.of(click["actions"][0]["value"])
        await self._replace(click, await self._read(where.user, lambda reader: reader.turn_to(place)))

    async def regroup(self, where: ReplyAddress, click: Json) -> None:
        button = click["actions"][0]
        number, by = int(button["value"]), button["action_id"].rpartition("_")[2]
        await self._replace(click, await self._read(where.user, lambda reader: reader.regroup(number, by)))

    async def _replace(self, click: Json, page: Rendered) -> None:
        private = {"response_type": "ephemeral", "replace_original": True}
        message = {"text": page.text, "blocks": page.blocks} | private | INERT
        await self._bot.slack.respond(click["response_url"], message)

    async def export(self, where: ReplyAddress, click: Json) -> None:
        button = click["actions"][0]
        number, format = int(button["value"]), results.EXPORTS[button["action_id"]]
        name, content = await self._read(where.user, lambda reader: reader.export(number, format))
        await self._bot.slack.send_file(where.user, name, content)
        await self._bot.tell(where, f"The export is in your direct messages with Sayso, as `{name}`.")

    async def open_story(self, where: ReplyAddress, click: Json) -> None:
        story = partial(self._story, where.user, click["actions"][0]["value"], 1, first_view=True)
        await modals.open_for(self._bot, click, where, story_view.TITLE, story)

    async def turn_story(self, where: ReplyAddress, click: Json) -> None:
        button = click["actions"][0]
        run_id, page = button["value"].split()
        story = partial(
            self._story, where.user, run_id, int(page), first_view=button["action_id"] == story_view.OTHER_RUN
        )
        await modals.show(self._bot, click["view"]["id"], await modals.built(story_view.TITLE, story))

    async def _story(self, user: str, run_id: str, page: int, *, first_view: bool) -> Block:
        return await self._read(user, lambda reader: reader.story(run_id, page, first_view=first_view))

    async def _read(self, user: str, work: Callable[[Reader], T]) -> T:
        """Who the reader is, and so what they may see, is looked up every time."""
        if not await self._bot.directory.refresh(user):
            raise CannotShow(LOOKUP_FAILED)
        try:
            return await self._threads.run(lambda: work(Reader(self._bot.service, user)))
        except BadFilter as why:
            raise CannotShow(str(why)) from None
