"""`/sayso freeze` and `/sayso thaw`, and how a freeze is shown."""

import re

from sayso.config.schema import USER_ID
from sayso.service import count
from sayso.service.on_call import EVERYTHING, Freeze, FreezeState, OnCall
from sayso_bot.bot import Bot
from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Rendered, line, text
from sayso_bot.slack.directory import LOOKUP_FAILED
from sayso_bot.slack.replies import ReplyAddress

_COMMAND = re.compile(
    r"(?:thaw|unfreeze|(?P<freeze>freeze)(?:\s+`?(?P<glob>[^\s`]+)`?)?)[.!]?", re.IGNORECASE
)
_ALL = ("all", "everything", "writes")
_FREEZES_SHOWN = 10


def may_be_command(words: str) -> bool:
    return bool(_COMMAND.fullmatch(words))


async def obey(bot: Bot, where: ReplyAddress, words: str) -> bool:
    """False if the words are a task, as "freeze Acme" is unless Acme is a tool."""
    if not (command := _COMMAND.fullmatch(words)):
        return False
    on_call, glob = OnCall(bot.service), command["glob"] or EVERYTHING
    if glob != EVERYTHING and not await bot.run(on_call.writes_matching, glob):
        if glob.lower() not in _ALL:
            if await bot.run(on_call.is_admin, where.user):
                why = f"`{glob[:100]}` matches no tool that writes, so this is taken as a task."
                await bot.tell(where, f"Nothing was frozen. {why}")
            return False
        glob = EVERYTHING
    await bot.tell(where, await _change(bot, where.user, glob if command["freeze"] else None))
    return True


async def _change(bot: Bot, user: str, glob: str | None) -> str | Rendered:
    """With no glob, it thaws."""
    on_call = OnCall(bot.service)
    if not await bot.directory.refresh(user):
        return LOOKUP_FAILED
    if refused := await bot.run(on_call.admit, user):
        return refused.reason
    if not glob:
        ended = await bot.run(on_call.thaw, user)
        return (
            "Writes are thawed. Held calls are judged again, and carry on."
            if ended
            else "Nothing was frozen."
        )
    if refused := await bot.run(on_call.freeze, glob, user):
        return refused.reason
    return Rendered("Writes are frozen.", state_blocks(await bot.run(on_call.freeze_state)))


def state_blocks(state: FreezeState) -> list[Block]:
    if not state.freezes:
        return [blocks.context("Writes are not frozen. `/sayso freeze` holds them all at once.")]
    heading = line(text("❄️ Writes are frozen", bold=True))
    held = f"Holding {count(state.held_runs, 'run')}. " if state.held_runs else ""
    return [
        blocks.rich(heading, blocks.bullets(map(_freeze, state.freezes[-_FREEZES_SHOWN:]))),
        blocks.context(
            f"{held}Reads go on, and a write that had begun finishes. `/sayso thaw` ends the freeze."
        ),
    ]


def _freeze(freeze: Freeze) -> Block:
    tools = text("Every tool") if freeze.tools == EVERYTHING else text(freeze.tools, code=True)
    actor = blocks.mention(freeze.actor) if USER_ID.fullmatch(freeze.actor) else freeze.actor
    return line(tools, ", by ", actor, " · ", blocks.date(freeze.frozen_at))
