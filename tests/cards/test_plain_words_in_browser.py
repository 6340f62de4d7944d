"""Cards on a desktop and a phone. With SAYSO_SCREENSHOTS set, each is saved there."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from sayso import tool
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen
from sayso_testing.team import script

pytestmark = pytest.mark.slow

LIMITS = "[limits]\nscript_calls = 500\nrun_calls = 500\nrun_approvals = 500"
INVOICES = """
for n in range({}):
    vendor = ["Acme Office Supplies", "Globex Freight", "Initech Software"][n % 3]
    call("pay_invoice", dict(invoice=f"INV-{{{} + n}}", vendor=vendor, account=f"DE8937040044053201{{n:04}}",
        amount=100 + n * 1.5, currency="USD" if n % 4 == 3 else "EUR", due=f"2027-02-{{n % 28 + 1:02}}"))
"""


@tool(scope="write")
def pay_invoice(invoice: str, vendor: str, account: str, amount: float, currency: str, due: str) -> None:
    """Pay a vendor's invoice."""


def on_both(screen, where, text, picture):
    for name, width in (("phone", 390), ("desktop", 1440)):
        screen.page.set_viewport_size({"width": width, "height": 1500 if where is screen.card else 900})
        screen.shows(where, text, f"{picture}-{name}")


def test_invoices_have_a_total_a_search_and_names(team, slack):
    team.start(LIMITS, tools=[pay_invoice])
    slack.start_bot()
    with browser_page() as page:
        screen = Screen(page, slack)
        card, modal = screen.card, screen.modal
        for count, total in ((1, "100.00 EUR"), (2, "201.50 EUR"), (12, "967.50 EUR and 331.50 USD")):
            screen.ask(f"Pay {count} of the invoices", script(INVOICES.format(count, 100 * count)))
            on_both(screen, card, total, f"invoices-{count}")
            screen.press(card, "Decline" if count == 1 else "Decline all")
            slack.runs()[-1].ended()
        screen.ask("Pay all of the invoices", script(INVOICES.format(400, 7000)))
        on_both(screen, card, "119,550.00 EUR and 40,150.00 USD in all", "invoices-400")

        screen.press(card, "Review")
        on_both(screen, modal, "Page 1 of 2", "review-400")
        box = modal.get_by_label("100. INV-7099")
        box.uncheck()
        screen.shows(modal, "1 call unticked, of 400: call 100 (INV-7099)")
        expect(box).to_be_in_viewport()

        screen.press(modal, "Search…")
        modal.get_by_label("Search for").fill("inv-7378")
        screen.press(modal, "Search")
        screen.shows(modal, "1 of 400 calls has")
        expect(modal.get_by_role("button", name="Approve")).to_have_count(0)
        modal.get_by_label("379. INV-7378").uncheck()
        on_both(screen, modal, "calls 100, 379 (INV-7099, INV-7378)", "search")
        screen.press(modal, "← Back to page 1")
        screen.shows(modal, "Page 1 of 2")
        screen.shows(modal, "Pay invoice × 398 of 400")


@pytest.fixture
def orders(team, slack):
    """Runs SQL on a shop of 60 orders, as someone else would."""
    path = team.folder / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as shop:
        shop.execute("CREATE TABLE orders (id integer PRIMARY KEY, status text, total integer)")
        shop.executemany("INSERT INTO orders VALUES (?, ?, 10)", enumerate(["paid", *["open"] * 59], 1))
        team.environ["SHOP"] = f"sqlite:///{path}"
        team.start('[sql.shop]\nread_url_env = "SHOP"\nwrite_url_env = "SHOP"\ndry_run = true')
        slack.start_bot()
        yield shop.execute


def change(sql):
    return ("shop_change", {"sql": sql})


def test_two_sql_changes_each_have_their_own_rows(slack, orders):
    with browser_page() as page:
        screen = Screen(page, slack)
        screen.ask(
            "Refund order 1, and mark 2 and 3 as paid",
            Calls(
                change("UPDATE orders SET status = 'refunded' WHERE id = 1"),
                change("UPDATE orders SET status = 'paid' WHERE id IN (2, 3)"),
            ),
        )
        on_both(screen, screen.card, 'status: "paid" → "refunded"', "mixed-sql")
        assert screen.card.inner_text().count('status: "open" → "paid"') == 2
        expect(screen.card).not_to_contain_text("⟦")


def test_a_long_dry_run_that_is_asked_about_again_shows_the_row_that_changed(slack, orders):
    with browser_page() as page:
        screen = Screen(page, slack)
        screen.ask(
            "Clear the open orders", Calls(change("UPDATE orders SET total = 0 WHERE status = 'open'"))
        )
        screen.shows(screen.card, "59 rows")
        orders("UPDATE orders SET total = 900 WHERE id = 47")
        screen.press(screen.card, "Approve")
        screen.shows(screen.card, "now: total: 900 → 0", "changed-row")
        by_the_buttons = screen.card.inner_text().partition("Asked again")[2]
        assert re.findall(r"id (\d+)", by_the_buttons) == ["47"]
