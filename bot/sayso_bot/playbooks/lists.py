"""The playbooks that a person may run, and the schedules with their next times."""

from sayso.audit.jobs import Ending
from sayso.base.refusals import Refused
from sayso.config.schema import Playbook
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, context, line, rich, shorten, text
from sayso.service.playbooks import ScheduleView
from sayso.store.states import RunState
from sayso_bot.bot import Bot
from sayso_bot.playbooks import form

ON_HOME = 6

_FATES = {RunState.FAILED: "❌ failed", RunState.CANCELLED: "⏹️ cancelled"}


async def playbook_messages(bot: Bot, user: str, channel: str | None) -> list[Rendered]:
    if not (offered := await bot.run(bot.service.playbooks.open_to, user)):
        return [blocks.said("There are no playbooks that you can run. An admin adds them in sayso.toml.")]
    return blocks.titled("Your playbooks", [_playbook(name, each, channel) for name, each in offered.items()])


async def on_home(bot: Bot, user: str) -> list[Block]:
    if not (offered := [*(await bot.run(bot.service.playbooks.open_to, user)).items()]):
        return []
    shown = [_playbook(name, each, None) for name, each in offered[:ON_HOME]]
    if rest := [name for name, _ in offered[ON_HOME:]]:
        shown.append(context("`/sayso playbooks` also has:", blocks.plain(", ".join(rest), 2000)))
    return [blocks.header("Your playbooks"), *shown, blocks.divider()]


async def schedule_messages(bot: Bot, user: str) -> list[Rendered]:
    views = await bot.run(bot.service.playbooks.schedules, user)
    if isinstance(views, Refused):
        return [blocks.said(views.reason)]
    if not views:
        return [blocks.said("There are no schedules. An admin adds them in sayso.toml.")]
    return blocks.titled("Schedules", [_schedule(view) for view in views])


def _playbook(name: str, playbook: Playbook, channel: str | None) -> Block:
    keys = (f"{key}=…" for key in playbook.inputs_schema["properties"])
    usage = shorten(" ".join(["do", name, *keys]), 200)
    button = blocks.button("Run…", form.OPEN, str(form.Order(name, channel)))
    return blocks.section(f"`/sayso {blocks.escape(usage)}`\n{blocks.escape(playbook.description)}", button)


def _schedule(view: ScheduleView) -> Block:
    schedule, last = view.schedule, view.last
    place = {"type": "channel", "channel_id": schedule.channel}
    parts = [
        line(text(view.name, bold=True), f"  {shorten(str(schedule.timing), 300)}"),
        line("Next: ", blocks.date(view.next_at) if view.next_at else "never"),
        line("Runs as ", blocks.mention(schedule.user), " in ", place),
    ]
    if last and last.slot:
        ended = (
            f"{'✅' if view.ending == Ending.DONE else '⚠️'} {view.ending.in_words}" if view.ending else None
        )
        fate = "⏭️ skipped" if last.was_skipped else _FATES.get(last.state) or ended or "⏳ not finished"
        parts.insert(2, line("Last: ", blocks.date(last.slot), f", {fate}"))
    return rich(*parts, *([blocks.quote(shorten(view.task, 200))] if view.task else []))
