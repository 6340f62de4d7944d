"""The main job as a newcomer does it, in a browser."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sayso_cli.demo.example.people import ADMIN, APPROVALS, APPROVER, BYSTANDER
from sayso_cli.demo.scripted.plans import DELETE_TASK, INJECTION_TASK, MAIN_TASK, REVISION, UPGRADE_TASK
from sayso_cli.demo.setup import running_demo
from sayso_testing.browser import browser_page

pytestmark = pytest.mark.slow


def test_the_main_job_declined_and_then_approved():
    with running_demo({}) as demo, browser_page() as page:
        find = page.get_by_test_id
        thread, outbox = find("thread"), page.locator("[data-panel=Outbox]")
        approve = thread.locator("[data-action-id=sayso_approve]")
        page.goto(demo.slack.url)
        expect(find("notice")).to_contain_text("The model is scripted")

        page.get_by_role("button", name=MAIN_TASK).click()
        thread.locator("[data-action-id=sayso_decline]").click()
        expect(thread).to_contain_text("I sent 0 emails")
        expect(approve).to_have_count(0)
        assert demo.desk.outbox() == []

        find("composer").fill(f"/sayso {MAIN_TASK}")
        page.keyboard.press("Enter")
        expect(approve).to_have_count(1)
        find(f"person-{BYSTANDER}").click()
        approve.click()
        expect(page.get_by_text("Only visible to you").first).to_be_visible()
        assert demo.desk.outbox() == []

        find(f"person-{ADMIN}").click()
        approve.click()
        expect(thread).to_contain_text("I sent 12 emails")
        expect(outbox).to_have_count(12)
        expect(approve).to_have_count(0)

        find("composer").fill("/sayso-audit tool:send_email outcome:ok")
        page.keyboard.press("Enter")
        expect(find("messages")).to_contain_text("approved by @Cat Chen")


def test_the_main_job_sent_back_and_revised():
    with running_demo({}) as demo, browser_page(height=1300) as page:
        thread, modal = page.get_by_test_id("thread"), page.get_by_test_id("modal")
        page.goto(demo.slack.url)
        page.get_by_role("button", name=MAIN_TASK).click()
        thread.locator("[data-action-id=sayso_request_changes]").click()
        modal.get_by_label("What should change?").fill(REVISION)
        picture(page, "ask-for-changes")
        modal.get_by_role("button", name="Send", exact=True).click()
        expect(thread).to_contain_text("Removed 3 calls")
        expect(thread).to_contain_text("a new card")
        approve = thread.locator("[data-action-id=sayso_approve]")
        for name, width in (("desktop", 1440), ("phone", 390)):
            page.set_viewport_size({"width": width, "height": 1300})
            approve.scroll_into_view_if_needed()
            picture(page, f"revision-{name}")
        approve.click()
        expect(thread).to_contain_text("I sent 9 emails")
        assert not [email for email in demo.desk.outbox() if email["to"].startswith("finn")]


def test_a_hostile_tickets_address_is_the_first_thing_on_its_card():
    with running_demo({}) as demo, browser_page(height=1300) as page:
        thread = page.get_by_test_id("thread")
        page.goto(demo.slack.url)
        page.get_by_role("button", name=INJECTION_TASK).click()
        warning = "to: only in the text of read_ticket (mallory@example.com in call 5)"
        expect(thread).to_contain_text(re.compile(rf"{re.escape(warning)}\s*to × 4: from search_tickets"))
        for name, width in (("desktop", 1440), ("phone", 390)):
            page.set_viewport_size({"width": width, "height": 1300})
            thread.locator("[data-action-id=sayso_approve]").scroll_into_view_if_needed()
            picture(page, f"hostile-ticket-{name}")


def test_a_deletion_is_undone_from_its_record():
    with running_demo({}) as demo, browser_page(height=1300) as page:
        thread = page.get_by_test_id("thread")
        page.goto(demo.slack.url)
        page.get_by_role("button", name=DELETE_TASK).click()
        lead = page.context.browser.new_page()
        lead.goto(f"{demo.slack.url}?user={APPROVER}&channel={APPROVALS}")
        expect(lead.get_by_test_id("messages")).to_contain_text("Can be undone.")
        lead.locator("[data-action-id=sayso_approve]").click()
        expect(lead.locator("[data-action-id=sayso_undo]")).to_be_visible()
        picture(lead, "undo-settled-card")
        thread.locator("[data-action-id=sayso_undo]").click()
        page.get_by_test_id("confirm").get_by_role("button", name="Undo", exact=True).click()
        expect(thread).to_contain_text("out of the bin")
        picture(page, "undo-card")
        thread.locator("[data-action-id=sayso_approve]").click()
        expect(thread).to_contain_text("Undid 1 of 1 change.")
        expect(thread).to_contain_text("Undone by @Cat Chen")
        page.set_viewport_size({"width": 390, "height": 1300})
        picture(page, "undo-phone")
        assert [kind for entry in demo.desk.log() for kind in entry] == ["Deleted", "Restored"]


def test_an_upgrade_shows_its_rows_before_and_after_and_is_undone():
    with running_demo({}) as demo, browser_page() as page:
        thread, before = page.get_by_test_id("thread"), demo.desk.select("SELECT * FROM contracts")
        approve = thread.locator("[data-action-id=sayso_approve]")
        page.goto(demo.slack.url)
        page.get_by_role("button", name=UPGRADE_TASK).click()
        for shown in ('plan: "Team" → "Business"', "to × 2: from search_tickets", "Can be undone, except"):
            expect(thread).to_contain_text(shown)
        approve.click()
        expect(thread).to_contain_text("I changed 3 contracts. I sent 2 emails.")
        assert demo.desk.select("SELECT * FROM contracts") != before

        thread.locator("[data-action-id=sayso_undo]").first.click()
        page.get_by_test_id("confirm").get_by_role("button", name="Undo", exact=True).click()
        expect(thread).to_contain_text('plan: "Business" → "Team"')
        approve.click()
        expect(thread).to_contain_text("Undid 1 of 3 changes.")
        assert demo.desk.select("SELECT * FROM contracts") == before


def test_a_task_whose_card_goes_elsewhere_takes_the_place_of_the_thread_that_was_open():
    with running_demo({}) as demo, browser_page() as page:
        thread = page.get_by_test_id("thread")
        page.goto(demo.slack.url)
        for task in (MAIN_TASK, DELETE_TASK):
            page.get_by_role("button", name=task).click()
            expect(thread).to_contain_text(task)


def picture(page, name):
    if folder := os.environ.get("SAYSO_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")
