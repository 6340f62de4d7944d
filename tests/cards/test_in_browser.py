"""People deciding cards in Chromium. With SAYSO_SCREENSHOTS set to a folder, each screen is saved there."""

from typing import Annotated, Literal

from playwright.sync_api import expect
from pydantic import Field

from sayso import tool
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls
from sayso_testing.screen import Screen
from sayso_testing.team import ANN, BOB, CAT, script
from sayso_testing.waiting import until

RULES = """
[[rules]]
name = "large refunds"
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
approvers = ["S0FINANCE"]
quorum = 2
"""
LOOP = """
for number, name in enumerate("ada ben cleo dev eva finn gita hugo ines jon kim leo".split(), 4101):
    call("send_email", {
        "to": f"{name}@example.com",
        "subject": f"Ticket {number}: the contract has ended",
        "body": "Hello,\\n\\nThis customer's contract has ended. Please check before you reply.\\n\\nSupport",
    })
"""


def example_tools(done):
    def dry_run(order, amount, **_):
        return f"Returns {amount:,.2f} to the card ending 4242, for order {order}."

    @tool(scope="write", preview=dry_run)
    def refund(
        order: int,
        amount: Annotated[float, Field(gt=0, description="In the order's currency.")],
        reason: Literal["damaged", "late", "other"] = "other",
        notify: bool = True,
        lines: list[dict] | None = None,
    ) -> str:
        """Refund an order to the customer's card."""
        done.append(amount)
        return "ok"

    @tool(scope="write")
    def send_email(to: str, subject: str, body: str) -> str:
        """Send one email."""
        done.append(to)
        return "ok"

    return [refund, send_email]


def test_people_decide_cards_in_a_browser(team, slack):
    done = []
    team.start(RULES, tools=example_tools(done))
    slack.start_bot()
    with browser_page(height=1000) as page:
        screen = Screen(page, slack)
        for scene in (an_edit_and_a_quorum, a_reasoned_decline, an_untick, an_own_edit, a_huge_argument):
            done.clear()
            scene(screen, screen.card, screen.modal, done)
            slack.runs()[-1].ended()


def an_edit_and_a_quorum(screen, card, modal, done):
    lines = [{"sku": "DESK-160", "quantity": 2}, {"sku": "LAMP-02", "quantity": 1, "serial": "0042"}]
    arguments = {"order": 1042, "amount": 950, "reason": "damaged", "lines": lines}
    screen.ask("Refund order 1042, which arrived damaged", Calls(("refund", arguments)))
    screen.shows(card, "Needs 2 approvals from @finance", "single")

    screen.press(card, "Edit…")
    modal.get_by_label("amount").fill("-5")
    screen.press(modal, "Save")
    screen.shows(modal, "Enter more than 0.", "edit")
    modal.get_by_label("amount").fill("720.5")
    screen.press(modal, "Save")
    screen.shows(card, "Returns 720.50")

    screen.press(card, "Approve")
    screen.shows(card, "1 of 2 so far", "one-of-two")
    assert not done
    screen.become(BOB)
    screen.press(card, "Approve")
    screen.shows(card, "Done: Refund", "done")
    assert done == [720.5]


def a_reasoned_decline(screen, card, modal, done):
    body = "Hi Ada,\n\nYour contract ended on 30 November, so ticket 4101 is on hold.\n\nCat"
    email = {"to": "ada@example.com", "subject": "Your ticket", "body": body}
    screen.ask("Tell Ada that her ticket is on hold", Calls(("send_email", email)))
    screen.shows(card, "Approval needed", "email")
    screen.press(card, "Ask for changes…")
    modal.get_by_label("What should change?").fill("She renewed this morning.")
    modal.get_by_label("Decline for this reason").check()
    screen.shows(modal, "The agent reads this", "reason")
    screen.press(modal, "Send")
    screen.shows(card, "Reason: “She renewed this morning.”", "declined")
    assert not done


def an_untick(screen, card, modal, done):
    screen.ask("Email the owner of each ticket whose contract has ended", script(LOOP))
    screen.shows(card, "Approve all", "list")
    screen.press(card, "Untick or edit…")
    modal.get_by_label("2. ben@example.com").uncheck()
    screen.shows(modal, "1 call unticked, of 12: call 2.")
    screen.press(modal.locator("footer"), "Close")
    screen.press(card, "Untick or edit…")
    expect(modal.get_by_label("2. ben@example.com")).not_to_be_checked()
    screen.shows(modal, "The same in all 12 calls", "untick")
    modal.get_by_text("Unticked calls are declined").scroll_into_view_if_needed()
    screen.shows(modal, "Approve ticked calls", "untick-end")
    screen.press(modal.locator("footer"), "Close")
    screen.become(ANN)
    screen.shows(card, "Unticked by Bob Baker: call 2.", "untick-on-card")
    screen.press(card, "Untick or edit…")
    screen.shows(modal, "Unticked by Bob Baker", "untick-by-another")
    screen.press(modal, "Approve ticked calls")
    screen.shows(modal, "Call 2 was left out", "receipt")
    screen.press(modal.locator("footer"), "Close")
    screen.shows(card, "Done: calls 1, 3–12", "list-settled")
    assert len(done) == 11
    assert "ben@example.com" not in done


def an_own_edit(screen, card, modal, done):
    screen.ask("Refund order 1043", Calls(("refund", {"order": 1043, "amount": 40})))
    screen.press(card, "Edit…")
    modal.get_by_label("amount").fill("400")
    screen.press(modal, "Save")
    screen.shows(card, "cannot be the only one to approve it", "own-edit")
    screen.press(card, "Approve")
    screen.shows(card, "needs a second approval", "own-edit-approved")
    assert not done
    screen.become(CAT)
    screen.press(card, "Approve")
    screen.shows(card, "Done: Refund")
    assert done == [400]
    screen.become(ANN)


def a_huge_argument(screen, card, modal, done):
    body = "".join(f"Line {number:04} of the yearly report, in plain words.\n" for number in range(2200))
    email = {"to": "board@example.com", "subject": "Yearly report", "body": body}
    screen.ask("Send the yearly report to the board", Calls(("send_email", email)))
    screen.shows(card, "too long to show here", "too-long")
    expect(card.get_by_role("button", name="Approve")).to_have_count(0)

    screen.press(card, "Review")
    screen.shows(modal, "Page 1 of", "first-page")
    read, number = modal.inner_text(), 1
    while modal.get_by_test_id("modal-submit").count():
        expect(modal.get_by_role("button", name="Approve")).to_have_count(0)
        screen.press(modal, "Next page")
        screen.shows(modal, f"Page {(number := number + 1)} of")
        read += modal.inner_text()
    assert len(body) > 100_000
    assert [line for line in read.splitlines() if line.startswith("Line ")] == body.splitlines()

    modal.get_by_role("button", name="Previous page").scroll_into_view_if_needed()
    screen.shows(modal, "Line 2199", "last-page")
    screen.press(modal, "Approve")
    screen.shows(modal, "Your approval is recorded")
    screen.press(modal.locator("footer"), "Close")
    screen.shows(card, "Done: Send email", "too-long-done")
    assert until(lambda: done) == ["board@example.com"]
