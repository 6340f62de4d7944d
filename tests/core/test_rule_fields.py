"""A condition on a field that no call can have would let calls slip past its rule."""

import json

import pytest
from pydantic import BaseModel

from sayso import tool
from sayso.config import parse_config
from sayso.policy.lint import lint
from sayso.policy.rules import Policy
from sayso.tools.registry import as_tool


class Address(BaseModel):
    country: str


class Customer(BaseModel):
    tier: str
    address: Address | None = None
    parent: "Customer | None" = None


@tool(scope="write")
def credit(customer: Customer, notes: dict, site: Address | Customer) -> None:
    """Credit a customer."""


def errors(when):
    config = parse_config(f"""
        [model]
        provider = "anthropic"
        name = "example"
        [approvals]
        approvers = ["requester"]
        [[rules]]
        tools = ["credit"]
        when = {json.dumps(when)}
        action = "deny"
    """)
    return [each.message for each in lint(Policy(config), [as_tool(credit).spec], []) if each.is_error]


@pytest.mark.parametrize(
    ("when", "path", "meant"),
    [
        ("has(args.customer.teir) && args.customer.teir == 'free'", "customer.teir", "tier"),
        ("args.customer.address.contry.startsWith('U')", "customer.address.contry", "country"),
        ("args.customer.parent.parent.tire == 'free'", "customer.parent.parent.tire", "tier"),
        ("args.site.countri == 'UK'", "site.countri", "country"),
    ],
)
def test_a_misspelt_field_inside_an_argument_is_an_error(when, path, meant):
    assert errors(when) == [f"{path} is not in the arguments of credit. Did you mean {meant}?"]


@pytest.mark.parametrize(
    "when",
    [
        "args.customer.tier.startsWith('f') && args.customer.address.country.size() == 2",
        "args.notes.anything.at_all == 1",
        "has(args.site.country) || has(args.site.tier)",
        "args.customer.tier == 'args.customer.teir'",
    ],
)
def test_a_field_that_a_call_may_have_is_accepted(when):
    assert errors(when) == []
