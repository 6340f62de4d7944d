"""Cards with steps that are not decided on them, in Chromium."""

from playwright.sync_api import expect

from sayso_testing.browser import browser_page
from sayso_testing.office import email, refund
from sayso_testing.screen import Screen
from sayso_testing.team import DAN, script

RULES = f"""
[[rules]]
tools = ["send_email"]
action = "allow"
any_target = true

[[rules]]
name = "order 13 is disputed"
tools = ["refund"]
when = "args.order == 13"
action = "deny"

[[rules]]
tools = ["refund"]
when = "args.amount > 5000"
action = "approve"
approvers = ["{DAN}"]
channel = "C0GENERAL"
"""
SHORT = [
    email("bounce"),
    refund(1, 900),
    email("ada", body="We have refunded 900"),
    refund(13, 5),
    refund(2, 7777),
]
LONG = """
for order in range(10, 18):
    call("refund", {"order": order, "amount": order * 3})
    call("send_email", {"to": f"customer{order}@example.com", "body": f"We have refunded {order * 3}"})
"""


def test_a_card_shows_every_step_in_a_browser(team, slack, office):
    team.start(RULES, tools=office.tools)
    slack.start_bot()
    with browser_page(height=1300) as page:
        screen = Screen(page, slack)
        screen.ask("Refund these orders", script(f"for each in {SHORT!r}: call(*each)"))
        screen.shows(screen.card, "Step A, send_email, failed: No such mailbox.", "steps-short")
        for told in ("We have refunded 900", "Step C, refund, will be refused", "refund (on another card)"):
            screen.shows(screen.card, told)
        expect(screen.card).not_to_contain_text("7777")

        screen.ask("Refund order 3", script(f"call(*{refund(3, 900)}); call(*{email('ben')})"))
        screen.press(screen.card, "Decline")
        screen.shows(screen.card, "Skipped", "steps-declined")

        screen.ask("Refund the late orders", script(LONG))
        screen.shows(screen.card, "after call 7", "steps-long")
        screen.press(screen.card, "Untick or edit…")
        screen.shows(screen.modal, "customer17@example.com", "steps-review")
