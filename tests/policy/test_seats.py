"""Approval by role, escalation and one's own edits, from plain values."""

import itertools

import pytest

from sayso.config import ConfigError, parse_config
from sayso.policy.assess import Allow, Ask, Asked, History, assess
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.store.tables import Person
from sayso.tools.definition import ToolSpec

TOML = """
approvals = { approvers = ["leads"], channel = "C0APPROVALS", expires = "1h" }
groups.leads = ["U0LEA", "U0LEO", "U0BOTH"]
groups.finance = ["U0FAY", "U0FIN", "U0BOTH"]
groups.managers = ["U0MAX", "U0MIA", "U0CAT"]

[[rules]]
tools = ["refund"]
action = "approve"
require = [{ approvers = ["leads"] }, { approvers = ["finance"], quorum = 2 }]
escalate = { after = "30m", to = ["managers"] }

[[rules]]
tools = ["sell"]
action = "approve"
require = [{ approvers = ["U0BOTH"] }, { approvers = ["U0BOTH", "U0CAT"] }]

[[rules]]
tools = ["email"]
action = "approve"
approve_own_edits = true

[[rules]]
tools = ["note"]
action = "approve"
approvers = ["requester"]

[[rules]]
tools = ["file"]
action = "approve"
approvers = ["requester", "U0LEA"]
"""
POLICY = Policy(parse_config(TOML))
PEOPLE = People(POLICY.config, lambda id: Person(id=id, name=id, standing="member", refreshed_at=0), {}.get)


def ids(names):
    return [f"U0{name.upper()}" for name in names.split()]


def judge(tool, voters="", waited=0, editors="", before=()):
    case = Case(POLICY, Identity(ToolSpec(tool, "", "write", {}, ""), {}), Asker("U0CAT"))
    asked = Asked(before, (), dict.fromkeys(ids(voters), 1), waited, ids(editors))
    return assess(case, PEOPLE, History(asked=asked), {})


PROMISES = {
    "each role has its people": ("lea fay fin", 0, Allow),
    "one role cannot stand in for another": ("lea leo fay", 0, Ask),
    "nobody fills two seats": ("both fay", 0, Ask),
    "someone in both groups takes the lead's seat": ("both fay fin", 0, Allow),
    "or the finance seat": ("both lea fin", 0, Allow),
    "a manager counts for nothing before the escalation": ("max fay fin", 1799, Ask),
    "and for a lead after it": ("max fay fin", 1800, Allow),
    "or for finance": ("max lea fin", 1800, Allow),
    "in one seat only": ("max fay", 1800, Ask),
    "two managers fill two": ("max mia lea", 1800, Allow),
    "the requester is no manager of their own run": ("cat fay fin", 1800, Ask),
}


@pytest.mark.parametrize("promise", PROMISES)
def test_seats_are_filled_the_same_in_any_order_of_votes(promise):
    voters, waited, expected = PROMISES[promise]
    for order in itertools.permutations(voters.split()):
        assert type(judge("refund", " ".join(order), waited)) is expected


def test_nobody_is_asked_where_one_person_would_have_to_fill_two_seats():
    assert judge("sell").code == "no_approver"


def test_an_escalation_outlasts_an_edit():
    escalated = judge("refund", waited=1800).requirements
    assert type(judge("refund", "max fay fin", 0, before=escalated)) is Allow


EDITS = {
    "an editor's own approval is not enough": ("other", "lea", "lea", Ask),
    "another approver's is": ("other", "lea", "leo", Allow),
    "the requester can be the second person": ("other", "lea", "lea cat", Allow),
    "the requester fills no seat by that": ("other", "lea", "cat", Ask),
    "a bystander cannot be the second person": ("other", "lea", "lea fay", Ask),
    "an approver stands behind the requester's edit": ("other", "cat", "lea", Allow),
    "a later edit by someone else seconds nothing": ("other", "lea leo", "lea", Ask),
    "two editors can stand behind each other": ("other", "lea leo both", "lea leo", Allow),
    "an editor can fill one seat of several": ("refund", "lea", "lea fay fin", Allow),
    "a rule can trust its approvers' own edits": ("email", "lea", "lea", Allow),
    "a requester who is the only approver needs nobody": ("note", "cat", "cat", Allow),
    "a requester who is one of two approvers needs the other": ("file", "cat", "cat", Ask),
}


@pytest.mark.parametrize("promise", EDITS)
def test_a_second_person_stands_behind_an_edit(promise):
    tool, editors, voters, expected = EDITS[promise]
    assert type(judge(tool, voters, editors=editors)) is expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("escalate =", "quorum = 2\nescalate =", "inside each of its entries"),
        ('to = ["managers"]', 'to = ["bosses"]', r"escalate\.to: unknown person or group 'bosses'"),
        ('["finance"]', '["money"]', r"require\[2\]\.approvers: unknown person"),
        ('"approve"\napprove_own', '"allow"\napprove_own', "can be set only where"),
        ("groups.leads", 'time_zone = "Mars/Base"\ngroups.leads', "is not a time zone"),
    ],
)
def test_a_setting_that_cannot_be_meant_is_refused(old, new, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(TOML.replace(old, new))
