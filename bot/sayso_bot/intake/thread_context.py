"""The thread that a task was asked under."""

from collections import deque

from sayso_bot.bot import Bot
from sayso_bot.intake.markup import as_typed
from sayso_bot.slack.api import Json, SlackRefused

LATEST_REPLIES = 100


async def thread_above(bot: Bot, channel: str, thread_ts: str, ts: str) -> str:
    """The first message and the latest replies, without Sayso's own: the core tells of earlier runs."""
    me = bot.slack.identity.user_id
    first: list[Json] = []
    replies: deque[Json] = deque(maxlen=LATEST_REPLIES)
    try:
        async for message in bot.slack.messages(channel, thread_ts, latest=ts):
            if message.get("user") == me or message["ts"] == ts:
                continue
            if message["ts"] == thread_ts:
                first = [message]  # Every page repeats it.
            else:
                replies.append(message)
    except SlackRefused as refusal:
        return f"(The thread could not be read: {refusal.code}.)"

    messages = [*first, *replies]
    names = await bot.run(bot.service.names_of, {each["user"] for each in messages if "user" in each})

    def transcript() -> str:
        return "\n".join(f"{_author(each, names)}: {as_typed(_words(each), me)}" for each in messages)

    return await bot.run(transcript)


def _author(message: Json, names: dict[str, str]) -> str:
    return names[message["user"]] if "user" in message else message.get("username") or "An app"


def _words(message: Json) -> str:
    """Alerts from other apps often say everything in an attachment."""
    attached = (each.get("text") or each.get("fallback") for each in message.get("attachments") or ())
    return "\n".join(filter(None, (message.get("text"), *attached)))
