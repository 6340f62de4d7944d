"""What a card keeps to itself, and the other messages that must keep up with it."""

import pytest

from sayso_bot.cards.layout import seats, wording
from sayso_testing.card_views import view_of
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email, refund
from sayso_testing.team import ANN, CAT, DAN
from sayso_testing.waiting import until

LARGE = '[[rules]]\ntools = ["refund"]\nwhen = "args.amount > 500"\naction = "approve"\napprovers = ["U0DAN"]'
TASK = "Dismiss Dan, keep it quiet"


@pytest.mark.parametrize(("unnamed", "ending"), [(1, " or 1 other"), (2, " or 2 others")])
def test_approvers_past_those_that_are_mentioned_are_counted(unnamed, ending):
    [need] = wording.needs(view_of({}, approvers=[f"U{n}" for n in range(seats.MENTIONS + unnamed)]))
    assert need.endswith(ending)


@pytest.mark.parametrize("place", ["a DM", "a private channel"])
def test_a_task_from_a_private_place_is_read_in_review_and_quoted_nowhere_else(desk, office, place):
    slack = desk.slack
    desk.team.start(tools=office.tools)
    slack.start_bot()
    slack.workspace.channels["C0SUPPORT"].is_private = True
    desk.team.model.brain = playing(Calls(email("ada")), Say("Done."))
    slack.command(CAT, slack.dm(CAT) if place == "a DM" else "C0SUPPORT", "/sayso", TASK)
    card = slack.card("C0APPROVALS")
    assert "Cat Chen asked in private" in card.plain
    assert TASK in desk.open(ANN, card, "sayso_review").plain
    slack.click(ANN, card, "sayso_approve")
    desk.card_says(card, "Done: Send email")
    assert not any(
        TASK in str(call.args) for call in slack.calls if call.args.get("channel") == "C0APPROVALS"
    )


def test_a_reminder_follows_its_card(desk):
    rules = '[approvals]\napprovers = ["U0ANN", "U0BOB"]\nchannel = "C0APPROVALS"\nquorum = 2\n'
    run, _ = desk.ask(Calls(email("ada")), rules=rules)
    desk.team.approve(run.card(), ANN)
    desk.team.edit(run.card().items[0], CAT, to="eve")
    reminder = desk.slack.message("Still waiting")
    desk.team.decline(run.card(), ANN)
    settled = desk.card_says(reminder, "Declined: Send email")
    assert "Still waiting" not in settled.plain
    assert not settled.buttons


def test_an_approved_card_that_waits_behind_another_says_so_with_a_link(desk):
    run, _ = desk.ask(Calls(refund(1, 900), refund(2, 5), refund(3, 5)), rules=LARGE)
    slack = desk.slack
    first, second = slack.message("amount: 900"), slack.message("Refund × 2")
    slack.click(ANN, second, "sayso_approve")
    waiting = desk.card_says(second, "wait until")
    assert "Approved: Refund × 2" in waiting.plain
    assert first.ts.replace(".", "") in str(waiting.blocks)

    slack.click(DAN, first, "sayso_approve")
    assert run.outcomes() == ["ok"] * 3
    until(lambda: "wait until" not in slack.latest(second).plain, "the pointer to go")


def test_a_reason_of_spaces_is_not_taken_for_a_reason(desk):
    run, card = desk.ask(Calls(email("ada")))
    desk.open(ANN, card, "sayso_request_changes")
    assert "Write a few words" in str(desk.slack.submit(ANN, {"What should change?": "  \n "}).body)
    assert run.card().waiting
