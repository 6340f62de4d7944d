"""Against a server on the TypeScript SDK, whose schemas, strings and sessions differ from Python's."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from sayso.schemas.arguments import InvalidArguments
from sayso_testing.mcp_servers import typescript_server_command
from sayso_testing.programs import free_port

pytestmark = pytest.mark.slow


@contextmanager
def serving(port):
    with subprocess.Popen([*typescript_server_command(), str(port)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"listening\n"
            yield
        finally:
            server.kill()


def test_half_a_character_does_not_cost_a_write_its_result(load, call):
    tools = load(
        f'[mcp.maps]\ncommand = {json.dumps(typescript_server_command())}\nconnect_timeout = "2m"'
    ).tools()
    assert call(tools["maps_shorten"], text="Go \N{ROCKET}") == "Go \ufffd"


def test_a_restarted_server_that_answers_400_is_reconnected_at_once(load, call):
    port = free_port()
    with serving(port):
        tools = load(f'[mcp.maps]\nurl = "http://127.0.0.1:{port}/mcp"\nreads = ["shorten"]').tools()
    with serving(port):
        assert call(tools["maps_shorten"], text="Go \N{ROCKET}") == "Go \ufffd"
    with serving(port):
        assert call(tools["maps_pin"], at=[1, 2]).result == {"at": [1, 2]}


def test_a_pattern_in_javascripts_dialect_is_applied(load, call):
    tools = load(
        f'[mcp.maps]\ncommand = {json.dumps(typescript_server_command())}\nconnect_timeout = "2m"'
    ).tools()
    assert call(tools["maps_rename"], name="Zoë") == "Zoë"
    with pytest.raises(InvalidArguments, match="does not match"):
        call(tools["maps_rename"], name="Z0")
