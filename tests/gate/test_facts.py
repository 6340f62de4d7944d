"""Rules go by what Sayso looked up, and not by what the model says."""

import threading
import time
from datetime import UTC, datetime

import pytest

from sayso import tool
from sayso.audit.integrity.verify import verify
from sayso.config import parse_config
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Evidence
from sayso.policy.rules import Policy
from sayso.tools.definition import ToolSpec
from sayso.tools.registry import Registry
from sayso_testing.model_server import Calls
from sayso_testing.office import refund
from sayso_testing.shop import PEOPLE, REFUND_RECIPE, Shop
from sayso_testing.team import ANN, BOB, CAT, on_both_databases, script
from sayso_testing.waiting import until

BY_SIZE = """
[facts.order]
tools = ["refund"]
read = "get_order"
arguments.id = "args.order"
show = { Paid = "facts.order.total", Region = "facts.order.region" }

[[rules]]
tools = ["refund"]
when = "args.amount > facts.order.total"
action = "deny"

[[rules]]
tools = ["refund"]
when = "facts.order.total > 1000"
action = "approve"
quorum = 2
"""
BY_ROWS = """
[[rules]]
tools = ["purge"]
when = "preview.rows < 3"
action = "allow"

[[rules]]
tools = ["purge"]
when = "preview.rows > 100"
action = "approve"
quorum = 2
"""
PURGE = Calls(("purge", {"table": "logs"}))


@pytest.fixture
def shop():
    return Shop()


def asked_again(run):
    return until(lambda: (card := run.waiting_card()) and card.items[0].asked_again and card, "a second ask")


@on_both_databases
def test_the_recipe_holds_each_refund_to_its_order(team, shop):
    team.start(PEOPLE + REFUND_RECIPE, tools=shop.tools)
    run = team.ask(*map(Calls, (refund(7, 95), refund(9, 1), refund(7, 40), refund(8, 1))))
    (item,) = run.card().items
    assert shop.done == [(7, 40)]
    assert (item.arguments["amount"], item.facts.shown) == (1, {"Customer": "Globex", "Paid": 900})
    team.decline(run.card())
    assert run.outcomes() == ["not_permitted", "not_permitted", "ok", "declined"]
    assert "could not look up “order”, which its rules need: No such order" in str(run.calls()[1].envelope)
    assert len(run.events("fact.fetched")) == len(shop.reads) == 4
    assert "Acme" not in str([call.envelope for call in run.calls()])
    assert verify(team.db).intact


def test_a_list_fetches_each_fact_once_and_each_call_fetches_it_again_before_it_runs(team, shop):
    team.start(BY_SIZE, tools=shop.tools)
    run = team.ask(script("for n in range(1, 7): call('refund', {'order': 7 + n % 2, 'amount': n})"))
    card = run.card()
    assert (len(card.items), shop.reads) == (6, [8, 7])
    assert card.items[0].facts.shown == {"Paid": 900, "Region": "(not available)"}
    team.approve(card)
    assert run.outcomes() == ["ok"] * 6
    assert shop.reads == [8, 7] * 4


@pytest.mark.parametrize(("total", "outcome"), [(900, "ok"), (10, "not_permitted"), (None, "not_permitted")])
def test_an_approved_call_is_judged_again_by_fresh_facts(team, shop, total, outcome):
    team.start(BY_SIZE, tools=shop.tools)
    card = (run := team.ask(Calls(refund(8, 50)))).card()
    shop.orders = {8: {"total": total}} if total else {}
    team.approve(card)
    assert run.outcomes() == [outcome]
    with team.db.read() as tx:
        assert tx.payload(run.id, run.calls()[0].facts)["values"]["order"]["total"] == (total or 900)


def test_people_are_asked_again_with_the_new_facts_if_their_votes_no_longer_suffice(team, shop):
    team.start(BY_SIZE, tools=shop.tools)
    card = (run := team.ask(Calls(refund(8, 50)))).card()
    shop.orders[8] = {"total": 5000}
    team.approve(card)
    again = asked_again(run)
    assert (again.items[0].facts.shown["Paid"], shop.done) == (5000, [])
    assert "“Paid” changed" in again.items[0].asked_again
    assert team.click(card, BOB).code == "stale"
    team.approve(again, BOB)
    team.approve(again, ANN)
    assert run.outcomes() == ["ok"]


