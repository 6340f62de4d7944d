"""The manual's refund recipe, played in Chromium. With SAYSO_SCREENSHOTS set, each screen is saved there."""

import pytest
from playwright.sync_api import expect

from sayso_bot.home import tab
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.screen import Screen
from sayso_testing.shop import PEOPLE, REFUND_RECIPE, Shop
from sayso_testing.team import ADMIN, BOB, DAN

pytestmark = pytest.mark.slow


def test_the_refund_recipe_is_at_most_25_lines():
    assert len(REFUND_RECIPE.splitlines()) <= 25


def test_the_refund_recipe_in_a_browser(team, slack, monkeypatch):
    monkeypatch.setattr(tab, "INTERVAL", 0.2)
    shop = Shop()
    team.start(
        PEOPLE.replace('finance = ["U0BOB", "U0DAN"]', 'finance = ["U0BOB"]') + REFUND_RECIPE,
        tools=shop.tools,
    )
    slack.start_bot()
    with browser_page(height=1000) as page:
        screen = Screen(page, slack)
        card = screen.card
        screen.ask("Refund Acme and Globex", Calls(refund(7, 40), refund(7, 95), refund(8, 600)))
        expect(card).to_contain_text("📌 Customer: Globex")
        screen.shows(card, "Looked up by Sayso, not written by the model", "facts")
        assert shop.done == [(7, 40)]  # The 95 was more than was paid.

        screen.press(card, "Approve")
        expect(card).to_contain_text("✅ leads: @Ann Archer approved")
        screen.become(DAN)
        screen.press(card, "Approve")
        expect(card).to_contain_text("Approved by @Dan")
        screen.shows(card, "⬜ finance: needs @Bob Baker", "two-leads")

        slack.command(ADMIN, "C0GENERAL", "/sayso", "freeze")
        slack.told(ADMIN, "Writes are frozen")
        screen.become(BOB)
        screen.press(card, "Approve")
        screen.shows(card, "an admin has frozen writes", "held")
        page.goto(f"{slack.url}?user={ADMIN}&channel=home")
        screen.shows(page.get_by_test_id("channel"), "Holding 1 run", "home-frozen")
        assert shop.done == [(7, 40)]

        slack.command(ADMIN, "C0GENERAL", "/sayso", "thaw")
        screen.become(BOB)
        screen.shows(card, "Done: Refund", "thawed")
        assert slack.runs()[0].outcomes() == ["ok", "not_permitted", "ok"]
