"""Finding the one plain table in a file's rows. What might be read wrongly is refused, by its row."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

MAX_CELLS = 200_000
TOO_MANY_CELLS = f"it has more than {MAX_CELLS:,} cells, which is the limit"
SAMPLE_ROWS = 200

_SAMPLE_COLUMNS = 200
_FENCE = re.compile(r"(```+|~~~+) ?\w*")
_UNDERLINE = re.compile(r":?-+:?")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")
_NO_VALUE = re.compile(r"\W*(n/?a|nan|none|null|tbd|unknown)?\W?", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_PLAIN_NUMBER = re.compile(r"-?\d{1,20}(\.\d{1,20})?")
_ID_HEADING = re.compile(r"(.{1,40}[ _])?id|#|no\.?|row", re.IGNORECASE)
_SURE_HEADING = re.compile(
    r"(\w{1,40}[ _])?(id|\w{0,40}name|e-?mail|login|title|key|status|description|summary)s?"
    r"|nom|prénom|nombre|nome|naam|имя|姓名|名前|氏名",
    re.IGNORECASE,
)
_USUAL_HEADING = re.compile(
    rf"{_SURE_HEADING.pattern}|(user|team|host|person|employee|manager|owner|customer|department|company|role"
    r"|city|country|region|channel|subject|note|comment|category|type|item|product|label|value)s?",
    re.IGNORECASE,
)
"""With words that may also be values, as in `Ada,Manager`."""
_TOTAL = re.compile(
    r"\b((grand |sub-? ?)?total[se]?|totaal|sum|gesamt|(gesamt|zwischen)?summe|итого|合计|合計)\b",
    re.IGNORECASE,
)

Line = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


class Unreadable(Exception):
    """The cause, as a clause that can follow the file's name."""


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    remarks: list[str] = field(default_factory=list, compare=False)
    """Sentences that tell the person and the model what Sayso assumed."""


@dataclass(frozen=True)
class _Row:
    number: int
    cells: list[str]
    follows_gap: bool

    @cached_property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class _Kind(Enum):
    """What a cell looks like. Headings, totals and notes stand out by differing from their column."""

    WORDS = auto()
    ADDRESS = auto()
    NUMBER = auto()
    DATE = auto()
    CODE = auto()


def from_lines(lines: Iterable[Line], doubts: Iterable[tuple[int, str]] = ()) -> Table:
    """Leaves out titles and comments above the headings, empty rows and columns, and repeated headings.

    `doubts` gives, by a row's number, why the table must be refused if that row is part of it.
    """
    rows = _uncommented(_unfenced(_filled(lines)))
    header, *body = rows[_header_at(rows) :]
    if causes := [cause for number, cause in sorted(doubts) if number >= header.number]:
        raise Unreadable(causes[0])
    if body and all(map(_UNDERLINE.fullmatch, body[0].values)):
        del body[0]
    body = [row for row in body if row.values != header.values]
    used = sorted({at for row in [header, *body] for at, cell in enumerate(row.cells) if cell})
    if len(used) * len(body) > MAX_CELLS:
        raise Unreadable(TOO_MANY_CELLS)

    _refuse_shifted_cells(header, body, used)
    _refuse_tables_side_by_side(header, body, used)
    _refuse_doubtful_headings(header, body, used)
    _refuse_other_rows(header, body, used)
    headings, remarks = [header.cell(at) for at in used], []
    if (columns := _numbered(headings)) != headings:
        renamed = next(column for column, heading in zip(columns, headings, strict=True) if column != heading)
        remarks.append(f"Columns that share a heading are numbered, as in {renamed[:80]!r}.")
    return Table(columns, [[row.cell(at) for at in used] for row in body], remarks)


def _filled(lines: Iterable[Line]) -> list[_Row]:
    rows, count, follows_gap = [], 0, False
    for number, cells in lines:
        row = _Row(number, [cell.strip() for cell in cells], follows_gap)
        if not (follows_gap := not row.values):
            rows.append(row)
            if (count := count + len(row.values)) > MAX_CELLS:
                raise Unreadable(TOO_MANY_CELLS)
    return rows


def _unfenced(rows: list[_Row]) -> list[_Row]:
    """Without a Markdown fence round the whole, as a table has when it is copied from a chat."""
    fences = [row for row in rows if _FENCE.fullmatch(row.cells[0]) and len(row.values) == 1]
    if fences and (fences[0], fences[-1]) == (rows[0], rows[-1]):
        rows, fences = rows[1:-1], fences[1:-1]
    if fences:
        raise Unreadable(f"row {fences[0].number} is a Markdown fence. Keep only the table that is inside it")
    return rows


