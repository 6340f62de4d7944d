"""What a manager and an admin see of a timed change. With SAYSO_SCREENSHOTS set, each is saved there."""

import pytest

from sayso import ToolError
from sayso_bot.on_call import alerts
from sayso_testing.accounts_desk import UNDOS
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen
from sayso_testing.team import ADMIN, ANN
from sayso_testing.timed_undos import look, time_is_up

pytestmark = pytest.mark.slow

FOR_FOUR_HOURS = '[[rules]]\ntools = ["add_member"]\naction = "approve"\nundo_after = "4h"\n'


def test_a_timed_change_is_told_from_its_card_to_its_end(team, slack, desk, monkeypatch):
    monkeypatch.setattr(alerts, "POLL_SECONDS", 0.1)
    team.start(UNDOS + FOR_FOUR_HOURS, tools=desk.tools)
    slack.start_bot()
    with browser_page() as page:
        screen = Screen(page, slack)

        def shows(where, text, name):
            for device, width in (("phone", 390), ("desktop", 1200)):
                page.set_viewport_size({"width": width, "height": 1000})
                screen.shows(where, text, f"timed-{name}-{device}")

        for user in ("fay", "eve"):
            screen.ask(f"Let {user} into production", Calls(("add_member", {"user": user})))
            shows(screen.card, "For 4 hours only. Sayso then undoes it", "asked")
            screen.press(screen.card, "Approve")
            shows(screen.card, "Due to be undone automatically", "granted")
        fay, eve = slack.runs()

        desk.trouble = ToolError("The directory is down for repairs.")
        time_is_up(team, fay)
        look(team, fay)
        slack.message("The last try failed")
        page.goto(f"{slack.url}?user={ADMIN}&channel={slack.dm(ADMIN)}")
        shows(screen.card, "What went wrong: The directory is down for repairs.", "failed")
        page.goto(f"{slack.url}?user={ADMIN}&channel=home")
        shows(page.get_by_test_id("channel"), "Add member (user: eve), asked for by @Cat", "home")

        desk.trouble = None
        team.service.on_call.freeze("*", ADMIN)
        time_is_up(team, eve)
        look(team, eve)
        page.goto(f"{slack.url}?user={ADMIN}&channel={slack.dm(ADMIN)}")
        shows(screen.card, "a freeze is holding that", "held")
        screen.press(screen.card, "Let this one through")
        slack.message("Undid 1 of 1 change.")
        screen.become(ANN)
        shows(screen.card, "Undone when its time was up", "ended")
