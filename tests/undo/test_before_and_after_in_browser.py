"""With SAYSO_SCREENSHOTS set, each card is saved there."""

import pytest

from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen
from sayso_testing.team import script

pytestmark = pytest.mark.slow

SUSPEND_ALL = 'for id in range(1, 13): call("crm_patch", {"id": id, "is_active": False})'


def test_updates_show_before_and_after(team, slack, crm):
    team.start(crm.toml)
    slack.start_bot()
    with browser_page() as page:
        screen = Screen(page, slack)
        for name, turn, text in [
            (
                "one",
                Calls(("crm_patch", {"id": 2, "is_active": False})),
                "Dan Diaz (id 2): is_active true → false",
            ),
            ("twelve", script(SUSPEND_ALL), "2 with no change"),
            (
                "replaced",
                Calls(("crm_put", {"id": 2, "name": "Dan Diaz", "team": "support"})),
                "may be reset",
            ),
            ("unread", Calls(("crm_patch", {"id": 99, "team": "support"})), "could not be read"),
        ]:
            screen.ask(f"Update {name}", turn)
            for device, width in (("phone", 390), ("desktop", 1440)):
                page.set_viewport_size({"width": width, "height": 1900})
                screen.shows(screen.card, text, f"before-{name}-{device}")
