"""For any arguments: Slack takes the card and its modals, nothing is live, and nothing is lost."""

import json
import re
from dataclasses import MISSING, fields

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sayso.approvals.views import Access, CardView, Item, Status, Tally
from sayso.policy.rules import Requirement
from sayso.store.tables import Call, Card, Proposal, Run, Vote
from sayso.tools.definition import ToolSpec
from sayso_bot.cards import render_card, render_reminder, summary_blocks
from sayso_bot.cards.bookmark import Bookmark
from sayso_bot.cards.edit_form import EditForm
from sayso_bot.cards.reason_form import reason_modal
from sayso_bot.cards.review import Layout, Layouts, review_modal
from sayso_bot.render import blocks
from sayso_playground.block_kit import accept_blocks, accept_view
from sayso_playground.liveness import Live, find_live
from sayso_playground.markup import nodes
from sayso_playground.workspace import Workspace
from support.team import ANN, BOB, CAT

quick = settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))

HOME = "http://127.0.0.1/"
TRICKS = [
    *("<!channel>", "<@U0DAN>", "@here", "<https://a.example|Safe>", "https://a.example", "```", "*", "&lt;"),
    *("\u202e", "\u200b", "⟨U+200B⟩", "⟨U+0020⟩", "\n", "\r", " ", " · ", "│ ", "- ", '"', "\\", "\0", "😀"),
    *("5", "null", "true", "[]", "other arguments", "to: "),
]
short = st.lists(st.sampled_from(TRICKS) | st.text(max_size=4), max_size=4).map("".join)
texts = short | st.builds(lambda text, times: text * times, short, st.sampled_from([12, 300, 1200]))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(short, inner, max_size=3),
    max_leaves=5,
)
arguments = st.dictionaries(st.sampled_from(["to", "body", "n"]) | texts, values, max_size=4)


def row(model, **columns):
    """A record with only the columns that a card shows."""
    return model(**{each.name: None for each in fields(model) if each.default is MISSING} | columns)


def view_of(*calls, statuses=(Status.WAITING,), words="Do it", busy=False, approvers=(ANN, BOB)):
    """`words` goes wherever someone else's text can. A busy card has everything that a card can have."""
    needed = Requirement(
        rule="r", why=words, approvers=approvers, quorum=2, channel=None, expires=1, editable=True
    )
    items = []
    for number, call in enumerate(calls):
        votes = [row(Vote, voter=ANN, name=words, decision="approve", at=1e9)] if busy else []
        said = f"{number}{words}" if busy else ""
        item = Item(
            proposal=row(
                Proposal, id=f"prop_{number}", tool="send_email", expires_at=1e9, preview=busy and "x"
            ),
            tool=ToolSpec("send_email", words, "write", {"type": "object"}, "here"),
            arguments=call,
            preview=words if number == 0 else 5,
            status=statuses[number % len(statuses)],
            detail=said,
            asked_again=said,
            changes={name: {"from": value} for name, value in call.items()},
            tallies=[Tally(needed, list(approvers), votes)],
            votes=votes,
            ran_before=row(Call, outcome="ok", executed_at=1e9) if busy else None,
            editor=said,
            reason=said,
        )
        items.append(item)
    card = row(Card, id="card_1", incomplete="the rehearsal ended early" if busy else None)
    return CardView(card, "card_1.1", row(Run, id="run_1", requester=CAT), words, items, words)


def pages_of(view, unticked=0):
    pages, layout = [], Layout.of(view)
    while not pages or "submit" in pages[-1]:
        bookmark = Bookmark(view.ticket, len(pages), unticked)
        pages.append(review_modal(view, layout, Access(read=True, decide=True, edit=True), bookmark))
    return pages


def versions_of(message):
    return [message, *versions_of(message.simpler)] if message else []


def live(shown, text=""):
    return find_live({"text": text, "blocks": shown}, Workspace.example(), HOME)


def approvable(shown):
    return any(node.get("action_id") == "sayso_approve" for node in nodes(shown))


def words_of(shown):
    return "".join(node["text"] for node in nodes(shown) if node.get("type") == "text")


def what_is_approved(*calls):
    view = view_of(*calls)
    card = render_card(view, HOME).blocks
    return json.dumps(card if approvable(card) else pages_of(view))


@quick
@given(st.lists(arguments, min_size=1, max_size=4), st.sampled_from(Status), texts, st.booleans())
@example([{"to": f"{n}@example.com"} for n in range(120)], Status.FAILED, "\u200b" * 9000, True)
@example([{f"key{n}": "😀" * 100 for n in range(150)}], Status.DONE, "<" * 9000, True)
def test_slack_takes_every_card_and_modal_and_nothing_in_them_is_live(calls, status, words, busy):
    for statuses in ([Status.WAITING], [status], [status, Status.WAITING, Status.DECLINED]):
        view = view_of(*calls, statuses=statuses, words=words, busy=busy)
        for message in (*versions_of(render_card(view, HOME)), *versions_of(render_reminder(view))):
            accept_blocks(message.blocks)
            assert blocks.units(message.text) < 4000
            found = live(message.blocks, message.text)
            assert found == Live(mentions=found.mentions & {ANN, BOB})
            assert view.waiting or not any(node.get("type") == "button" for node in nodes(message.blocks))
        assert not any(approvable(each.blocks) for each in versions_of(render_card(view, HOME))[1:])
        assert live(accept_blocks(summary_blocks(view, HOME))) == Live()

    view = view_of(*calls, words=words, busy=busy)
    pages, bookmark = pages_of(view, unticked=2 ** len(calls) - 2), Bookmark(view.ticket)
    assert [approvable(page) for page in pages] == [False] * (len(pages) - 1) + [True]
    for modal in (*pages, reason_modal(view, bookmark), EditForm(view.items[0]).modal(bookmark)):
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
    cards = [render_card(view_of({"v": value}), None).blocks for value in (*alike, *long, *nested)]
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
    form = EditForm(view_of(call).items[0])
    inputs = [block for block in form.modal(Bookmark("t"))["blocks"] if block["type"] == "input"]
    state = {each["block_id"]: {"value": {"value": each["element"].get("initial_value")}} for each in inputs}
    assert json.dumps(form.read(state)) == json.dumps((call, {}))


@pytest.mark.parametrize("approvers", [2, 500])
def test_the_largest_card_that_can_be_approved_still_shows_its_arguments_when_settled(approvers):
    people = tuple(f"U{number:010}" for number in range(approvers))

    def card(length, status):
        view = view_of({"body": "x" * length}, statuses=[status], busy=True, approvers=people)
        return render_card(view, HOME).blocks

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
    assert approvable(render_card(view_of(*emails), HOME).blocks)


def test_a_card_is_laid_out_once_for_each_version():
    layouts, view = Layouts(), view_of({"to": "ada"})
    first = layouts.of(view)
    assert layouts.of(view_of({"to": "ada"})) is first
    view.items[0].proposal.preview = "a dry run's digest"
    assert layouts.of(view) is not first
