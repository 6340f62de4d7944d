"""Cards that ask again, in Chromium. With SAYSO_SCREENSHOTS set, each is saved there."""

import pytest

from sayso import tool
from sayso_testing.bank import FACTS, Bank, pay
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen

pytestmark = pytest.mark.slow


def test_a_card_that_asks_again_marks_what_changed(team, slack):
    bank, totals = Bank(), dict.fromkeys(range(1, 7), 5)

    def rows():
        lines = (f"Update id {id}\n  total: {total} → 0" for id, total in totals.items())
        return "\n\n".join(["Updates 6 rows in orders.", *lines])

    @tool(scope="write", preview=rows)
    def clear() -> None:
        """Clear the totals."""

    team.start(FACTS, tools=[*bank.tools, clear])
    slack.start_bot()
    with browser_page(height=1100) as page:
        screen = Screen(page, slack)
        card = screen.card
        screen.ask("Pay Acme", Calls(pay("acme", 5)))
        bank.vendors["acme"]["account"] = "DE99"
        screen.press(card, "Approve")
        screen.shows(card, '📌 Account: "DE11" → "DE99"', "changed-fact")

        screen.ask("Pay in parts", Calls(*(pay("globex", amount) for amount in range(10, 60, 10))))
        screen.press(card, "Approve all")
        screen.shows(card, "Owed (now; this list's calls change it): 990", "running-balance")
        screen.press(card, "Approve all")
        screen.shows(card, "Done: Pay × 4", "running-balance-done")

        screen.ask("Clear the totals", Calls(("clear", {})))
        totals[4] = 900
        screen.press(card, "Approve")
        screen.shows(card, "now: total: 900 → 0", "changed-dry-run")
