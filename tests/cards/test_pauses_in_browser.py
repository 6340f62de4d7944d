"""A script's pauses on its card and in its thread, in Chromium."""

import pytest

from sayso_testing.browser import browser_page
from sayso_testing.screen import Screen
from sayso_testing.team import CAT, script

pytestmark = pytest.mark.slow

GRANT = """
import time
call("send_email", {"to": "dana", "body": "You have access."})
time.sleep(4 * 3600)
call("refund", {"order": 7, "amount": 5})
"""
PACED = "import time\nfor n in range(20):\n    call('refund', {'order': n, 'amount': 5})\n    time.sleep(2)"


def test_people_see_where_a_script_waits(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    with browser_page(height=1100) as page:
        screen = Screen(page, slack)
        screen.ask("Refund slowly", script(PACED))
        screen.shows(screen.card, "Waits 2 seconds before each of calls 2–20", "paced-list")
        screen.ask("Refund later", script(GRANT))
        screen.shows(screen.card, "Waits 4 hours", "pause")
        screen.press(screen.card, "Approve all")
        page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
        screen.shows(screen.card, "the script is sleeping", "sleeping")
