import pytest

from sayso_testing.api import API, api  # noqa: F401
from sayso_testing.slack_team import slack  # noqa: F401

RULES = """
[[rules]]
tools = ["refund"]
when = "args.amount <= 10"
action = "allow"

[[rules]]
tools = ["send_email"]
when = "args.to in ['bounce', 'flaky']"
action = "allow"
"""


@pytest.fixture
def start(team, api, office):  # noqa: F811
    """Starts a worker and the API, and returns a caller with Cat's token, which is named ci."""

    def start(toml="", *, tools=(), **terms):
        team.start(toml + RULES + ("" if "[api]" in toml else API), tools=[*office.tools, *tools])
        return api.start().caller(**terms)

    return start
