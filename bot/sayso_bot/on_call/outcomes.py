"""The buttons with which a person closes an unknown outcome. Neither runs anything."""

from dataclasses import asdict
from functools import partial

from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text import blocks
from sayso.store.states import Resolution
from sayso.store.tables import Call
from sayso_bot.bot import Bot
from sayso_bot.replies import ReplyAddress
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
        row = asdict(ReplyAddress.of(body)) | {"call": action["value"], "found": _FOUND[action["action_id"]]}
        await bot.inbox.put(_RESOLUTION, body["trigger_id"], row, lane=row["call"])
        await ack()

    for action_id in _FOUND:
        app.action(action_id)(store)
    bot.inbox.handle(_RESOLUTION, partial(_resolve, bot), give_up=bot.apologise)


async def _resolve(bot: Bot, row: Json) -> None:
    where = ReplyAddress.stored_in(row)
    if not await bot.directory.refresh(where.user):
        await bot.tell(where, LOOKUP_FAILED)
    elif refused := await bot.run(
        bot.service.on_call.resolve, row["call"], where.user, Resolution(row["found"])
    ):
        await bot.tell(where, refused.reason)
