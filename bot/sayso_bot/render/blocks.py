"""Block Kit pieces with which other people's text stays text.

Anything from a person, a model or a tool goes through `text`, `code_block`, `plain` or `fallback`.
`section` and `context` take mrkdwn, and are for Sayso's own words.
"""

import re
from datetime import UTC, datetime
from typing import Literal

from sayso.rich_text.elements import (
    MESSAGE_SIZE,
    Block,
    Inline,
    Rendered,
    bullets,
    clip,
    code_block,
    escape,
    fallback,
    line,
    link,
    pages,
    quote,
    revealed,
    rich,
    shorten,
    size,
    split,
    text,
    units,
)
from sayso.rich_text.hidden_characters import visible

__all__ = [
    "MESSAGE_SIZE",
    "Block",
    "Inline",
    "Rendered",
    "bullets",
    "clip",
    "code_block",
    "escape",
    "fallback",
    "line",
    "link",
    "pages",
    "quote",
    "revealed",
    "rich",
    "shorten",
    "size",
    "split",
    "text",
    "units",
]
"""Passed on from the core, so that the bot builds every message from this one module."""

MESSAGE_BLOCKS = 50
DATE_FORMAT = "{date_short_pretty} at {time}"


# Rich text, where markup means nothing: `rich(line("Asked by ", mention(user)), quote(task))`


def mention(id: str) -> Block:
    """A user or a user group. In a new message, it notifies them."""
    if id.startswith("S"):
        return {"type": "usergroup", "usergroup_id": id}
    return {"type": "user", "user_id": id}


def date(at: float) -> Block:
    """In the reader's time zone."""
    return {"type": "date", "timestamp": int(at), "format": DATE_FORMAT, "fallback": _utc(at)}


# Sayso's own words, in mrkdwn: `context(f"Expires {when(at)}")`


def section(words: str, accessory: Block | None = None) -> Block:
    return {"type": "section", "text": mrkdwn(words)} | ({"accessory": accessory} if accessory else {})


def context(*words: str | Block) -> Block:
    """Small, grey print. Other people's words go in as `plain`."""
    return {
        "type": "context",
        "elements": [mrkdwn(each) if isinstance(each, str) else each for each in words],
    }


def mrkdwn(words: str) -> Block:
    return {"type": "mrkdwn", "text": words, "verbatim": True}


def who(id: str) -> str:
    """`mention`, for mrkdwn."""
    return f"<!subteam^{id}>" if id.startswith("S") else f"<@{id}>"


def when(at: float) -> str:
    """`date`, for mrkdwn."""
    return f"<!date^{int(at)}^{DATE_FORMAT}|{_utc(at)}>"


def said(words: str) -> Rendered:
    """A sentence or two as a whole message. They may hold anyone's text; backticks mark code."""
    pieces = (text(piece, code=bool(n % 2)) for n, piece in enumerate(re.split(r"`([^`\n]+)`", words)))
    return Rendered(fallback(words), [rich(line(*pieces))])


def titled(title: str, entries: list[Block]) -> list[Rendered]:
    """A list under a header, in as many messages as it takes."""
    return [Rendered(title, page) for page in pages([header(title), *entries], most=MESSAGE_BLOCKS)]


def _utc(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC"


# Labels and controls


def plain(value: str, most: int = 75) -> Block:
    """A label, cut to Slack's limit for the place where it goes."""
    shown = visible(value)
    if units(shown) > most:
        shown = shown.encode("utf-16-le")[: 2 * (most - 1)].decode("utf-16-le", errors="ignore") + "…"
    return {"type": "plain_text", "text": shown, "emoji": False}


def header(words: str) -> Block:
    return {"type": "header", "text": plain(words, 150)}


def divider() -> Block:
    return {"type": "divider"}


def button(
    label: str, action_id: str, value: str, style: Literal["primary", "danger"] | None = None
) -> Block:
    """`value` is an opaque id, never something to act on as it stands."""
    element = {"type": "button", "text": plain(label), "action_id": action_id, "value": value}
    return element | ({"style": style} if style else {})


def actions(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


# Sizes


def fits(blocks: list[Block], room: int = MESSAGE_SIZE) -> bool:
    return len(blocks) <= MESSAGE_BLOCKS and size(blocks) <= room
