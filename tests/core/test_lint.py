"""Settings that are valid, and that would silently do nothing."""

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


@tool(scope="read")
def balance() -> None:
    """Look up the balance."""


def findings(toml):
    start = '[approvals]\napprovers = ["requester"]\n[model]\nprovider = "anthropic"\nname = "example"\n'
    return lint(Policy(parse_config(start + toml)), [as_tool(credit).spec, as_tool(balance).spec], [])


def errors(when):
    found = findings(f'[[rules]]\ntools = ["credit"]\nwhen = {json.dumps(when)}\naction = "deny"')
    return [each.message for each in found if each.is_error]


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


@pytest.mark.parametrize(("listed", "warned"), [(1, ["model.hosted_scripts"]), (2, [])])
def test_hosted_scripts_that_could_reach_no_tool_get_a_warning(listed, warned):
    found = findings(f"hosted_scripts = true\n[limits]\nlisted_tools = {listed}")
    assert [each.key for each in found] == warned
