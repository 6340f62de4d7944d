"""References on a card, and carrying on after a step has gone wrong."""

import json
from dataclasses import replace

import pytest
from hypothesis import given

from sayso.plans.references import Reference
from sayso.schemas.arguments import InvalidArguments
from sayso_bot.cards.layout import notation
from sayso_bot.cards.layout.messages import render_card
from sayso_bot.cards.review.spreadsheet import as_csv
from sayso_playground.markup import nodes
from sayso_testing.card_views import LINKS, pages_of, quick, short, view_of
from sayso_testing.team import ANN, BOB, CAT, DAN, script
from sayso_testing.waiting import until

CHAIN = """
for to in "abcd":
    sent = call("send_email", {"to": to})
    if sent["ok"]:
        call("send_email", {"to": f"boss of {to}", "body": f"See {sent['result']['id']}"})
"""
BOUNCES = "for to in 'a bounce b'.split(): call('send_email', {'to': to})\n"
BOUNCES += "call('send_email', {'to': 'bounce', 'body': 'Again'})\ncall('send_email', {'to': 'c'})"
TWO_OF = '[approvals]\napprovers = ["U0ANN", "U0BOB", "U0DAN"]\nchannel = "C0APPROVALS"\nquorum = 2\n'
ID = Reference(f"{0:064}", ".id", whole=False)
WHOLE_ID = replace(ID, whole=True)


def chained(value, templated=True):
    view = view_of({"to": "ada"}, {"to": value})
    view.items[1] = replace(view.items[1], templated=templated)
    return view


def test_no_text_looks_like_a_reference_on_a_card_in_review_or_in_the_csv():
    views = [chained(ID.marker), chained(WHOLE_ID.marker), chained(f"See {ID.marker}")]
    imitations = ["‹id from 1›", "‹id from 1, as text›", "See ‹id from 1›", ID.marker, WHOLE_ID.marker]
    views += [chained(text, templated=False) for text in imitations]
    for show in (lambda view: render_card(view, LINKS).blocks, pages_of, lambda view: as_csv(view).decode()):
        shown = [json.dumps(show(view), ensure_ascii=False) for view in views]
        assert len(set(shown)) == len(views)
        assert ["‹" in each for each in shown] == [True] * 3 + [False] * len(imitations)


@quick
@given(short, short)
def test_a_value_with_references_is_read_back_from_a_form_as_it_was(before, after):
    value = {"text": f"{before}{ID.marker}{after}", "list": [WHOLE_ID.marker, ID.marker, before]}
    labels = notation.labels_in(chained(value), value)
    assert notation.read(notation.written(value, labels), labels) == value


def test_an_edit_cannot_invent_a_reference():
    with pytest.raises(InvalidArguments, match="cannot add ‹secret from 1›"):
        notation.read("See ‹secret from 1›", {ID: "id from 1"})


def test_a_chain_is_one_card_that_is_edited_unticked_and_then_shows_the_real_values(desk, office):
    run, card = desk.ask(script(CHAIN))
    slack = desk.slack
    assert all(f"See ‹id from {number}›" in card.plain for number in (1, 3, 5, 7))

    review = desk.open(ANN, card, "sayso_review")
    slack.click(ANN, review, "sayso_edit", run.card().items[1].proposal.id)
    assert "See ‹id from 1›" in [each.value for each in desk.modal_says(ANN, "The arguments of").inputs]
    assert "cannot add" in str(slack.submit(ANN, {"body": "See ‹id from 3›"}).body)
    slack.submit(ANN, {"body": "Read ‹id from 1› today"})
    review = desk.modal_says(ANN, "Read ‹id from 1› today")

    slack.click(ANN, review, "sayso_tick", [], block_id=review.inputs[2].block_id)
    review = desk.modal_says(ANN, "2 calls unticked, of 8: calls 3–4.")
    assert "Unticked, because it uses the result of an unticked call" in review.plain
    slack.click(ANN, review, "sayso_approve")
    desk.modal_says(ANN, "You declined calls 3–4, as unticked.")
    slack.click(CAT, desk.card_says(card, "a second approval"), "sayso_approve")
    run.ended()
    assert office.done[1] == ("send_email", "boss of a", "Read m1 today")
    assert office.emailed[2:] == ["c", "boss of c", "d", "boss of d"]
    until(
        lambda: all(real in slack.latest(card).plain for real in ("Read m1 today", "See m5")), "real values"
    )


def test_a_card_shows_the_calls_that_it_references_and_those_that_are_asked_later(desk):
    rule = '[[rules]]\ntools = ["send_email"]\nwhen = \'args.to == "log"\'\naction = "allow"'
    code = """
call("send_email", {"to": "ada"})
id = call("send_email", {"to": "log", "body": "Noted"})["result"]["id"]
call("send_email", {"to": "ben", "body": f"See {id}"})
call("send_email", {"to": id})
"""
    _, card = desk.ask(script(code), rules=rule)
    for shown in (card, desk.open(ANN, card, "sayso_review")):
        assert "to: log · body: Noted" in shown.plain
        assert "a rule allows it" in shown.plain
        assert "See ‹id from A›" in shown.plain
        assert "Asked later: send_email × 1" in shown.plain


def held(slack):
    return slack.card(action_id="sayso_carry_on")


def test_two_bounces_cost_one_click_and_its_message_settles(desk, office):
    run, card = desk.ask(script(BOUNCES))
    slack = desk.slack
    slack.click(ANN, card, "sayso_approve")
    hold = held(slack)
    assert (hold.thread_ts, hold.live.mentions) == (card.ts, {ANN})
    assert "send_email, did not go through: No such mailbox." in hold.plain
    assert "3 calls that you approved remain, unchanged" in hold.plain
    slack.click(BOB, hold, "sayso_carry_on")
    slack.told(BOB, "Read the call on its card")

    slack.click(ANN, hold, "sayso_carry_on_always")
    assert run.outcomes() == ["ok", "tool_failed", "ok", "tool_failed", "ok"]
    assert not desk.card_says(hold, "Carried on by @Ann Archer").buttons
    slack.settle()
    assert [each.ts for each in slack.messages("C0APPROVALS")] == [card.ts, hold.ts]
    assert "tool_failed" not in json.dumps(list(nodes(slack.latest(card).blocks)))


def test_carrying_on_needs_the_quorum_and_stop_declines_the_rest(desk, office):
    run, card = desk.ask(script(BOUNCES), rules=TWO_OF)
    slack = desk.slack
    for user in (ANN, BOB):
        slack.click(user, card, "sayso_approve")
    first = held(slack)
    slack.click(ANN, first, "sayso_carry_on")
    assert "sayso_carry_on" in desk.card_says(first, "Carried on by @Ann Archer").action_ids
    assert office.emailed == ["a"]
    slack.click(BOB, first, "sayso_carry_on")

    second = slack.message("1 call that you approved remains")
    slack.click(DAN, second, "sayso_stop")
    assert run.outcomes() == ["ok", "tool_failed", "ok", "tool_failed", "declined"]
    assert not desk.card_says(second, "Stopped by @Dan Diaz").buttons
    assert not slack.latest(first).buttons
