"""Stopping a run: by its id, or by saying so in its thread."""

import re

from sayso.service import RUN_ID
from sayso_bot.bot import Bot
from sayso_bot.intake.events import Request
from sayso_bot.slack.directory import LOOKUP_FAILED

COMMAND = re.compile(rf"(?:cancel|stop)(?:\s+`?({RUN_ID.pattern})`?)?[.!]*", re.IGNORECASE | re.ASCII)


async def cancel(bot: Bot, user: str, run_id: str) -> str:
    requester = await bot.run(bot.service.requester_of, run_id)
    # Stopping one's own run takes no standing, so it does not wait on a lookup.
    if requester not in (None, user) and not await bot.directory.refresh_with_retries(user, patient=False):
        return LOOKUP_FAILED
    refused = await bot.run(bot.service.cancel_run, run_id, user)
    return refused.reason if refused else f"You have cancelled `{run_id}`."


async def cancel_in_thread(bot: Bot, request: Request) -> list[str]:
    """The person's own runs there or, if they have none, the latest of anyone's."""
    if not (request.channel and request.thread_ts):
        return []
    unfinished = await bot.run(bot.service.unfinished_in, request.channel, request.thread_ts)
    meant = [run for run in unfinished if run.requester == request.user] or unfinished[-1:]
    return [await cancel(bot, request.user, run.id) for run in meant]
