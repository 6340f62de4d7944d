"""The reference for Slack says what is so."""

import re

from sayso import tool
from sayso_bot.home.overviews import HELP
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.slack_team import slack  # noqa: F401

PAGE = Page("reference/slack.md")
RULE = """
[[rules]]
name = "large refunds"
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
"""


def test_the_page_has_every_command_that_help_shows():
    commands = re.compile(r"/sayso[ -](\w+)")
    assert set(commands.findall(str(HELP.blocks))) <= set(commands.findall(PAGE.section("Commands")))


def test_a_real_card_has_every_line_of_the_example(team, slack):  # noqa: F811
    def describe(order: int, amount: int) -> str:
        return f"Returns {amount:.2f} to the card ending 4242."

    @tool(scope="write", preview=describe)
    def refund(order: int, amount: int) -> None:
        """Refund an order."""

    team.start(RULE, tools=[refund])
    slack.start_bot()
    task = "Refund order 1042, which arrived damaged"
    team.ask(Calls(("refund", {"order": 1042, "amount": 950})), text=task)
    card = slack.card().plain
    lines_and_buttons = re.split(r"[\[\]\n]", PAGE.block("Approval needed"))
    assert [each for each in lines_and_buttons if each.strip() not in card] == []
