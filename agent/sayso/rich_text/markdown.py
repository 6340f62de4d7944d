"""A model's Markdown as rich text: nobody is mentioned, nothing is fetched, and links show their address."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode as Node

from sayso.base import cpu
from sayso.rich_text import blocks
from sayso.rich_text.blocks import Block, Rendered
from sayso.rich_text.hidden_characters import visible

MAX_MESSAGES = 5
MAX_CHARACTERS = MAX_MESSAGES * blocks.MESSAGE_SIZE
MAX_SECONDS = 2
"""Processor time after which the text is shown unformatted."""
_PERSON = re.compile(r"(<)?(?<![\w.])@(?P<id>[UW][A-Z0-9]{2,})\b(?(1)(?:\|[^<>]*)?>)")
"""A Slack id, as a model writes it when it means a mention."""

_ROOM = blocks.MESSAGE_SIZE - 200
"""For a message's paragraphs, which leaves some for the block around them."""
_PART_ROOM = _ROOM - 300
_WIDEST_TABLE = 72
_DEEPEST = 40
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
# An address with a user name in it is a disguise, so it stays text.
_ADDRESS = re.compile(
    r"https?://[a-z0-9.:-]{1,255}+(?:[/?#][\w%/?#&=+~.,:;@!$*()-]{0,1500}+)?(?![\w@%])", re.ASCII
)
_DIRECTION_MARKS = "\u200e\u200f\u061c"
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_TIMES = re.compile(r"(?<=[\d)])\*++(?=[($€£]|\.?\d)|(?<=\d)\*(?=[a-zA-Z])")
_IN_A_NAME = re.compile(
    r"(?<!_)__[a-z0-9_]{1,64}?__(?!_)"  # __init__
    r"|_++(?=[^\W_]\w{0,64}\.[a-z])|(?<=[/.])_++(?=\w)|_++(?=\.[a-z]|/)"  # _a_.py, src/_a
    r"|(?<=/)\*(?!\*)|(?<=/)\*\*(?=/)|\*(?=\.[a-z]{1,5}\b)"  # src/*/a, src/**/a, *.py
)
_CELL_BORDER = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Formatted:
    messages: list[Rendered]
    """Each is within Slack's limits. Blank text has none."""
    whole: bool
    """False if they hold only the start of the text."""


@dataclass(frozen=True)
class _Place:
    quoted: bool = False
    depth: int = 0
    """How many lists it is inside."""


class _TooDeep(Exception):
    """The parser drops what is nested past its limit."""


def _checking_time(*_state: object) -> bool:
    cpu.check()
    return False


