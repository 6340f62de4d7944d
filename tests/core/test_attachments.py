import datetime
import io
import zipfile

import openpyxl
import pytest

from sayso.attachments import reading, tables, workbook
from sayso.attachments.reading import Attached, read_all
from sayso.attachments.tables import Table
from sayso.scrubbing import Scrubber

CSV = 'id,name,note\n007,José Müller,"Moved, abroad"\n012,Zoë Brandt,\n'
TABLE = Table(["id", "name", "note"], [["007", "José Müller", "Moved, abroad"], ["012", "Zoë Brandt", ""]])


def read(name, content, secrets=()):
    content = content.encode() if isinstance(content, str) else content
    return read_all([Attached(name, content)], Scrubber(secrets))[0]


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "id;name;note\n007;José Müller;Moved, abroad\n012;Zoë Brandt;\n",
        "sep=;\nid;name;note\n007;José Müller;Moved, abroad\n012;Zoë Brandt;\n",
        "id\tname\tnote\r\n007\tJosé Müller\tMoved, abroad\r\n012\tZoë Brandt\t\r\n".encode("utf-16"),
        CSV.replace("\n", "\n\n,,\n"),
        f"Leavers\n{CSV}",
        f"Leavers,,\nExported:,2026-12-01,\n,,\n{CSV}",
        CSV.replace("\n", ",,\n"),
        CSV.replace("012", "id,name,note\n012"),
        CSV.replace("id,name", "id , name"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    found = read("leavers.csv", content)
    assert (found.sheets, found.note) == ({"": TABLE}, "")


def test_excels_own_encoding_is_read_and_the_guess_is_told():
    found = read("leavers.csv", CSV.encode("cp1252"))
    assert found.sheets == {"": TABLE}
    assert "Windows-1252" in found.note


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "it is empty"),
        ("a.csv", "id,name\n1,Ann\n2,Stone, Al\n3,Bea\n", "row 3 has a value in column 3"),
        ("a.csv", "id,name,\n1,Ann,x\n2,Al,y\n", "no heading in row 1"),
        ("a.csv", "email\na@example.com\nStone, Al\nb@example.com\n", "row 3 has a value in column 2"),
        ("a.csv", "id,id\n1,2\n", "two columns in row 1 are named 'id'"),
        ("a.csv", 'id,name\n1,"Ann\n2,Al\n', "row 2 is not valid CSV"),
        ("a.csv", "Leavers\n\nemail\na@example.com\n", "could be a title or its heading"),
        ("a.csv", "имя;город\nИван;Москва\nОльга;Казань\n".encode("cp1251"), "CSV UTF-8"),
        ("a.csv", "a,b\n" + "1,2\n" * tables.MAX_CELLS, "more than 200,000 cells"),
        ("a.csv", bytes(reading.MAX_FILE_BYTES + 1), "larger than 5 MB"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "neither text"),
        ("a.xlsx", CSV, "not a workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_with_its_cause(name, content, cause):
    found = read(name, content)
    assert name in found.note
    assert cause in found.note
    assert not any(isinstance(sheet, Table) for sheet in found.sheets.values())


def test_a_workbook_gives_the_text_of_its_visible_sheets():
    book = openpyxl.Workbook()
    for row in (["Leavers"], [], ["id", "days", "share", "last day", "paid", "team"]):
        book.active.append(row)
    book.active.append([7, 3.0, 0.1 + 0.2, datetime.date(2026, 12, 31), True, "#N/A"])
    book.active["A4"].number_format = "000"
    book.create_sheet("Empty")
    hidden = book.create_sheet("Hidden")
    hidden["A1"], hidden.sheet_state = "x", "hidden"
    [table] = read("leavers.xlsx", saved(book)).sheets.values()
    assert table.columns[0] == "id"
    assert table.rows == [["007", "3", "0.3", "2026-12-31", "TRUE", "#N/A"]]


def test_a_small_workbook_that_is_vast_inside_is_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(workbook.MAX_UNPACKED_BYTES + 1))
    assert "unpacks to more than 50 MB" in read("a.xlsx", file.getvalue()).note
    book = openpyxl.Workbook()
    for row in range(1, 15):
        book.active[f"XFD{row}"] = "far"
    assert "more than 200,000 cells" in read("a.xlsx", saved(book)).note


def test_files_get_names_of_their_own_up_to_the_limit():
    found = read_all([Attached("a/b.txt", b"hi")] * (reading.MAX_FILES + 1), Scrubber())
    assert [each.name for each in found[:2]] == ["a b.txt", "a b (2).txt"]
    assert [bool(each.note) for each in found] == [False] * reading.MAX_FILES + [True]


def test_a_credential_in_a_text_file_is_never_stored():
    found = read("keys.csv", "name,key\nmail,hunter2hunter2\n", [("MAIL_KEY", "hunter2hunter2")])
    assert "hunter2" not in repr(found)
