"""Receiving commands and messages. Each is stored in the inbox, and only then acknowledged to Slack."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.store.database import DatabaseUnavailable
from sayso.store.notices import Kind
from sayso.store.states import Standing
from sayso.store.tables import Person, Post
from sayso_bot.bot import Bot
from sayso_bot.delivery.run_messages import CANCEL
from sayso_bot.home import overviews
from sayso_bot.intake import answers, events, requests, shortcut, whole_message
from sayso_bot.intake.events import Request
from sayso_bot.on_call import freezing
from sayso_bot.queues.retries import describe_failure
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.markup import as_typed


def register(app: AsyncApp, bot: Bot) -> None:
    bot.answer_rows("request", requests.handle, patient=True)
    bot.answer_rows("cancel", requests.handle)  # Also freezes and thaws. They go ahead of new tasks.
    bot.inbox.handle("deletion", partial(_note_deletion, bot))
    bot.inbox.handle("unheeded", partial(_explain_unheeded, bot), patient=True)
    bot.inbox.handle("previews", partial(whole_message.note_previews, bot), patient=True)
    shortcut.register(app, bot)

    # Bolt acknowledges an event before its listener runs, so events are stored here instead.
    async def store_event(body: Json, next: Callable[[], Awaitable[BoltResponse]]) -> BoltResponse:
        if body.get("type") != "event_callback":
            return await next()
        try:
            if arrival := events.to_arrival(body, bot.slack.identity.user_id):
                if arrival[0] == "request":
                    await _hold_if_freeze(bot, Request(**arrival[2]))
                await bot.inbox.put(*arrival)
        except DatabaseUnavailable:
            return BoltResponse(status=503)  # Slack sends it again.
        return BoltResponse(status=200)

    app.use(store_event)

    @app.command("/sayso")
    async def command(ack: AsyncAck, body: Json) -> None:
        text = body.get("text", "").strip()
        if text.lower() in ("", "help"):
            await ack(overviews.HELP.text, blocks=overviews.HELP.blocks)
            return
        key, user, channel = body["trigger_id"], body["user_id"], body["channel_id"]
        request = Request(key, "command", user, text, channel, response_url=body.get("response_url"))
        # Freezes and thaws wait behind no burst of tasks, and are answered in order.
        kind, lane = ("cancel", "freeze") if freezing.may_be_command(text) else ("request", None)
        try:
            await _hold_if_freeze(bot, request)
            await bot.inbox.put(kind, key, asdict(request), lane=lane)
        except DatabaseUnavailable as error:
            await ack(describe_failure(error))
        else:
            await ack()

    @app.action(CANCEL)
    async def cancel(ack: AsyncAck, body: Json, action: Json) -> None:
        request = Request(body["trigger_id"], "button", text=action["value"], **asdict(ReplyAddress.of(body)))
        await bot.inbox.put("cancel", request.key, asdict(request))
        await ack()


async def _hold_if_freeze(bot: Bot, request: Request) -> None:
    """Apply a freeze as it arrives, unless the words answer a question or are not addressed to Sayso."""
    words = as_typed(request.text, bot.slack.identity.user_id)
    if request.origin == "reply" or not freezing.may_be_command(words):
        return
    # Not on the core's threads, which may all be busy.
    if request.thread_ts is None or not await asyncio.to_thread(answers.is_asked_in_thread, bot, request):
        await freezing.hold_on_arrival(bot, request.user, words, request.key)


async def _explain_unheeded(bot: Bot, body: Json) -> None:
    """Tell a person why their mention started nothing. Only a lookup tells them from another app's bot."""

    def is_a_bot() -> bool:
        with bot.db.read() as tx:
            return tx.exists(Person, id=body["user"], standing=Standing.BOT)

    if not await bot.run(is_a_bot):
        await bot.directory.refresh(body["user"], patient=True)
    if not await bot.run(is_a_bot):
        await bot.tell(ReplyAddress.stored_in(body), body["why"])


async def _note_deletion(bot: Bot, body: Json) -> None:
    """Someone deleted a message of the bot's. It is posted again if it is still needed."""

    def note() -> None:
        with bot.db.write() as tx:
            found = tx.where(Post, ts=body["ts"], channel=body["channel"])
            needed = [post for post in found if post.kind in (Kind.CARD, Kind.QUESTION, Kind.RUN)]
            for post in needed:
                tx.update(Post, {"id": post.id, "ts": post.ts}, {"deleted": True})
        for post in needed:
            bot.service.runs.announce_again(post.run_id, Kind(post.kind), post.subject)

    await bot.run(note)
