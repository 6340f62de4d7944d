"""The elements of rich text, where markup means nothing, and their sizes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sayso.rich_text.hidden_characters import visible

Block = dict[str, Any]
"""A block, or an element of one."""

MESSAGE_SIZE = 8_000
"""Slack's total for a message's blocks is undocumented, and has been met at about 11,000."""

Inline = Block | str
"""A string stands for `text(string)`."""


@dataclass(frozen=True)
class Rendered:
    """A message. `text` is what notifications and screen readers get."""

    text: str
    blocks: list[Block]
    simpler: "Rendered | None" = None
    """What to send instead if Slack refuses these blocks, by a limit that it does not document."""


def shorten(value: str, most: int) -> str:
    """On one line, with an ellipsis if cut. Never for something that is being approved."""
    flat = " ".join(value.split())
    return clip(flat if len(flat) <= most else flat[: most - 1].rstrip() + "…", 2 * most + 2)


def clip(value: str, room: int) -> str:
    """Cut to a `size`, counting the escapes that can make a text many times longer."""
    while len(value) > 1 and size(visible(value)) > room:
        value = value[: (len(value) - 1) * 3 // 4].rstrip() + "…"
    return value


def text(value: str, *, bold: bool = False, italic: bool = False, code: bool = False) -> Block:
    style = {name: True for name, on in (("bold", bold), ("italic", italic), ("code", code)) if on}
    return {"type": "text", "text": visible(value)} | ({"style": style} if style else {})


def revealed(shown: str) -> Block:
    """`text`, for what has been through `visible` already."""
    return {"type": "text", "text": shown}


def link(url: str, label: str | None = None) -> Block:
    """Give a label only to an address that Sayso made."""
    return {"type": "link", "url": url} | ({"text": label} if label else {})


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
