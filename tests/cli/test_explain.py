"""`sayso explain`."""

import json

import pytest

from sayso.store.tables import Spend
from sayso_testing import shop
from sayso_testing.model_server import Calls
from sayso_testing.office import Office, refund
from sayso_testing.team import on_both_databases

RULES = """
[[rules]]
tools = ["refund"]
when = "args.amount > 5000"
action = "deny"

[[rules]]
name = "large refunds"
tools = ["refund"]
when = "args.amount > 500"
action = "approve"
quorum = 2

[[rules]]
name = "small refunds"
tools = ["refund"]
action = "allow"
budget = { sum = "args.amount", max = 300 }
"""


def explain(folder, amount, user="U0CAT"):
    result = folder.run("explain", "refund", json.dumps({"order": 1, "amount": amount}), "--user", user)
    assert result.status == 0
    return " ".join(result.out.split())


@pytest.mark.parametrize(
    ("amount", "user", "expected"),
    [
        (10, "U0CAT", "Verdict: runs without approval Rule: small refunds Budget: takes 10"),
        (400, "U0CAT", "Verdict: needs approval Rule: default Why: It is past the budget"),
        (600, "U0CAT", "Approvers: 2 of U0ANN, U0BOB Card: in C0APPROVALS, for 3 days"),
        (600, "U0ANN", "Verdict: refused with no_approver Rule: large refunds"),
        (6000, "U0CAT", "Verdict: refused with not_permitted Rule: rules[1]"),
        ("10", "U0CAT", "Verdict: refused with invalid_arguments"),
        (float("nan"), "U0CAT", "Verdict: refused with invalid_arguments"),
    ],
)
def test_it_names_the_verdict_and_the_rule(folder, amount, user, expected):
    folder.configure(RULES)
    assert expected in explain(folder, amount, user)


def test_without_a_database_it_makes_none_and_says_what_it_assumed(folder):
    folder.configure(RULES)
    said = explain(folder, 10)
    assert "U0CAT is taken to be a full member of the workspace, because there is no database yet" in said
    assert "Every budget is taken to be unspent" in said
    assert not (folder.path / ".sayso").exists()
    folder.environ["DATABASE_URL"] = f"postgresql:///sayso?host={folder.path}"
    assert "the database cannot be read" in explain(folder, 10)


def test_a_misspelt_tool_gets_a_suggestion(folder):
    folder.configure()
    assert "Did you mean refund?" in folder.run("explain", "refnd", "{}", "--user", "U0CAT").out


@on_both_databases
def test_it_reads_real_people_and_budgets_and_spends_nothing(folder, team, database_url):
    team.start(RULES, tools=Office().tools)
    assert team.ask(Calls(refund(1, 250))).outcomes() == ["ok"]
    folder.configure(RULES)
    folder.environ["DATABASE_URL"] = database_url
    assert "runs without approval" in explain(folder, 50)
    assert "Note" not in explain(folder, 50)
    assert "past the budget" in explain(folder, 51)
    assert "The requester is a guest" in explain(folder, 1, "U0GUEST")
    assert "the bot has not looked them up yet" in explain(folder, 1, "U0NEW")
    with team.db.read() as tx:
        assert [spend.amount for spend in tx.where(Spend)] == [250]


GET_ORDER = '''
@tool(scope="read")
def get_order(id: int) -> dict:
    """Look up an order."""
    return {"customer": "Acme", "total": 40}
'''


def test_explain_and_check_know_about_facts_roles_and_channels(folder):
    folder.configure(shop.PEOPLE + shop.REFUND_RECIPE, plugin=GET_ORDER)
    assert "“more than was paid” denies" in explain(folder, 95)
    said = explain(folder, 40)
    assert 'Fact: facts.order = {"customer": "Acme", "total": 40}' in said
    assert "1 of leads and 1 of finance (after 30 minutes, also managers)" in said
    call = ("refund", '{"order": 1, "amount": 40}', "--user", "U0CAT")
    assert "runs without approval" in folder.run("explain", *call, "--channel", "C0SUPPORT").out
    assert "is looked up first, with get_order" in folder.run("check").out


def test_a_rule_for_a_channel_is_never_passed_over_in_silence(folder):
    folder.configure(RULES + 'channels = ["C0SUPPORT"]')
    assert "Give --channel" in explain(folder, 10)
    by_name = folder.run("explain", "refund", "{}", "--user", "U0CAT", "--channel", "#support")
    assert (by_name.status, by_name.out) == (2, "")


def test_freeze_and_thaw_need_only_the_database(folder):
    folder.configure(RULES)
    folder.environ["REDIS_URL"] = f"unix://{folder.path}/absent.sock"
    folder.run("migrate")
    assert folder.run("freeze", "nothing_*").status == 1
    assert folder.run("freeze").out.startswith("Frozen.")
    assert "would be held" in explain(folder, 1)
    assert [folder.run("thaw").out.split()[0] for _ in range(2)] == ["Thawed.", "Nothing"]
    events = folder.run("audit", "events").out
    assert "writes.frozen" in events
    assert "writes.thawed" in events


def test_a_rule_sees_the_defaults_that_the_plugin_makes_as_it_does_at_the_gate(folder):
    plugin = """
from pydantic import Field

@tool(scope="write")
def invite(guests: list[str] = Field(default_factory=list)) -> None:
    "Invite people."
"""
    rule = '[[rules]]\ntools = ["invite"]\nwhen = "args.guests.size() == 0"\naction = "allow"'
    folder.configure(rule, plugin=plugin)
    assert "runs without approval" in folder.run("explain", "invite", "{}", "--user", "U0CAT").out


def test_it_names_the_approver_whom_a_rule_looks_up(folder):
    rule = """approvers_from = "args.amount > 5 ? 'U0DAN' : requester"\n"""
    folder.configure(f'[[rules]]\ntools = ["refund"]\naction = "approve"\n{rule}')
    assert "Approvers: 1 of U0DAN Card: by DM" in explain(folder, 10)
    assert "gives the requester" in explain(folder, 1)


def test_it_says_what_outside_text_would_change(folder):
    folder.configure('[[rules]]\ntools = ["send_email"]\naction = "allow"\n')
    call = "explain", "send_email", '{"to": "a"}', "--user", "U0CAT"
    assert "It needs approval if to came from outside text" in " ".join(folder.run(*call).out.split())
    assert "Verdict: needs approval" in " ".join(folder.run(*call, "--outside", "to").out.split())


def test_it_says_whose_account_a_call_acts_as(folder):
    folder.configure('[logins.shop]\nU0CAT = "7"\n[tools.refund]\npin.order = "int(person.logins.shop)"')
    said = [
        " ".join(folder.run("explain", "refund", '{"amount": 1}', "--user", user).out.split())
        for user in ("U0CAT", "U0DAN")
    ]
    assert "Acts as: 7" in said[0]
    assert "U0DAN has no login for shop" in said[1]
