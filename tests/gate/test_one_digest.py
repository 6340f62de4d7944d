"""An approval is bound to all that its card showed. If any of it differs, the next card marks what."""

import itertools
import time

import pytest

from sayso import tool
from sayso.approvals.shown import ChangedLines, changed_lines
from sayso.audit.integrity.verify import verify
from sayso_testing.bank import FACTS, Bank, pay
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.team import APPROVALS, CAT, on_both_databases, script
from sayso_testing.waiting import until


@pytest.fixture
def bank():
    return Bank()


def marked(item):
    return {each.name: (each.sides.get("from"), each.sides.get("to")) for each in item.differs}


def clicks_to_the_end(team, run):
    for clicks in range(10):
        if (card := until(lambda: run.waiting_card() or run.row.ended_at)) == run.row.ended_at:
            return clicks
        team.approve(card)
    pytest.fail("It asks without end")


@on_both_databases
def test_an_account_that_changes_under_the_card_is_asked_again_with_the_change_marked(team, bank):
    team.start(FACTS, tools=bank.tools)
    card = (run := team.ask(Calls(pay("acme", 5)))).card()
    bank.vendors["acme"]["account"] = "DE99"
    team.approve(card)
    (item,) = (again := run.card()).items
    assert (bank.paid, item.votes, marked(item)) == ([], [], {"Account": ("DE11", "DE99")})
    team.approve(again)
    assert (run.outcomes(), bank.paid) == (["ok"], [("DE99", 5)])
    assert team.card(again).items[0].facts.shown["Account"] == "DE99"
    assert verify(team.db).intact


def test_a_change_to_what_no_card_shows_costs_no_click(team, bank):
    team.start(FACTS, tools=bank.tools)
    card = (run := team.ask(Calls(pay("acme", 5)))).card()
    bank.vendors["acme"]["note"] = "Moved house"
    team.approve(card)
    assert run.outcomes() == ["ok"]


def test_a_refusal_shows_the_facts_that_caused_it(team, bank):
    rule = '[[rules]]\ntools = ["pay"]\nwhen = "args.amount > facts.vendor.owed"\naction = "deny"'
    team.start(FACTS + rule, tools=bank.tools)
    card = (run := team.ask(Calls(pay("acme", 500)))).card()
    bank.vendors["acme"]["owed"] = 10
    team.approve(card)
    assert run.outcomes() == ["not_permitted"]
    (item,) = team.card(card).items
    assert (item.facts.shown["Owed"], marked(item)) == (10, {"Owed": (1000, 10)})


def test_many_facts_that_change_at_once_cost_one_more_click(team, bank):
    team.start(FACTS, tools=bank.tools)
    card = (run := team.ask(Calls(*(pay(name, 5) for name in bank.vendors)))).card()
    for name in ("acme", "initech"):
        bank.vendors[name]["account"] = f"NL-{name}"
    team.approve(card)
    assert [bool(item.differs) for item in run.card().items] == [True, False, True]
    assert clicks_to_the_end(team, run) == 1
    assert bank.paid == [("NL-acme", 5), ("DE22", 5), ("NL-initech", 5)]


def test_many_dry_runs_that_change_at_once_cost_one_more_click(team, office):
    @tool(scope="write", preview=lambda folder: f"Empties {folder}\n  files: {office.data['files']}")
    def purge(folder: str) -> None:
        """Empty a folder."""

    office.data["files"] = 3
    team.start(tools=[purge])
    card = (run := team.ask(script('for each in "abc": call("purge", {"folder": each})'))).card()
    office.data["files"] = 4
    team.approve(card)
    assert run.card().items[2].differs == [ChangedLines("Empties c", ["files: 3"], ["files: 4"])]
    assert (clicks_to_the_end(team, run), run.outcomes()) == (1, ["ok"] * 3)


def test_only_the_row_that_changed_is_marked_in_a_long_dry_run():
    def dry_run(odd):
        rows = (f"Update id {n}\n  total: {9 if n == odd else 5} → 0" for n in range(59))
        return "\n\n".join(["Updates 59 rows.", *rows])

    assert changed_lines(dry_run(None), dry_run(41)) == [
        ChangedLines("Update id 41", ["total: 5 → 0"], ["total: 9 → 0"])
    ]


@on_both_databases
def test_a_running_balance_costs_one_more_click_however_long_the_list(team, bank):
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(*(pay(name, amount) for name in bank.vendors for amount in (1, 2, 3))))
    team.approve(run.card())
    again = run.card()
    assert [item.facts.changing for item in again.items] == [{"Owed": "with the list"}] * 8
    assert (clicks_to_the_end(team, run), len(bank.paid)) == (1, 9)
    owed = [item.facts.shown["Owed"] for item in team.card(again).items]
    assert owed == [999, 997, 1000, 999, 997, 1000, 999, 997], (
        "the settled card has the values that were used"
    )


@pytest.mark.parametrize(("field", "value"), [("owed", 7), ("account", "NL99")])
def test_a_running_balance_excuses_no_change_that_the_list_did_not_make(team, bank, field, value):
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(pay("acme", 1), pay("acme", 2), pay("globex", 3)))
    team.approve(run.card())
    again = run.card()
    bank.vendors["globex"][field] = value
    team.approve(again)
    assert (run.card().items[0].facts.shown[field.title()], len(bank.paid)) == (value, 2)


