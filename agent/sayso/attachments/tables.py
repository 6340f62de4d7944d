"""Finding the table in a CSV file or a sheet. Every value stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

MAX_CELLS = 200_000
TOO_MANY_CELLS = f"it has more than {MAX_CELLS:,} cells, which is the limit"

_DELIMITERS = "\t;,|"
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?\r*\n')
_FENCE = re.compile(r"(```+|~~~+) ?\w*")
_UNDERLINE = re.compile(r":?-+:?")
_SAMPLE_ROWS = 200
_END_OF_FILE = "\x1a"
"""Ctrl-Z, with which DOS programs and `copy` end a file."""
_SIGN_OF_DATA = re.compile(r"[\d@]")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")

Line = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


class Unreadable(Exception):
    """The cause, as a clause that can follow the file's name."""


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]


def from_csv(text: str) -> Table:
    if declared := _DECLARED_DELIMITER.match(text):
        return from_lines(_split(text[declared.end() :], declared[1]))
    return from_lines(_split(text, max(_DELIMITERS, key=lambda each: _fit(text, each))))


def from_lines(lines: Iterable[Line]) -> Table:
    """Leaves out titles above the header, empty rows and columns, and the header's underline and repeats."""
    filled = _unfenced(_filled(lines))
    if not filled:
        raise Unreadable("it is empty")
    _refuse_to_lose_rows(filled, start := _header_at(filled))
    (number, header), *body = filled[start:]
    used = sorted({at for _, cells in [(number, header), *body] for at, cell in enumerate(cells) if cell})
    if len(used) * len(body) > MAX_CELLS:
        raise Unreadable(TOO_MANY_CELLS)

    def pick(cells: list[str]) -> list[str]:
        return [cells[at] if at < len(cells) else "" for at in used]

    columns = pick(header)
    # The first column may go unnamed: many programs put the rows' labels there.
    for at, name in zip(used[1:], columns[1:], strict=True):
        if not name:
            stray = next(each for each, cells in body if any(cells[at : at + 1]))
            raise Unreadable(
                f"row {stray} has a value in column {at + 1}, which has no heading in row {number}. "
                "Give every column a heading, and put quotes round a value that holds the separator"
            )
    if repeated := [name for name, times in Counter(columns).items() if times > 1]:
        raise Unreadable(f"two columns in row {number} are named {repeated[0][:80]!r}. Rename one")
    rows = [row for _, cells in body if (row := pick(cells)) != columns]
    is_underlined = rows and all(map(_UNDERLINE.fullmatch, rows[0]))
    return Table(columns, rows[1:] if is_underlined else rows)


def _split(text: str, delimiter: str) -> Iterator[Line]:
    lines = io.StringIO(text.rstrip(f"\r\n{_END_OF_FILE}").replace("\r\r\n", "\n"), newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise Unreadable(f"row {number + 1} is not valid CSV ({error}). Check its quotes") from None


def _fit(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter splits alike. `csv.Sniffer` is misled by a title."""
    widths: Counter[int] = Counter()
    try:
        for _, cells in islice(_split(text, delimiter), _SAMPLE_ROWS):
            widths[len(cells)] += len(cells) > 1
    except Unreadable:
        pass
    return max(widths.values(), default=0)


def _filled(lines: Iterable[Line]) -> list[Line]:
    filled, count = [], 0
    for number, cells in lines:
        if any(cells := [cell.strip() for cell in cells]):
            filled.append((number, cells))
            if (count := count + len(cells) - cells.count("")) > MAX_CELLS:
                raise Unreadable(TOO_MANY_CELLS)
    return filled


def _unfenced(lines: list[Line]) -> list[Line]:
    """Without a Markdown fence round the whole, as a table has when it is copied from a chat."""
    fences = [number for number, (first, *rest) in lines if _FENCE.fullmatch(first) and not any(rest)]
    if fences and (fences[0], fences[-1]) == (lines[0][0], lines[-1][0]):
        lines, fences = lines[1:-1], fences[1:-1]
    if fences:
        raise Unreadable(f"row {fences[0]} is a Markdown fence. Keep only the table that is inside it")
    return lines


def _header_at(lines: list[Line]) -> int:
    """The place of the first line that is no title."""
    sample = lines[:_SAMPLE_ROWS]
    sizes = [len(cells) - cells.count("") for _, cells in sample]
    gaps = [at for at in range(len(sample) - 1) if sample[at + 1][0] > sample[at][0] + 1]
    split = [len(cells) > 1 for _, cells in sample[sizes.index(max(sizes)) :]]
    if max(sizes) == 1 or 2 * sum(split) <= len(split):  # One column, but for a stray separator.
        if gaps and gaps[0] < 2 and len(gaps) < len(sample) - 1:
            raise Unreadable(
                f"it has one column, and row {sample[gaps[0]][0]} could be a title or its heading. "
                "Put the heading in the first row, with no empty row below it"
            )
        return 0
    usual = max(Counter(size for size in sizes if size > 1).most_common(), key=lambda each: each[::-1])[0]
    first_full = next(at for at, size in enumerate(sizes) if size >= usual)
    # What is narrower than the table, and set apart from it by an empty row, is a block of titles.
    start = max((gap + 1 for gap in gaps if gap < first_full), default=0)
    header = next(at for at in range(start, len(sizes)) if sizes[at] > max(1, usual // 2))
    if usual == 2 and header > start:
        # Above labelled values, as pandas writes one column, the heading is the only cell of its row.
        above, below = sample[header - 1][1], sample[header][1]
        if any(above[1:2]) and all(below[:2]):
            return header - 1
    if header > start and len(sample[header - 1][1]) == 1 and not _is_unlike_its_rows(sample[header:]):
        raise Unreadable(
            f"row {sample[header - 1][0]} could be a title, or the heading of a single column. Put an empty "
            "row below a title, and quotes round a value that holds the separator"
        )
    return header


def _refuse_to_lose_rows(lines: list[Line], start: int) -> None:
    """Raises Unreadable if the header at `start`, or what would be left out above it, looks like a row."""
    number, header = lines[start]
    # A title has one cell, or a label that ends in a colon.
    wide = [(at, cells) for at, cells in lines[:start] if sum(map(bool, cells)) > 1 and cells[0][-1:] != ":"]
    if len(wide) > 1 or (wide and not wide[0][1][0] and len(wide[0][1]) == len(header)):
        raise Unreadable(
            f"row {wide[0][0]} and row {number} could each be the headings. "
            "Keep one table, with no empty row below its headings"
        )
    if any(map(_ADDRESS.fullmatch, header)):
        raise Unreadable(f"row {number} holds an address where a heading should be. Add a row of headings")


def _is_unlike_its_rows(lines: list[Line]) -> bool:
    """Whether a column has a digit or an @ in all of its values, and none in the first line."""
    header, *body = (cells for _, cells in lines)
    for at, name in enumerate(header):
        values = [cells[at] for cells in body if at < len(cells) and cells[at] not in ("", name)]
        if values and all(map(_SIGN_OF_DATA.search, values)) and not _SIGN_OF_DATA.search(name):
            return True
    return False
