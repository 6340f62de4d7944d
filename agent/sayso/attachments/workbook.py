"""Reading an xlsx workbook in a limited process of its own, since a small file can cost a great deal."""

import datetime
import io
import re
import zipfile
from collections.abc import Container
from decimal import Decimal
from typing import Any, TypedDict

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from sayso.attachments import limited
from sayso.attachments.layout import Layout, Package
from sayso.attachments.tables import MAX_CELLS, TOO_MANY_CELLS, Line, Unreadable

MAX_UNPACKED_BYTES = 50 * 1024**2
MAX_CHARACTERS = 5_000_000

_FORMAT_PIECE = re.compile(r'"[^"]*"|[\\_*].|.')
_ID_PIECE = re.compile(r'[-0 ()+/]|"[^"]*"|\\.')
_DAMAGED = "it is not a workbook that can be opened. Save it again as xlsx or CSV"
_TOO_COSTLY = "it takes too much time or memory to open. Save the sheet as CSV"


class Sheet(TypedDict):
    """What a person sees of one sheet."""

    lines: list[Line]
    doubts: list[tuple[int, str]]
    """Rows that cannot be part of a table, each with the reason."""
    hidden_rows: int
    hidden_columns: int


class Book(TypedDict):
    sheets: dict[str, Sheet]
    """The visible sheets that hold anything, by name."""
    hidden_sheets: int


def read(content: bytes) -> Book:
    """Raises Unreadable."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise Unreadable(f"{_DAMAGED}, with no password") from None
    if unpacked > MAX_UNPACKED_BYTES:
        raise Unreadable(f"it unpacks to more than {MAX_UNPACKED_BYTES // 1024**2} MB, which is the limit")
    book: Book = limited.run(__name__, content, too_costly=_TOO_COSTLY)
    return book


def _open(content: bytes) -> Book:
    archive = zipfile.ZipFile(io.BytesIO(content))
    # Counting the cells' closing tags is far quicker than parsing them.
    parts = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    if sum(part.count(b"</c>") for part in parts) > MAX_CELLS:
        raise Unreadable(TOO_MANY_CELLS)

    values, package = CalamineWorkbook.from_filelike(io.BytesIO(content)), Package(archive)
    names = [each.name for each in values.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    hidden = {each.name for each in values.sheets_metadata if each.visible != SheetVisibleEnum.Visible}
    sheets: dict[str, Sheet] = {}
    cells = characters = 0
    for name in (name for name in names if name not in hidden):
        sheet = _as_seen(values.get_sheet_by_name(name), package.layout(name))
        if sheet["lines"] or sheet["doubts"] or sheet["hidden_rows"] or sheet["hidden_columns"]:
            sheets[name] = sheet
        if (cells := cells + sum(len(texts) for _, texts in sheet["lines"])) > MAX_CELLS:
            raise Unreadable(TOO_MANY_CELLS)
        characters += sum(len(text) for _, texts in sheet["lines"] for text in texts)
        if characters > MAX_CHARACTERS:
            raise Unreadable(f"it holds more than {MAX_CHARACTERS:,} characters, which is the limit")
    return Book(sheets=sheets, hidden_sheets=len(hidden))


def _as_seen(sheet: CalamineSheet, layout: Layout) -> Sheet:
    visible: dict[int, dict[int, str]] = {}
    hidden_rows, hidden_columns = set(), set()
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            if value == "":
                continue
            if number in layout.hidden_rows:
                hidden_rows.add(number)
            elif column in layout.hidden_columns:
                hidden_columns.add(column)
            else:
                exact = layout.long_integers.get((number, column), value)
                text = _as_text(exact, layout.number_formats.get((number, column), ""))
                visible.setdefault(number, {})[column] = text
    width = max(map(max, visible.values()), default=0)
    columns = [column for column in range(1, width + 1) if column not in layout.hidden_columns]
    if len(columns) * len(visible) > MAX_CELLS:
        raise Unreadable(TOO_MANY_CELLS)
    lines: list[Line] = []
    for number in range(1, max(visible, default=0) + 1):
        if texts := visible.get(number):
            lines.append((number, [texts.get(column, "") for column in columns]))
        elif number not in layout.hidden_rows and lines and lines[-1][1]:
            lines.append((number, []))  # One stands for any number of empty rows.
    doubts = _doubts(sheet, layout, visible.keys())
    return Sheet(lines=lines, doubts=doubts, hidden_rows=len(hidden_rows), hidden_columns=len(hidden_columns))


def _doubts(sheet: CalamineSheet, layout: Layout, filled: Container[int]) -> list[tuple[int, str]]:
    doubts = {
        row: f"row {row} has {cause}"
        for (row, column), cause in layout.unknown_values.items()
        if row not in layout.hidden_rows and column not in layout.hidden_columns
    }
    # A team that is merged over three rows holds for each of them, but an amount does not.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        below = next((row for row in range(top + 2, bottom + 2) if row in filled), None)
        if below and left + 1 not in layout.hidden_columns:
            doubts[below] = (
                f"row {below} shares a merged cell with row {top + 1}. Give each row its own value"
            )
    return list(doubts.items())


def _as_text(value: Any, number_format: str) -> str:
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format)
        case CellError():
            return value.value
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    """With every digit and no exponent. Of its format, only what changes its meaning is applied."""
    is_whole = value == int(value)
    # A spreadsheet shows 15 digits of a fraction, so that 0.1 + 0.2 is 0.3.
    number = Decimal(repr(value).removesuffix(".0") if is_whole else f"{value:.15g}")
    pieces = _FORMAT_PIECE.findall(number_format.partition(";")[0])
    if "%" in pieces:
        return f"{number.scaleb(2):f}%"
    # An id such as 007 or INV-0042 is often a number, in the format 000 or "INV-"0000.
    if is_whole and value >= 0 and pieces.count("0") > 1 and all(map(_ID_PIECE.fullmatch, pieces)):
        digits = f"{number:f}".zfill(pieces.count("0"))
        surplus = len(digits) - pieces.count("0")
        groups = iter([digits[: surplus + 1], *digits[surplus + 1 :]])
        return "".join(next(groups) if piece == "0" else piece.strip('"\\') for piece in pieces)
    return f"{number:f}"


if __name__ == "__main__":
    limited.serve(_open, damaged=_DAMAGED)
