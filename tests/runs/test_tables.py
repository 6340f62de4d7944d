"""A table is read as the person sees it, or refused by its row."""

import io
import zipfile

import openpyxl
import pytest

from sayso.attachments.reading import Attached, read_all
from sayso.attachments.tables import Table
from sayso.base.scrubbing import Scrubber
from sayso_testing.team import script

PAY = "name,amount\nAda,100\nBob,250\n"
LEAVERS = [["name", "status"], ["Ada", "leaving"], ["Bob", "staying"], ["Cy", "staying"], ["Di", "leaving"]]


def read(content):
    file = Attached("a.csv", content.encode()) if isinstance(content, str) else Attached("a.xlsx", content)
    return read_all([file], Scrubber())[0]


def cells(content):
    [table] = read(content).sheets.values()
    assert isinstance(table, Table), table
    return [table.columns, *table.rows]


def refusal(content):
    found = read(content)
    assert not any(isinstance(sheet, Table) for sheet in found.sheets.values())
    return found.note


def book_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book, changes=None):
    """`changes` replaces text in the XML, to write what other programs write."""
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        parts = {name: source.read(name).decode() for name in source.namelist()}
        for old, new in (changes or {}).items():
            assert any(old in part for part in parts.values()), old
            parts = {name: part.replace(old, new) for name, part in parts.items()}
        for name, part in parts.items():
            target.writestr(name, part)
    return changed.getvalue()


def filtered():
    book = book_of(LEAVERS)
    book.active.auto_filter.ref = "A1:B5"
    book.active.row_dimensions[3].hidden = book.active.row_dimensions[4].hidden = True
    return book


@pytest.mark.parametrize("hidden", ['hidden="1"', 'hidden="true"', 'ht="0"'])
def test_a_filtered_sheet_gives_its_visible_rows(hidden):
    assert cells(saved(filtered(), {'hidden="1"': hidden})) == [LEAVERS[0], LEAVERS[1], LEAVERS[4]]


def test_hidden_columns_are_left_out():
    book = book_of([["name", "salary", "bonus", "team"], ["Ada", 900, 9, "Sales"]])
    book.active.column_dimensions.group("B", "C", hidden=True)
    assert cells(saved(book)) == [["name", "team"], ["Ada", "Sales"]]
    assert "leaves out 2 hidden columns" in read(saved(book)).note


def test_a_hidden_sheet_is_counted_without_its_name():
    book = book_of(LEAVERS)
    book.create_sheet("Salaries").sheet_state = "veryHidden"
    assert read(saved(book)).note == "Sayso leaves out 1 hidden sheet of a.xlsx."


def test_a_sheet_that_is_refused_is_named_beside_one_that_is_read():
    book = book_of(LEAVERS)
    book.create_sheet("Pay").append(["ada@example.com"])
    assert "cannot read the rows of the sheet 'Pay' of a.xlsx: row 1" in read(saved(book)).note


def test_a_run_on_a_filtered_sheet_tells_the_model_of_the_hidden_rows(team):
    team.start()
    code = "print([row['name'] for row in rows('a.xlsx')])"
    run = team.ask(script(code), attachments=(Attached("a.xlsx", saved(filtered())),))
    run.ended()
    assert run.printed().strip() == "['Ada', 'Di']"
    assert "leaves out 2 hidden rows" in str(team.model.requests[0])


