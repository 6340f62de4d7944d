"""Which of Slack's events matter, and what is kept of them."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from sayso.store.notices import Kind
from sayso.store.tables import Post
from sayso_bot.bot import Bot
from sayso_bot.intake.reader import beyond_words
from sayso_bot.slack.api import Json
from sayso_bot.slack.markup import mention_of

Origin = Literal["command", "mention", "dm", "reply", "button"]
"""A reply is a message in a thread with no mention. A button's text is the id of the run to cancel."""

_WRITTEN_BY_A_PERSON = (None, "thread_broadcast", "file_share")


@dataclass(frozen=True)
class Request:
    key: str
    origin: Origin
    user: str
    text: str
    channel: str | None
    ts: str | None = None
    thread_ts: str | None = None
    response_url: str | None = None
    extras: Json = field(default_factory=dict)
    """The rest of the message, as Slack sent it."""


def to_arrival(envelope: Json, bot_user: str) -> tuple[str, str, Json] | None:
    """The kind, key and body to put in the inbox."""
    event = envelope["event"]
    if event["type"] == "app_home_opened" and event.get("tab") == "home":
        return "home", envelope["event_id"], {"user": event["user"]}
    if event["type"] not in ("app_mention", "message"):
        return None
    if ts := _deleted_ts(event, bot_user):
        return "deletion", f"{event['channel']} {ts}", {"channel": event["channel"], "ts": ts}
    request = _request(event, bot_user)
    return ("request", request.key, asdict(request)) if request else None


def _deleted_ts(event: Json, bot_user: str) -> str | None:
    before = event.get("previous_message") or {}
    # A deleted message that has replies leaves a tombstone, which arrives as an edit.
    gone = event.get("subtype") == "message_deleted" or event.get("message", {}).get("subtype") == "tombstone"
    return before.get("ts") if gone and before.get("user") == bot_user else None


def _request(event: Json, bot_user: str) -> Request | None:
    by_a_bot = event.get("bot_id") or event.get("user") in (None, bot_user)
    if by_a_bot or event.get("subtype") not in _WRITTEN_BY_A_PERSON or event.get("edited"):
        return None
    text, thread_ts = event.get("text") or "", event.get("thread_ts")
    origin: Origin
    if event.get("channel_type") == "im":
        origin = "dm"
    elif mention_of(bot_user).search(text):
        origin = "mention"
    elif thread_ts:
        origin = "reply"
    else:
        return None
    # One message can arrive as several events, so the key is the message's own.
    channel, ts = event["channel"], event["ts"]
    return Request(
        f"{channel} {ts}", origin, event["user"], text, channel, ts, thread_ts, extras=beyond_words(event)
    )


async def note_deletion(bot: Bot, body: Json) -> None:
    """Someone deleted a message of the bot's. It is posted again if it is still needed."""

    def note() -> None:
        with bot.db.write() as tx:
            found = tx.where(Post, ts=body["ts"], channel=body["channel"])
            needed = [post for post in found if post.kind in (Kind.CARD, Kind.QUESTION, Kind.RUN)]
            for post in needed:
                tx.update(Post, {"id": post.id, "ts": post.ts}, {"deleted": True})
        for post in needed:
            bot.service.runs.announce_again(post.run_id, Kind(post.kind), post.subject)

    await bot.run(note)
