"""Cards, modals and clicks when Slack refuses something, or the bot fails part-way."""

import pytest

from sayso.approvals import voting
from sayso.service.cards import Cards
from sayso.store.database import DatabaseUnavailable
from sayso_bot.queues import inbox
from sayso_playground import block_kit
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ANN


@pytest.fixture
def lower_limit(desk, monkeypatch):
    """Slack's total for a message is undocumented, so it may be lower than we think."""
    desk.slack.expect_refusal("msg_blocks_too_long")
    return lambda: monkeypatch.setattr(block_kit, "MESSAGE_CHARACTERS", 4000)


def test_a_card_that_slack_finds_too_long_is_posted_with_review_in_place_of_approve(desk, lower_limit):
    lower_limit()
    run, card = desk.ask(Calls(email("ada", body="§" * 5000)))
    assert "sayso_approve" not in card.action_ids
    review = desk.open(ANN, card, "sayso_review")
    assert review.plain.count("§") == 5000
    desk.slack.click(ANN, review, "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_a_settled_card_that_slack_finds_too_long_loses_its_buttons_and_says_who_decided(desk, lower_limit):
    _, card = desk.ask(Calls(email("ada", body="§" * 5000)))
    lower_limit()
    desk.slack.click(ANN, card, "sayso_approve")
    settled = desk.card_says(card, "Done: Send email")
    assert "Approved by @Ann Archer" in settled.plain
    assert not settled.buttons


def test_a_modal_is_never_left_loading(desk, monkeypatch):
    _, card = desk.ask(Calls(email("ada", body="x" * 9000)))
    desk.slack.fail("views.update", 503)
    assert "sayso_approve" in desk.open(ANN, card, "sayso_review").action_ids
    desk.slack.fail("views.update", "view_too_large")
    assert "view_too_large" in desk.open(ANN, card, "sayso_review").plain

    def unavailable(*_):
        raise DatabaseUnavailable("It has gone away.")

    monkeypatch.setattr(Cards, "view", unavailable)
    assert "cannot reach its database" in desk.open(ANN, card, "sayso_review").plain


def test_a_click_that_was_counted_just_before_a_failure_is_not_refused_when_handled_again(desk, monkeypatch):
    run, card = desk.ask(Calls(email("ada")))
    decide = voting.decide

    def decide_then_fail(*args, **options):
        monkeypatch.setattr(voting, "decide", decide)
        decide(*args, **options)
        raise DatabaseUnavailable("The commit was not confirmed.")

    monkeypatch.setattr(voting, "decide", decide_then_fail)
    desk.slack.click(ANN, card, "sayso_approve")
    assert run.outcomes() == ["ok"]
    desk.slack.settle()
    assert not desk.slack.ephemerals(ANN)
    assert not run.events("click.refused")


def test_a_click_that_cannot_be_handled_is_not_dropped_in_silence(desk, monkeypatch):
    _, card = desk.ask(Calls(email("ada")))
    monkeypatch.setattr(inbox, "MAX_ATTEMPTS", 0)
    monkeypatch.setattr(voting, "decide", lambda *_, **__: 1 / 0)
    desk.slack.click(ANN, card, "sayso_approve")
    desk.slack.told(ANN, "Something went wrong")