def test_the_note_for_the_person_counts_the_hidden_rows():
    told = "About a.xlsx: Sayso reads only what is visible, and leaves out 2 hidden rows."
    assert read(saved(filtered())).note == told


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{PAY}Total,350\n", "row 4 looks like a total"),
        (f"{PAY}\nGrand total:,$350.00\n", "row 5 looks like a total"),
        (f"{PAY}Subtotal,350\nCy,5\n", "row 4 looks like a total"),
        (f"{PAY}Total for March,350\n", "row 4 looks like a total"),
        (f"{PAY}Altogether,350\n", "row 4 looks like a total"),
        ("amount,name\n100,Ada\n200,Bob\n300,Total\n", "row 4 looks like a total"),
        ("name,amount\nAda,5\nBob,5\nCy,5\nYhteensä,15\n", "row 5 looks like a total"),
        ("Ada,Sales\nBob,Legal\n", "whether row 1, which starts with 'Ada', is the headings"),
        ("Ada,Platform team\nBob,Legal\n", "whether row 1"),
        ("Ada,User\nBob,Admin\n", "whether row 1"),
        ("ada\nbob\n", "whether row 1"),
        (f"{PAY},350\n", "row 4 looks like a total"),
        ("name;betrag\nAda;1,50\nSumme;1,50\n", "row 3 looks like a total"),
        ("|name|amount|\n|-|-|\n|Ada|1|\n|**Total**|**1**|\n", "row 4 looks like a total"),
        ("name,amount,weight\n,$,kg\nAda,1,2\nBob,3,4\n", "row 2 does not fit"),
        (f"{PAY}Exported by Ann\n", "row 4 does not fit"),
        (f"{PAY}\nAmounts are in euros,\n", "row 5 does not fit"),
        (f"{PAY}\nteam,lead\nSales,Cy\n", "row 5 does not fit"),
        ("name,team,amount\nAda,Sales,1\nSupport,,\nBob,Support,2\n", "row 3 does not fit"),
        ("name,team,amount\nAda,Sales,1\nCy,Sales,2\nBob,200\n", "row 4 does not fit"),
        ("name,amount,,team,lead\nAda,1,,Sales,Cy\nBob,2,,,\n", "row 1 has the headings of two tables"),
        ("name,amount,note\nAda,1,200,\nBob,50,\n", "row 2 has more cells"),
        ("name,amount\nAda,1,200,\n", "row 2 has a value in column 3"),
        ("name,amount,note\nAda,1,200,\n", "row 2 has more cells"),
        ("name,amount,note\nAda,1,200,\nBob,2,500,\n", "row 2 may hold a number that a separator splits"),
        ("name,amount,note\nBob,50\nAda,1,200\n", "row 3 may hold a number that a separator splits"),
        ("|name|run|\n|-|-|\n|Ada|ls | wc|\n", "row 3 has a value in column 3"),
        ("Ada,100\nBob,250\n", "row 1 holds '100' where a heading should be"),
        ("Ada,100\n", "row 1 holds '100' where"),
        ("Ada,2026-12-31\nBob,2027-01-15\n", "row 1 holds '2026-12-31' where"),
        ("Ada,Sales\nBob,Support\nCy,Sales\n", "row 1 holds 'Sales' where"),
        ("U01AB\nU02CD\n", "row 1 holds 'U01AB' where"),
        ("Pay, March\nperson,amount\nAda,1\nBob,2\n", "row 1 and row 2 could each be the headings"),
    ],
)
def test_what_is_not_one_plain_table_is_refused_by_row(content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\nAnn,100\nBob,200\nAll,300",
        "name,amount\nAnn,50\nBob,50\nAll,100",
        "name,amount\nAnn,100\nBob,0\nAll,100",
        "name,amount\nAnn,1\nBob,2\nAll,3",
        "amount,name\n100,Ann\n200,Bob\n300,All",
        "name,currency,amount\nAnn,EUR,100\nBob,EUR,200\nAll,EUR,300",
        "name,team,amount\nAnn,Sales,100\nBob,Legal,200\nAll,All,300",
        "name,team,amount\nAnn,Sales,100\nBob,Legal,200\nAll,-,300",
    ],
)
def test_a_last_row_that_could_be_the_sum_of_the_others_is_never_guessed_at(content):
    assert "row 4 looks like a total. Delete it, or move it up if it is none" in refusal(content)


def test_a_total_below_a_sheet_is_refused_by_row():
    book = book_of([["name", "amount"], ["Ada", 100], ["Bob", 250], [], ["Total", 350]])
    assert "row 5 looks like a total" in refusal(saved(book))


def test_a_cell_merged_over_rows_is_refused_by_row():
    book = book_of([["name", "amount"], ["Ada", 100], ["Bob"]])
    book.active.merge_cells("B2:B3")
    assert "row 3 shares a merged cell with row 2" in refusal(saved(book))


def test_a_merged_title_is_left_out():
    book = book_of([["Leavers"], [], *LEAVERS])
    book.active.merge_cells("A1:B2")
    assert cells(saved(book)) == LEAVERS


def test_a_formula_with_no_saved_value_is_refused_by_row():
    assert "row 2 has a formula" in refusal(saved(book_of([["name", "amount"], ["Ada", "=1+1"]])))


@pytest.mark.parametrize(
    "content",
    [
        "name,amount\nAda,100\nCy,300\nBob,200",
        "name,team,amount\nAda,Sales,100\nBob,Legal,200\nCy,Sales,300",
        "name,email,amount\nAda,ada@example.com,50\nBob,bob@example.com,50\nCy,cy@example.com,100",
        "name,user_id\nAda,3\nBob,5\nCy,8",
        "rank,name\n1,Ada\n2,Bob\n3,Cy",
        "name,amount\nAda,100\nTotal Cleaning Ltd,70",
        "name,amount\nAda,n/a\nBob,1\nCy,2",
        "name,note\nAda,late\nBob,",
        "region,2025,2026\nEast,100,200",
        "#,name\n1,Ada\n2,Bob",
        "id,name,note\n1,Ada,late\n2,Bob,early\n3,Cy,",
        "Vorname,Abteilung\nAda,Vertrieb",
        "Employee,Manager\nAda,Bob",
        "SamAccountName,Enabled\nada,True",
        "leaver,successor\nAda,Bob",
        "channel\n#general\n#random",
        "name,address1,zip\nAda,12 High St,10001",
    ],
)
def test_a_plain_table_that_resembles_a_doubtful_one_is_read(content):
    assert cells(content) == [line.split(",") for line in content.splitlines()]


