"""A schema that a provider would refuse is offered in a form that it takes, and checked as it was written."""

from typing import Annotated

import pytest
from pydantic import Field

from sayso import tool
from sayso.schemas.portable import for_any_provider
from sayso_testing.model_server import PROVIDERS, Calls


@tool(scope="read")
def greet(name: Annotated[str, Field(pattern=r"^\p{L}+$")], at: tuple[int, int] = (0, 0)) -> str:
    """Greet someone."""
    return name


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", r"[\P{N}]", "^(?!-)a", "(?<=a)b", r"(a)\1", "(?<x>a)"])
def test_a_pattern_that_a_provider_may_refuse_is_left_out(pattern):
    closed = {"patternProperties": {pattern: {}}, "additionalProperties": False}
    schema = {"properties": {"pattern": {"pattern": pattern}, "map": closed}}
    assert for_any_provider(schema) == {"properties": {"pattern": {}, "map": {}}}


@pytest.mark.parametrize("pattern", [r"^(?:\d+)$", r"\\p\{", r"\(?=\)"])
def test_a_plain_pattern_is_offered(pattern):
    assert for_any_provider({"pattern": pattern}) == {"pattern": pattern}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_pattern_that_is_left_out_of_the_offer_is_checked_at_the_gate(team, provider):
    team.start(tools=[greet], provider=provider)
    run = team.ask(Calls(("greet", {"name": "Zoë"}), ("greet", {"name": "007"})))
    run.ended()
    assert run.outcomes() == ["ok", "invalid_arguments"]
    assert b"p{L}" not in team.model.requests[0].data


def test_an_mcp_caller_is_offered_the_repaired_schema(start):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    listed = start(tools=[greet]).post("/mcp", json=message, headers={"Accept": "application/json"}).json()
    [offered] = (each["inputSchema"] for each in listed["result"]["tools"] if each["name"] == "greet")
    name, at = offered["properties"].values()
    assert ("pattern" in name, "prefixItems" in at, "items" in at) == (False, False, True)
