"""With SAYSO_SCREENSHOTS set, each card is saved there."""

import pytest

from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen
from sayso_testing.sql_shop import NO_SETTINGS
from sayso_testing.team import ANN, CAT, script

pytestmark = pytest.mark.slow

SUSPEND_ALL = 'for id in range(1, 13): call("crm_patch", {"id": id, "is_active": False})'


def shown_on_both(screen, page, text, name):
    for device, width in (("phone", 390), ("desktop", 1440)):
        page.set_viewport_size({"width": width, "height": 1900})
        screen.shows(screen.card, text, f"before-{name}-{device}")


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
            shown_on_both(screen, page, text, name)


def test_sql_and_its_undo_show_before_and_after(team, slack, shop):
    shop.run("CREATE TABLE people (id integer PRIMARY KEY, name text, team text, email text, password text)")
    shop.run("INSERT INTO people VALUES (1, 'Ada Abbot', 'sales', 'ada@example.com', 'example-value')")
    shop.run("INSERT INTO people VALUES (2, 'Dan Diaz', 'sales', 'dan@example.com', NULL)")
    team.environ |= shop.environ
    team.start(NO_SETTINGS)
    slack.start_bot()
    sql = "UPDATE people SET team = 'support' WHERE id = 1; DELETE FROM people WHERE id = 2"
    with browser_page() as page:
        screen = Screen(page, slack)
        screen.ask("Move Ada to support, and remove Dan", Calls(("shop_change", {"sql": sql})))
        shown_on_both(screen, page, 'team: "sales" → "support"', "sql")
        screen.shows(screen.card, 'Delete id 2 ("Dan Diaz")')
        slack.click(ANN, slack.card(), "sayso_approve")
        slack.click(CAT, slack.message("Sayso's record: 1 change made"), "sayso_undo")
        shown_on_both(screen, page, 'team: "support" → "sales"', "sql-undo")
