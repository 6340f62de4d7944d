"""Reading a task's files. It is done once, before the run starts, so that every replay sees the same."""

import codecs
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from charset_normalizer import from_bytes

from sayso.attachments import tables, workbook
from sayso.attachments.tables import Table, Unreadable
from sayso.base.scrubbing import Scrubber

MAX_FILES = 10
MAX_FILE_BYTES = 5 * 1024**2
MAX_NAME = 120
TOO_LARGE = f"it is larger than {MAX_FILE_BYTES // 1024**2} MB, which is the limit"
TOO_MANY = f"a task can have at most {MAX_FILES} files"

_GUESSED_ENCODING = "cp1252"
_TEXT_TABLES = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xlsm")
_NOT_TEXT = "it is neither text in UTF-8 nor an xlsx workbook. Save a spreadsheet as xlsx or as CSV UTF-8"


@dataclass(frozen=True)
class Attached:
    """A file as it came with a task."""

    name: str
    content: bytes = b""
    problem: str = ""
    """Why it could not be fetched, as a clause that can follow its name."""


@dataclass(frozen=True)
class Reading:
    name: str
    content: bytes | None = None
    encoding: str | None = None
    """None unless it is text."""
    sheets: dict[str, Table | str] = field(default_factory=dict)
    """Each one's table, or why it has none. A text file is one sheet, with no name."""
    note: str = ""
    """What the model and the person should know: that it cannot be read, or may have been misread."""


def read_all(files: Iterable[Attached], scrubber: Scrubber, taken: Iterable[str] = ()) -> list[Reading]:
    """In order, under names that differ from each other and from those `taken`."""
    readings: dict[str, Reading] = {}
    for file in files:
        name = _unused(scrubber.text(file.name), [*taken, *readings])
        try:
            if file.problem:
                raise Unreadable(file.problem)
            if len(file.content) > MAX_FILE_BYTES:
                raise Unreadable(TOO_LARGE)
            if sum(each.content is not None for each in readings.values()) >= MAX_FILES:
                raise Unreadable(TOO_MANY)
            readings[name] = _read(name, file.content, scrubber)
        except Unreadable as cause:
            readings[name] = Reading(name, note=_cannot_read(name, cause))
    return list(readings.values())


def _read(name: str, content: bytes, scrubber: Scrubber) -> Reading:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        if suffix in _WORKBOOKS:
            return _read_workbook(name, content, scrubber)
        return _read_text(name, content, scrubber, is_table=suffix in _TEXT_TABLES)
    except Unreadable as cause:
        # A script can still have its bytes.
        return Reading(name, content, sheets={"": str(cause)}, note=_cannot_read(name, cause))


def _read_workbook(name: str, content: bytes, scrubber: Scrubber) -> Reading:
    found = scrubber.data(workbook.read_sheets(content))
    sheets = {title: _table(partial(tables.from_lines, lines)) for title, lines in found.items()}
    if not any(isinstance(sheet, Table) for sheet in sheets.values()):
        raise Unreadable(next(iter(sheets.values()), "it is empty"))
    return Reading(name, content, sheets=sheets)


def _read_text(name: str, content: bytes, scrubber: Scrubber, *, is_table: bool) -> Reading:
    text, encoding = _decode(content)
    if "\0" in text:
        raise Unreadable(_NOT_TEXT)
    if (scrubbed := scrubber.text(text)) != text:
        content = scrubbed.encode(encoding)
    table, note = _table(partial(tables.from_csv, scrubbed)), ""
    if is_table and isinstance(table, str):
        note = _cannot_read(f"the rows of {name}", table)
    elif encoding == _GUESSED_ENCODING:
        note = (
            f"{name} is not in UTF-8, so Sayso read it as Western European (Windows-1252). "
            "If its accented letters come out wrong, save it as UTF-8 and send it again."
        )
    return Reading(name, content, encoding, {"": table}, note)


def _decode(content: bytes) -> tuple[str, str]:
    """The text and its encoding. Anything but Unicode is read as Windows-1252, or refused if garbled."""
    encoding = "utf_16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf_8"
    try:
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}"), encoding
    except UnicodeDecodeError:
        if (guess := from_bytes(content, cp_isolation=[_GUESSED_ENCODING]).best()) is None:
            raise Unreadable(_NOT_TEXT) from None
        return str(guess), guess.encoding


def _table(find: Callable[[], Table]) -> Table | str:
    try:
        return find()
    except Unreadable as cause:
        return str(cause)


def _cannot_read(what: str, cause: object) -> str:
    return f"Sayso cannot read {what}: {cause}."


def _unused(name: str, taken: Iterable[str]) -> str:
    """Fit to be part of a handle. A second report.csv becomes report (2).csv."""
    printable = "".join(each if each.isprintable() else " " for each in name)
    path = PurePosixPath(printable.replace("/", " ").strip())
    stem, suffix = path.stem[:MAX_NAME] or "file", path.suffix[:20]
    name, number = stem + suffix, 1
    while name in taken:
        name = f"{stem} ({(number := number + 1)}){suffix}"
    return name
