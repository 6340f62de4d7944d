"""The buttons with which a person closes an unknown outcome. Neither runs anything."""

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text import blocks
from sayso.store.states import Resolution
from sayso.store.tables import Call
from sayso_bot.bot import Bot
from sayso_bot.slack.api import Json
from sayso_bot.slack.directory import LOOKUP_FAILED

HAPPENED = "sayso_happened"
DID_NOT_HAPPEN = "sayso_did_not_happen"

_RESOLUTION = "resolution"
_FOUND = {HAPPENED: Resolution.HAPPENED, DID_NOT_HAPPEN: Resolution.DID_NOT_HAPPEN}


def buttons(call: Call) -> blocks.Block:
    return blocks.actions(
        blocks.button("It happened", HAPPENED, call.id), blocks.button("It did not", DID_NOT_HAPPEN, call.id)
    )


def register(app: AsyncApp, bot: Bot) -> None:
    async def store(ack: AsyncAck, body: Json, action: Json) -> None:
        call, found = action["value"], _FOUND[action["action_id"]]
        await bot.store_click(_RESOLUTION, body, lane=call, call=call, found=found)
        await ack()

    for action_id in _FOUND:
        app.action(action_id)(store)
    bot.answer_rows(_RESOLUTION, _resolve)


async def _resolve(bot: Bot, row: Json) -> list[str]:
    if not await bot.directory.refresh(row["user"]):
        return [LOOKUP_FAILED]
    refused = await bot.run(bot.service.on_call.resolve, row["call"], row["user"], Resolution(row["found"]))
    return [refused.reason] if refused else []
