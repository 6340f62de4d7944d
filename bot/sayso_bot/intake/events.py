"""Turning the events that matter to Sayso into rows of the inbox. Nothing here calls Slack or the core."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from sayso_bot.intake.message_text import beyond_words, previewed_links
from sayso_bot.replies import ReplyAddress
from sayso_bot.slack.api import Json
from sayso_bot.slack.markup import mention_of

Origin = Literal["command", "mention", "dm", "reply", "button", "shortcut"]
"""A reply is a message in a thread with no mention. A button's text is the id of the run to cancel.
A shortcut's `ts` is that of the message which was handed over."""

_WRITTEN_BY_A_PERSON = (None, "thread_broadcast", "file_share", "me_message")

EDITED = "Sayso does not act on edits, so this one started nothing and changed no run. Send a new message."
THROUGH_AN_APP = (
    "An app posted this for you, and Sayso cannot tell that the words are yours, so it started nothing. "
    "Send the message yourself."
)
NOT_A_MESSAGE = "Sayso takes a task only from a message's own words, so that mention started nothing."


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
    may_lack_files: bool = False

    @property
    def reply_address(self) -> ReplyAddress:
        return ReplyAddress(self.user, self.channel, self.thread_ts, self.response_url)


def to_arrival(envelope: Json, bot_user: str) -> tuple[str, str, Json] | None:
    """The kind, key and body to put in the inbox."""
    event = envelope["event"]
    if event["type"] == "app_home_opened" and event.get("tab") == "home":
        return "home", envelope["event_id"], {"user": event["user"]}
    if event["type"] not in ("app_mention", "message"):
        return None
    if ts := _deleted_ts(event, bot_user):
        return "deletion", f"{event['channel']} {ts}", {"channel": event["channel"], "ts": ts}
    if event.get("subtype") == "message_changed":
        return _change(event, bot_user)
    if event.get("user") in (None, bot_user):
        return None
    if request := _request(event, bot_user):
        return "request", request.key, asdict(request)
    # In a DM, Slack's own lines, such as "pinned a message", come under the person's name too.
    is_remark = event.get("subtype") not in _WRITTEN_BY_A_PERSON and not _mentions(event, bot_user)
    return _unheeded(event, event) if _is_for_sayso(event, event, bot_user) and not is_remark else None


def _change(event: Json, bot_user: str) -> tuple[str, str, Json] | None:
    """A message was edited, or has gained previews."""
    message, before = event["message"], event.get("previous_message") or {}
    if message.get("user") in (None, bot_user):
        return None
    is_for_sayso = _is_for_sayso(event, message, bot_user)
    if message.get("edited") and message.get("text") != before.get("text"):
        return _unheeded(event, message) if is_for_sayso else None
    links = sorted(previewed_links(message) - previewed_links(before))
    if links and (is_for_sayso or message.get("thread_ts")):  # An answer to a question needs no mention.
        key = f"{event['channel']} {message['ts']}"
        return "previews", f"{key} {event['ts']}", _author(event, message) | {"key": key, "links": links}
    return None


def _is_for_sayso(event: Json, message: Json, bot_user: str) -> bool:
    return event["type"] == "app_mention" or event.get("channel_type") == "im" or _mentions(message, bot_user)


def _mentions(message: Json, bot_user: str) -> bool:
    return bool(mention_of(bot_user).search(message.get("text") or ""))


def _author(event: Json, message: Json) -> Json:
    return asdict(ReplyAddress(message["user"], event["channel"], message.get("thread_ts")))


def _unheeded(event: Json, message: Json) -> tuple[str, str, Json]:
    edited = message.get("edited") or {}
    why = THROUGH_AN_APP if message.get("bot_id") else EDITED if edited else NOT_A_MESSAGE
    key = f"{event['channel']} {message['ts']} {edited.get('ts', 'new')}"
    return "unheeded", key, _author(event, message) | {"why": why}


def _deleted_ts(event: Json, bot_user: str) -> str | None:
    before = event.get("previous_message") or {}
    # A deleted message that has replies leaves a tombstone, which arrives as an edit.
    gone = event.get("subtype") == "message_deleted" or event.get("message", {}).get("subtype") == "tombstone"
    return before.get("ts") if gone and before.get("user") == bot_user else None


def _request(event: Json, bot_user: str) -> Request | None:
    if event.get("bot_id") or event.get("subtype") not in _WRITTEN_BY_A_PERSON or event.get("edited"):
        return None
    text, thread_ts = event.get("text") or "", event.get("thread_ts")
    origin: Origin
    if event.get("channel_type") == "im":
        origin = "dm"
    elif _mentions(event, bot_user):
        origin = "mention"
    elif thread_ts:
        origin = "reply"
    else:
        return None
    # One message can arrive as several events, so the key is the message's own.
    channel, ts = event["channel"], event["ts"]
    return Request(
        f"{channel} {ts}",
        origin,
        event["user"],
        text,
        channel,
        ts,
        thread_ts,
        extras=beyond_words(event),
        may_lack_files=event["type"] == "app_mention",
    )
