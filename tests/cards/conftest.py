import pytest

from sayso_testing.slack_team import slack  # noqa: F401
from sayso_testing.waiting import until


class Desk:
    """The steps that every test of a card takes."""

    def __init__(self, playground, office):
        self.slack, self.team, self._office = playground, playground.team, office

    def ask(self, *turns, rules="", tools=None, transport="socket"):
        """Start everything, and return Cat's run and its card."""
        self.team.start(rules, tools=tools or self._office.tools)
        self.slack.start_bot(transport)
        return self.team.ask(*turns), self.slack.card()

    def card_says(self, card, text):
        return until(lambda: text in (now := self.slack.latest(card)).plain and now, f"{text!r} on the card")

    def modal_says(self, user, text):
        return until(lambda: (now := self.slack.modal(user)) and text in now.plain and now, f"{text!r}")

    def open(self, user, card, action_id):
        """Click, and return the modal once it has loaded."""
        while self.slack.modal(user):
            self.slack.close_modal(user)
        self.slack.click(user, card, action_id)
        return until(
            lambda: (now := self.slack.modal(user)) and "Loading…" not in now.plain and now, "a modal"
        )


@pytest.fixture
def desk(slack, office):  # noqa: F811
    return Desk(slack, office)
