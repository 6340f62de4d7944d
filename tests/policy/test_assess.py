"""What may run, from plain values. No database is involved."""

import pytest

from sayso.base.outcomes import Code
from sayso.config import parse_config
from sayso.policy.assess import Allow, Ask, Asked, History, assess
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.store.tables import Person, UserGroup
from sayso.tools.definition import ToolSpec

POLICY = Policy(
    parse_config("""
model = { provider = "anthropic", name = "m" }
approvals = { approvers = ["U0ANN", "U0BOB"], channel = "C0APPROVALS", expires = "1h" }
limits = { run_approvals = 3 }
rules = [
  { name = "interns", tools = ["wipe"], users = ["S0INTERNS"], action = "deny" },
  { name = "unread", tools = ["export"], users = ["S0UNREAD"], action = "deny" },
  { name = "huge", tools = ["refund"], when = "args.amount > 9000", action = "deny" },
  { name = "big", tools = ["refund"], when = "args.amount > 500", action = "approve", quorum = 2 },
  { name = "small", tools = ["refund"], action = "allow", budget = { sum = "args.amount", max = 300 } },
  { name = "once", tools = ["reveal"], action = "allow", repeatable = false },
  { name = "nobody", tools = ["sell"], action = "approve", approvers = ["U0GONE"] },
]
""")
)
STANDINGS = {
    "U0ANN": "member",
    "U0BOB": "member",
    "U0CAT": "member",
    "U0DAN": "member",
    "U0GONE": "deactivated",
}
PEOPLE = People(
    POLICY.config,
    {id: Person(id=id, name=id, standing=standing, refreshed_at=0) for id, standing in STANDINGS.items()}.get,
    {"S0INTERNS": UserGroup(id="S0INTERNS", members=["U0DAN"], refreshed_at=0)}.get,
)


def case(name, user="U0CAT", **arguments):
    scope = "read" if name in ("lookup", "reveal") else "write"
    return Case(POLICY, Identity(ToolSpec(name, "", scope, {}, ""), arguments), Asker(user))


def asked(*earlier, **ages):
    approvals = {f"U0{name.upper()}": age for name, age in ages.items()}
    return History(asked=Asked([POLICY.default_requirement], earlier, approvals))


def verdict(case, history=None, spent=0):
    found = assess(case, PEOPLE, history or History(), {"small/U0CAT": spent})
    if isinstance(found, Allow | Ask):
        return " ".join([type(found).__name__.lower(), *(need.rule for need in found.requirements)])
    return found.code


PROMISES = {
    "a read runs": (case("lookup"), None, "allow"),
    "a write is asked about": (case("email"), None, "ask default"),
    "the first rule that applies decides": (case("refund", amount=9001), None, "not_permitted"),
    "a condition picks the rule": (case("refund", amount=501), None, "ask big"),
    "a rule that cannot be evaluated refuses": (case("refund"), None, "not_permitted"),
    "a rule for some people binds them": (case("wipe", "U0DAN"), None, "not_permitted"),
    "and nobody else": (case("wipe"), None, "ask default"),
    "unknown members refuse": (case("export"), None, "not_permitted"),
    "a deactivated requester may not even read": (case("lookup", "U0GONE"), None, "not_permitted"),
    "nor may a stranger": (case("lookup", "U0WHO"), None, "not_permitted"),
    "a doubted tool needs approval": (case("refund", amount=1), History(doubted=True), "ask small"),
    "a write never repeats": (case("refund", amount=1), History(repeat=Code.OK), "duplicate_call"),
    "nor does what was declined": (case("email"), History(repeat=Code.DECLINED), "duplicate_call"),
    "a free read may repeat": (case("lookup"), History(repeat=Code.OK), "allow"),
    "unless its rule forbids it": (case("reveal"), History(repeat=Code.OK), "duplicate_call"),
    "a run asks only so often": (case("email"), History(approvals=3), "approval_limit"),
    "which stops no allowed call": (case("refund", amount=1), History(approvals=3), "allow"),
    "nobody is asked who cannot answer": (case("sell"), None, "no_approver"),
    "an approval lets it run": (case("email"), asked(ann=1), "allow default"),
    "not a bystander's": (case("email"), asked(dan=1), "ask default"),
    "not the requester's": (case("email", "U0ANN"), asked(ann=1), "ask default"),
    "not one that is too old": (case("email"), asked(ann=3601), "ask default"),
    "not half a quorum": (case("refund", amount=501), asked(ann=1), "ask big"),
    "a quorum does": (case("refund", amount=501), asked(ann=1, bob=2), "allow big"),
    "no vote outweighs a denial": (case("refund", amount=9001), asked(ann=1, bob=1), "not_permitted"),
    "what was asked stays asked": (case("refund", amount=1), asked(), "ask default"),
    "an edit sheds no approver": (
        case("refund", amount=1),
        asked(case("refund", amount=501), ann=1),
        "ask big",
    ),
}


@pytest.mark.parametrize("promise", PROMISES)
def test_the_verdict(promise):
    *given, expected = PROMISES[promise]
    assert verdict(*given) == expected


@pytest.mark.parametrize(
    ("spent", "amount", "expected"),
    [
        (0, 300, "allow"),
        (0.1, 300, "ask default"),
        (299.9, 0.1, "allow"),
        (0, -5, "ask default"),
        (301, 0, "ask default"),
    ],
)
def test_a_call_past_a_budget_falls_to_the_next_rule(spent, amount, expected):
    assert verdict(case("refund", amount=amount), spent=spent) == expected
