"""A model's Markdown as rich text: nobody is mentioned, nothing is fetched, and links show their address."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode as Node

from sayso_bot.render import blocks
from sayso_bot.render.blocks import Block, Rendered

_ROOM = blocks.MESSAGE_SIZE - 200
"""For a message's paragraphs, which leaves some for the block around them."""
_WIDEST_TABLE = 72
_DEEPEST = 40
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
# An address with a user name in it is a disguise, so it stays text.
_ADDRESS = re.compile(
    r"https?://[a-z0-9.:-]{1,255}+(?:[/?#][\w%/?#&=+~.,:;@!$*()-]{0,1500}+)?(?![\w@%])", re.ASCII
)

_parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).enable(["table", "strikethrough"])
# Otherwise a definition that nothing refers to would vanish.
_parser.disable("reference")


@dataclass(frozen=True)
class _Place:
    quoted: bool = False
    depth: int = 0
    """How many lists it is inside."""


def render_markdown(text: str) -> list[Rendered]:
    """One message or more, each within Slack's limits; none for blank text."""
    tokens = _parser.parse(text)
    lines = re.split(r"\r\n?|\n", text)
    for token in tokens:
        if token.type == "table_open" and token.map:
            token.meta["source"] = lines[slice(*token.map)]
    if any(_too_deep(token) for token in tokens):
        parts = [blocks.code_block(text)]
    else:
        parts = list(_parts(Node(tokens).children, _Place()))
    pieces = (piece for whole in parts if whole["elements"] for piece in _cut(whole))
    return [_message(page) for page in blocks.pages(pieces, _ROOM, gap=40)]  # `_join` may add a gap.


def _message(parts: list[Block]) -> Rendered:
    words = _words(parts, "\n")
    text = blocks.fallback(words)
    unformatted = Rendered(text, [blocks.rich(blocks.line(blocks.revealed(words)))])
    return Rendered(text, [blocks.rich(*_join(parts))], unformatted)


def _too_deep(token: Token) -> bool:
    """The parser drops what is nested past its limit."""
    return any(each.level >= _DEEPEST - 2 for each in (token, *(token.children or ())))


def _parts(nodes: Iterable[Node], place: _Place) -> Iterator[Block]:
    paragraph = blocks.quote if place.quoted else blocks.line
    for node in nodes:
        match node.type:
            case "paragraph":
                yield paragraph(*_inline(node, {}))
            case "heading":
                yield paragraph(*_inline(node, {"bold": True}))
            case "blockquote":
                yield from _parts(node.children, replace(place, quoted=True))
            case "bullet_list" | "ordered_list":
                yield from _list(node, place)
            case "table":
                yield from _table(node)
            case "hr":
                yield paragraph("―" * 12)
            case _:
                yield blocks.code_block(node.content.removesuffix("\n").expandtabs(4))


def _list(node: Node, place: _Place) -> Iterator[Block]:
    """One list for each item, so that a message can end after any. `_join` puts them together."""
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        rest = list(item.children)
        first = list(_inline(rest.pop(0), {})) if rest and rest[0].type == "paragraph" else []
        entry = blocks.bullets([blocks.line(*first or [blocks.text(" ")])]) | {"indent": min(place.depth, 8)}
        if node.type == "ordered_list":
            entry |= {"style": "ordered", "offset": max(number - 1, 0)}
        yield entry | ({"border": 1} if place.quoted else {})
        yield from _parts(rest, replace(place, depth=place.depth + 1))


