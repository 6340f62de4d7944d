"""What a list shows determines every call. The readers here know only what the manual says."""

import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_bot.cards.layout import notation
from sayso_bot.cards.layout.calls import Calls
from sayso_bot.cards.layout.messages import render_card
from sayso_bot.cards.review.spreadsheet import as_csv
from sayso_playground.markup import nodes
from sayso_testing.card_views import LINKS, approvable, arguments, pages_of, quick, short, view_of, words_of

PROSE = ["Dear customer, your invoice is late", ". Please pay ", " at once,\nor write to us at ", " Thanks."]
scalars = st.none() | st.booleans() | st.integers(-9, 9999) | st.floats(-9, 9) | short


@st.composite
def lists(draw, nested=False):
    """Calls from one template, with tricks both in what they share and in what differs."""
    frame = [prose + draw(short) for prose in PROSE]
    calls = []
    for _ in range(draw(st.integers(4, 7))):
        to, fills = draw(scalars), [draw(short), draw(short)]
        body = (
            "".join(map("".join, zip(frame, [str(to), *fills, ""], strict=True)))
            + "Yours faithfully, " * 5
            + "Sam"
        )
        call = {"to": to, "body": body}
        calls.append(call | {"more": {"list": [body, draw(scalars)], frame[0]: to}} if nested else call)
    return calls + draw(st.lists(arguments, max_size=2)) if nested else calls


