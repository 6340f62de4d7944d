"""The pin of how-to/act-as-the-requester.md.

Its two recipes for Gitea are run against a real one, in bot/test_accounts.py and bot/test_signing_in.py.
"""

from sayso import tool
from sayso.store.tables import Person
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls
from sayso_testing.team import CAT

PAGE = Page("how-to/act-as-the-requester.md")


def test_the_pin_gives_the_tool_the_requesters_email(team):
    @tool(scope="read")
    def payslip_get(employee: str) -> str:
        """Read a payslip."""
        return f"The payslip of {employee}"

    team.start(PAGE.block("pin ="), tools=[payslip_get])
    with team.db.write() as tx:
        tx.update(Person, {"id": CAT}, {"email": "cat@example.com"})
    (run := team.ask(Calls(("payslip_get", {})))).ended()
    assert run.calls()[0].envelope["result"] == "The payslip of cat@example.com"