def test_votes_stay_when_a_fact_that_was_not_shown_calls_for_more_of_them(team, shop):
    team.start(BY_SIZE.replace('Paid = "facts.order.total", ', ""), tools=shop.tools)
    card = (run := team.ask(Calls(refund(8, 50)))).card()
    shop.orders[8] = {"total": 5000}
    team.approve(card)
    again = asked_again(run)
    assert "looked up has changed" in again.items[0].asked_again
    team.approve(again, BOB)
    assert run.outcomes() == ["ok"]


def test_an_edit_is_judged_by_its_own_facts(team, shop):
    shop.orders[9] = {"total": 5000}
    team.start(BY_SIZE, tools=shop.tools)
    run = team.ask(Calls(refund(8, 50)))
    team.edit(run.card().items[0], CAT, order=7)
    (restored,) = asked_again(run).items
    assert (restored.arguments["order"], restored.facts.shown["Paid"]) == (8, 900)
    assert "the rules do not allow it" in restored.asked_again

    team.edit(restored, CAT, order=9)
    assert run.card().items[0].facts.shown["Paid"] == 5000
    team.approve(run.card(), ANN)
    team.approve(run.card(), BOB)
    assert (run.outcomes(), shop.done) == (["ok"], [(9, 50)])


def test_a_fact_that_is_added_keeps_the_waiting_cards_and_binds_their_calls(team, shop):
    team.start(tools=shop.tools)
    card = (run := team.ask(Calls(refund(7, 95)))).card()
    team.configure(BY_SIZE)
    team.service.reload()
    team.approve(card)
    assert (run.outcomes(), shop.done) == (["not_permitted"], [])


def test_no_fact_is_looked_up_by_a_value_that_is_still_to_come(team, shop):
    team.start(BY_SIZE, tools=shop.tools)
    run = team.ask(
        script("""
first = call("refund", {"order": 7, "amount": 1})["result"]["order"]
call("refund", {"order": 8, "amount": 2, "note": f"After {first}"})
call("refund", {"order": first, "amount": 3})
""")
    )
    card = run.card()
    assert ([item.arguments["amount"] for item in card.items], card.later) == ([1, 2], {"refund": 1})
    assert shop.reads == [7, 8]


def test_a_write_is_never_run_as_a_fact(team, shop):
    team.start('[facts.x]\ntools = ["refund"]\nread = "purge"\narguments.table = "\'t\'"', tools=shop.tools)
    assert (team.ask(Calls(refund(7, 1))).outcomes(), shop.done) == (["not_permitted"], [])


def test_a_rule_reads_a_preview_whose_text_may_change(team, shop):
    team.start(BY_ROWS, tools=shop.tools)
    shop.rows = 2
    assert team.ask(PURGE).outcomes() == ["ok"]
    shop.rows = 3
    card = (run := team.ask(PURGE)).card()
    assert card.items[0].preview.startswith("Deletes 3 rows")
    team.approve(card)
    assert (run.outcomes(), shop.done) == (["ok"], [("logs", {"rows": 2}), ("logs", {"rows": 3})])


@pytest.mark.parametrize(("rows", "quorum"), [(4, 1), (500, 2)])
def test_a_preview_whose_facts_change_is_shown_again(team, shop, rows, quorum):
    team.start(BY_ROWS, tools=shop.tools)
    card = (run := team.ask(PURGE)).card()
    shop.rows = rows
    team.approve(card)
    (item,) = asked_again(run).items
    assert item.preview.startswith(f"Deletes {rows} rows")
    assert (item.tallies[0].requirement.quorum, item.tallies[0].approvals, shop.done) == (quorum, [], [])


