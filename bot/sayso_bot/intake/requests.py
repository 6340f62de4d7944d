"""Acting on what someone typed or clicked."""

import asyncio
import re
from dataclasses import dataclass
from typing import Literal

from sayso.service import RUN_ID, Refused, Task
from sayso_bot.bot import Bot
from sayso_bot.home import lists, overviews
from sayso_bot.intake.markup import as_typed
from sayso_bot.intake.thread_context import thread_above
from sayso_bot.on_call import freezing
from sayso_bot.render.blocks import Rendered
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.slack.replies import ReplyAddress

Origin = Literal["command", "mention", "dm", "reply", "button"]
"""A reply is a message in a thread with no mention. A button's text is the id of the run to cancel."""

LOOKUP_PAUSES = (0, 0.5, 1, 2, 4, 8, 15, 30)
FILES_UNREAD = "Sayso does not read attached files, only your message. Paste in any text that it needs."

_CANCEL = re.compile(rf"cancel\s+`?({RUN_ID.pattern})`?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Request:
    key: str
    origin: Origin
    user: str
    text: str
    channel: str | None
    ts: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None
    has_files: bool = False


async def handle(bot: Bot, body: Json) -> None:
    request = Request(**body)
    replies = await _act(bot, request, as_typed(request.text, bot.slack.identity.user_id))
    if request.has_files and request.origin != "reply":
        replies.append(FILES_UNREAD)
    for reply in replies:
        await bot.tell(ReplyAddress.stored_in(body), reply)


async def _act(bot: Bot, request: Request, text: str) -> list[str | Rendered]:
    """Returns the private replies."""
    user = request.user
    if request.origin == "button":
        return [await _cancel(bot, user, text)]
    if request.origin != "reply" and (named := _CANCEL.fullmatch(text)):
        return [await _cancel(bot, user, named[1].lower())]
    if await _answers_a_question(bot, request, text) or request.origin == "reply":
        return []
    if text.lower() in ("", "help"):
        return [overviews.HELP]
    if await freezing.obey(bot, ReplyAddress.stored_in(vars(request)), text):
        return []
    if not await _look_up(bot, user, patient=True):
        await bot.run(bot.service.refuse_run, user, request.channel, LOOKUP_FAILED)
        return [LOOKUP_FAILED]
    match text.lower():
        case "status":
            return [await (await lists.own_runs(bot, user)).message()]
        case "status all":
            everyones = await lists.everyones_runs(bot, user)
            return [everyones.reason if isinstance(everyones, Refused) else await everyones.message()]
        case "pending":
            return [await (await lists.waiting(bot, user)).message()]
        case "tools":
            return [*overviews.tool_pages(await bot.run(bot.service.tools_of, user))]
    channel, context = request.channel or "", ""
    if request.origin == "mention" and request.thread_ts and request.ts:
        context = await thread_above(bot, channel, request.thread_ts, request.ts)
    task = Task(request.key, user, text, request.origin, channel, request.thread_ts or request.ts, context)
    started = await bot.run(bot.service.start_run, task)
    return [started.reason] if isinstance(started, Refused) else []


async def _answers_a_question(bot: Bot, request: Request, text: str) -> bool:
    if not (request.channel and request.thread_ts):
        return False
    return await bot.run(
        bot.service.answer,
        key=request.key,
        user=request.user,
        channel=request.channel,
        thread_ts=request.thread_ts,
        text=text,
    )


async def _look_up(bot: Bot, user: str, *, patient: bool) -> bool:
    for pause in LOOKUP_PAUSES:
        await asyncio.sleep(pause)
        if await bot.directory.refresh(user, patient=patient):
            return True
    return False


async def _cancel(bot: Bot, user: str, run_id: str) -> str:
    requester = await bot.run(bot.service.requester_of, run_id)
    # Stopping one's own run takes no standing, so it does not wait on a lookup.
    if requester not in (None, user) and not await _look_up(bot, user, patient=False):
        return LOOKUP_FAILED
    refused = await bot.run(bot.service.cancel_run, run_id, user)
    return refused.reason if refused else f"You have cancelled `{run_id}`."
