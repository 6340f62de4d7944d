"""Reading a task's files. It is done once, before the run starts, so that every replay sees the same."""

import codecs
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import PurePosixPath

from charset_normalizer import from_bytes

from sayso.attachments import documents, tables, text_tables, workbook
from sayso.attachments.documents import PICTURED_PAGES, Document
from sayso.attachments.tables import Table, Unreadable
from sayso.base.scrubbing import Scrubber
from sayso.base.wording import count

MAX_FILES = 10
MAX_FILE_BYTES = 5 * 1024**2
MAX_NAME = 120
MAX_PICTURES = 20
TOO_LARGE = f"it is larger than {MAX_FILE_BYTES // 1024**2} MB, which is the limit"
TOO_MANY = f"a task can have at most {MAX_FILES} files"

_GUESSED_ENCODING = "cp1252"
_NOTED_SHEETS = 10
_TEXT_TABLES = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xlsm")
_DOCUMENTS = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp")
_NOT_TEXT = (
    "it is neither text in UTF-8 nor a kind of file that Sayso opens. "
    "Save a spreadsheet as xlsx or CSV UTF-8, a document as PDF, and a picture as PNG or JPEG"
)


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
    document: Document | None = None
    """None unless it is a PDF or a picture."""
    shown: int = 0
    """How many of the document's pictures the model is shown."""
    unseen: str = ""
    """What the model and the person should know of the pages that are not shown."""
    key: str | None = None
    """The same for two files that read the same."""
    same_as: str | None = None
    """The id of the stored attachment that it was found to be. It was not read again, so it has no sheets."""


def read_all(
    files: Iterable[Attached],
    scrubber: Scrubber,
    taken: Iterable[str] = (),
    find_earlier: Callable[[str], Reading | None] = lambda _key: None,
) -> list[Reading]:
    """Read the files in order, under names that differ from each other and from those `taken`."""
    readings: dict[str, Reading] = {}
    for file in files:
        name = _unused(scrubber.text(file.name), [*taken, *readings])
        try:
            if file.problem:
                raise Unreadable(file.problem)
            if len(file.content) > MAX_FILE_BYTES:
                raise Unreadable(TOO_LARGE)
            if sum(each.key is not None for each in readings.values()) >= MAX_FILES:
                raise Unreadable(TOO_MANY)
            key = _key(name, file.content)
            readings[name] = replace(find_earlier(key) or _read(name, file.content, scrubber), key=key)
        except Unreadable as cause:
            readings[name] = Reading(name, note=_cannot_read(name, cause))
    return list(readings.values())


def shown_to_model(readings: Iterable[Reading], *, vision: bool) -> list[Reading]:
    """Decide how many of each file's pictures the model sees, first files first, and explain the rest."""
    room, told = MAX_PICTURES if vision else 0, []
    for reading in readings:
        if document := reading.document:
            shown = min(room, len(document.pictures))
            room -= shown
            reading = replace(reading, shown=shown, unseen=_unseen(reading.name, document, shown, vision))
        told.append(reading)
    return told


def _unseen(name: str, document: Document, shown: int, vision: bool) -> str:
    if shown == document.pages:
        return ""
    if not vision:
        why = "The model cannot see pictures (model.vision is off)"
    elif shown < len(document.pictures):
        why = f"The model is shown at most {MAX_PICTURES} pictures and pages with one message"
    else:
        why = f"The model is shown at most {PICTURED_PAGES} pages of one file"
    seen = f"only the first {shown} of the {document.pages} pages of {name}" if shown else f"none of {name}"
    if document.kind == "picture" or document.scanned_pages == document.pages:
        return f"{why}, so it has seen {seen}. Paste in the text that matters."
    rest = f"the later pages of {name}" if shown else name
    told = f"{why}, so it has only the text of {rest}."
    if document.scanned_pages:
        scans = "any scans among them" if shown else count(document.scanned_pages, "scanned page")
        told += f" That leaves out {scans}."
    return told


def _key(name: str, content: bytes) -> str:
    """It includes Sayso's version, since another release may read the same file differently."""
    return hashlib.sha256(f"{version('sayso')}/{name}/".encode() + content).hexdigest()


