"""What earlier calls mean for a case, wherever they are read from."""

from collections import Counter

import pytest

from sayso.base.outcomes import Code
from sayso.config import parse_config
from sayso.policy.assess import Allow, Ask, History
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Evidence
from sayso.policy.history import judge
from sayso.policy.people import People
from sayso.policy.rules import Policy
from sayso.tools.definition import ToolSpec

POLICY = Policy(
    parse_config("""
model = { provider = "anthropic", name = "m" }
approvals = { approvers = ["U0ANN", "U0BOB"], channel = "C0APPROVALS" }
rules = [{ name = "few", tools = ["refund"], action = "allow", budget = { max = 3 } }]
""")
)
PEOPLE = People(POLICY.config, {}.get, {}.get).assuming_members()
REFUND = Identity(ToolSpec("refund", "", "write", {}, ""), {"id": 1, "note": "made"}, sent={"id": 1})


def verdict(call, spent=0, **past):
    return judge(Case(POLICY, call, Asker("U0CAT")), PEOPLE, History(), spent=lambda charge: spent, **past)


@pytest.mark.parametrize("fingerprint", [REFUND.fingerprint, REFUND.sent_fingerprint])
def test_a_repeat_is_known_with_or_without_its_made_defaults(fingerprint):
    assert verdict(REFUND, ending={fingerprint: Code.OK}.get).code == Code.DUPLICATE_CALL


def test_a_free_read_costs_no_search_for_repeats():
    read = Identity(ToolSpec("lookup", "", "read", {}, ""), {})
    assert isinstance(verdict(read, ending=pytest.fail), Allow)


@pytest.mark.parametrize(("supposed", "kind"), [(1, Allow), (2, Ask)])
def test_what_a_list_would_spend_adds_to_what_was_spent(supposed, kind):
    assert isinstance(verdict(REFUND, spent=1, supposed=Counter({"few/U0CAT": supposed})), kind)


def test_evidence_is_stored_under_its_released_names():
    stored = {"values": {"order": 1}, "preview": {"rows": 2}, "shown": {"Order": 1}, "fetched_at": 5.0}
    assert (Evidence.of(stored).facts, Evidence.of(stored).stored) == ({"order": 1}, stored)
