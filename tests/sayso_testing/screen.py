"""An approver's view of the playground. With SAYSO_SCREENSHOTS set to a folder, pictures are saved there."""

import os
from pathlib import Path

from playwright.sync_api import expect

from sayso_testing.model_server import Say, playing
from sayso_testing.team import ANN, CAT


class Screen:
    def __init__(self, page, slack):
        self.page, self.slack = page, slack
        self.modal = page.get_by_test_id("modal")
        self.card = page.get_by_test_id("message").last
        page.goto(f"{slack.url}?user={ANN}&channel=C0APPROVALS")

    def ask(self, task, *turns):
        self.slack.team.model.brain = playing(*turns, Say("Done."))
        self.slack.command(CAT, "C0SUPPORT", "/sayso", task)
        expect(self.card).to_contain_text(task)

    def become(self, user):
        self.page.goto(f"{self.slack.url}?user={user}&channel=C0APPROVALS")

    def press(self, where, label):
        where.get_by_role("button", name=label, exact=True).click()

    def shows(self, where, text, picture=None):
        expect(where).to_contain_text(text)
        if picture and (folder := os.environ.get("SAYSO_SCREENSHOTS")):
            where.screenshot(path=Path(folder) / f"{picture}.png")