@pytest.mark.parametrize(
    "content",
    [
        "# Leavers\n# Exported by HR\nname\nAda\nBob\n",
        "# Leavers, December\n#\n\nname\nAda\nBob\n",
        "name\n\nAda\nBob\n",
        "name\nAda\n\nBob\n",
        "Leavers\n\nname\nAda\nBob\n",
        "| name |\n|---|\n| Ada |\n| Bob |\n",
    ],
)
def test_one_column_is_read_like_any_table(content):
    assert cells(content) == [["name"], ["Ada"], ["Bob"]]


def test_a_markdown_cell_keeps_its_escaped_bar_and_its_quotes():
    content = '| name | run |\n|---|---|\n| Ada | ls \\| wc |\n| "Bo" b | a, b \\|\n'
    assert cells(content) == [["name", "run"], ["Ada", "ls | wc"], ['"Bo" b', "a, b |"]]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ("#TYPE Selected.ADUser\nid,name\n007,Ada\n", ["007", "Ada"]),
        ('id,name\n="007",Ada\n', ["007", "Ada"]),
        ("id,name\n007,Ada,\n012,Bob,\n", ["007", "Ada"]),
        ("id,name\n007\n012,Bob\n", ["007", ""]),
        ('id,name\n007,"a|b\n-|-\n1|2"\n', ["007", "a|b\n-|-\n1|2"]),
    ],
)
def test_an_ordinary_export_is_read(content, row):
    assert cells(content)[:2] == [["id", "name"], row]


def test_repeated_headings_are_numbered():
    content = "Issue key,Labels,Labels,Labels (2),Labels\nOPS-1,bug,ui,x,\n"
    assert cells(content) == [
        ["Issue key", "Labels", "Labels (3)", "Labels (2)", "Labels (4)"],
        ["OPS-1", "bug", "ui", "x", ""],
    ]


def test_a_strict_workbook_is_read_like_any_other():
    usual, strict = "http://schemas.openxmlformats.org", "http://purl.oclc.org/ooxml"
    changes = {
        f"{usual}/spreadsheetml/2006/main": f"{strict}/spreadsheetml/main",
        f"{usual}/officeDocument/2006/relationships": f"{strict}/officeDocument/relationships",
    }
    assert cells(saved(filtered(), changes)) == [LEAVERS[0], LEAVERS[1], LEAVERS[4]]


def one_cell(stored, number_format):
    """`number_format` is a format's code, or the id of a built-in one."""
    book, changes = book_of([["value"], [12345]]), {"<v>12345</v>": f"<v>{stored}</v>"}
    if isinstance(number_format, int):
        number_format, changes['numFmtId="2"'] = "0.00", f'numFmtId="{number_format}"'
    book.active["A2"].number_format = number_format
    return saved(book, changes)


@pytest.mark.parametrize(
    ("stored", "number_format", "seen"),
    [
        *[("46387", built_in, "2026-12-31") for built_in in (14, 27, 31, 55, 58)],
        ("46387.5", 22, "2026-12-31 12:00:00"),
        ("4.201702835519073E15", "General", "4201702835519073"),
        ("12345678901234567891", "General", "12345678901234567891"),
        ("9.9999999999999992E+22", "General", "1" + "0" * 23),
        ("1.5E-7", "General", "0.00000015"),
        ("1200.505", '"$"#,##0.00', "1200.505"),
        ("0.155", "0%", "15.5%"),
        ("1", "0.0%", "100%"),
        ("15", '0"%"', "15"),
        ("42", '"INV-"0000', "INV-0042"),
        ("21345678", "00000\\-0000", "02134-5678"),
        ("12345", "000", "12345"),
    ],
)
def test_a_cell_is_what_the_person_sees_with_every_digit(stored, number_format, seen):
    assert cells(one_cell(stored, number_format)) == [["value"], [seen]]


def test_a_date_that_cannot_be_read_is_never_given_as_a_number():
    assert "row 2 has a date in a Thai format" in refusal(one_cell("46387", 71))
