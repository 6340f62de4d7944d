"""For any arguments: Slack takes the card and its modals, nothing is live, and nothing is lost."""

import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sayso.rich_text import blocks
from sayso.service.card_views import Status
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.editing.form import EditForm
from sayso_bot.cards.layout.messages import render_card, render_reminder, summary_blocks
from sayso_bot.cards.reason import reason_modal
from sayso_bot.cards.review.pages import Layouts
from sayso_playground.block_kit import accept_blocks, accept_view
from sayso_playground.liveness import Live
from sayso_playground.markup import nodes
from sayso_testing.card_views import (
    HOME,
    LINKS,
    approvable,
    arguments,
    live,
    pages_of,
    quick,
    texts,
    values,
    versions_of,
    view_of,
    words_of,
)
from sayso_testing.team import ANN, BOB


def what_is_approved(*calls):
    view = view_of(*calls)
    card = render_card(view, LINKS).blocks
    return json.dumps(card if approvable(card) else pages_of(view))


@quick
@given(st.lists(arguments, min_size=1, max_size=4), st.sampled_from(Status), texts, st.booleans())
@example([{"to": f"{n}@example.com"} for n in range(120)], Status.FAILED, "\u200b" * 9000, True)
@example([{f"key{n}": "😀" * 100 for n in range(150)}], Status.DONE, "<" * 9000, True)
def test_slack_takes_every_card_and_modal_and_nothing_in_them_is_live(calls, status, words, busy):
    for statuses in ([Status.WAITING], [status], [status, Status.WAITING, Status.DECLINED]):
        view = view_of(*calls, statuses=statuses, words=words, busy=busy)
        for message in (*versions_of(render_card(view, LINKS)), *versions_of(render_reminder(view))):
            accept_blocks(message.blocks)
            assert blocks.units(message.text) < 4000
            found = live(message.blocks, message.text)
            assert found == Live(mentions=found.mentions & {ANN, BOB})
            buttons = {node["action_id"] for node in nodes(message.blocks) if node.get("type") == "button"}
            assert view.waiting or buttons <= {"sayso_csv"}
        assert not any(approvable(each.blocks) for each in versions_of(render_card(view, LINKS))[1:])
        assert live(accept_blocks(summary_blocks(view, HOME))) == Live()

    view = view_of(*calls, words=words, busy=busy)
    pages, bookmark = pages_of(view, unticked=2 ** len(calls) - 2), Bookmark(view.ticket)
    assert [approvable(page) for page in pages] == [False] * (len(pages) - 1) + [True]
    for modal in (*pages, reason_modal(view, bookmark), EditForm(view, view.items[0]).modal(bookmark)):
        found = live(accept_view(modal, "modal")["blocks"])
        assert found == Live(mentions=found.mentions & {ANN, BOB})


@quick
@given(arguments, values, values)
def test_different_arguments_never_give_the_same_blocks(rest, one, other):
    first, second = rest | {"n": one}, rest | {"n": other}
    same = json.dumps(first) == json.dumps(second)
    assert (what_is_approved(first) == what_is_approved(second)) == same
    assert (what_is_approved(rest, first, first) == what_is_approved(rest, first, second)) == same


def test_values_that_are_easily_confused_read_differently():
    alike = [
        5,
        "5",
        '"5"',
        5.0,
        1,
        True,
        "true",
        None,
        "null",
        "",
        '""',
        " ",
        "a",
        "a ",
        " a",
        "a\n",
        "a\n\n",
    ]
    alike += [
        "a\u200b",
        "a⟨U+200B⟩",
        "a\u00a0",
        "a b",
        "a\tb",
        "a\nb",
        "a\\nb",
        "a \nb",
        "a\r\nb",
        "\na",
        [],
        "[]",
        {},
    ]
    long = ["x" * 200 + ending for ending in ("", " ", "\n", "⟨U+0020⟩")]
    nested = [["x" * 70, value] for value in alike] + [{"k" * 70: {"a": value}} for value in alike]
    cards = [render_card(view_of({"v": value}), LINKS).blocks for value in (*alike, *long, *nested)]
    assert len({re.sub(" +", " ", words_of(card)).strip() for card in cards}) == len(cards)


@quick
@given(texts.filter(str.strip))
def test_text_can_be_read_back_in_full_from_where_it_is_approved(text):
    body = f"From here\n{text} to here"
    shown = json.loads(what_is_approved({"body": body}))
    quoted = words_of([node for node in nodes(shown) if node.get("type") == "rich_text_quote"])
    assert re.sub(r"⟨U\+(\w+)⟩", lambda code: chr(int(code[1], 16)), quoted) == body


@quick
@given(arguments)
def test_a_form_that_nobody_touches_changes_nothing(call):
    form = EditForm(view := view_of(call), view.items[0])
    modal = form.modal(Bookmark("t"))
    inputs = [block for block in modal["blocks"] if block["type"] == "input"]
    state = {each["block_id"]: {"value": {"value": each["element"].get("initial_value")}} for each in inputs}
    assert json.dumps(form.read(modal | {"state": {"values": state}})) == json.dumps((call, {}))
    reported_empty = {block_id: {"value": {}} for block_id in state}
    assert json.dumps(form.read(modal | {"state": {"values": reported_empty}})) == json.dumps((call, {}))


@pytest.mark.parametrize("approvers", [2, 500])
def test_the_largest_card_that_can_be_approved_still_shows_its_arguments_when_settled(approvers):
    people = tuple(f"U{number:010}" for number in range(approvers))

    def card(length, status):
        view = view_of({"body": "x" * length}, statuses=[status], busy=True, approvers=people)
        return render_card(view, LINKS).blocks

    largest = next(length for length in range(9000, 0, -50) if approvable(card(length, Status.WAITING)))
    assert largest > 6000
    for status in Status:
        assert words_of(accept_blocks(card(largest, status))).count("x" * 50) >= largest // 50


def test_twelve_emails_with_bodies_of_their_own_fit_on_the_card():
    emails = [
        {
            "to": f"owner{number}@example.com",
            "subject": f"Ticket {4100 + number}: the customer's contract has ended",
            "body": f"Hi,\n\nThe contract behind ticket {4100 + number} ended on 30 November 2026. Please "
            "check with the account manager before you do more work on it.\n\nSupport",
        }
        for number in range(12)
    ]
    assert approvable(render_card(view_of(*emails), LINKS).blocks)


def test_a_card_is_laid_out_once_for_each_version():
    layouts, view = Layouts(), view_of({"to": "ada"})
    first = layouts.of(view)
    assert layouts.of(view_of({"to": "ada"})) is first
    view.items[0].proposal.preview = "a dry run's digest"
    assert layouts.of(view) is not first
