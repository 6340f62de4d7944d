import datetime
import io
import os
import sys
import zipfile

import openpyxl
import pytest

from sayso.attachments import reading, tables, workbook
from sayso.attachments.reading import Attached, read_all
from sayso.attachments.tables import Table
from sayso.audit.integrity.evidence import all_runs, first_fault
from sayso.base.scrubbing import Scrubber
from sayso.ledger.retention import erase_older_than
from sayso.store.tables import Attachment, Payload
from sayso_testing.team import script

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
        f"{CSV}\x1a",
        f"{CSV.rstrip()}\x1a\r\n",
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
        f"```csv\n{CSV}```\n",
        f"\n~~~\n{CSV}~~~".replace("\n", "\r\n"),
        "|id|name|note|\n|:--|---|--:|\n| 007 | José Müller | Moved, abroad |\n| 012 | Zoë Brandt | |\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    found = read("leavers.csv", content)
    assert (found.sheets, found.note) == ({"": TABLE}, "")


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("```\nemail\na@example.com\n```", ["email"], [["a@example.com"]]),
        ('id,note\n1,"Run:\n```\nls\n```\n"\n', ["id", "note"], [["1", "Run:\n```\nls\n```"]]),
        ("Leavers\n\nname,team\nAnn,Sales\n", ["name", "team"], [["Ann", "Sales"]]),
        ("Leavers,\nname,team\nAnn,Sales\n", ["name", "team"], [["Ann", "Sales"]]),
        (",email\n0,a@example.com\n", ["", "email"], [["0", "a@example.com"]]),
        (",Leavers\n,id,name\n,1,Ann\n", ["id", "name"], [["1", "Ann"]]),
        ("id,name\n--,Ann\n-,-\n", ["id", "name"], [["--", "Ann"], ["-", "-"]]),
    ],
)
def test_no_row_is_lost_and_none_is_made_up(content, columns, rows):
    assert read("a.csv", content).sheets == {"": Table(columns, rows)}


@pytest.mark.parametrize("text", ["id;preis\n1;5 €\n2;½\n", "p\n½\n", "id,n\n1,ÅÄÖ\n2,😀🎉\n"])
def test_a_file_that_is_valid_utf8_is_never_read_as_anything_else(text):
    found = read("a.csv", text)
    assert (found.encoding, "UTF-8" in found.note) == ("utf_8", False)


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
        ("a.csv", "name\nStone, Al\nBrandt,Zoë\n", "row 1 could be a title, or the heading"),
        ("a.csv", "name\nAnn\nStone, Al\nBrandt, Zoë\n", "row 2 could be a title, or the heading"),
        ("a.csv", "amount\n1,200\n3,400\n", "row 1 could be a title, or the heading"),
        ("a.csv", "ann@example.com\nbob@example.com\n", "row 1 holds an address"),
        ("a.csv", ",jan,feb\n\nAnn,1,2\nBob,3,4\n", "row 1 and row 3 could each be"),
        ("a.csv", "id,name\n1,Ann\n\nid,name,why\n2,Al,x\n3,Bea,y\n", "row 1 and row 4 could each be"),
        ("a.csv", 'id,name\n1,"Ann\n2,Al\n', "row 2 is not valid CSV"),
        ("a.csv", f"Here it is:\n```csv\n{CSV}```\nAnything else?", "row 2 is a Markdown fence"),
        ("a.csv", f"```\n{CSV}```\n```\n{CSV}```\n", "row 5 is a Markdown fence"),
        ("a.csv", "Leavers\n\nleaver\nAnn\n", "could be a title or its heading"),
        ("a.csv", "имя;город\nИван;Москва\nОльга;Казань\n".encode("cp1251"), "CSV UTF-8"),
        ("a.csv", "a,b\n" + "1,2\n" * tables.MAX_CELLS, "more than 200,000 cells"),
        ("a.csv", bytes(reading.MAX_FILE_BYTES + 1), "larger than 5 MB"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "damaged"),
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
    for row in (["Leavers"], [], ["id", "days", "share", "last day", "paid", "team", "hours", "mail"]):
        book.active.append(row)
    book.active.append([7, 3.0, 0.1 + 0.2, datetime.date(2026, 12, 31), True, "#N/A"])
    book.active["G4"], book.active["H4"] = datetime.timedelta(hours=37.5), "ann@example.com_x000D_"
    book.active["A4"].number_format = "000"
    book.create_sheet("Empty")
    hidden = book.create_sheet("Hidden")
    hidden["A1"], hidden.sheet_state = "x", "hidden"
    [table] = read("leavers.xlsx", saved(book)).sheets.values()
    assert table.columns[0] == "id"
    assert table.rows == [["007", "3", "0.3", "2026-12-31", "TRUE", "#N/A", "37:30:00", "ann@example.com"]]


