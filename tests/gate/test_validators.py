"""A plugin's own validators, at the gate."""

from datetime import date

import pytest
from pydantic import BaseModel, model_validator

from sayso import tool
from sayso.tools.registry import as_tool
from sayso_testing.model_server import KEY, Calls
from sayso_testing.team import BOB, script


class Leave(BaseModel):
    first: date
    last: date

    @model_validator(mode="wrap")
    @classmethod
    def in_order(cls, data, handler):
        if (leave := handler(data)).last < leave.first:
            raise ValueError(f"it ends before it begins, says {KEY}")
        return leave


@tool(scope="write")
def book(leave: Leave) -> int:
    """Book leave."""
    return (leave.last - leave.first).days


def booking(last):
    return "book", {"leave": {"first": "2027-01-05", "last": f"2027-01-0{last}"}}


def test_a_validator_objects_before_anyone_is_asked_and_what_it_passes_runs(team):
    team.start(tools=[book])
    run = team.ask(Calls(booking(1), booking(8), booking(2)))
    card = run.card()
    assert [item.arguments for item in card.items] == [booking(8)[1]]
    team.approve(card)
    assert run.outcomes() == ["invalid_arguments", "ok", "invalid_arguments"]
    refused, ran, _ = (call.envelope for call in run.calls())
    assert refused["error"]["message"] == "leave: it ends before it begins, says [secret TEST_MODEL_KEY]"
    assert ran["result"] == 3


def test_a_loop_of_awaited_calls_is_one_card(team):
    team.start(tools=[book])
    calls = [booking(last) for last in (6, 7, 8)]
    run = team.ask(script(f"for each in {calls}:\n    print((await call(*each))['result'])"))
    team.approve(card := run.card())
    assert (len(card.items), run.printed().split()) == (3, ["1", "2", "3"])


@pytest.mark.parametrize(("last", "days"), [("2027-01-01", 3), ("2027-02-30", 3), ("2027-01-09", 4)])
def test_an_edit_is_put_to_approvers_only_if_the_plugin_would_take_it(team, last, days):
    team.start(tools=[book])
    run = team.ask(Calls(booking(8)))
    team.try_edit(run.card().items[0], user=BOB, leave={"first": "2027-01-05", "last": last})
    team.approve(run.card())
    assert (run.outcomes(), run.calls()[0].envelope["result"]) == (["ok"], days)


@pytest.mark.parametrize(
    ("kind", "waits"),
    [(list[int] | None, False), (dict[str, str], False), (dict[int, str], True), (date, True), (Leave, True)],
)
def test_an_edit_waits_for_a_worker_only_if_the_schema_does_not_say_all(kind, waits):
    @tool(scope="write")
    def keep(value: kind) -> None:
        """Keep it."""

    assert as_tool(keep).spec.checked_in_worker == waits
