"""Edits that Slack does not take at the first try."""

import pytest

from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import ANN, CAT


@pytest.fixture
def card(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Sent."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Email Ann")
    shown = slack.card()
    slack.settle()
    return shown


def settle_failing(slack, card, errors):
    """Approve the card, while its next edits meet these errors. Returns it as it ends up."""
    errors = list(errors)

    def fail(call):
        if call.args["ts"] == card.ts and errors:
            slack.fail("chat.update", errors.pop(0))

    slack.on_call("chat.update", fail)
    slack.click(ANN, card, "sayso_approve")
    slack.message("Sent.")
    slack.settle()
    assert not errors
    return slack.latest(card)


def test_a_card_outlives_an_edit_that_failed_once(slack, card):
    settled = settle_failing(slack, card, ["update_failed"])
    assert "send_email" in settled.plain
    assert "sayso_approve" not in settled.action_ids


def test_a_card_that_is_withheld_loses_its_arguments(slack, card):
    withheld = settle_failing(slack, card, ["restricted_action"])
    assert withheld.plain.strip() == "Sayso can no longer show this here."


def test_a_simpler_version_with_no_rich_text_can_still_replace_one_that_has_some(slack, card):
    [first] = [each for each in slack.messages() if "sayso_cancel" in each.action_ids]
    refusals = ["invalid_blocks"]

    def fail(call):
        if call.args["ts"] == first.ts and "*Done*" in str(call.args) and refusals:
            slack.fail("chat.update", refusals.pop())

    slack.on_call("chat.update", fail)
    slack.click(ANN, card, "sayso_approve")
    slack.message("Sent.")
    slack.settle()
    assert (refusals, "Done" in slack.latest(first).plain) == ([], True)
