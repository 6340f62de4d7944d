"""Splitting a payment gains nothing."""

import threading

import pytest
import sqlalchemy as sa

from sayso import ToolError, tool
from sayso.config import ConfigError
from sayso.store.tables import spends
from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.shop import PEOPLE, REFUND_RECIPE
from sayso_testing.team import ANN, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until


def budget(action="allow", options=', per = "requester"'):
    return f"""
[[rules]]
tools = ["refund"]
action = "{action}"
budget = {{ sum = "args.amount", max = 500{options} }}

[[rules]]
tools = ["refund"]
action = "deny"
"""


@on_both_databases
def test_fifteen_concurrent_refunds_of_100_do_not_slip_under_500(team, office):
    team.start(budget(options=', per = "everyone"'), tools=office.tools)
    runs = [team.ask(Calls(refund(1, 100)), user=(ANN, CAT, DAN)[n % 3]) for n in range(15)]
    assert sorted(run.outcomes()[0] for run in runs) == ["not_permitted"] * 10 + ["ok"] * 5
    assert len(office.done) == 5


def test_a_negative_amount_is_not_allowed_by_a_budget_and_earns_nothing_back(team, office):
    team.start(budget(), tools=office.tools)
    run = team.ask(Calls(refund(1, -50_000)), Calls(refund(2, 500)), Calls(refund(3, 1)))
    assert run.outcomes() == ["not_permitted", "ok", "not_permitted"]
    assert "A negative amount" in run.calls()[0].envelope["error"]["message"]


def named(name, rules=None, more=""):
    return (rules or budget()).replace("[[rules]]", f'[[rules]]\nname = "{name}"\n{more}', 1)


@pytest.mark.parametrize(
    "versions",
    [
        [budget(), named("small"), named("petty"), budget()],
        [named("small"), named("petty", more='when = "args.order > 0"')],
        [budget(), budget().replace("action", 'when = "args.order > 0"\naction', 1)],
    ],
    ids=["renamed", "renamed and edited", "unnamed and edited"],
)
def test_a_rule_keeps_its_total_when_it_is_renamed_or_edited(team, office, versions):
    team.start(versions[0], tools=office.tools)
    assert team.ask(Calls(refund(1, 500))).outcomes() == ["ok"]
    for version in versions[1:]:
        team.start(version)
        assert team.ask(Calls(refund(2, 1))).outcomes() == ["not_permitted"]


def test_a_new_rule_does_not_get_the_total_of_the_rule_that_once_had_its_name(team, office):
    team.start(named("small"), tools=office.tools)
    assert team.ask(Calls(refund(1, 500))).outcomes() == ["ok"]
    team.start(named("small", more='when = "args.order == 2"').rpartition("[[rules]]")[0] + named("petty"))
    assert team.ask(Calls(refund(2, 1)), Calls(refund(3, 1))).outcomes() == ["ok", "not_permitted"]


@on_both_databases
def test_the_manuals_recipe_never_refunds_more_than_an_orders_total_unasked(team, office):
    @tool(scope="read")
    def get_order(id: int) -> dict:
        """Look up an order."""
        return {"customer": "Acme", "total": 40}

    team.start(PEOPLE + REFUND_RECIPE, tools=[*office.tools, get_order])
    assert team.ask(Calls(refund(1, 40))).outcomes() == ["ok"]
    with team.db.write() as tx:
        tx.execute(sa.update(spends).values(at=1))
    assert "past the budget" in team.ask(Calls(refund(1, 40))).card().items[0].tallies[0].requirement.why
    assert team.ask(Calls(refund(2, 40))).outcomes() == ["ok"]


@pytest.mark.parametrize("most", ["-1", "true", "inf", '"facts."'])
def test_a_cap_is_a_number_or_an_expression(team, most):
    with pytest.raises(ConfigError, match=r"rules\[1\]\.budget\.max: "):
        team.configure(budget().replace("500", most))


def test_each_requester_has_their_own_budget_and_it_outlives_a_restart(team, office):
    team.start(budget(), tools=office.tools)
    assert team.ask(Calls(refund(1, 500))).outcomes() == ["ok"]
    team.start('[[rules]]\ntools = ["lookup"]\naction = "deny"\n' + budget())
    assert team.ask(Calls(refund(2, 500))).outcomes() == ["not_permitted"]
    assert team.ask(Calls(refund(2, 500)), user=DAN).outcomes() == ["ok"]


def test_what_was_spent_leaves_the_window(team, office):
    team.start(budget(options=', window = "0.001ms"'), tools=office.tools)
    assert team.ask(Calls(refund(1, 500), refund(2, 500))).outcomes() == ["ok", "ok"]


def test_a_waiting_call_holds_its_share_until_it_is_declined(team, office):
    team.start(budget("approve", ', window = "0.001ms"'), tools=office.tools)
    waiting = team.ask(Calls(refund(1, 400)))
    card = waiting.card()
    assert team.ask(Calls(refund(2, 400))).outcomes() == ["not_permitted"]
    team.decline(card)
    waiting.ended()
    later = team.ask(Calls(refund(3, 400)))
    team.approve(later.card())
    assert later.outcomes() == ["ok"]


def test_the_part_of_a_loop_that_is_past_the_budget_goes_on_one_card(team, office):
    team.start('[[rules]]\ntools = ["refund"]\naction = "allow"\nbudget = { max = 3 }', tools=office.tools)
    run = team.ask(script('for n in range(8): call("refund", {"order": n, "amount": 100})'))
    card = run.card()
    assert [item.arguments["order"] for item in card.items] == [3, 4, 5, 6, 7]
    assert "past the budget" in card.items[0].tallies[0].requirement.why
    team.approve(card)
    assert run.outcomes() == ["ok"] * 8


def test_a_write_that_turns_out_late_to_have_failed_gives_its_share_back(team):
    answered = threading.Event()

    @tool(scope="write", timeout=0.2)
    def refund(order: int, amount: float) -> None:
        """The first order fails, slowly."""
        if order == 1:
            answered.wait(120)
            raise ToolError("No such order.")

    team.start(budget(), tools=[refund])
    slow = team.ask(Calls(("refund", {"order": 1, "amount": 500})))
    assert slow.outcomes() == ["outcome_unknown"]
    answered.set()
    until(lambda: slow.calls()[0].late_outcome)
    assert team.ask(Calls(("refund", {"order": 2, "amount": 500}))).outcomes() != ["not_permitted"]


def test_a_read_that_times_out_is_still_paid_for(team):
    @tool(scope="read")
    def search(words: str) -> None:
        """Reaches its service, and hears nothing."""
        raise TimeoutError

    rules = '[[rules]]\ntools = ["search"]\naction = "allow"\nbudget = { max = 1 }\n'
    team.start(rules + '[[rules]]\ntools = ["search"]\naction = "deny"', tools=[search])
    search_once = Calls(("search", {"words": "a"}))
    assert team.ask(search_once, search_once).outcomes() == ["tool_timeout", "not_permitted"]


def test_a_window_meant_in_months_is_not_taken_for_minutes(team):
    with pytest.raises(ConfigError, match="window: '1M' would mean minutes"):
        team.configure('[[rules]]\ntools = ["*"]\naction = "allow"\nbudget = { max = 3, window = "1M" }')
