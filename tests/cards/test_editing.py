"""The Edit modal, against the real core."""

import json
import threading
from typing import Literal

import pytest

from sayso import tool
from sayso_testing.model_server import Calls
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, BOB, CAT, script
from sayso_testing.waiting import until

ORDER = {
    "name": "Desk",
    "note": "Two\nlines\n",
    "count": 2,
    "price": 1e-7,
    "padded": " as it is\t",
    "long": "x" * 3001,
    "tags": ["a\u200b", 5],
}


@pytest.fixture
def placed():
    return []


@pytest.fixture
def order(desk, placed):
    """A run that waits on one call with an argument of every kind, and its card."""

    @tool(scope="write")
    def place_order(
        name: str,
        note: str,
        count: int,
        price: float,
        padded: str,
        long: str,
        tags: list,
        speed: Literal["slow", "fast"] = "slow",
        gift: bool = False,
        coupon: str | None = None,
    ) -> None:
        """Place an order."""
        placed.append(name)

    return desk.ask(Calls(("place_order", ORDER)), tools=[place_order])


def test_each_argument_gets_the_input_that_suits_it(desk, order):
    modal = desk.open(ANN, order[1], "sayso_edit")
    assert {each.text: each.type for each in modal.inputs} == {
        **dict.fromkeys(["name", "note", "price", "padded", "tags", "coupon"], "plain_text_input"),
        **dict.fromkeys(["speed", "gift"], "static_select"),
        "count": "number_input",
        "Empty fields": "checkboxes",
    }
    assert "long stays as it is: too long" in modal.plain


def test_an_edit_changes_only_what_was_touched_and_voids_the_old_buttons(desk, order, placed):
    (run, card), slack = order, desk.slack
    desk.open(CAT, card, "sayso_edit")
    slack.submit(CAT, {"count": 3, "note": "One line", "speed": "1", "gift": "0"})
    assert slack.modal(CAT) is None
    edited = desk.card_says(card, "Edited by Cat Chen")
    assert "count was 2" in edited.plain

    slack.click(ANN, card, "sayso_approve")
    slack.told(ANN, "has changed since you saw it")
    assert "has changed" in desk.open(ANN, card, "sayso_edit").plain
    assert not placed
    slack.click(ANN, edited, "sayso_approve")
    run.ended()
    wanted = ORDER | {"count": 3, "note": "One line\n", "speed": "fast", "gift": True, "coupon": None}
    assert json.dumps(run.calls()[0].ran_with) == json.dumps(wanted)


def test_text_with_an_emoji_or_a_space_at_a_lines_end_can_be_edited(desk):
    run, card = desk.ask(Calls(email("ada", body="Thanks 👩‍💻 \nBye ")))
    offered = next(each.value for each in desk.open(ANN, card, "sayso_edit").inputs if each.text == "body")
    assert offered == "Thanks ⟨U+1F469⟩⟨U+200D⟩⟨U+1F4BB⟩⟨U+0020⟩\nBye⟨U+0020⟩"
    assert "is not a character" in str(desk.slack.submit(ANN, {"body": "⟨U+D800⟩"}).body)
    desk.slack.submit(ANN, {"body": offered.replace("Bye", "Cheers")})
    assert run.card().items[0].arguments["body"] == "Thanks 👩‍💻 \nCheers "


@pytest.mark.parametrize(("untouched_come_back_empty", "body"), [(False, ""), (True, "Keep me")])
def test_only_a_field_that_was_really_emptied_is_cleared(desk, untouched_come_back_empty, body):
    desk.slack.empty_untouched_inputs(untouched_come_back_empty)
    run, card = desk.ask(Calls(email("ada", body="Keep me")))
    desk.open(ANN, card, "sayso_edit")
    desk.slack.submit(ANN, {"to": "eve"} | ({} if body else {"body": None}))
    assert run.card().items[0].arguments == {"to": "eve", "body": body}


def test_errors_appear_by_their_field(desk, order):
    modal = desk.open(ANN, order[1], "sayso_edit")
    label = {each.block_id: each.text for each in modal.inputs}

    def errors(**entered):
        return {label[id]: error for id, error in desk.slack.submit(ANN, entered).body["errors"].items()}

    assert errors() == {"name": "Nothing was changed."}
    assert "not valid JSON" in errors(tags="[1,")["tags"]
    assert "not a finite number" in errors(tags="[NaN]")["tags"]
    assert errors(tags="5")["tags"] == "Enter a list."
    assert "64 bits" in errors(tags="[]", count="9" * 30)["count"]


