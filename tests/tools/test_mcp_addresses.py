"""MCP servers that take a key in their address, or that have only the older transport."""

import pytest
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import Response

from sayso.config import ConfigError
from sayso.tools.credentials import scrubber_for
from sayso_testing.asgi import serving

KEY = "example&key=1/2"


@pytest.fixture
def server():
    server = MCPServer("crm")
    server.tool(name="go")(lambda: "Gone.")
    return server


@pytest.fixture
def keyed(server):
    app = server.streamable_http_app()

    async def guard(scope, receive, send):
        is_let_in = scope["type"] != "http" or Request(scope).query_params.get("k") == KEY
        await (app if is_let_in else Response(status_code=403))(scope, receive, send)

    with serving(lambda url: guard) as url:
        yield f'[mcp.crm]\nurl = "{url}/mcp?k=${{CRM}}"'


def test_a_key_in_the_query_reaches_the_server(load, call, keyed):
    assert call(load(keyed, CRM=KEY).tools()["crm_go"]) == "Gone."


def test_a_key_in_the_query_is_scrubbed_as_it_is_sent(settings_for, keyed):
    scrubber = scrubber_for(settings_for(keyed, CRM=KEY))
    assert scrubber.text("/mcp?k=example%26key%3D1%2F2") == "/mcp?k=[secret CRM]"


def test_a_variable_cannot_choose_the_host(load):
    with pytest.raises(ConfigError, match="credentials go in headers"):
        load('[mcp.crm]\nurl = "http://${CRM}/mcp"', CRM="127.0.0.1")


def test_a_server_that_has_only_sse_is_used(load, call, server):
    with serving(lambda url: server.sse_app()) as url:
        registry = load(f'[mcp.crm]\nurl = "{url}/sse"')
        assert call(registry.tools()["crm_go"]) == "Gone."
        registry.close()