def first_match(rule, arguments=None, evidence=None, **where):
    toml = f'time_zone = "Pacific/Auckland"\n{PEOPLE}[[rules]]\ntools = ["*"]\naction = "allow"\n{rule}'
    tool = ToolSpec("refund", "", "write", {}, "")
    call, asker = Identity(tool, arguments or {}), Asker(CAT, **where)
    return Case(Policy(parse_config(toml)), call, asker, evidence or Evidence()).matches[0]


@pytest.mark.parametrize(
    ("rule", "case", "matches"),
    [
        ('channels = ["C0HERE"]', {"channel": "C0HERE"}, True),
        ('channels = ["C0HERE"]', {"channel": "C0THERE"}, False),
        ("when = \"caller == 'ci'\"", {"caller": "ci"}, True),
        ("when = \"caller == 'ci'\"", {}, False),
        ('when = "now.getHours() == 9 && now.getDayOfWeek() == 1"', {}, True),
        ('when = "now.getHours() == 20"', {}, False),
        ('when = "preview.rows == 1"', {"evidence": Evidence(preview={"rows": 1})}, True),
    ],
)
def test_a_rule_can_go_by_the_channel_the_caller_and_the_local_time(monkeypatch, rule, case, matches):
    monkeypatch.setattr(time, "time", datetime(2026, 1, 4, 20, tzinfo=UTC).timestamp)
    match = first_match(rule, **case)
    assert (match.rule.label == "rules[1]", match.error) == (matches, None)


def test_a_budget_has_one_account_for_each_order_however_it_is_written():
    rule = 'budget = { max = 1, by = "args.order" }'
    accounts = [first_match(rule, {"order": order}).charge.account for order in (7, 7.0, "7", 8)]
    assert len(set(accounts[:3])) == 1
    assert accounts[3] != accounts[0]
    assert "neither text nor a number" in first_match(rule, {"order": [7]}).error


def test_a_budget_can_add_up_one_fact_for_each_value_of_another(team, shop):
    shop.orders |= {9: {"customer": "Acme", "total": 70}, 10: {"customer": "Acme", "total": 60}}
    shop.orders[8]["total"] = 100
    rules = """
[facts.order]
tools = ["refund"]
read = "get_order"
arguments.id = "args.order"

[[rules]]
tools = ["refund"]
action = "allow"
budget = { sum = "facts.order.total", max = 100, by = "facts.order.customer" }

[[rules]]
tools = ["refund"]
action = "deny"
"""
    team.start(rules, tools=shop.tools)
    run = team.ask(*(Calls(refund(order, 1)) for order in (7, 9, 8, 10)))
    assert run.outcomes() == ["ok", "not_permitted", "ok", "ok"]


def test_an_approved_call_waits_for_the_server_that_has_its_facts(team, shop, monkeypatch):
    team.start(BY_SIZE + '[[rules]]\ntools = ["get_order"]\naction = "deny"', tools=shop.tools)
    card = (run := team.ask(Calls(refund(8, 50)))).card()
    run.parked()
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "is_waiting_for", lambda _, name: name == "get_order")
        team.approve(card)
        until(lambda: run.row.stalled_since, "the run to wait for the server")
        assert shop.reads == [8]
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize(
    ("rules", "call", "event"),
    [(BY_SIZE, refund(7, 5), "fact.fetched"), ("", ("purge", {"table": "logs"}), "preview.computed")],
    ids=["a fact's read", "a dry run"],
)
def test_a_lookup_that_is_under_way_when_its_run_is_cancelled_is_recorded(team, shop, rules, call, event):
    begun, go_on = threading.Event(), threading.Event()

    def slowly():
        begun.set()
        go_on.wait(60)
        return {"total": 40}

    @tool(scope="read")
    def get_order(id: int) -> dict:
        """Look up an order."""
        return slowly()

    @tool(scope="write", preview=lambda table: slowly())
    def purge(table: str) -> None:
        """Delete old rows."""

    team.start(rules, tools=[get_order, shop.tools[1], purge])
    run = team.ask(Calls(call))
    assert begun.wait(60)
    assert not team.service.runs.cancel(run.id, CAT)
    go_on.set()
    until(lambda: run.events(event), "the lookup's event")
    assert verify(team.db).intact