def test_permission_is_checked_again_on_saving(desk):
    rules = '[approvals]\napprovers = ["S0FINANCE"]\nchannel = "C0APPROVALS"\n'
    run, card = desk.ask(Calls(refund(1, 50)), rules=rules)
    desk.open(BOB, card, "sayso_edit")
    desk.slack.workspace.groups["S0FINANCE"].members.discard(BOB)
    desk.slack.submit(BOB, {"amount": 5000})
    assert "Only its approvers" in desk.slack.modal(BOB).plain
    assert run.card().items[0].arguments["amount"] == 50


def test_an_edit_past_a_stricter_rule_calls_that_rules_approvers(desk):
    rule = (
        '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 500"\naction = "approve"\napprovers = ["U0DAN"]'
    )
    _, card = desk.ask(Calls(refund(1, 50)), rules=rule)
    desk.open(ANN, card, "sayso_edit")
    desk.slack.submit(ANN, {"amount": 5000})
    new = desk.slack.message("amount was 50")
    assert new.live.mentions == {ANN, BOB, "U0DAN"}
    until(lambda: new.ts.replace(".", "") in str(desk.slack.latest(card).blocks), "a link to the new card")
    assert not desk.card_says(card, "Moved to a new card").buttons


def untick_the_first_and_edit_the_third(desk, run, card):
    slack = desk.slack
    review = desk.open(ANN, card, "sayso_review")
    slack.click(ANN, review, "sayso_tick", [], block_id=review.inputs[0].block_id)
    slack.click(ANN, review, "sayso_edit", run.card().items[2].proposal.id)
    desk.modal_says(ANN, "The arguments of")
    slack.submit(ANN, {"to": "z"})


def test_editing_one_call_of_a_list_keeps_the_ticks(desk, office):
    run, card = desk.ask(script("for to in 'abc': call('send_email', {'to': to})"))
    slack = desk.slack
    untick_the_first_and_edit_the_third(desk, run, card)
    slack.click(ANN, desk.modal_says(ANN, "to was c"), "sayso_approve")
    slack.click(CAT, desk.card_says(card, "a second approval"), "sayso_approve")
    assert run.outcomes() == ["declined", "ok", "ok"]
    assert office.emailed == ["b", "z"]


def test_editing_a_call_with_a_dry_run_keeps_the_ticks(desk):
    sent, computed = [], threading.Event()

    def dry_run(to):
        assert to != "z" or computed.wait(60)
        return f"Would reach {to}"

    @tool(scope="write", preview=dry_run)
    def send(to: str) -> None:
        """Send it."""
        sent.append(to)

    run, card = desk.ask(script("for to in 'abc': call('send', {'to': to})"), tools=[send])
    slack = desk.slack
    untick_the_first_and_edit_the_third(desk, run, card)
    try:
        assert "sayso_approve" not in desk.modal_says(ANN, "dry run is being computed").action_ids
    finally:
        computed.set()
    desk.card_says(card, "Would reach z")
    slack.submit(ANN)
    slack.click(ANN, desk.modal_says(ANN, "Would reach z"), "sayso_approve")
    slack.click(CAT, desk.card_says(card, "a second approval"), "sayso_approve")
    run.ended()
    assert sent == ["b", "z"]


def test_someone_elses_edit_starts_review_again_with_the_ticks(desk, office):
    run, card = desk.ask(script("for to in 'abc': call('send_email', {'to': to})"))
    slack = desk.slack
    review = desk.open(ANN, card, "sayso_review")
    slack.click(ANN, review, "sayso_tick", [], block_id=review.inputs[0].block_id)
    desk.team.edit(run.card().items[2], CAT, to="z")
    slack.click(ANN, review, "sayso_approve")
    desk.modal_says(ANN, "has changed since you saw it")
    slack.submit(ANN)
    slack.click(ANN, desk.modal_says(ANN, "to was c"), "sayso_approve")
    run.ended()
    assert office.emailed == ["b", "z"]


@pytest.mark.parametrize("untouched_come_back_empty", [False, True])
def test_two_people_who_edit_at_once_both_keep_their_changes(desk, untouched_come_back_empty):
    desk.slack.empty_untouched_inputs(untouched_come_back_empty)
    run, card = desk.ask(Calls(refund(1, 50)))
    desk.open(ANN, card, "sayso_edit")
    desk.team.edit(run.card().items[0], CAT, order=2)
    desk.slack.submit(ANN, {"amount": 40})
    desk.modal_says(ANN, "edited this call while you were typing")
    desk.slack.submit(ANN)
    assert run.card().items[0].arguments == {"order": 2, "amount": 40}


def test_a_form_keeps_what_was_typed_when_its_call_has_been_decided(desk):
    run, card = desk.ask(Calls(refund(1, 50)))
    desk.open(ANN, card, "sayso_edit")
    desk.team.decline(run.card(), BOB)
    assert "no longer waiting" in str(desk.slack.submit(ANN, {"amount": 40}).body["errors"])
