"""A token acts as the person to whom it belongs."""

from sayso import tool
from sayso_testing.api import API


def test_a_tokens_call_is_pinned_to_its_person(team, api):
    heard = []

    @tool(scope="read")
    def payslip(actor: str) -> None:
        """Read a payslip."""
        heard.append(actor)

    team.start(API + '[tools.payslip]\npin = { actor = "person.id" }', tools=[payslip])
    caller = api.start().caller()
    listed = caller.get("/v1/tools").text
    caller.call("payslip", {})
    assert ("payslip" in listed, '"actor"' in listed, heard) == (True, False, ["U0CAT"])