def test_a_small_workbook_that_is_vast_inside_is_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(workbook.MAX_UNPACKED_BYTES + 1))
    assert "unpacks to more than 50 MB" in read("a.xlsx", file.getvalue()).note
    book = openpyxl.Workbook()
    for row in range(1, 15):
        book.active[f"XFD{row}"] = "far"
    assert "more than 200,000 cells" in read("a.xlsx", saved(book)).note


def test_a_workbook_with_too_much_text_is_refused():
    book, longest = openpyxl.Workbook(), 32_767
    for _ in range(workbook.MAX_CHARACTERS // longest + 1):
        book.active.append(["x" * longest])
    assert "more than 5,000,000 characters" in read("a.xlsx", saved(book)).note


def test_a_workbook_with_too_many_cells_is_refused_before_it_is_parsed():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<c></c>" * (tables.MAX_CELLS + 1))
    assert "more than 200,000 cells" in read("a.xlsx", file.getvalue()).note


@pytest.mark.parametrize("limit", ["CPU_SECONDS", *["MEMORY_BYTES"] * (sys.platform == "linux")])
def test_a_workbook_is_opened_within_limits_on_time_and_memory(limit, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["id"])
    assert not read("a.xlsx", saved(book)).note
    monkeypatch.setattr(f"sayso.attachments.limited.{limit}", 0)
    assert "Sayso cannot read a.xlsx" in read("a.xlsx", saved(book)).note


def test_a_workbook_is_opened_with_the_library_path_and_no_secret(monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" ] && [ ! "$API_KEY" ] && exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("LD_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH") or "/opt/python/lib")
    monkeypatch.setenv("API_KEY", "canary")
    book = openpyxl.Workbook()
    book.active.append(["id"])
    assert not read("a.xlsx", saved(book)).note


def test_files_get_names_of_their_own_up_to_the_limit():
    found = read_all([Attached("a/b.txt", b"hi")] * (reading.MAX_FILES + 1), Scrubber())
    assert [each.name for each in found[:2]] == ["a b.txt", "a b (2).txt"]
    assert [bool(each.note) for each in found] == [False] * reading.MAX_FILES + [True]


def test_a_credential_in_a_text_file_is_never_stored():
    found = read("keys.csv", "name,key\nmail,hunter2hunter2\n", [("MAIL_KEY", "hunter2hunter2")])
    assert "hunter2" not in repr(found)


def test_a_script_reads_the_same_files_on_a_replay_and_retention_erases_them(team, office):
    book = openpyxl.Workbook()
    book.active.append(["id", "name"])
    later = book.create_sheet("Later")
    for row in (["id", "name"], ["1", "Ann"]):
        later.append(row)
    code = """
before = rows("leavers.csv")
call("send_email", {"to": before[0]["id"], "body": {"$handle": "file.note.txt"}})
print(before == rows("leavers.csv"), attachment("note.txt"), rows("book.xlsx", "Later"))
for name in ("book.xlsx", "other.csv", "gone.csv"):
    try:
        rows(name)
    except LookupError as error:
        print(error)
"""
    files = (
        Attached("leavers.csv", CSV.encode("utf-16")),
        Attached("note.txt", b"\xef\xbb\xbfBye"),
        Attached("book.xlsx", saved(book)),
        Attached("gone.csv", problem="it has been deleted"),
    )
    team.start('[limits]\nwarm_wait = "0s"', tools=office.tools)
    run = team.ask(script(code), attachments=files)
    run.parked()
    card = run.card()
    assert card.items[0].arguments == {"to": "007", "body": "Bye"}
    team.approve(card)
    same, which_sheet, which_file, gone = run.printed().splitlines()
    assert same == r"True b'\xef\xbb\xbfBye' [{'id': '1', 'name': 'Ann'}]"
    assert ('["Sheet","Later"]' in which_sheet, '"leavers.csv"' in which_file, "deleted" in gone) == (
        True,
    ) * 3

    assert erase_older_than(team.db, 0) == 1
    with team.db.read() as tx:
        assert not tx.where(Payload, chain=run.id)
        assert "leavers" not in repr((tx.where(Attachment, run_id=run.id), run.events()))
    assert not first_fault(None, run.id, next(all_runs(team.db))[run.id], 0)


def test_a_file_saved_by_a_script_that_then_fails_is_kept_and_marked(team):
    team.start()
    failing = script("save_file('a.csv', 'half'); save_file('b.csv', 'half'); 1 / 0")
    run = team.ask(failing, script("save_file('b.csv', 'whole')"))
    run.ended()
    assert "It saved a.csv, b.csv" in run.calls()[0].envelope["error"]["message"]
    assert team.service.runs.saved_files(run.id) == {"incomplete-a.csv": b"half", "b.csv": b"whole"}
