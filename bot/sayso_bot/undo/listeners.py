"""Handling the Undo button, the `undo` command, and the admins' buttons for a timed undo."""

import re
import time

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Refused
from sayso.rich_text.blocks import Block
from sayso.service.runs import Origin
from sayso.store.tables import Run
from sayso_bot.bot import Bot
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.undo.views import DEALT_WITH, LET_THROUGH, UNDO, due_blocks

COMMAND = re.compile(
    r"(?:please\s+)?undo(?:\s+(?:`?(run_\w+)`?|it|that|this)(?:\s+run)?)?(?:,?\s+please)?[.!]*",
    re.IGNORECASE | re.ASCII,
)
WHICH_RUN = "Say which run: `/sayso undo RUN`, or `undo` in its thread. `/sayso status` lists yours."
_MOST_DUE = 10


def register(app: AsyncApp, bot: Bot) -> None:
    async def store(ack: AsyncAck, body: Json, action: Json) -> None:
        of, key = action["value"], body["trigger_id"]
        await bot.store_click("undo", body, lane=of, button=action["action_id"], of=of, key=key)
        await ack()

    for action_id in (UNDO, LET_THROUGH, DEALT_WITH):
        app.action(action_id)(store)
    bot.answer_rows("undo", _clicked)


async def _clicked(bot: Bot, row: Json) -> list[str]:
    """`of` is a run's id for Undo, and the id of a timed undo for the admins' buttons."""
    user, undos = row["user"], bot.service.undos
    if row["button"] == UNDO:
        return [await start(bot, user, row["of"], row["key"], "button")]
    if not await bot.directory.refresh(user):
        return [LOOKUP_FAILED]
    if row["button"] == LET_THROUGH:
        refused = await bot.run(undos.let_through, row["of"], user)
        return [refused.reason if refused else "That undo is going ahead. Everything else stays frozen."]
    refused = await bot.run(undos.give_up, row["of"], user)
    return [refused.reason if refused else "Sayso will not try that undo again, or remind anyone of it."]


async def start(bot: Bot, user: str, run_id: str, key: str, origin: Origin) -> str:
    """Returns the private reply."""
    if not await bot.directory.refresh(user):
        return LOOKUP_FAILED
    started = await bot.run(bot.service.undos.start, run_id, user, key, origin)
    if isinstance(started, Refused):
        return started.reason
    return f"Sayso has started the undo, as `{started.run_id}`. It first asks for any approval that it needs."


async def meant_in_thread(bot: Bot, runs: list[Run]) -> str | None:
    """The thread's latest run that has changed something, or that still may."""
    asked_for = [run for run in runs if not run.undoes]
    for run in reversed(asked_for):
        if not run.ended_at or (await bot.run(bot.service.runs.view, run.id)).writes:
            return run.id
    return asked_for[-1].id if asked_for else None


async def due_on_home(bot: Bot, user: str) -> list[Block]:
    due = await bot.run(bot.service.undos.due, user)
    soonest = [await bot.run(bot.service.undos.view, each.id) for each in due[:_MOST_DUE]]
    return due_blocks(soonest, len(due), time.time())
