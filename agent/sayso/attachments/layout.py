"""What an xlsx file says of how its sheets look, which calamine, the reader of their values, leaves out."""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from functools import reduce
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

_LAST_COLUMN = 16_384
_THAI_DATE = "a date in a Thai format that Sayso cannot read. Give it another format"
_UNSAVED_FORMULA = "a formula whose value was never saved. Open the file in a spreadsheet, and save it again"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"} | {str(id): _THAI_DATE for id in range(71, 82)}

Place = tuple[int, int]
"""A cell's row and column, each counted from 1."""


@dataclass
class Layout:
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    number_formats: dict[Place, str] = field(default_factory=dict)
    long_integers: dict[Place, int] = field(default_factory=dict)
    """Those with more digits than calamine's floats keep."""
    unknown_values: dict[Place, str] = field(default_factory=dict)
    """Cells whose value cannot be read, each with the cause and the remedy."""


class Package:
    """The parts of an xlsx file. Any namespace matches, since strict workbooks have their own."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        book = next(
            (path for _, kind, path in self._links("") if kind == "officeDocument"), "xl/workbook.xml"
        )
        links = self._links(book)
        paths = {id: path for id, _, path in links}
        self._sheets = {
            sheet.attrib["name"]: paths.get(value, "")
            for sheet in self._part(book).iterfind("{*}sheets/{*}sheet")
            for attribute, value in sheet.items()
            if attribute.endswith("}id")
        }
        styles = self._part(next((path for _, kind, path in links if kind == "styles"), "xl/styles.xml"))
        codes = _BUILT_IN_FORMATS | {
            each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")
        }
        self._formats = {
            str(style): codes.get(each.get("numFmtId", ""))
            for style, each in enumerate(styles.iterfind("{*}cellXfs/*"))
        }

    def layout(self, name: str) -> Layout:
        sheet, layout = self._read(self._sheets[name]), Layout()
        for span in sheet.iterfind("{*}cols/{*}col"):
            if _is_hidden(span, "width"):
                last = min(int(span.attrib["max"]), _LAST_COLUMN)
                layout.hidden_columns.update(range(int(span.attrib["min"]), last + 1))
        number = 0
        for row in sheet.iterfind("{*}sheetData/{*}row"):
            # A row or a cell that states no place follows the one before it.
            number, column = int(row.get("r", number + 1)), 0
            if _is_hidden(row, "ht"):
                layout.hidden_rows.add(number)
            for cell in row:
                column = _column(cell.get("r", "")) or column + 1
                self._note(cell, (number, column), layout)
        return layout

    def _note(self, cell: Element, place: Place, layout: Layout) -> None:
        if cell.get("t", "n") != "n":
            return
        children = {child.tag.rpartition("}")[2]: child.text or "" for child in cell}
        if stored := children.get("v"):
            if (number_format := self._formats.get(cell.get("s", "0"))) == _THAI_DATE:
                layout.unknown_values[place] = _THAI_DATE
            elif number_format:
                layout.number_formats[place] = number_format
            if re.fullmatch(r"-?\d{16,300}", stored):
                layout.long_integers[place] = int(stored)
        elif "f" in children:
            layout.unknown_values[place] = _UNSAVED_FORMULA

    def _links(self, path: str) -> list[tuple[str, str, str]]:
        """The id, kind and path of each part that this part refers to."""
        folder, name = posixpath.split(path)
        return [
            (
                link.attrib["Id"],
                posixpath.basename(link.get("Type", "")),
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in self._part(posixpath.join(folder, "_rels", f"{name}.rels"))
        ]

    def _part(self, path: str) -> Element:
        """Empty if the file has no such part."""
        return self._read(path) if path.lower() in self._members else Element("missing")

    def _read(self, path: str) -> Element:
        return ElementTree.fromstring(self._archive.read(self._members[path.lower()]))


def _is_hidden(element: Element, size: str) -> bool:
    return element.get("hidden") in ("1", "true") or float(element.get(size) or 1) == 0


def _column(reference: str) -> int:
    """28 for AB7."""
    letters = reference.upper().rstrip("0123456789")
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, letters, 0)
