"""The recipes of how-to/connect-a-system.md, with each example address replaced by a server of the test's."""

import json
import re
import webbrowser

import httpx2
import pytest
from fastapi import FastAPI, Request
from mcp import types
from mcp.server.mcpserver import Context, MCPServer

from sayso_bot.cards.layout import before_after
from sayso_playground import Playground
from sayso_testing import billing_api
from sayso_testing.asgi import serving
from sayso_testing.crm import crm  # noqa: F401
from sayso_testing.manual import Page, type_in
from sayso_testing.mcp_servers import filesystem_server_command
from sayso_testing.model_server import Calls
from sayso_testing.oauth_server import CLIENT_ID, CLIENT_SECRET, OAuthServer
from sayso_testing.smtp import smtp_server
from sayso_testing.team import APPROVALS
from sayso_testing.tls import self_signed

PAGE = Page("how-to/connect-a-system.md")


def at(url, section):
    return re.sub(r"https://\w+\.example\.com", url, section)


def envelopes(team, *calls, asked):
    """Approves one card, which must have the tools in `asked` and no others."""
    run = team.ask(Calls(*calls))
    if asked:
        assert [item.tool.name for item in run.card().items] == asked
        team.approve(run.card())
    assert run.outcomes() == ["ok"] * len(calls), run.calls()
    return [call.envelope for call in run.calls()]


def test_the_filesystem_server_reads_at_once_and_asks_about_a_write(team):
    (page := team.folder / "handbook/leave.md").parent.mkdir()
    page.write_text("old")
    installed = json.dumps(filesystem_server_command("handbook"))  # Where npx would download it.
    team.start(re.sub(r'\["npx".*"handbook"\]', installed, PAGE.block("[mcp.files]")))
    read = "files_read_text_file", {"path": str(page)}
    write = "files_write_file", {"path": str(page), "content": "new"}
    assert "old" in str(envelopes(team, read, write, asked=["files_write_file"])[0]["result"])
    assert page.read_text() == "new"


def test_a_server_at_a_url_gets_the_token_and_answers_as_shown(team):
    shown, server, heard = json.loads(PAGE.block('"ok"')), MCPServer("tracker", log_level="CRITICAL"), []

    @server.tool()
    def get_draft(ctx: Context) -> types.CallToolResult:
        """Get a draft."""
        heard.append(ctx.request_context.request.headers["authorization"])
        text = types.TextContent(type="text", text=shown["text"])
        return types.CallToolResult(content=[text], structured_content=shown["result"])

    team.environ["TRACKER_TOKEN"] = "example-token"
    with serving(lambda _: server.streamable_http_app()) as url:
        team.start(at(url, PAGE.block("[mcp.tracker]")))
        assert envelopes(team, ("tracker_get_draft", {}), asked=[]) == [shown]
        team.stop()
    assert heard == ["Bearer example-token"]


def test_the_openapi_document_gives_a_read_and_a_write_under_its_rate(team):
    (team.folder / "billing.json").write_text(json.dumps(billing_api.app.openapi()))
    team.environ["BILLING_TOKEN"] = billing_api.TOKEN
    calls = ("billing_get_order", {"id": 7}), ("billing_create_refund", {"id": 7, "amount": 500})
    with serving(lambda _: billing_api.app) as url:
        team.start(at(url, PAGE.block("[openapi.billing]")) + PAGE.block("rate ="))
        order, refund = envelopes(team, *calls, asked=["billing_create_refund"])
    assert (order["result"]["body"]["total"], refund["result"]["body"]["amount"]) == (120, 500)
    assert team.core.settings.config.tool_settings("billing_create_refund").rate


def test_an_update_is_shown_before_and_after(team, crm):  # noqa: F811
    team.start(crm.toml)
    card = team.ask(Calls(*(("crm_patch", {"id": id, "is_active": False}) for id in (2, 3)))).card()
    said = [before_after.notes_on(card, item, in_long_list=False)["🔀 Change"] for item in card.items]
    assert said == PAGE.block("Dan Diaz").splitlines()


def test_the_http_tools_send_the_requests_described(team):
    app, heard = FastAPI(), []

    @app.api_route("/v1/{path:path}", methods=["GET", "POST"])
    async def answer(path: str, request: Request):
        heard.append((request.method, path, "idempotency-key" in request.headers))
        return await request.json() if request.method == "POST" else {"cents": 900}

    team.environ["BILLING_TOKEN"] = billing_api.TOKEN
    calls = ("get_invoice", {"id": "A7"}), ("credit_invoice", {"id": "A7", "cents": 50})
    with serving(lambda _: app) as url:
        team.start(at(url, PAGE.block("[http.get_invoice]")))
        results = [each["result"] for each in envelopes(team, *calls, asked=["credit_invoice"])]
    assert results == [{"status": 200, "body": {"cents": 900}}, {"status": 200, "body": {"cents": 50}}]
    assert heard == [("GET", "invoices/A7", False), ("POST", "invoices/A7/credits", True)]


def test_an_email_is_sent_once_it_is_approved(team, monkeypatch):
    certificate, context = self_signed(team.folder)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    team.environ |= {"SMTP_USERNAME": "support", "SMTP_PASSWORD": "example-password"}
    with smtp_server(starttls=context, login=("support", "example-password")) as mailbox:
        team.start(PAGE.block("[email]").replace("smtp.example.com", "127.0.0.1") + f"port = {mailbox.port}")
        letter = {"to": "dana@example.com", "subject": "Hello", "body": "It is fixed."}
        envelopes(team, ("send_email", letter), asked=["send_email"])
    assert mailbox.recipients == [["dana@example.com"]]


def test_a_slack_post_is_made_once_it_is_approved(team):
    with Playground() as slack:
        team.environ |= slack.environment()
        team.start(PAGE.block("[slack_post]").replace("C0123ABCD", "C0SUPPORT"))
        envelopes(team, ("post_to_slack", {"channel": "C0SUPPORT", "text": "Hi"}), asked=["post_to_slack"])
        assert slack.messages("C0SUPPORT")[-1].plain == "Hi"


@pytest.mark.slow
def test_one_sign_in_gives_the_servers_tools(folder, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda address: httpx2.get(address, follow_redirects=True))
    with serving(OAuthServer().app) as url:
        (folder.path / "sayso.toml").write_text(at(url, PAGE.block("oauth = {}")) + APPROVALS)
        folder.run("migrate")
        type_in(folder, PAGE.block("$ sayso login").replace("login notes", "login notes --port 0"))
        assert "notes_add" in folder.run("check").out


def test_a_client_with_a_secret_needs_no_sign_in(team):
    team.environ["NOTES_SECRET"] = CLIENT_SECRET
    with serving((server := OAuthServer()).app) as url:
        team.start(at(url, PAGE.block("client_secret_env")).replace('"sayso"', f'"{CLIENT_ID}"'))
        envelopes(team, ("notes_add", {"text": "Hello"}), asked=["notes_add"])
        team.stop()
    assert (server.notes, set(server.grants)) == (["Hello"], {"client_credentials"})
