"""The reference for scripts says what is so."""

import json
import re

from sayso import ToolError, tool
from sayso.base.outcomes import Code
from sayso_testing.manual import Page
from sayso_testing.team import script

PAGE = Page("reference/scripts.md")


@tool(scope="read")
def list_orders(status: str) -> list:
    """List orders."""
    return [{"id": 1, "owner": "ann"}, {"id": 2, "owner": "bob"}]


def test_the_example_takes_one_card_and_saves_its_file(team):
    @tool(scope="write")
    def notify(to: str, text: str) -> None:
        """Notify someone."""

    team.start(tools=[list_orders, notify])
    run = team.ask(script(PAGE.block("list_orders")))
    team.approve(run.card())
    assert run.printed() == "1 sent\n2 sent\n"
    assert team.service.runs.saved_files(run.id) == {"late.txt": b"1\n2"}


def test_a_script_that_ignores_a_failure_gets_the_envelope_that_is_shown(team):
    @tool(scope="write")
    def notify(to: str) -> None:
        """Notify someone."""
        if to == "zed":
            raise ToolError("No such mailbox.")

    team.start('[[rules]]\ntools = ["notify"]\naction = "allow"', tools=[notify])
    run = team.ask(script("for to in [*range(39), 'zed']: call('notify', {'to': str(to)})\nprint('Sent 40')"))
    run.ended()
    [envelope] = [each.envelope for each in run.calls() if each.tool == "run_script"]
    assert envelope == json.loads(PAGE.block("by_tool"))


def test_the_table_has_every_code_that_a_caller_can_get():
    cells = re.findall(r"^\| (`.*?) \|", PAGE.section("Error codes"), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(cells))) == set(Code) - {Code.OK, Code.PENDING, Code.NOT_REACHED}
