"""Stopping a run: by its id, or by saying so in its thread or under its card."""

import asyncio
import re
import time

from sayso.base.refusals import Refused
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Rendered
from sayso.service.cards import Click
from sayso.store.ids import RUN_ID
from sayso_bot.bot import Bot
from sayso_bot.cards import receipts
from sayso_bot.cards.controls import STOP
from sayso_bot.delivery.run_messages import CANCEL
from sayso_bot.intake import intent
from sayso_bot.intake.events import Request
from sayso_bot.intake.thread import Thread, decidable_by, open_cards, thread_of
from sayso_bot.queues.inbox import LANE_TIMEOUT
from sayso_bot.slack.directory import LOOKUP_FAILED

COMMAND = re.compile(rf"(?:cancel|stop)(?:\s+`?({RUN_ID.pattern})`?)?[.!]*", re.IGNORECASE | re.ASCII)

_MOST_BUTTONS = 5


async def cancel(bot: Bot, user: str, run_id: str) -> str:
    requester = await bot.run(bot.service.runs.requester_of, run_id)
    # Anyone may stop their own run, so that needs no lookup in Slack.
    if requester not in (None, user) and not await bot.directory.refresh_with_retries(user, patient=False):
        return LOOKUP_FAILED
    refused = await bot.run(bot.service.runs.cancel, run_id, user)
    return refused.reason if refused else f"You have cancelled `{run_id}`."


async def cancel_in_thread(bot: Bot, request: Request) -> list[str]:
    """Cancel the person's own runs in the thread or, if they have none, try to stop its latest run."""
    if not (request.channel and request.thread_ts):
        return []
    replies: list[str] = []
    has_waited = False
    deadline = time.monotonic() + LANE_TIMEOUT
    while True:
        # A task that they sent a moment ago may not be a run yet, and is meant too.
        coming = await _has_task_on_its_way(bot, request)
        thread = await bot.run(thread_of, bot, request)
        meant = [run for run in thread.unfinished if run.requester == request.user]
        if thread.unfinished and not (meant or coming or has_waited):
            return await _stop_anothers(bot, request, thread)
        replies += [await cancel(bot, request.user, run.id) for run in meant]
        if not coming or time.monotonic() > deadline:
            return replies
        has_waited = True
        await asyncio.sleep(0.1)


async def _stop_anothers(bot: Bot, request: Request, thread: Thread) -> list[str]:
    """An approver cannot cancel a run, so their "stop" declines what is left on its cards."""
    user, run = request.user, thread.unfinished[-1]
    cards = await decidable_by(bot, user, await open_cards(bot, Thread([run])))
    if not cards or await bot.run(bot.service.on_call.is_admin, user):
        return [await cancel(bot, user, run.id)]
    replies = []
    for view in cards:
        click = Click(view.ticket, user, approve=False, key=f"{request.key} {view.card.id}")
        result = await bot.run(bot.service.cards.decide, click)
        replies.append(
            result.reason if isinstance(result, Refused) else receipts.of_click(click, result, view)
        )
    return replies


async def _has_task_on_its_way(bot: Bot, stop: Request) -> bool:
    others = (Request(**body) for body in await bot.inbox.unhandled("request", f"{stop.channel} "))
    return any(
        (each.user, each.thread_ts or each.ts) == (stop.user, stop.thread_ts)
        and each.origin != "reply"
        and float(each.ts or 0) < float(stop.ts or 0)
        for each in others
    )


async def offer_to_stop(bot: Bot, request: Request, text: str, thread: Thread) -> bool:
    """Give a Stop button for words such as "hold on" or "cancel the order", which may mean something else.

    It is sent at once, before anything else is made of the message. Returns whether it was.
    """
    if not (thread.unfinished and intent.may_mean_stop(text)):
        return False
    own = [run for run in thread.unfinished if run.requester == request.user]
    cards = [] if own else await decidable_by(bot, request.user, await open_cards(bot, thread))
    if not (own or cards) and await bot.run(bot.service.on_call.is_admin, request.user):
        own = thread.unfinished
    if offer := stop_offer([run.id for run in own], [view.ticket for view in cards]):
        await bot.tell(request.reply_address, offer)
    return bool(offer)


def stop_offer(run_ids: list[str], tickets: list[str]) -> Rendered | None:
    """A requester or an admin can cancel a run. An approver can decline what is left on a card."""
    choices = [(f"Stop cancels `{id}`.", CANCEL, id) for id in run_ids]
    choices += [("Stop declines the card's calls that have not begun.", STOP, each) for each in tickets]
    asked = "Did you mean to stop this? It has not been stopped."
    buttons = [
        blocks.section(effect, blocks.button("Stop", action, value, "danger"))
        for effect, action, value in choices[-_MOST_BUTTONS:]
    ]
    return Rendered(asked, [blocks.section(asked), *buttons]) if buttons else None
