"""Undo in Slack: its button and its command, the admins' buttons for a timed undo, and what is due."""

import re
import time
from dataclasses import asdict
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.base.refusals import Refused
from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Inline
from sayso.service.runs import Origin
from sayso.service.undos import EndView, UndoStatus
from sayso.store.tables import Alert, Run
from sayso_bot.bot import Bot
from sayso_bot.render.arguments import summary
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
        reply = refused.reason if refused else "Sayso will not try that undo again, or remind anyone of it."
    await bot.tell(where, reply)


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


def button(run_id: str) -> Block:
    """It asks first, since rules may let an undo run with no card."""
    question = (
        "Sayso will take back what it can of this run's changes, with any approval that the rules ask for."
    )
    confirm = {"title": "Undo this run?", "text": question, "confirm": "Undo", "deny": "Keep it"}
    asking = {part: blocks.plain(words, 300) for part, words in confirm.items()}
    return blocks.button("Undo…", UNDO, run_id) | {"confirm": asking}


def status_lines(status: UndoStatus) -> list[str]:
    """For a card or a record, in mrkdwn."""
    said = []
    if status.undone:
        share = f"{status.undone:,} of {count(status.undone + status.standing, 'change')} undone"
        people = [f"by {' and '.join(map(blocks.who, status.by))}"] if status.by else []
        how = ", and ".join([*people, *(["when its time was up"] if status.on_time else [])])
        said.append(f"↩️ *{share if status.standing else 'Undone'}* {how} · {blocks.when(status.at)}")
    if status.due_at:
        said.append(f"⏱️ *Due to be undone* automatically · {blocks.when(status.due_at)}")
    return said


def alert_blocks(alert: Alert, view: EndView, link: str | None) -> list[Block]:
    """What follows the words of an alert about a timed undo. `link` leads to its write's run."""
    about = [*_change(view), "\nDue: ", blocks.date(view.end.due_at)]
    if alert.held is False and view.trouble:
        about.append(f"\nWhat went wrong: {blocks.shorten(' '.join(view.trouble.split()), 300)}")
    shown, notes = [blocks.rich(blocks.quote(*about))], []
    if alert.held:
        shown.append(blocks.actions(blocks.button("Let this one through", LET_THROUGH, view.end.id)))
        notes.append("That undoes this change now, and leaves all else frozen.")
    elif alert.held is False:
        shown.append(blocks.actions(blocks.button("It is dealt with", DEALT_WITH, view.end.id)))
        notes.append("Press that if you have undone it by hand, or it may stay. Sayso then stops trying.")
    notes.append(f"<{link}|View the run>" if link else f"`{view.end.run_id}`")
    return [*shown, blocks.context(" ".join(notes))]


async def on_home(bot: Bot, user: str) -> list[Block]:
    due = await bot.run(bot.service.undos.due, user)
    soonest = [await bot.run(bot.service.undos.view, each.id) for each in due[:_MOST_DUE]]
    return due_blocks(soonest, len(due), time.time())


def due_blocks(soonest: list[EndView], total: int, now: float) -> list[Block]:
    """One block, since Home's other lists may use nearly all that it holds."""
    if not soonest:
        return []
    lines = [
        blocks.line(
            *_change(each),
            "\n",
            blocks.text("⚠️ Overdue: ", bold=True) if each.end.due_at < now else "Due: ",
            blocks.date(each.end.due_at),
            " · ",
            blocks.text(each.end.run_id, code=True),
        )
        for each in soonest
    ]
    more = [blocks.line(f"{total - len(soonest):,} more, later")] if total > len(soonest) else []
    title = blocks.line(blocks.text(f"⏱️ Due to be undone ({total:,})", bold=True))
    return [blocks.rich(title, blocks.bullets([*lines, *more]))]


def _change(view: EndView) -> list[Inline]:
    """The write, and who asked for it."""
    name = blocks.shorten(view.title, 120) or view.end.tool.replace("_", " ").capitalize()
    given = {name: value for name, value in view.arguments.items() if value not in ("", None)}
    which = f" ({summary(given)})" if given and not view.title else ""
    return [blocks.text(name, bold=True), f"{which}, asked for by ", blocks.mention(view.end.requester)]