def _uncommented(rows: list[_Row]) -> list[_Row]:
    """Without the `#` lines at the top. One that is as wide as the table, such as `#,name`, is its header."""
    if not rows:
        raise Unreadable("it is empty")
    start = next((at for at, row in enumerate(rows) if not row.cells[0].startswith("#")), len(rows))
    width = len(rows[min(start, len(rows) - 1)].cells)
    start = next(
        (at for at in range(start) if 1 < len(rows[at].values) <= len(rows[at].cells) == width), start
    )
    if start == len(rows):
        raise Unreadable("every row starts with #, as a comment does. Add a row of headings")
    return rows[start:]


def _header_at(rows: list[_Row]) -> int:
    """The place of the first row that is no title."""
    sample = rows[:SAMPLE_ROWS]
    sizes = [len(row.values) for row in sample]
    split = [len(row.cells) > 1 for row in sample[sizes.index(max(sizes)) :]]
    if max(sizes) == 1 or 2 * sum(split) <= len(split):  # One column, but for a stray separator.
        return _lone_header_at(sample)
    usual = max(Counter(size for size in sizes if size > 1).most_common(), key=lambda each: each[::-1])[0]
    first_full = next(at for at, size in enumerate(sizes) if size >= usual)
    # What is narrower than the table, and set apart from it by an empty row, is a block of titles.
    start = max((at for at in range(first_full + 1) if sample[at].follows_gap), default=0)
    at = next(at for at in range(start, len(sizes)) if sizes[at] > max(1, usual // 2))
    header, above = sample[at], sample[at - 1]
    # Above labelled values, as pandas writes one column, the heading is the only cell of its row.
    if at > start and usual == 2 and above.cell(1) and all(header.cells[:2]):
        return at - 1
    if at > start and len(above.cells) == 1 and not _heads_data(header, sample[at + 1 :]):
        raise Unreadable(
            f"row {above.number} could be a title, or the heading of a single column. Put an empty "
            "row below a title, and quotes round a value that holds the separator"
        )
    # A title has one cell, or a label that ends in a colon.
    wide = [row for row in sample[:at] if len(row.values) > 1 and not row.cells[0].endswith(":")]
    if len(wide) > 1 or (wide and not wide[0].cells[0] and len(wide[0].cells) == len(header.cells)):
        raise _two_headers(wide[0], header)
    return at


def _lone_header_at(sample: list[_Row]) -> int:
    """In one column, a title and a heading look alike. Only what stands below them tells them apart."""
    gaps = [at for at in range(1, len(sample)) if sample[at].follows_gap]
    if not gaps or gaps[0] > 2 or len(gaps) == len(sample) - 1:
        return 0
    first, below = sample[0], sample[gaps[0]]
    if _USUAL_HEADING.fullmatch(below.values[0]) and not _USUAL_HEADING.fullmatch(first.values[0]):
        return gaps[0]
    if gaps[0] == 2 or _USUAL_HEADING.fullmatch(first.values[0]) or _heads_data(first, sample[1:]):
        return 0
    raise Unreadable(
        f"it has one column, and row {first.number} could be a title or its heading. "
        "Put the heading in the first row, with no empty row below it"
    )


def _refuse_shifted_cells(header: _Row, body: list[_Row], used: list[int]) -> None:
    """A separator inside a value that has no quotes moves the rest of its row to the right."""
    advice = "Give every column a heading, and put quotes round a value that holds the separator"
    # The first column may go unnamed: many programs put the rows' labels there.
    for at in used[1:]:
        if not header.cell(at):
            stray = next(row for row in body if row.cell(at))
            raise Unreadable(
                f"row {stray.number} has a value in column {at + 1}, "
                f"which has no heading in row {header.number}. {advice}"
            )
    # Some programs end every row with a separator, and some people leave off a row's empty cells.
    lengths = {len(row.cells) for row in body}
    is_habit = len(body) > 1 and len(lengths) == 1
    shortest = min([len(header.cells), *lengths])
    for row in body:
        if len(row.cells) > len(header.cells) and not is_habit:
            raise Unreadable(
                f"row {row.number} has more cells than row {header.number} has headings. {advice}"
            )
        if len(row.cells) > shortest and any(map(_could_be_one_number, pairwise(row.cells))):
            raise Unreadable(
                f"its rows differ in length, and row {row.number} may hold a number that a separator splits. "
                "Give each row one cell for each heading, and put quotes round such a number"
            )


def _could_be_one_number(pair: tuple[str, str]) -> bool:
    return bool(re.fullmatch(r"\W?[1-9]\d{0,2},(\d{3}(\.\d+)?|\d\d)", ",".join(pair)))


def _refuse_tables_side_by_side(header: _Row, body: list[_Row], used: list[int]) -> None:
    """An empty column parts two tables if they share a heading, or if one of them ends before the other."""
    gap = next((at + 1 for at, after in pairwise(used[1:-1]) if after > at + 1), None)
    if gap is None or not body:
        return
    last = body[-1].cells
    if set(header.cells[:gap]) & set(header.cells[gap:]) - {""} or not (any(last[:gap]) and any(last[gap:])):
        raise Unreadable(f"row {header.number} has the headings of two tables, side by side. Keep one table")


def _refuse_doubtful_headings(header: _Row, body: list[_Row], used: list[int]) -> None:
    """A first row that is wrongly taken for the headings would be lost, so something must set it apart."""
    like_headings, like_values = [], []
    usual = [name for name in header.values if _USUAL_HEADING.fullmatch(name)]
    known = {name for name in usual if _SURE_HEADING.fullmatch(name) or len(usual) > 1 or len(used) == 1}
    for at, kind in _column_kinds(body, used).items():
        name = header.cell(at)
        own = _kind(name)
        is_figure = own in (_Kind.NUMBER, _Kind.DATE) and kind is None
        if own and (is_figure or own == kind != _Kind.WORDS or any(row.cell(at) == name for row in body)):
            like_values.append(name)
        elif not name or name in known or (own and kind not in (own, _Kind.WORDS, None)):
            like_headings.append(name)
    if all(map(_YEAR.fullmatch, like_values)) and (like_headings or len(like_values) > 1):
        like_headings, like_values = like_headings + like_values, []
    if any(map(_ADDRESS.fullmatch, header.cells)):
        raise Unreadable(
            f"row {header.number} holds an address where a heading should be. Add a row of headings"
        )
    if like_values and len(like_values) >= len(like_headings):
        raise Unreadable(
            f"row {header.number} holds {like_values[0][:80]!r} where a heading should be. "
            "Add a row of headings, in words"
        )
    if len(body) > 2 and all(_kind(cell) == _Kind.WORDS for cell in body[0].values):
        is_title = not any(map(_USUAL_HEADING.fullmatch, header.values)) and _heads_data(body[0], body[1:])
        if is_title or (len(body[0].values) > 1 and all(map(_USUAL_HEADING.fullmatch, body[0].values))):
            raise _two_headers(header, body[0])
    if not like_headings and not _differs_in_case(header, body):
        raise Unreadable(
            f"nothing shows whether row {header.number}, which starts with {header.values[0][:80]!r}, is the "
            "headings or a row. Give the table a row of headings, with a usual one such as Name or ID"
        )


def _differs_in_case(header: _Row, body: list[_Row]) -> bool:
    """Whether the header, and no other row, is all in small letters or all in capitals."""
    first, *rest = ("".join(row.values) for row in [header, *body[:SAMPLE_ROWS]])
    return any(is_in(first) and not any(map(is_in, rest)) for is_in in (str.islower, str.isupper))


def _refuse_other_rows(header: _Row, body: list[_Row], used: list[int]) -> None:
    """A total, a note or a second table would be acted on as if it were one more row."""
    advice = "Keep only the table's own rows"
    first_gap = next((at for at in range(1, len(body)) if body[at].follows_gap), len(body))
    kinds = _column_kinds(body[:first_gap], used)
    are_lone_cells_rare = len(used) > 1 and 2 * sum(len(row.values) > 1 for row in body) >= len(body)
    for at, row in enumerate(body):
        if _is_labelled_total(row):
            raise Unreadable(f"row {row.number} looks like a total. {advice}")
        if row is body[-1] and _adds_up(header, row, body[:at], used):
            raise Unreadable(f"row {row.number} looks like a total. Delete it, or move it up if it is none")
        filled = [(_kind(row.cell(column)), kinds[column]) for column in used if _kind(row.cell(column))]
        misfits = sum(
            kind is not None and (own == _Kind.WORDS) != (kind == _Kind.WORDS) for own, kind in filled
        )
        is_cut_short = len(row.cells) <= used[-1]
        stands_apart = row.follows_gap and at > 0
        if len(row.values) == 1 and (are_lone_cells_rare or row.cells[0].startswith("# ")):
            is_bare_id = " " not in row.values[0] and all(own == kind != _Kind.WORDS for own, kind in filled)
            is_odd = not is_bare_id and bool(misfits or is_cut_short or stands_apart or len(used) != 2)
        else:
            is_odd = bool(misfits) and (is_cut_short or stands_apart)
        is_second_header = stands_apart and all(map(_USUAL_HEADING.fullmatch, row.values))
        is_second_underline = all("---" in cell and _UNDERLINE.fullmatch(cell) for cell in row.values)
        is_units = at == 0 and _holds_units(row, kinds)
        if is_odd or is_second_header or is_second_underline or is_units:
            raise Unreadable(
                f"row {row.number} does not fit the headings in row {header.number}, "
                f"so it could be a note or part of another table. {advice}"
            )


def _holds_units(row: _Row, kinds: dict[int, _Kind | None]) -> bool:
    """Whether the row names nothing, and has a sign or a word, such as $ or kg, above a column of numbers."""
    above_numbers = [row.cell(at) for at, kind in kinds.items() if kind == _Kind.NUMBER and row.cell(at)]
    return not row.cell(min(kinds)) and bool(above_numbers) and _Kind.NUMBER not in map(_kind, above_numbers)


def _is_labelled_total(row: _Row) -> bool:
    label, *rest = row.values
    return bool(_TOTAL.fullmatch(label.strip("*_: "))) and _Kind.NUMBER in map(_kind, rest)


def _adds_up(header: _Row, last: _Row, above: list[_Row], used: list[int]) -> bool:
    """Whether the row holds a column's sum, and nothing shows that it is an ordinary row."""
    speaks_of_total = any(map(_TOTAL.search, last.cells))
    is_sparse = any(not last.cell(at) and all(row.cell(at) for row in above) for at in used)
    for at in used:
        cells = [re.sub(r"[\s,$€£]", "", row.cell(at)) or "0" for row in [*above, last]]
        if not all(map(_PLAIN_NUMBER.fullmatch, cells)):
            continue
        *parts, total = map(Decimal, cells)
        if len(parts) < 2 or not total or sum(parts) != total:
            continue
        numbers_the_rows = _ID_HEADING.fullmatch(header.cell(at)) or (at == used[0] and parts == [1, 2])
        if numbers_the_rows and not speaks_of_total:
            continue
        # 100, 200, 300 and 50, 50, 100 are common in ordinary rows, so the other columns decide.
        sizes = sorted(abs(part) for part in parts if part)
        may_be_chance = len(sizes) == 1 or (len(sizes) == 2 and sizes[1] in (sizes[0], 2 * sizes[0]))
        if not may_be_chance or speaks_of_total or is_sparse or not _has_details(last, above, used):
            return True
    return False


def _has_details(last: _Row, above: list[_Row], used: list[int]) -> bool:
    """Whether the row has more text than a total's label, of the kinds that the rows above have."""
    details = {
        last.cell(at)
        for at, kind in _column_kinds(above, used).items()
        if kind not in (None, _Kind.NUMBER)
        and _kind(last.cell(at)) == kind
        # A total may repeat what every row says, such as the currency.
        and any(row.cell(at) != last.cell(at) for row in above)
    }
    return len(details) > 1


def _numbered(headings: list[str]) -> list[str]:
    """A second `Labels` becomes `Labels (2)`."""
    taken, columns = set(headings), []
    seen: Counter[str] = Counter()
    for heading in headings:
        seen[heading] += 1
        column = heading
        while seen[heading] > 1 and (column := f"{heading} ({seen[heading]})") in taken:
            seen[heading] += 1
        columns.append(column)
    return columns


def _two_headers(first: _Row, second: _Row) -> Unreadable:
    return Unreadable(
        f"row {first.number} and row {second.number} could each be the headings. "
        "Keep one table, with one row of headings and no empty row below it"
    )


def _heads_data(header: _Row, body: list[_Row]) -> bool:
    """Whether a cell of the row is in words, above a column that has only numbers, addresses or the like."""
    for at, name in enumerate(header.cells[:_SAMPLE_COLUMNS]):
        below = {_kind(row.cell(at)) for row in body[:SAMPLE_ROWS] if row.cell(at) != name} - {None}
        if _kind(name) == _Kind.WORDS and below and _Kind.WORDS not in below:
            return True
    return False


def _column_kinds(rows: list[_Row], used: list[int]) -> dict[int, _Kind | None]:
    """For each column, the kind of more than half of its first values, if there is one."""
    kinds = {}
    for at in used:
        counts = Counter(filter(None, (_kind(row.cell(at)) for row in rows[:SAMPLE_ROWS])))
        kinds[at] = next((kind for kind, count in counts.items() if 2 * count > counts.total()), None)
    return kinds


def _kind(cell: str) -> _Kind | None:
    start = cell[:80]
    if _NO_VALUE.fullmatch(start):
        return None
    if _ADDRESS.fullmatch(start):
        return _Kind.ADDRESS
    if not re.search(r"\d", start):
        return _Kind.WORDS
    if any(map(str.isalpha, start)):
        return _Kind.CODE
    return _Kind.DATE if re.search(r"\d[-/:]\d", start) else _Kind.NUMBER
