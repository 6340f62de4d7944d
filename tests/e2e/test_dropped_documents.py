"""From a PDF or a screenshot dropped into the message box to a card, in Chromium."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sayso import tool
from sayso.store.tables import Attachment
from sayso_testing.browser import browser_page
from sayso_testing.documents import INVOICE, opened, pdf
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.screen import Screen
from sayso_testing.team import CAT, script
from sayso_testing.waiting import until

DROP = """([name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], name));
    return transfer;
}"""
PAY = r"""
import re
number, total = re.search(r"Invoice (\S+)\nTotal due: ([\d.]+)", text("invoice.pdf")).groups()
call("pay_invoice", {"number": number, "amount": float(total)})
"""


@tool(scope="write")
def pay_invoice(number: str, amount: float) -> str:
    """Pay a supplier's invoice."""
    return "paid"


@tool(scope="write")
def file_bug(title: str) -> str:
    """File a bug."""
    return "filed"


@pytest.fixture
def page(team, slack):
    team.start(tools=[pay_invoice, file_bug], provider="anthropic")
    slack.start_bot()
    with browser_page() as page:
        yield page


def drop(page, slack, name, content, task):
    """Returns the run, once it has a card."""
    page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
    box = page.get_by_test_id("composer")
    box.dispatch_event("drop", {"dataTransfer": page.evaluate_handle(DROP, [name, list(content)])})
    expect(page.get_by_test_id("chip")).to_have_text(name)
    box.fill(f"@Sayso {task}")
    box.press("Enter")
    [run] = until(slack.runs, "a run")
    run.card()
    if folder := os.environ.get("SAYSO_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"dropped-{name}.png")
    return run


def test_a_dropped_invoice_leads_to_a_card_with_its_figures(team, slack, page):
    team.model.brain = playing(script(PAY), Say("Paid."))
    run = drop(page, slack, "invoice.pdf", pdf(INVOICE), "pay this")
    assert run.card().items[0].arguments == {"number": "INV-1042", "amount": 480}
    screen = Screen(page, slack)
    screen.shows(screen.card, "INV-1042", "invoice-card")


def test_a_follow_up_shares_the_invoice_that_was_dropped(team, slack, page):
    team.model.brain = playing(script(PAY), Say("Paid."))
    first = drop(page, slack, "invoice.pdf", pdf(INVOICE), "pay this")
    team.model.brain = playing(Say("It is from Example Supplies."))
    slack.say(CAT, "C0SUPPORT", "@Sayso who sent it?", first.row.thread_ts)
    slack.message("It is from Example Supplies.")
    with team.db.read() as tx:
        assert tx.exists(Attachment, same_as=f"{first.id}.1")


def test_a_dropped_screenshot_leads_to_a_card_about_what_it_shows(team, slack, page):
    def look(seen):
        [(_, jpeg)] = seen.pictures
        red, green, _ = opened(jpeg).getpixel((2, 2))
        return Calls(("file_bug", {"title": f"Checkout shows a {'red' if red > green else 'green'} page"}))

    team.model.brain = playing(look, Say("Filed."))
    page.set_content('<body style="background: crimson; color: white"><h1>Error 502 at checkout</h1>')
    drop(page, slack, "error.png", page.screenshot(), "file a bug for this")
    screen = Screen(page, slack)
    screen.shows(screen.card, "Checkout shows a red page", "screenshot-card")
