"""The list of schedules, and the button that stops one which a person asked for."""

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.audit.jobs import Ending
from sayso.base.refusals import Refused
from sayso.base.wording import count
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, line, rich, shorten, text
from sayso.service.playbooks import ScheduleView
from sayso.store.ids import is_dm
from sayso.store.states import RunState
from sayso_bot.bot import Bot
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED

STOP = "sayso_stop_schedule"
ON_HOME = 5

_FRAME = 3
"""The blocks around the list on Home. Each entry takes two more."""
_STOPPING = "stop schedule"
_FATES = {RunState.FAILED: "❌ failed", RunState.CANCELLED: "⏹️ cancelled"}
_NONE = "There are no schedules. Ask for one, as in “every Monday at 9, list the open tickets”."


def register(app: AsyncApp, bot: Bot) -> None:
    bot.answer_rows(_STOPPING, _stop)

    @app.action(STOP)
    async def store(ack: AsyncAck, body: Json, action: Json) -> None:
        await bot.store_click(_STOPPING, body, schedule=action["value"])
        await ack()


async def _stop(bot: Bot, row: Json) -> list[str]:
    user, schedule = row["user"], row["schedule"]
    stoppable = await bot.run(bot.service.playbooks.stoppable_schedules, user)
    # Only an admin's right depends on Slack, so a person's own stop counts while Slack fails.
    is_theirs = any((view.name, view.user) == (schedule, user) for view in stoppable)
    if not (is_theirs or await bot.directory.refresh(user)):
        return [LOOKUP_FAILED]
    if refused := await bot.run(bot.service.playbooks.stop_schedule, schedule, user):
        return [refused.reason]
    return [f"The schedule `{schedule}` is stopped, and will start no more runs."]


async def schedule_messages(bot: Bot, user: str) -> list[Rendered]:
    views = await bot.run(bot.service.playbooks.schedules, user)
    if isinstance(views, Refused):
        return [blocks.said(views.reason)]
    if not views:
        return [blocks.said(_NONE)]
    return blocks.titled("Schedules", [block for view in views for block in entry(view)])


async def schedules_on_home(bot: Bot, user: str, *, room: int) -> list[Block]:
    """Those that the person can stop, with their own first, in `room` blocks. That is at least one."""
    if not (views := await bot.run(bot.service.playbooks.stoppable_schedules, user)):
        return []
    if (most := min(ON_HOME, (room - _FRAME) // 2)) < 1:
        return [context(f"`/sayso schedules` has {count(len(views), 'schedule')} that you can stop.")]
    views.sort(key=lambda view: view.user != user)
    shown = [block for view in views[:most] for block in entry(view)]
    if rest := len(views[most:]):
        shown.append(context(f"`/sayso schedules` has {rest:,} more."))
    return [blocks.header("Schedules"), *shown, blocks.divider()]


def entry(view: ScheduleView) -> list[Block]:
    last, place = view.last, {"type": "channel", "channel_id": view.channel}
    parts = [
        line(text(shorten(view.timing, 300), bold=True)),
        *([blocks.quote(shorten(view.task, 200))] if view.task else []),
        line("Next: ", blocks.date(view.next_at) if view.next_at else "never"),
        line(
            "Runs as ",
            blocks.mention(view.user),
            " in ",
            "a direct message" if is_dm(view.channel) else place,
        ),
    ]
    if last and last.slot:
        ended = (
            f"{'✅' if view.ending == Ending.DONE else '⚠️'} {view.ending.in_words}" if view.ending else None
        )
        fate = "⏭️ skipped" if last.was_skipped else _FATES.get(last.state) or ended or "⏳ not finished"
        parts.insert(-1, line("Last: ", blocks.date(last.slot), f", {fate}"))
    shown = rich(*parts, line(text(view.name, code=True)))
    return [shown, blocks.actions(blocks.button("Stop", STOP, view.name))] if view.may_stop else [shown]
