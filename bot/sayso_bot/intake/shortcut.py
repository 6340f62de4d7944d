"""The message shortcut, which hands any message to Sayso with a task.

The run is asked for in that message's thread, whose readers have seen it. If Sayso cannot post there, the run
moves to the requester's DM, like any other.
"""

import json
import time
from dataclasses import asdict, replace
from functools import partial
from xml.sax.saxutils import escape

import sqlalchemy as sa
from slack_bolt.async_app import AsyncAck, AsyncApp

from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block
from sayso.store.tables import Arrival, inbox
from sayso_bot import modals
from sayso_bot.bot import Bot
from sayso_bot.intake import names
from sayso_bot.intake.events import Request
from sayso_bot.intake.message_text import MessageReader, app_of
from sayso_bot.render import inputs
from sayso_bot.slack.api import Json
from sayso_bot.slack.manifest import HAND_OVER

TITLE = "Hand over to Sayso"

_TASK = "task"
_SHOWN = 500
_IN_WINDOW = "in a window"
"""The kind of an inbox row that is never due. It holds the message, which may be too long for a window to
carry, and in a place that Sayso cannot read."""
_WHO_SEES = (
    "Sayso answers in this message's thread or, if it cannot post there, in your DM. "
    "Approvers see the calls that it proposes, which may quote the message."
)
_MAY_NOT_ASK = "You cannot start a run, so nothing was handed over. An admin can tell you who may."
_FORGOTTEN = "Sayso no longer has this message. Close the window, and hand the message over again."


def register(app: AsyncApp, bot: Bot) -> None:
    @app.message_shortcut(HAND_OVER)
    async def open_window(ack: AsyncAck, body: Json) -> None:
        await ack()
        request = _request(body)
        await modals.open_for(bot, body, request.reply_address, TITLE, partial(_window, bot, request))

    @app.view(HAND_OVER)
    async def submit(ack: AsyncAck, view: Json) -> None:
        if not (request := await bot.run(_kept, bot, view["private_metadata"])):
            await ack(response_action="errors", errors={_TASK: _FORGOTTEN})
            return
        # A request's text is in Slack's markup, and an input's is not.
        task = escape(inputs.text_in(view, _TASK))
        await bot.inbox.put("request", request.key, asdict(replace(request, text=task)))
        await ack()
        await bot.run(_forget, bot, request.key)

    @app.view_closed(HAND_OVER)
    async def close(ack: AsyncAck, view: Json) -> None:
        await ack()
        await bot.run(_forget, bot, view["private_metadata"])


def _request(click: Json) -> Request:
    """A request with no task yet. The message is attached as if forwarded, so it is only data."""
    message, channel = click["message"], click["channel"]["id"]
    forwarded = {part: message.get(part) for part in ("text", "blocks", "attachments", "files")}
    forwarded |= {"is_share": True, "author_id": message.get("user"), "author_name": app_of(message)}
    thread_ts = message.get("thread_ts")
    return Request(
        f"{channel} {click['trigger_id']}",
        "shortcut",
        click["user"]["id"],
        "",
        channel,
        message["ts"],
        thread_ts if thread_ts != message["ts"] else None,
        click.get("response_url"),
        {"attachments": [forwarded]},
    )


async def _window(bot: Bot, request: Request) -> Block:
    await modals.require_lookup(bot, request.user)
    if not await bot.run(bot.service.people.may_start, request.user):
        raise modals.CannotShow(_MAY_NOT_ASK)
    await bot.run(_keep, bot, request)
    [message] = request.extras["attachments"]
    known = await bot.run(bot.service.people.names_of, set(names.people_in(message)))
    words = names.spelt_out(MessageReader(bot.slack.identity.user_id).whole(message), known)
    author = message["author_name"] or (message["author_id"] and blocks.mention(message["author_id"]))
    box = {"type": "plain_text_input", "multiline": True, "max_length": inputs.MAX_LENGTH}
    content = [
        blocks.rich(
            blocks.line(author or "An app", " wrote:"),
            blocks.quote(blocks.shorten(words, _SHOWN) or "(no words)"),
        ),
        inputs.block(_TASK, "What should Sayso do with it?", box, optional=False),
        blocks.context(_WHO_SEES),
    ]
    window = modals.modal(TITLE, content, callback_id=HAND_OVER, metadata=request.key, submit="Hand over")
    return window | {"notify_on_close": True}


def _keep(bot: Bot, request: Request) -> None:
    row = Arrival(kind=_IN_WINDOW, key=request.key, body=json.dumps(asdict(request)), received_at=time.time())
    with bot.db.write() as tx:
        tx.insert_missing(row)


def _kept(bot: Bot, key: str) -> Request | None:
    with bot.db.read() as tx:
        row = tx.first(Arrival, kind=_IN_WINDOW, key=key)
    return Request(**json.loads(row.body)) if row and row.body else None


def _forget(bot: Bot, key: str) -> None:
    with bot.db.write() as tx:
        tx.execute(sa.delete(inbox).filter_by(kind=_IN_WINDOW, key=key))