def _table_or_code(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table stays as it was written if the parser would drop cells, or make up more than it was given."""
    if not (is_table := table(state, start, end, True)) or silent:
        return is_table
    last = next((line for line in range(start, end) if state.isEmpty(line)), end)
    source = state.getLines(start, last, state.blkIndent, False)
    cells = [
        len(_CELL_BORDER.split(line.strip().removeprefix("|").removesuffix("|")))
        for line in source.split("\n")
    ]
    if max(cells) <= cells[1] and cells[1] * len(cells) <= len(source):
        return table(state, start, end, False)
    state.push("code_block", "code", 0).content, state.line = source, last
    return True


def _not_emphasis(state: StateInline, silent: bool) -> bool:
    """Taken for emphasis, the marks would vanish: 12*5*3 would be shown as 1253, and __init__ as init."""
    place = state.src, state.pos, state.posMax
    if marks := _TIMES.match(*place) or _IN_A_NAME.match(*place):
        state.pending += "" if silent else marks[0]
        state.pos = marks.end()
    return bool(marks)


_parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).enable(["table", "strikethrough"])
# Otherwise a definition that nothing refers to would vanish.
_parser.disable("reference")
_parser.block.ruler.at("table", _table_or_code, {"alt": ["paragraph", "reference"]})
_parser.block.ruler.before("table", "time", _checking_time, {"alt": ["paragraph", "blockquote", "list"]})
_parser.inline.ruler.before("text", "time", _checking_time)
_parser.inline.ruler.before("emphasis", "not_emphasis", _not_emphasis)


def people_in(text: str) -> set[str]:
    return {person["id"] for person in itertools.islice(_PERSON.finditer(text, 0, MAX_CHARACTERS), 200)}


def render_markdown(text: str, names: Mapping[str, str] | None = None) -> Formatted:
    """`names` are shown for those people's ids. It can take MAX_SECONDS, so keep it off the event loop."""
    start = text[:MAX_CHARACTERS]
    if start != text:  # Half of a number or an address would mislead.
        start = start[: max(start.rfind("\n"), start.rfind(" "), 0) or None]
    try:
        with cpu.limit(MAX_SECONDS):
            pages = _pages(_parsed(start, names or {}))
    except (cpu.Overrun, _TooDeep):
        pages = _pages([_code(start)])
    return Formatted([*map(_message, pages[:MAX_MESSAGES])], start == text and len(pages) <= MAX_MESSAGES)


def _parsed(text: str, names: Mapping[str, str]) -> Iterator[Block]:
    def named(person: re.Match[str]) -> str:
        return f"@{names[person['id']]}" if person["id"] in names else person[0]

    tokens = _parser.parse(text)
    pieces = [piece for token in tokens for piece in token.children or ()]
    if any(each.level >= _DEEPEST - 2 for each in (*tokens, *pieces)):
        raise _TooDeep
    for piece in pieces:
        if piece.type == "text":
            piece.content = _PERSON.sub(named, piece.content)
    return _parts(Node(tokens).children, _Place())


def _pages(parts: Iterable[Block]) -> list[list[Block]]:
    """The parts, grouped into messages. One more than MAX_MESSAGES shows that some are left out."""
    pieces = (piece for whole in parts if whole["elements"] for piece in _cut(whole))
    return [*itertools.islice(blocks.pages(pieces, _ROOM, gap=40), MAX_MESSAGES + 1)]  # `_join` adds gaps.


def _message(parts: list[Block]) -> Rendered:
    words = _words(parts, "\n")
    text = blocks.fallback(re.sub(f"[{_DIRECTION_MARKS}]", "", words))
    unformatted = Rendered(text, [blocks.rich(blocks.line(blocks.revealed(words)))])
    return Rendered(text, [blocks.rich(*_join(parts))], unformatted)


def _parts(nodes: Iterable[Node], place: _Place) -> Iterator[Block]:
    paragraph = blocks.quote if place.quoted else blocks.line
    for node in nodes:
        cpu.check()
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
                yield _code(node.content.removesuffix("\n"))


def _list(node: Node, place: _Place) -> Iterator[Block]:
    """One list for each item, so that a message can end after any. `_join` puts them together."""
    for item in node.children:
        rest = list(item.children)
        first = list(_inline(rest.pop(0), {})) if rest and rest[0].type == "paragraph" else []
        yield _entry(item, first, place)
        yield from _parts(rest, replace(place, depth=place.depth + 1))


def _entry(item: Node, words: list[Block], place: _Place) -> Block:
    """An item keeps the number that it was written with. Slack counts from 1, and letters nested lists."""
    number = item.info
    shape: Block = {"indent": min(place.depth, 8)} | ({"border": 1} if place.quoted else {})
    if number and not place.depth and not number.startswith("0"):
        shape |= {"style": "ordered", "offset": int(number) - 1}
    elif number:
        words = [blocks.text(f"{number}{item.markup} "), *words]
        if not place.depth:
            return (blocks.quote if place.quoted else blocks.line)(*words)
    return blocks.bullets([blocks.line(*words or [blocks.text(" ")])]) | shape


def _table(node: Node) -> Iterator[Block]:
    """Aligned columns if they are narrow enough not to wrap; otherwise a labelled entry for each row."""
    rows = [[_cell(cell) for cell in row.children] for row in node.walk() if row.type == "tr"]
    texts = [[_words(cell, "").replace("\t", " ") for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    has_breaks = any("\n" in cell for row in texts for cell in row)
    if len(rows) == 1 or (sum(widths) + 2 * len(widths) <= _WIDEST_TABLE and not has_breaks):
        yield from _aligned(texts, widths)
        return
    for row in rows[1:]:
        pieces: list[blocks.Inline] = []
        for label, cell in zip(texts[0], row, strict=True):
            pieces += ["\n", blocks.revealed(label and f"{label}: ") | {"style": {"bold": True}}, *cell]
        yield blocks.bullets([blocks.line(*pieces[1:])])


def _cell(cell: Node) -> list[Block]:
    return [
        each | {"text": _BREAK.sub("\n", each["text"])}
        if "text" in each and "code" not in each.get("style", ())
        else each
        for each in _inline(cell, {})
    ]


def _aligned(texts: list[list[str]], widths: list[int]) -> Iterator[Block]:
    """A code block for each message that the table needs, each with the headings."""

    def line(row: Iterable[str]) -> str:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        return "  ".join(padded).rstrip()

    heading = f"{line(texts[0])}\n{line('─' * width for width in widths)}"
    rows = (blocks.revealed(line(row)) for row in texts[1:])
    around = blocks.size(blocks.revealed("")) - 2  # A row costs only its text and a line break.
    for page in [*blocks.pages(rows, _PART_ROOM - blocks.size(heading) - 200, gap=-around)] or [[]]:
        yield blocks.code_block(blocks.revealed("\n".join([heading, *(row["text"] for row in page)])))


def _width(text: str) -> int:
    shaped = (each for each in text if not unicodedata.combining(each) and each not in _DIRECTION_MARKS)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in shaped)


def _inline(parent: Node, style: dict[str, bool]) -> Iterator[Block]:
    for node in parent.children:
        cpu.check()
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
        if node.type.endswith("break"):
            return " "
        return node.content if node.token else ""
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
    spaced = re.sub("[\u00a0\u2009\u202f\u3000]", " ", text)
    element = _text(spaced, "\t") if "code" in style else _text(spaced.replace("\t", " "), _DIRECTION_MARKS)
    return element | ({"style": style} if style else {})


def _code(text: str) -> Block:
    return blocks.code_block(_text(text, "\t"))


def _text(text: str, kept: str) -> Block:
    """Hidden characters are revealed, except those that are kept."""
    return blocks.revealed(re.sub(f"[^{kept}]+", lambda piece: visible(piece[0]), text))


def _words(parts: Iterable[Block], between: str) -> str:
    return between.join(
        _words(each["elements"], "") if "elements" in each else each.get("text") or each.get("url", "")
        for each in parts
    )


def _cut(part: Block) -> Iterator[Block]:
    """The part, or pieces of it if it is too long for one message."""
    room = _PART_ROOM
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
