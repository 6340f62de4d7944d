"""`/sayso freeze` and `/sayso thaw`, and how a freeze is shown."""

import re

from sayso.base.wording import count
from sayso.config.values import USER_ID
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered, line, text
from sayso.service.on_call import EVERYTHING, RESTORE, FreezeState
from sayso.store.tables import Freeze
from sayso_bot.bot import Bot
from sayso_bot.replies import Reply, ReplyAddress
from sayso_bot.slack.directory import LOOKUP_FAILED

_VERB = re.compile(r"(?:thaw|unfreeze|(?P<freeze>freeze))\b", re.IGNORECASE)
_ALL = r"(?:\s+(?:all|everything|writes|tools|now|please))*"
_COMMAND = re.compile(rf"{_VERB.pattern}(?:{_ALL}|(?(freeze)\s+`?(?P<glob>[^\s`]+?)`?))[.!]?", re.IGNORECASE)
_FREEZES_SHOWN = 10
_NOT_FROZEN = (
    "Nothing was frozen: this is taken as a task. `/sayso freeze` holds every write, "
    "and may be followed by one glob that matches a tool that writes."
)
_NOT_THAWED = "Nothing was thawed: this is taken as a task. `/sayso thaw` alone ends every freeze."
_TAKEN_AS_ANSWER = (
    "Nothing was frozen or thawed: this is taken as your answer. Use `/sayso freeze` or `/sayso thaw`."
)


def may_be_command(words: str) -> bool:
    return bool(_COMMAND.fullmatch(words))


async def obey(bot: Bot, where: ReplyAddress, words: str) -> bool:
    """False if the words are a task, as "freeze Acme" is unless Acme is a tool."""
    if not (verb := _VERB.match(words)):
        return False
    on_call = bot.service.on_call
    if command := _COMMAND.fullmatch(words):
        glob = command["glob"] or EVERYTHING
        if glob == EVERYTHING or await bot.run(on_call.writes_matching, glob):
            await bot.tell(where, await _change(bot, where.user, glob if verb["freeze"] else None))
            return True
    # An admin who meant the command must not be left thinking that it took effect.
    if await bot.run(on_call.is_admin, where.user):
        await bot.tell(where, _NOT_FROZEN if verb["freeze"] else _NOT_THAWED)
    return False


async def warnings_for_answer(bot: Bot, user: str, words: str) -> list[str]:
    """For words that answered a question, but that an admin may have meant as the command."""
    may_mean_it = may_be_command(words) and await bot.run(bot.service.on_call.is_admin, user)
    return [_TAKEN_AS_ANSWER] if may_mean_it else []


async def _change(bot: Bot, user: str, glob: str | None) -> Reply:
    """With no glob, it thaws."""
    on_call = bot.service.on_call
    if not await bot.directory.refresh(user):
        return LOOKUP_FAILED
    if refused := await bot.run(on_call.admit, user):
        return refused.reason
    if not glob:
        if await bot.run(on_call.thaw, user):
            return "Writes are thawed. Held calls are judged again, and carry on."
        return "Nothing was frozen."
    if refused := await bot.run(on_call.freeze, glob, user):
        return refused.reason
    return Rendered("Writes are frozen.", state_blocks(await bot.run(on_call.freeze_state)))


def state_blocks(state: FreezeState) -> list[Block]:
    if not state.freezes:
        return [blocks.context("Writes are not frozen. `/sayso freeze` holds them all at once.")]
    heading = line(text("❄️ Writes are frozen", bold=True))
    held = f"Holding {count(state.frozen_runs, 'run')}. " if state.frozen_runs else ""
    return [
        blocks.rich(heading, blocks.bullets(map(_freeze, state.freezes[-_FREEZES_SHOWN:]))),
        blocks.context(
            f"{held}Reads go on, and a write that had begun finishes. `/sayso thaw` ends the freeze."
        ),
    ]


def _freeze(freeze: Freeze) -> Block:
    tools = text("Every tool") if freeze.tools == EVERYTHING else text(freeze.tools, code=True)
    if freeze.actor == RESTORE:
        return line(tools, " and every token, since a back-up was restored · ", blocks.date(freeze.frozen_at))
    actor = blocks.mention(freeze.actor) if USER_ID.fullmatch(freeze.actor) else freeze.actor
    return line(tools, ", by ", actor, " · ", blocks.date(freeze.frozen_at))
