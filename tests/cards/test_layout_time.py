"""Laying out a card takes bounded time, and past the bound nothing can be approved unseen."""

import pytest

from sayso.base import cpu
from sayso_bot.cards.layout import messages
from sayso_bot.cards.review import pages
from sayso_testing.card_views import LINKS, approvable, versions_of, view_of, words_of
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import ANN


def test_a_card_that_takes_too_long_shows_no_call_and_leaves_approving_to_review(desk, office, monkeypatch):
    monkeypatch.setattr(messages, "MAX_SECONDS", -1)
    run, card = desk.ask(Calls(email("zoe")))
    assert ("zoe" in card.plain, approvable(card.blocks)) == (False, False)
    review = desk.open(ANN, card, "sayso_review")
    assert "zoe" in review.plain
    desk.slack.click(ANN, review, "sayso_approve")
    assert run.outcomes() == ["ok"]


def test_pages_that_take_too_long_are_tried_once_and_the_card_can_only_be_declined(desk, monkeypatch):
    tried, layout = [], pages.Layout
    monkeypatch.setattr(pages, "Layout", lambda view: tried.append(view) or layout(view))
    monkeypatch.setattr(messages, "MAX_SECONDS", -1)
    monkeypatch.setattr(pages, "MAX_SECONDS", -1)
    run, card = desk.ask(Calls(email("zoe"), email("yan")))
    for button in ("sayso_review", "sayso_review", "sayso_csv"):
        window = desk.open(ANN, card, button)
        assert "too large to show in full" in window.plain
        assert not approvable(window.blocks)
    assert len(tried) == 1
    desk.slack.click(ANN, card, "sayso_decline")
    assert run.outcomes() == ["declined"] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda n: {"body": " ".join(f"w{word * n}" for word in range(200))},
        lambda n: {"rows": [[n, member] for member in range(200)]},
        lambda n: {f"k{key}": n for key in range(200)},
    ],
)
def test_wherever_the_time_runs_out_no_part_of_a_list_can_be_approved(call, monkeypatch):
    view, checks = view_of(*map(call, range(5))), []

    def check():
        checks.append(None)
        if len(checks) > allowed:
            raise cpu.Overrun

    monkeypatch.setattr(cpu, "check", check)
    allowed = float("inf")
    messages.render_card(view, LINKS)
    for allowed in range(0, len(checks), len(checks) // 10):  # noqa: B007
        checks.clear()
        versions = versions_of(messages.render_card(view, LINKS))
        assert not any(
            approvable(each.blocks) or "not shown here" in words_of(each.blocks) for each in versions
        )
