"""An MCP server behind a proxy that turns requests away."""

import pytest
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import Response

from sayso import TryAgain
from sayso_testing.asgi import serving


@pytest.fixture
def busy(load):
    """The tool `crm_go`, and a dict of the status with which to refuse each method."""
    refusing, server = {}, MCPServer("crm")
    server.tool(name="go")(lambda: "Gone.")
    app = server.streamable_http_app()

    async def proxy(scope, receive, send):
        if scope.get("method") != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        if status := refusing.get((await request.json()).get("method")):
            return await Response(status_code=status, headers={"Retry-After": "7"})(scope, receive, send)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def again():
            return unread.pop() if unread else await receive()

        return await app(scope, again, send)

    with serving(lambda url: proxy) as url:
        yield lambda reads: load(f'[mcp.crm]\nurl = "{url}/mcp"\nreads = {reads}').tools()["crm_go"], refusing


@pytest.mark.parametrize(
    ("reads", "method", "status"),
    [([], "tools/call", 429), ([], "tools/list", 503), (["go"], "tools/call", 503)],
)
def test_a_call_that_was_turned_away_is_tried_again(busy, call, reads, method, status):
    connect, refusing = busy
    tool, refusing[method] = connect(reads), status
    with pytest.raises(TryAgain) as raised:
        call(tool)
    refusing.clear()
    assert (raised.value.seconds, call(tool)) == (7, "Gone.")


def test_a_write_that_is_answered_503_stays_in_doubt(busy, call):
    connect, refusing = busy
    tool, refusing["tools/call"] = connect([]), 503
    with pytest.raises(RuntimeError):
        call(tool)
