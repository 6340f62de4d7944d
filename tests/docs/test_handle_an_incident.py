from sayso_testing.manual import Page, type_in
from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.waiting import until

PAGE = Page("how-to/handle-an-incident.md")


def test_an_approved_refund_waits_from_the_freeze_until_the_thaw(team, office, folder):
    def type_between_workers(command):
        team.stop()  # Or its log would mix with what the command prints.
        type_in(folder, PAGE.block(command))
        team.start()

    team.start(tools=office.tools)
    folder.environ["DATABASE_URL"] = team.environ["DATABASE_URL"]
    type_between_workers("$ sayso freeze")
    run = team.ask(Calls(refund(7, 40)))
    team.approve(run.card())
    until(lambda: run.row.held, "the run to be held")
    assert office.done == []
    type_between_workers("$ sayso thaw")
    assert (run.outcomes(), office.done) == (["ok"], [("refund", 7, 40)])
