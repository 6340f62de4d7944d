"""Builders for Slack's Block Kit, which keep other people's text from being read as markup.

Anything from a person, a model or a tool goes through `text`, `code_block`, `plain` or `fallback`.
`section` and `context` take mrkdwn, and are for Sayso's own words.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from sayso.rich_text.hidden_characters import visible

Block = dict[str, Any]
"""A block, or an element of one."""

MESSAGE_BLOCKS = 50
MESSAGE_SIZE = 8_000
"""Slack's total for a message's blocks is undocumented, and has been met at about 11,000."""
DATE_FORMAT = "{date_short_pretty} at {time}"

Inline = Block | str
"""A string stands for `text(string)`."""


@dataclass(frozen=True)
class Rendered:
    """A message. `text` is what notifications and screen readers get."""

    text: str
    blocks: list[Block]
    simpler: "Rendered | None" = None
    """What to send instead if Slack refuses these blocks, by a limit that it does not document."""


# Rich text, where markup means nothing: `rich(line("Asked by ", mention(user)), quote(task))`


def text(value: str, *, bold: bool = False, italic: bool = False, code: bool = False) -> Block:
    style = {name: True for name, on in (("bold", bold), ("italic", italic), ("code", code)) if on}
    return {"type": "text", "text": visible(value)} | ({"style": style} if style else {})


def revealed(shown: str) -> Block:
    """Like `text`, for a string whose hidden characters `visible` has already written out."""
    return {"type": "text", "text": shown}


def link(url: str, label: str | None = None) -> Block:
    """Give a label only to an address that Sayso made."""
    return {"type": "link", "url": url} | ({"text": label} if label else {})


def mention(id: str) -> Block:
    """A user or a user group. In a new message, it notifies them."""
    if id.startswith("S"):
        return {"type": "usergroup", "usergroup_id": id}
    return {"type": "user", "user_id": id}


def date(at: float) -> Block:
    """In the reader's time zone."""
    return {"type": "date", "timestamp": int(at), "format": DATE_FORMAT, "fallback": _utc(at)}


def line(*pieces: Inline) -> Block:
    return {"type": "rich_text_section", "elements": _elements(pieces)}


def quote(*pieces: Inline) -> Block:
    return {"type": "rich_text_quote", "elements": _elements(pieces)}


def code_block(value: Inline) -> Block:
    return {"type": "rich_text_preformatted", "elements": _elements([value])}


def bullets(lines: Iterable[Block]) -> Block:
    """Takes one `line` or more."""
    return {"type": "rich_text_list", "style": "bullet", "elements": list(lines)}


def rich(*parts: Block) -> Block:
    """The block that holds lines, quotes, code blocks and bullets."""
    return {"type": "rich_text", "elements": list(parts)}


def _elements(pieces: Iterable[Inline]) -> list[Block]:
    elements: list[Block] = []
    for piece in pieces:
        element = text(piece) if isinstance(piece, str) else piece
        last = elements[-1] if elements else {}
        if element["type"] == last.get("type") == "text" and element.get("style") == last.get("style"):
            elements[-1] = last | {"text": last["text"] + element["text"]}
        elif element.get("text") != "":  # Slack refuses an empty element.
            elements.append(element)
    return elements


def escape(value: str) -> str:
    """Disarms mentions and links in mrkdwn. Styling cannot be escaped, so prefer `text`."""
    return visible(value).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def fallback(value: str, most: int = 300) -> str:
    """Any text, made short and inert for `Rendered.text`."""
    # The word joiner stops Slack from taking it for an address, and fetching it.
    return escape(shorten(value, most)).replace("://", ":\u2060//")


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
    """`value` comes back with the click. Look it up, and never trust it as permission."""
    element = {"type": "button", "text": plain(label), "action_id": action_id, "value": value}
    return element | ({"style": style} if style else {})


def actions(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


# Sizes


def shorten(value: str, most: int) -> str:
    """On one line, with an ellipsis if cut. Never for something that is being approved."""
    flat = " ".join(value.split())
    return clip(flat if len(flat) <= most else flat[: most - 1].rstrip() + "…", 2 * most + 2)


def clip(value: str, room: int) -> str:
    """Cut to a `size`, counting the escapes that can make a text many times longer."""
    while len(value) > 1 and size(visible(value)) > room:
        value = value[: (len(value) - 1) * 3 // 4].rstrip() + "…"
    return value


def fits(blocks: list[Block], room: int = MESSAGE_SIZE) -> bool:
    return len(blocks) <= MESSAGE_BLOCKS and size(blocks) <= room


def units(value: str) -> int:
    """Length in UTF-16 units, the stricter of the two ways in which Slack may count."""
    return len(value.encode("utf-16-le", errors="surrogatepass")) // 2


def size(value: Any) -> int:
    """Of blocks, or any part of them, once serialised."""
    return units(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def pages(
    parts: Iterable[Block], room: int = MESSAGE_SIZE - 600, most: int | None = None, *, gap: int = 1
) -> Iterator[list[Block]]:
    """The parts in order, in as few groups as there is room for, with at `most` so many in each."""
    page: list[Block] = []
    used = 0
    for part in parts:
        needed = size(part) + gap
        if page and (used + needed > room or len(page) == most):
            yield page
            page, used = [], 0
        page.append(part)
        used += needed
    if page:
        yield page


def split(value: str, room: int) -> Iterator[str]:
    """Pieces that add up to the text, each of `size` at most `room`, cut after a line or word if possible."""
    start = 0
    while start < len(value):
        piece = value[start : start + room]
        while (taken := size(piece)) > room and len(piece) > 1:
            piece = piece[: max(1, len(piece) * room // taken)]
        if start + len(piece) < len(value):
            half = len(piece) // 2
            piece = piece[: piece.rfind("\n", half) + 1 or piece.rfind(" ", half) + 1 or None]
        yield piece
        start += len(piece)
