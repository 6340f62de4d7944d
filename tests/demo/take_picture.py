"""Takes the README's picture. `make picture` runs this with the path to write.

Install Debian's fonts-lato and fonts-noto-color-emoji first, or emoji come out as boxes.
"""

import sys

from playwright.sync_api import expect

from sayso_cli.demo.scripted.plans import UPGRADE_TASK
from sayso_cli.demo.setup import running_demo
from sayso_testing.browser import browser_page

# At this width the page gives the channel's room to the thread.
with running_demo({}) as demo, browser_page(1190, 1250, scale=2) as page:
    page.goto(demo.slack.url)
    page.get_by_role("button", name=UPGRADE_TASK).click()
    expect(page.locator("[data-action-id=sayso_approve]")).to_be_visible()
    page.mouse.move(0, 0)
    card = page.get_by_test_id("thread").get_by_test_id("message").last
    card.screenshot(path=sys.argv[1], animations="disabled")