def test_an_account_that_moves_between_a_lists_own_payments_is_never_paid_unseen(team, bank):
    accounts = (f"NL{n}" for n in itertools.count(1))
    bank.after_payment = lambda vendor: vendor.update(account=next(accounts))
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(*(pay("acme", amount) for amount in (1, 2, 3))))
    for account in ("DE11", "NL1", "NL2"):
        card = run.card()
        assert card.items[0].facts.shown["Account"] == account
        team.approve(card)
    assert run.outcomes() == ["ok"] * 3


def test_a_status_that_the_list_sets_for_each_vendor_costs_one_more_click(team, bank):
    bank.vendors["acme"]["owed"] = bank.vendors["globex"]["owed"] = 5
    bank.on_look = lambda vendor: vendor | {"owed": "settled" if vendor["owed"] < 5 else "open"}
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(*(pay(name, amount) for name in ("acme", "globex") for amount in (1, 2))))
    assert (clicks_to_the_end(team, run), len(bank.paid)) == (2, 4)


@pytest.mark.parametrize(("stranger", "clicks"), [(False, 2), (True, 4)])
def test_a_list_of_members_may_gain_only_what_the_calls_name(team, bank, stranger, clicks):
    bank.on_look = lambda vendor: vendor | {"owed": [amount + stranger * 50 for _, amount in bank.paid]}
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(*(pay("acme", amount) for amount in (1, 2, 3, 4))))
    assert (clicks_to_the_end(team, run), len(bank.paid)) == (clicks, 4)


@pytest.mark.parametrize("written", [int, "${:,}.50".format, "2026-01-04T10:{:02}:00Z".format])
def test_a_number_or_a_time_that_changes_on_every_look_runs_once_the_card_says_so(team, bank, written):
    looks = itertools.count()
    bank.on_look = lambda vendor: vendor | {"owed": written(next(looks))}
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(pay("acme", 1), pay("globex", 2)))
    assert (clicks_to_the_end(team, run), run.outcomes()) == (3, ["ok", "ok"])
    with team.db.read() as tx:
        last = run.cards()[-1].items
        assert [tx.payload(run.id, each.proposal.facts)["changing"] for each in last] == [
            {"Owed": "by itself"}
        ] * 2


@pytest.mark.parametrize("written", [int, "DE{}".format])
def test_an_account_that_changes_on_every_look_is_refused_by_name(team, bank, written):
    looks = itertools.count()
    bank.on_look = lambda vendor: vendor | {"account": written(next(looks))}
    team.start(FACTS, tools=bank.tools)
    run = team.ask(Calls(pay("acme", 1)))
    assert (clicks_to_the_end(team, run), run.outcomes(), bank.paid) == (2, ["preview_changed"], [])
    assert "the fact “Account” changed twice" in run.calls()[0].envelope["error"]["message"]


@pytest.mark.parametrize(
    ("label", "written"),
    [("Host", "10.0.0.{}".format), ("accountId", int), ("Sort code", int), ("Customer", int)],
)
def test_an_address_or_an_id_is_not_taken_for_an_amount_that_may_drift(team, bank, label, written):
    looks = itertools.count()
    bank.on_look = lambda vendor: vendor | {"owed": written(next(looks))}
    team.start(FACTS.replace("Owed", f'"{label}"'), tools=bank.tools)
    run = team.ask(Calls(pay("acme", 1)))
    assert (clicks_to_the_end(team, run), run.outcomes(), bank.paid) == (2, ["preview_changed"], [])


def test_a_call_that_is_refused_for_changing_twice_shows_the_second_change(team, office):
    @tool(scope="write", preview=lambda: f"Deletes {office.data['files']} files")
    def purge() -> None:
        """Empty the folder."""

    office.data["files"] = 3
    team.start(tools=[purge])
    run = team.ask(Calls(("purge", {})))
    for files in (4, 900):
        card = run.card()
        office.data["files"] = files
        team.approve(card)
    assert run.outcomes() == ["preview_changed"]
    assert team.card(card).items[0].differs == [ChangedLines("", ["Deletes 4 files"], ["Deletes 900 files"])]


def test_a_fact_that_is_no_longer_looked_up_is_not_left_on_the_card_as_current(team, bank):
    team.start(FACTS, tools=bank.tools)
    card = (run := team.ask(Calls(pay("acme", 5)))).card()
    team.stop()
    team.approve(card)
    team.start()
    assert (marked(run.card().items[0])["Account"], bank.paid) == (("DE11", None), [])


def test_a_waiting_card_follows_a_shorter_expiry(team, office):
    team.start(tools=office.tools)
    card = (run := team.ask(Calls(email("a")))).card()
    team.start(APPROVALS + 'expires = "1h"')
    due = pytest.approx(card.card.created_at + 3600, abs=1)
    until(lambda: team.card(card).items[0].proposal.expires_at == due, "the new expiry")
    assert team.card(card).card.remind_at == pytest.approx(card.card.created_at + 2700, abs=1)
    team.approve(card)
    assert run.outcomes() == ["ok"]


def test_a_card_that_is_older_than_a_new_expiry_takes_no_click(team, office, monkeypatch):
    team.start(tools=office.tools)
    card = team.ask(Calls(email("a"))).card()
    team.stop()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    team.configure(APPROVALS + 'expires = "1h"')
    team.core.publish_policy("reload")
    assert "expired" in team.click(card).reason


def test_a_waiting_card_stops_offering_edits_when_its_rule_does(team, office):
    team.start(tools=office.tools)
    card = team.ask(Calls(email("a"))).card()
    team.start('[[rules]]\ntools = ["send_email"]\naction = "approve"\neditable = false')
    until(lambda: not team.card(card).items[0].tallies[0].requirement.editable, "the card to follow")
    assert "does not allow edits" in team.try_edit(card.items[0], CAT, to="b").reason
