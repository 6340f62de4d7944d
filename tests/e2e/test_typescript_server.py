"""Whole runs against an MCP server on the TypeScript SDK."""

import json

import pytest

from sayso_testing.mcp_servers import typescript_server_command
from sayso_testing.model_server import Calls
from sayso_testing.team import script


def start(team, provider="openai-compatible"):
    command = json.dumps(typescript_server_command())
    team.start(f'[mcp.maps]\ncommand = {command}\nreads = ["*"]\nconnect_timeout = "2m"', provider=provider)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_tuples_and_javascript_patterns_are_offered_and_checked_as_the_server_wrote_them(team, provider):
    start(team, provider)
    pins = [("maps_pin", {"at": at}) for at in ([1, 2], [1, "2"])]
    names = [("maps_rename", {"name": name}) for name in ("Zürich", "Z1")]
    run = team.ask(Calls(*pins, *names))
    assert run.outcomes() == ["ok", "invalid_arguments"] * 2
    said = {"ok": True, "result": {"at": [1, 2]}, "text": "Pinned, but the map is private."}
    assert team.model.requests[-1].seen.results[0] == said


def test_the_model_gets_a_handle_in_place_of_base64_and_a_script_gets_the_data(team):
    start(team)

    def read_them(seen):
        alone, beside = seen.results
        handles = alone["result"][1]["data"]["handle"], beside["media"][0]["data"]["handle"]
        return script("print(load({!r})[1]['data'], load({!r})[0]['data'])".format(*handles))

    run = team.ask(Calls(("maps_draw", {}), ("maps_draw", {"measured": True})), read_them)
    assert run.printed().split() == ["iVBORw0K"] * 2
    assert b"iVBORw0K" not in team.model.requests[1].data
