"""Splitting CSV, TSV and Markdown into rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from sayso.attachments.tables import SAMPLE_ROWS, Line, Unreadable

_DELIMITERS = "\t;,|"
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\n])"?\n')
_END_OF_FILE = "\x1a"
"""Ctrl-Z, with which DOS programs and `copy` end a file."""
_KEPT_AS_TEXT = re.compile(r'^="([^"]*)"$')
"""Exports write `="007"` so that a spreadsheet shows 007."""
_MARKDOWN_UNDERLINE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_UNESCAPED_BAR = re.compile(r"(?<!\\)\|")


def split(text: str) -> Iterator[Line]:
    text = re.sub(r"\r\r\n|\r\n?", "\n", text.rstrip(f"\r\n{_END_OF_FILE}"))
    if declared := _DECLARED_DELIMITER.match(text):
        return _split_csv(text[declared.end() :], declared[1])
    if _is_markdown(text):
        return _split_markdown(text)
    return _split_csv(text, max(_DELIMITERS, key=lambda each: _fit(text, each)))


def _is_markdown(text: str) -> bool:
    lines = text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    underline = next((at for at, line in enumerate(lines) if _MARKDOWN_UNDERLINE.fullmatch(line)), 0)
    # After a quote that is still open, the table is inside one cell of a CSV file.
    return underline > 0 and "".join(lines[:underline]).count('"') % 2 == 0


def _split_markdown(text: str) -> Iterator[Line]:
    """A Markdown parser would drop a row's surplus cells, which must be refused instead."""
    for number, line in enumerate(text.split("\n"), 1):
        cells = _UNESCAPED_BAR.split(line.strip().removeprefix("|"))
        if len(cells) > 1 and not cells[-1]:
            cells.pop()
        yield number, [cell.replace(r"\|", "|") for cell in cells]


def _split_csv(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [_KEPT_AS_TEXT.sub(r"\1", cell) for cell in cells]
    except csv.Error as error:
        raise Unreadable(f"row {number + 1} is not valid CSV ({error}). Check its quotes") from None


def _fit(text: str, delimiter: str) -> float:
    """The share of the first rows that this delimiter splits alike. `csv.Sniffer` is misled by a title."""
    widths: Counter[int] = Counter()
    try:
        for _, cells in islice(_split_csv(text, delimiter), SAMPLE_ROWS):
            widths[len(cells)] += 1
        rows = widths.total()
    except Unreadable:
        rows = min(text.count("\n") + 1, SAMPLE_ROWS)
    return max((count / rows for width, count in widths.items() if width > 1), default=0)