def unescaped(value):
    if isinstance(value, dict):
        return {unescaped(key): unescaped(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(unescaped, value))
    if not isinstance(value, str):
        return value
    return re.sub(r"⟨U\+(\w+)⟩", lambda code: chr(int(code[1], 16)), value.replace("\u200e", ""))


def read_cell(cell, *, in_text=False):
    cell = cell.strip("\u200e")
    is_json = re.fullmatch(r'["\[{].*|true|false|null|-?[\d.]+(e[-+]?\d+)?', cell)
    return json.loads(cell) if is_json and not (in_text and cell[0] != '"') else cell


def read_call(template, headings, cells):
    own = {name: read_cell(cell, in_text="⟦" in name) for name, cell in zip(headings, cells, strict=True)}
    body = re.sub("⟦(.*?)⟧", lambda gap: str(own[gap[0] if gap[0] in own else gap[1]]), template)
    return {"body": body} | {name: value for name, value in own.items() if "⟦" not in name}


def same(one, other):
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


@pytest.mark.slow
def test_every_call_can_be_read_back_from_the_words_on_its_card():
    read = []

    @settings(quick, max_examples=120)
    @given(lists())
    def check(calls):
        view = view_of(*calls)
        listed = Calls.on(view)
        (group, *others), card = listed.groups, render_card(view, LINKS).blocks
        quotes = [words_of(node) for node in nodes(card) if node.get("type") == "rich_text_quote"]
        if others or len(listed.rows) < len(calls) or list(group.shared) != ["body"]:
            return  # It is not one text over one table. The next test has those.
        (table,) = (words_of(node) for node in nodes(card) if node.get("type") == "rich_text_preformatted")
        unfolded = re.split("\n+", re.sub("\n +│", " │", table))
        headings, *rows = ([cell.strip(" ") for cell in line.split("│")] for line in unfolded)
        assert [row[0] for row in rows] == [str(number + 1) for number in range(len(calls))]
        assert same([unescaped(read_call(quotes[0], headings[1:], row[1:])) for row in rows], calls)
        read.append(calls)

    check()
    assert len(read) > 30


def filled(shared, own):
    if isinstance(shared, notation.Gap):
        return own[shared[1:-1]]
    if isinstance(shared, dict):
        return {key: filled(member, own) for key, member in shared.items()}
    if isinstance(shared, list):
        return [filled(member, own) for member in shared]
    return re.sub("⟦(.*?)⟧", lambda gap: str(own[gap[1]]), shared) if isinstance(shared, str) else shared


@quick
@given(lists(nested=True))
def test_what_a_group_shares_and_its_columns_give_back_every_call(calls):
    view = view_of(*calls)
    found = {}
    for group in Calls.on(view).groups:
        assert len({column.name for column in group.columns}) == len(group.columns)
        for index, number in enumerate(group.numbers):
            own = {column.name: column.values[index] for column in group.columns}
            whole = {
                column.name: own[column.name] for column in group.columns if column.heading == column.name
            }
            found[number] = filled(group.shared, own) | whole
    unfactored = [entry.shown for entry in Calls.on(view).entries.values()]
    assert same([found[number] for number in sorted(found)], unfactored)
    for call, shown in zip(calls, map(found.get, sorted(found)), strict=True):
        others = shown.pop("other arguments", {})
        assert same(unescaped(shown | others), call)


@quick
@given(st.lists(arguments, min_size=1, max_size=3) | lists(nested=True))
def test_the_csv_is_exact_and_holds_no_formula(calls):
    text = as_csv(view_of(*calls)).decode("utf-8-sig")
    csv.field_size_limit(10**9)
    for delimiter in ",;":
        for cell in (cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row):
            assert not re.match(r"\s*([=+@]|-(?![\d.e+-]+$))", cell)

    def value(cell):
        is_json = re.fullmatch(r'(?s)["\[{].*|true|false|null|-?[\d.]+(e[-+]?\d+)?', cell)
        return json.loads(cell) if is_json else cell

    for call, row in zip(calls, csv.DictReader(io.StringIO(text)), strict=True):
        named = {name[5:]: value(cell) for name, cell in row.items() if name.startswith("args.") and cell}
        assert same(unescaped(named | json.loads(row.get("other arguments") or "{}")), call)


def reminder(number, closing="Please pay it this week, or tell us what is wrong with it. " * 3):
    body = f"Hi P{number},\n\nInvoice INV-{number} for {number * 7}.50 is overdue. {closing}"
    return {"to": f"p{number}@example.com", "subject": f"Reminder about invoice INV-{number}", "body": body}


def test_gaps_are_named_for_what_they_hold_and_one_value_is_one_column():
    (group,) = Calls.on(view_of(*map(reminder, range(1, 6)))).groups
    assert group.shared["subject"] == "Reminder about invoice ⟦invoice⟧"
    assert group.shared["body"].startswith("Hi ⟦name⟧,\n\nInvoice ⟦invoice⟧ for ⟦amount⟧ is overdue.")
    assert group.headings == ["to", "⟦invoice⟧", "⟦name⟧", "⟦amount⟧"]


def test_two_templates_and_a_stray_call_do_not_spoil_each_other():
    final = "Our lawyers take over on Monday unless the whole sum has reached us by then, with costs. " * 2
    calls = [reminder(n, final) if n % 2 else reminder(n) for n in range(10)] + [reminder(0, "x y " * 90)]
    groups = Calls.on(view_of(*calls)).groups
    assert [(group.name, len(group.numbers)) for group in groups] == [
        ("send_email (set 1)", 5),
        ("send_email (set 2)", 5),
        ("send_email", 1),
    ]


def test_a_list_that_does_not_fit_shows_its_count_what_is_shared_and_its_first_rows():
    card = render_card(view_of(*map(reminder, range(300))), LINKS).blocks
    assert not approvable(card)
    for said in ("Send email × 300: p0@example.com", "Hi ⟦name⟧", "p9@example.com", "and 290 more"):
        assert said in words_of(card)


def test_a_large_dry_run_shows_its_start():
    view = view_of({"id": 5}, words="".join(f"Would delete row {n}\n" for n in range(2000)))
    view.items[0].proposal.preview = "its digest"
    card = render_card(view, LINKS).blocks
    assert "Would delete row 10\nWould delete row 11" in words_of(card)
    assert "more characters, not shown here" in words_of(card)
    assert not approvable(card)


@pytest.mark.parametrize("text", ["<@U0DAN>", "a&amp;b", "two  spaces", "x" * 80])
def test_a_row_that_a_checkbox_could_alter_is_shown_beneath_it(text):
    (page,) = pages_of(view_of(*({"to": f"{text}{n}"} for n in range(4))))
    labels = {node["text"]["text"] for node in nodes(page) if node.get("value") == "approve"}
    assert labels == {f"{n}. send_email" for n in range(1, 5)}
    assert text in words_of(page)
