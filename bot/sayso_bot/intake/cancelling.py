"""Stopping a run: by its id, or by saying so in its thread."""

import asyncio
import re
import time
from functools import partial

from sayso.store.ids import RUN_ID
from sayso_bot.bot import Bot
from sayso_bot.intake.events import Request
from sayso_bot.queues.inbox import LANE_TIMEOUT
from sayso_bot.slack.directory import LOOKUP_FAILED

COMMAND = re.compile(rf"(?:cancel|stop)(?:\s+`?({RUN_ID.pattern})`?)?[.!]*", re.IGNORECASE | re.ASCII)

_MAY_MEAN_IT = re.compile(r"\b(cancel|stop|abort|never ?mind)\b", re.IGNORECASE)


async def cancel(bot: Bot, user: str, run_id: str) -> str:
    requester = await bot.run(bot.service.runs.requester_of, run_id)
    # Anyone may stop their own run, so that needs no lookup in Slack.
    if requester not in (None, user) and not await bot.directory.refresh_with_retries(user, patient=False):
        return LOOKUP_FAILED
    refused = await bot.run(bot.service.runs.cancel, run_id, user)
    return refused.reason if refused else f"You have cancelled `{run_id}`."


async def cancel_in_thread(bot: Bot, request: Request) -> list[str]:
    """The person's own runs there or, if they have none, the latest of anyone's."""
    if not (request.channel and request.thread_ts):
        return []
    unfinished_here = partial(bot.run, bot.service.runs.unfinished_in, request.channel, request.thread_ts)
    replies: list[str] = []
    has_waited = False
    deadline = time.monotonic() + LANE_TIMEOUT
    while True:
        # A task that they sent a moment ago may not be a run yet, and is meant too.
        coming = await _has_task_on_its_way(bot, request)
        unfinished = await unfinished_here()
        meant = [run for run in unfinished if run.requester == request.user]
        if not (meant or coming or has_waited):
            meant = unfinished[-1:]
        replies += [await cancel(bot, request.user, run.id) for run in meant]
        if not coming or time.monotonic() > deadline:
            return replies
        has_waited = True
        await asyncio.sleep(0.1)


async def _has_task_on_its_way(bot: Bot, stop: Request) -> bool:
    others = (Request(**body) for body in await bot.inbox.unhandled("request", f"{stop.channel} "))
    return any(
        (each.user, each.thread_ts or each.ts) == (stop.user, stop.thread_ts)
        and each.origin != "reply"
        and float(each.ts or 0) < float(stop.ts or 0)
        for each in others
    )


async def advice(bot: Bot, request: Request, text: str, new_run_id: str) -> list[str]:
    """For a task such as "cancel that", which may be about an order, or about the person's earlier run."""
    if not (request.channel and request.thread_ts and _MAY_MEAN_IT.search(text)):
        return []
    unfinished = await bot.run(bot.service.runs.unfinished_in, request.channel, request.thread_ts)
    return [
        f"Sayso took that as a new task, and `{run.id}` goes on. To stop it, reply with only `cancel`."
        for run in unfinished
        if run.requester == request.user and run.id != new_run_id
    ][-1:]
