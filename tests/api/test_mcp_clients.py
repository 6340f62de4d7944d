"""Real MCP clients against /mcp."""

import contextlib
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from sayso import tool
from sayso.config.schema import Api
from sayso_api.mcp_server import KEY
from sayso_testing.manual import Page
from sayso_testing.mcp_servers import node_packages, openai_agents_folder
from sayso_testing.office import email, lookup, refund
from sayso_testing.programs import require
from sayso_testing.team import RunHandle

pytestmark = pytest.mark.slow

CLIENTS = Path(__file__).with_name("clients")
[EXAMPLE] = Page("how-to/call-from-other-programs.md").blocks("python")


@contextlib.contextmanager
def client(kind, url, secret):
    """Yields the names of the tools that it sees, and a function that makes a call."""
    environ = {"PATH": os.environ["PATH"]}
    if kind == "typescript":
        command = [require("node"), CLIENTS / "typescript_sdk.cjs", node_packages()]
    else:
        command = [sys.executable, CLIENTS / "python_clients.py", kind]
    if kind == "openai-agents":
        environ["PYTHONPATH"] = str(openai_agents_folder())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, url, secret], env=environ, text=True, **pipes) as process:

        def call(*call):
            print(json.dumps(call), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield json.loads(process.stdout.readline()), call
    assert process.returncode == 0


def call_tool(caller, name, arguments, **more):
    """With no SDK."""
    params = {"name": name, "arguments": arguments, **more}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return caller.post("/mcp", json=message, headers={"Accept": "application/json"}).json()["result"]


def text(result):
    return result["content"][0]["text"]


@pytest.mark.parametrize("kind", ["mcp", "typescript", "openai-agents"])
def test_a_real_client_makes_a_read_an_approved_write_and_a_declined_one(team, api, office, start, kind):
    usual_hold = '[api]\nlisten = "127.0.0.1:0"\n'
    secret = start(usual_hold if kind == "openai-agents" else "").secret
    with client(kind, api.url, secret) as (tools, call):

        def to_the_end(result):
            while (answer := result["structuredContent"])["status"] == "pending":
                result = call("sayso_wait", {"id": answer["id"], "seconds": 1})
            assert json.loads(text(result)) == answer["outcome"]
            assert bool(result.get("isError")) != answer["outcome"]["ok"]
            return answer["outcome"]

        def write(to, decide):
            pending = call(*email(to))
            assert text(pending).startswith("Not done yet")
            assert not pending.get("isError")
            id = pending["structuredContent"]["id"]
            assert id in text(pending)
            decide(RunHandle(team, id).card())
            return to_the_end(pending)

        assert {"lookup", "send_email", "run_script", "sayso_wait", "sayso_cancel"} <= set(tools)
        assert to_the_end(call(*lookup("a"))) == {"ok": True, "result": "a"}
        assert write("xena", team.approve) == {"ok": True, "result": {"id": "m1"}}
        assert write("yuri", team.decline)["error"]["code"] == "declined"
        assert "Nothing was done again" in call(*email("xena"))["content"][1]["text"]
    assert office.emailed == ["xena"]


def test_the_manuals_client_works(api, start):
    environ = {"SAYSO_TOKEN": start().secret, "SAYSO_URL": api.url, "PYTHONPATH": openai_agents_folder()}
    assert "'send_email'" in subprocess.check_output([sys.executable, "-c", EXAMPLE], env=environ, text=True)


def test_the_default_hold_ends_before_the_least_patient_client_gives_up():
    assert Api().hold <= 5 - 1


def test_only_this_machine_reaches_the_api_by_default():
    assert Api().listen.startswith("127.0.0.1:")


def test_an_mcp_caller_can_cancel_give_a_key_and_be_told_its_mistakes(start):
    call = partial(call_tool, start())

    def code(result):
        assert result["isError"]
        return json.loads(text(result))["error"]["code"]

    assert code(call("sayso_cancel", {"id": call(*email("a"))["structuredContent"]["id"]})) == "cancelled"
    first, second = (call(*refund(1, 5), _meta={KEY: key})["structuredContent"]["id"] for key in "ab")
    assert first != second
    assert code(call(*refund(1, 6), _meta={KEY: "a"})) == "duplicate_call"
    assert code(call(*refund(1, 6), _meta={KEY: 5})) == code(call("sayso_wait", {})) == "invalid_arguments"
    assert code(call("sayso_wait", {"id": "nothing"})) == "not_found"


def test_the_manuals_client_waits_for_an_approval_within_one_call(team, api, start):
    asking = f"print((await sayso.call_tool(*{email('xena')!r})).content[0].text)"
    caller = start('[api]\nlisten = "127.0.0.1:0"\nhold = "100ms"\n')
    id = call_tool(caller, *email("xena"))["structuredContent"]["id"]
    # The same call joins the open one. It says when it first has to wait.
    program = re.sub(r"print\(.*", asking, EXAMPLE).replace(
        '"sayso_wait"', 'print(flush=True) or "sayso_wait"'
    )
    environ = {"SAYSO_TOKEN": caller.secret, "SAYSO_URL": api.url, "PYTHONPATH": openai_agents_folder()}
    with subprocess.Popen([sys.executable, "-c", program], env=environ, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        team.approve(RunHandle(team, id).card())
        assert json.loads(process.stdout.read()) == {"ok": True, "result": {"id": "m1"}}


def test_a_picture_reaches_an_mcp_caller_as_an_image(start):
    @tool(scope="read")
    def chart() -> list:
        """Draw a chart."""
        return ["Sales", {"type": "image", "data": "iVBORw0K", "mime_type": "image/png"}]

    caller = start(tools=[chart])
    id = call_tool(caller, "chart", {})["structuredContent"]["id"]
    result = call_tool(caller, "sayso_wait", {"id": id, "seconds": 4})
    assert result["content"][1] == {"type": "image", "data": "iVBORw0K", "mimeType": "image/png"}
    assert json.dumps(result).count("iVBORw0K") == 1


def test_a_final_slash_is_never_answered_with_a_redirect(start):
    caller, message = start(), {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert caller.post("/mcp/", json=message, headers={"Accept": "application/json"}).status_code == 200
    assert caller.get("/v1/tools/").status_code == 404