def _table(node: Node) -> Iterator[Block]:
    """Aligned columns if they are narrow enough not to wrap; otherwise a labelled entry for each row."""
    rows = [[list(_inline(cell, {})) for cell in row.children] for row in node.walk() if row.type == "tr"]
    source = node.meta["source"]
    if any(len(re.split(r"(?<!\\)\|", line.strip(" >|"))) > len(rows[0]) for line in source):
        yield blocks.code_block("\n".join(source))  # The parser has dropped the cells that have no heading.
        return
    texts = [[_words(cell, "") for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    if sum(widths) + 2 * len(widths) <= _WIDEST_TABLE or len(rows) == 1:
        texts.insert(1, ["─" * width for width in widths])
        lines = (
            "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
            for row in texts
        )
        yield blocks.code_block(blocks.revealed("\n".join(line.rstrip() for line in lines)))
        return
    for row in rows[1:]:
        pieces: list[blocks.Inline] = []
        for label, cell in zip(texts[0], row, strict=True):
            pieces += ["\n", blocks.revealed(label and f"{label}: ") | {"style": {"bold": True}}, *cell]
        yield blocks.bullets([blocks.line(*pieces[1:])])


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def _inline(parent: Node, style: dict[str, bool]) -> Iterator[Block]:
    for node in parent.children:
        match node.type:
            case "text":
                yield from _with_links(node.content, style)
            case "code_inline":
                yield _styled(node.content, style | {"code": True})
            case "softbreak" | "hardbreak":
                yield _styled("\n", style)
            case "link" | "image":
                address = str(node.attrs.get("href") or node.attrs.get("src") or "")
                label = _label(node)
                if not label or address in (label, f"mailto:{label}"):
                    yield from _with_links(label or address, style)
                else:
                    yield _styled(f"{label} (", style)
                    yield blocks.link(address) if _ADDRESS.fullmatch(address) else _styled(address, style)
                    yield _styled(f" {node.attrs['title']})" if "title" in node.attrs else ")", style)
            case kind:
                yield from _inline(node, style | ({_STYLES[kind]: True} if kind in _STYLES else {}))


def _label(node: Node) -> str:
    """A link's words, with no styling."""
    if not node.children:
        return " " if node.type.endswith("break") else node.content if node.token else ""
    inner = "".join(_label(child) for child in node.children)
    nested = node.type == "image" and node.parent and node.parent.type == "link"
    return f"{inner} {node.attrs['src']}" if nested else inner


def _with_links(text: str, style: dict[str, bool]) -> Iterator[Block]:
    done = 0
    for match in _ADDRESS.finditer(text):
        address = match[0].rstrip(".,:;!?" if "(" in match[0] else ".,:;!?)")
        yield _styled(text[done : match.start()], style)
        yield blocks.link(address)
        done = match.start() + len(address)
    yield _styled(text[done:], style)


def _styled(text: str, style: dict[str, bool]) -> Block:
    # In prose, which nobody approves, a no-break space is only a space.
    element = blocks.text(re.sub("[\t\u00a0\u2009\u202f\u3000]", " ", text))
    return element | ({"style": style} if style else {})


def _words(elements: Iterable[Block], between: str) -> str:
    return between.join(
        _words(each["elements"], "") if "elements" in each else each.get("text") or each.get("url", "")
        for each in elements
    )


def _cut(part: Block) -> Iterator[Block]:
    """The part, or pieces of it if it is too long for one message."""
    room = _ROOM - 300
    if blocks.size(part) <= room:
        yield part
        return
    listed = part["type"] == "rich_text_list"
    runs: list[list[Block]] = [[]]
    used = 0
    for element in part["elements"][0]["elements"] if listed else part["elements"]:
        texts = blocks.split(element["text"], room - 200) if element["type"] == "text" else None
        for piece in [element] if texts is None else (element | {"text": text} for text in texts):
            if used + blocks.size(piece) > room:
                runs.append([])
                used = 0
            runs[-1].append(piece)
            used += blocks.size(piece) + 1
    if listed:
        yield part | {"elements": [blocks.line(*runs.pop(0))]}
    yield from ((blocks.line() if listed else part) | {"elements": run} for run in runs)


def _join(parts: list[Block]) -> list[Block]:
    """Neighbouring paragraphs get a blank line between them, and neighbouring items one list."""
    joined: list[Block] = []
    for part in parts:
        last = joined[-1] if joined else {}
        kind = part["type"] if part["type"] == last.get("type") else None
        if kind in ("rich_text_section", "rich_text_quote"):
            last["elements"] += [blocks.text("\n\n"), *part["elements"]]
        elif kind == "rich_text_list" and _continues(last, part):
            last["elements"] += part["elements"]
        else:
            joined.append(part)
    return joined


def _continues(first: Block, second: Block) -> bool:
    alike = all(first.get(key) == second.get(key) for key in ("style", "indent", "border"))
    return alike and ("offset" not in first or second["offset"] == first["offset"] + len(first["elements"]))
