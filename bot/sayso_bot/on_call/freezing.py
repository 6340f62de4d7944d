"""`/sayso freeze` and `/sayso thaw`, and how a freeze is shown.

A freeze takes hold as it arrives, by what Slack last said of its sender. The sender is looked up afterwards,
and the freeze is withdrawn if they are no longer an admin. A thaw always waits for its lookup.
"""

import asyncio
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

_VERB = re.compile(r"(?:please,?\s+)?(?:thaw|unfreeze|(?P<freeze>freeze))\b", re.IGNORECASE)
_ALL = r"(?:\s+(?:all|everything|writes|tools|now|please))*"
_COMMAND = re.compile(rf"{_VERB.pattern}(?:{_ALL}|(?(freeze)\s+`?(?P<glob>[^\s`]+?)`?))[.!]?", re.IGNORECASE)
_FREEZES_SHOWN = 10
_NOT_FROZEN = (
    "Nothing was frozen: this is taken as a task. `/sayso freeze` holds every write, "
    "and may be followed by one glob that matches a tool that writes."
)
_NOT_THAWED = "Nothing was thawed: this is taken as a task. `/sayso thaw` alone ends every freeze."
_WITHDRAWN = "Slack says that you are no longer an admin, so your freeze has been withdrawn."
_LATER_FREEZE = "Another freeze came after your thaw, and it stays."
_TAKEN_AS_ANSWER = (
    "Nothing was frozen or thawed: this is taken as your answer. Use `/sayso freeze` or `/sayso thaw`."
)


def may_be_command(words: str) -> bool:
    return bool(_COMMAND.fullmatch(words))


async def hold_on_arrival(bot: Bot, user: str, words: str, key: str) -> bool:
    """Whether the words were a known admin's freeze, which now holds. `obey` must still be given them."""
    if not ((command := _COMMAND.fullmatch(words)) and command["freeze"]):
        return False
    # Not on the core's threads, which may all be busy.
    glob = command["glob"] or EVERYTHING
    return await asyncio.to_thread(bot.service.on_call.freeze_if_known_admin, glob, user, key)


async def obey(bot: Bot, where: ReplyAddress, words: str, key: str) -> bool:
    """Freeze or thaw. False if the words are a task, as "freeze Acme" is unless Acme is a tool."""
    if not (verb := _VERB.match(words)):
        return False
    on_call = bot.service.on_call
    if command := _COMMAND.fullmatch(words):
        glob = command["glob"] or EVERYTHING
        if glob == EVERYTHING or await bot.run(on_call.writes_matching, glob):
            if await hold_on_arrival(bot, where.user, words, key):
                await bot.tell(where, await _frozen(bot))
                await _confirm(bot, where, key)
            else:
                await bot.tell(where, await _change(bot, where.user, glob if verb["freeze"] else None, key))
            return True
    # An admin who meant the command must not be left thinking that it took effect.
    if await bot.run(on_call.is_admin, where.user):
        await bot.tell(where, _NOT_FROZEN if verb["freeze"] else _NOT_THAWED)
    return False


async def warnings_for_answer(bot: Bot, user: str, words: str) -> list[str]:
    """For words that answered a question, but that an admin may have meant as the command."""
    may_mean_it = may_be_command(words) and await bot.run(bot.service.on_call.is_admin, user)
    return [_TAKEN_AS_ANSWER] if may_mean_it else []


async def _confirm(bot: Bot, where: ReplyAddress, key: str) -> None:
    """Look up whoever froze, and withdraw the freeze if Slack says that they are no admin."""
    if await _look_up(bot, where.user) and (refusal := await _refusal(bot, where.user, key)):
        await bot.tell(where, refusal)


async def _change(bot: Bot, user: str, glob: str | None, key: str) -> Reply:
    """Look the person up, and then freeze `glob` or, if it is None, thaw."""
    on_call = bot.service.on_call
    if not await _look_up(bot, user):
        return LOOKUP_FAILED
    if refusal := await _refusal(bot, user, key):
        return refusal
    if not glob:
        return await _thaw(bot, user, key)
    if refused := await bot.run(on_call.freeze, glob, user, key):
        return refused.reason
    return await _frozen(bot)


async def _look_up(bot: Bot, user: str) -> bool:
    return await bot.directory.refresh(user, groups=await bot.run(bot.service.people.groups_of_admins))


async def _refusal(bot: Bot, user: str, key: str) -> str | None:
    """Why the person may not freeze or thaw. It withdraws any freeze that took hold as it arrived."""
    if not (refused := await bot.run(bot.service.on_call.admit, user)):
        return None
    return _WITHDRAWN if await bot.run(bot.service.on_call.withdraw_freeze, key) else refused.reason


async def _thaw(bot: Bot, user: str, key: str) -> Reply:
    on_call = bot.service.on_call
    ended = await bot.run(on_call.thaw, user, await bot.inbox.arrived_at(key))
    if (state := await bot.run(on_call.freeze_state)).freezes:
        return Rendered(_LATER_FREEZE, [blocks.section(_LATER_FREEZE), *state_blocks(state)])
    return "Writes are thawed. Held calls are judged again, and carry on." if ended else "Nothing was frozen."


async def _frozen(bot: Bot) -> Rendered:
    state = await bot.run(bot.service.on_call.freeze_state)
    return Rendered("Writes are frozen." if state.freezes else "Writes are not frozen.", state_blocks(state))


def state_blocks(state: FreezeState) -> list[Block]:
    if not state.freezes:
        return [blocks.context("Writes are not frozen. `/sayso freeze` holds them all at once.")]
    heading = line(text("❄️ Writes are frozen", bold=True))
    distinct = {(each.tools, each.actor): each for each in reversed(state.freezes)}
    shown = [*distinct.values()][:_FREEZES_SHOWN][::-1]
    held = f"Holding {count(state.frozen_runs, 'run')}. " if state.frozen_runs else ""
    return [
        blocks.rich(heading, blocks.bullets(map(_freeze, shown))),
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