def _read(name: str, content: bytes, scrubber: Scrubber) -> Reading:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        if documents.is_document(content):
            return _read_document(name, content, scrubber)
        if suffix in _DOCUMENTS:
            raise Unreadable(f"its name ends in {suffix}, but it is not a PDF or a picture. Save it again")
        if suffix in _WORKBOOKS:
            return _read_workbook(name, content, scrubber)
        return _read_text(name, content, scrubber, is_table=suffix in _TEXT_TABLES)
    except Unreadable as cause:
        # A script can still have its bytes.
        return Reading(name, content, sheets={"": str(cause)}, note=_cannot_read(name, cause))


def _read_document(name: str, content: bytes, scrubber: Scrubber) -> Reading:
    found = documents.read(content)
    document = replace(found, text=scrubber.text(found.text))
    return Reading(name, content, sheets={"": f"it is a {found.kind}, and not a table"}, document=document)


def _read_workbook(name: str, content: bytes, scrubber: Scrubber) -> Reading:
    book: workbook.Book = scrubber.data(workbook.read(content))
    sheets = {title: _table(partial(_table_of_sheet, sheet)) for title, sheet in book["sheets"].items()}
    if not any(isinstance(table, Table) for table in sheets.values()):
        raise Unreadable(next(iter(sheets.values()), "no visible sheet holds anything"))
    notes = [
        note
        for title, table in sheets.items()
        if (
            note := _table_note(
                name if len(sheets) == 1 else f"the sheet {title[:MAX_NAME]!r} of {name}", table
            )
        )
    ]
    if len(notes) > _NOTED_SHEETS:
        notes[_NOTED_SHEETS:] = ["Later sheets also have parts that are left out or assumed."]
    if hidden := book["hidden_sheets"]:
        notes.append(f"Sayso leaves out {count(hidden, 'hidden sheet')} of {name}.")
    return Reading(name, content, sheets=sheets, note=" ".join(notes))


def _table_of_sheet(sheet: workbook.Sheet) -> Table:
    counts = {"hidden row": sheet["hidden_rows"], "hidden column": sheet["hidden_columns"]}
    hidden = " and ".join(count(number, noun) for noun, number in counts.items() if number)
    try:
        table = tables.from_lines(sheet["lines"], sheet["doubts"])
    except Unreadable as cause:
        raise Unreadable(f"without its {hidden}, {cause}" if hidden else cause) from None
    if hidden:
        table.remarks.append(f"Sayso reads only what is visible, and leaves out {hidden}.")
    return table


def _read_text(name: str, content: bytes, scrubber: Scrubber, *, is_table: bool) -> Reading:
    text, encoding = _decode(content)
    if "\0" in text:
        raise Unreadable(_NOT_TEXT)
    if (scrubbed := scrubber.text(text)) != text:
        content = scrubbed.encode(encoding)
    table = _table(partial(tables.from_lines, text_tables.split(scrubbed)))
    notes = [_table_note(name, table)] if is_table else []
    if encoding == _GUESSED_ENCODING:
        notes.append(
            f"{name} is not in UTF-8, so Sayso read it as Western European (Windows-1252). "
            "If its accented letters come out wrong, save it as UTF-8 and send it again."
        )
    return Reading(name, content, encoding, {"": table}, " ".join(filter(None, notes)))


def _table_note(what: str, table: Table | str) -> str:
    if isinstance(table, str):
        return _cannot_read(f"the rows of {what}", table)
    return f"About {what}: {' '.join(table.remarks)}" if table.remarks else ""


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
    """A file name that is free, and safe in a handle. A second report.csv becomes report (2).csv."""
    printable = "".join(each if each.isprintable() else " " for each in name)
    path = PurePosixPath(printable.replace("/", " ").strip())
    stem, suffix = path.stem[:MAX_NAME] or "file", path.suffix[:20]
    name, number = stem + suffix, 1
    while name in taken:
        name = f"{stem} ({(number := number + 1)}){suffix}"
    return name
