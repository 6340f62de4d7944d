"""Undo in Slack: its button and its command, the admins' buttons for a timed undo, and what is due."""

import re
from dataclasses import asdict
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Refused
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.service.runs import Origin
from sayso.store.tables import Alert, Run, TimedUndo
from sayso_bot.bot import Bot
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED

UNDO = "sayso_undo"
LET_THROUGH = "sayso_let_through"
DEALT_WITH = "sayso_dealt_with"

COMMAND = re.compile(
    r"(?:please\s+)?undo(?:\s+(?:`?(run_\w+)`?|it|that|this)(?:\s+run)?)?(?:,?\s+please)?[.!]*",
    re.IGNORECASE | re.ASCII,
)
WHICH_RUN = "Say which run: `/sayso undo RUN`, or `undo` in its thread. `/sayso status` lists yours."
_MOST_DUE = 10


def register(app: AsyncApp, bot: Bot) -> None:
    async def store(ack: AsyncAck, body: Json, action: Json) -> None:
        key = body["trigger_id"]
        row = asdict(ReplyAddress.of(body)) | {
            "button": action["action_id"],
            "of": action["value"],
            "key": key,
        }
        await bot.inbox.put("undo", key, row, lane=row["of"])
        await ack()

    for action_id in (UNDO, LET_THROUGH, DEALT_WITH):
        app.action(action_id)(store)
    bot.inbox.handle("undo", partial(_clicked, bot), give_up=bot.apologise)


async def _clicked(bot: Bot, row: Json) -> None:
    where, undos = ReplyAddress.stored_in(row), bot.service.undos
    if row["button"] == UNDO:
        reply = await start(bot, where.user, row["of"], row["key"], "button")
    elif not await bot.directory.refresh(where.user):
        reply = LOOKUP_FAILED
    elif row["button"] == LET_THROUGH:
        refused = await bot.run(undos.let_through, row["of"], where.user)
        reply = refused.reason if refused else "That undo is going ahead. Everything else stays frozen."
    else:
        refused = await bot.run(undos.give_up, row["of"], where.user)
        reply = refused.reason if refused else "Sayso will not try that undo again."
    await bot.tell(where, reply)


async def start(bot: Bot, user: str, run_id: str, key: str, origin: Origin) -> str:
    """Returns the private reply."""
    if not await bot.directory.refresh(user):
        return LOOKUP_FAILED
    started = await bot.run(bot.service.undos.start, run_id, user, key, origin)
    if isinstance(started, Refused):
        return started.reason
    return f"You have asked to undo `{run_id}`. That is the new run `{started.run_id}`."


async def meant_in_thread(bot: Bot, runs: list[Run]) -> str | None:
    """The thread's latest run that has changed something, or that still may."""
    asked_for = [run for run in runs if not run.undoes]
    for run in reversed(asked_for):
        if not run.ended_at or (await bot.run(bot.service.runs.view, run.id)).writes:
            return run.id
    return asked_for[-1].id if asked_for else None


def button(run_id: str) -> Block:
    """It asks first, since rules may let an undo run with no card."""
    question = (
        "Sayso will take back what it can of this run's changes, with any approval that the rules ask for."
    )
    confirm = {"title": "Undo this run?", "text": question, "confirm": "Undo", "deny": "Keep it"}
    asking = {part: blocks.plain(words, 300) for part, words in confirm.items()}
    return blocks.button("Undo…", UNDO, run_id) | {"confirm": asking}


def buttons_of(alert: Alert) -> list[Block]:
    if not alert.timed_undo:
        return []
    label, action_id = (
        ("Let this one through", LET_THROUGH) if alert.held else ("It is dealt with", DEALT_WITH)
    )
    return [blocks.actions(blocks.button(label, action_id, alert.timed_undo))]


def due_blocks(due: list[TimedUndo], now: float) -> list[Block]:
    """For Home. One block, since the other lists may use nearly all that it holds."""
    if not due:
        return []
    lines = [
        blocks.line(
            blocks.text("Overdue since " if each.due_at < now else "", bold=True),
            blocks.date(each.due_at),
            ": ",
            blocks.text(each.tool, code=True),
            " for ",
            blocks.mention(each.requester),
            " · ",
            blocks.text(each.run_id, code=True),
        )
        for each in due[:_MOST_DUE]
    ]
    more = [blocks.line(f"{len(due) - _MOST_DUE:,} more, later")] if len(due) > _MOST_DUE else []
    title = blocks.line(blocks.text("⏱️ Due to be undone", bold=True))
    return [blocks.rich(title, blocks.bullets([*lines, *more]))]
