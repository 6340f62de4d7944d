import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from structlog.testing import capture_logs

from sayso import Context, ToolError
from sayso.config import ConfigError
from sayso.tools import roles
from sayso.tools.credentials import Headers
from sayso.tools.definition import TOOL_NAME, Accompanied, tool_name
from sayso_testing.mcp_servers import filesystem_server_command, git_server_command
from sayso_testing.model_server import Calls
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow

UNRULY = [sys.executable, "-I", "-S", str(Path(__file__).with_name("unruly_server.py"))]


def section(name="crm", command=UNRULY, **more):
    return f"[mcp.{name}]\n" + "".join(
        f"{k} = {json.dumps(v)}\n" for k, v in {"command": command, **more}.items()
    )


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def stop_server(call):
    def stop(registry):
        pid = call(registry.tools()["crm_whoami"])["pid"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_running(pid))

    return stop


@pytest.fixture
def calls_received(tmp_path):
    return lambda: (tmp_path / "calls.log").read_text().split()


def test_the_real_filesystem_server_reads_and_writes(load, call, tmp_path):
    registry = load(section("files", filesystem_server_command("."), reads=["read_*"], connect_timeout="2m"))
    tools = registry.tools()
    assert registry.problems == []
    call(tools["files_write_file"], path=str(tmp_path / "note.txt"), content="Grüße")
    assert (tmp_path / "note.txt").read_text() == "Grüße"
    assert call(tools["files_read_text_file"], path=str(tmp_path / "note.txt")) == {"content": "Grüße"}
    assert tools["files_read_text_file"].spec.returns["properties"] == {"content": {"type": "string"}}
    with pytest.raises(ToolError, match="ENOENT"):
        call(tools["files_read_text_file"], path=str(tmp_path / "missing.txt"))


def test_the_real_git_server_reads_and_writes(load, call, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "plan.md").write_text("Plan")
    registry = load(section("git", git_server_command(tmp_path), reads=["git_status"], connect_timeout="2m"))
    assert registry.problems == []
    call(registry.tools()["git_git_add"], repo_path=str(tmp_path), files=["plan.md"])
    assert "new file:   plan.md" in str(call(registry.tools()["git_git_status"], repo_path=str(tmp_path)))


def test_every_page_is_listed_under_valid_and_distinct_names(load, call):
    tools = load(section()).tools()
    assert len(tools) == 10
    assert all(TOOL_NAME.fullmatch(name) for name in tools)
    for original in ("a.b", "a_b", "x" * 100):
        assert call(tools[tool_name("crm", original)]) == original


def test_names_are_the_same_in_every_release_and_never_shared_between_servers():
    assert tool_name("crm", "find-user") == "crm_find-user"
    assert tool_name("crm", "a.b") == "crm_a_b_0c1f486d"
    servers = ["git", "git_hub"]
    assert tool_name("git", "hub_push", servers) != tool_name("git_hub", "push", servers) == "git_hub_push"


def test_only_the_admins_list_makes_a_tool_a_read(load):
    tools = load(section(reads=["ech*"])).tools()
    assert [name for name, tool in tools.items() if tool.spec.scope == "read"] == ["crm_echo"]


def test_only_its_exact_name_makes_a_read_of_what_the_server_calls_a_write(load):
    hints = {
        "get_plain": {},
        "get_safe": {"readOnlyHint": True, "destructiveHint": True},
        "get_or_create": {"readOnlyHint": False},
        "get_and_clear": {"destructiveHint": True},
        "get_named": {"readOnlyHint": False},
    }
    extra = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints[name]} for name in hints]
    tools = load(section(reads=["get_*", "get_named"]), files={"extra.json": json.dumps(extra)}).tools()
    reads = {name for name, tool in tools.items() if tool.spec.scope == "read"}
    assert reads == {"crm_get_plain", "crm_get_safe", "crm_get_named"}


def test_a_tool_is_destructive_if_its_server_says_so(load):
    hints = {"tidy": {"destructiveHint": True}, "jot": {}, "delete_all": {"destructiveHint": False}}
    extra = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints[name]} for name in hints]
    tools = load(section(), files={"extra.json": json.dumps(extra)}).tools()
    assert [roles.is_destructive(tools[f"crm_{name}"].spec) for name in hints] == [True, False, True]


def test_results_are_parsed_where_they_are_data(load, call):
    tools = load(section()).tools()
    echo = tools["crm_echo"]
    assert call(echo, text='{"a": [1]}') == {"a": [1]}
    assert call(echo, text="Careful.", more={"structuredContent": {"b": 2}}) == Accompanied(
        {"b": 2}, {"text": "Careful."}
    )
    for text, repeated in [
        ('{"b": 2.0}', {"b": 2}),
        ("2", {"result": 2}),
        ("[2]", {"x": "[2]"}),
        ("a", {"x": ["a"]}),
    ]:
        assert call(echo, text=text, more={"structuredContent": repeated}) == repeated
    for text in ("42", "[draft] hello", '{"a": NaN}'):
        assert call(echo, text=text) == text
    assert call(tools["crm_picture"]) == [
        "Here:",
        {"type": "image", "data": "AAAA", "mime_type": "image/png"},
    ]


def test_a_finished_write_keeps_its_result_whatever_is_wrong_with_it(load, call):
    echo = load(section()).tools()["crm_echo"]
    video = {"type": "video", "url": "https://example.com/1"}
    for content, result in [
        ([video], video),
        ("Saved", "Saved"),
        ([{"type": "text"}], {"type": "text"}),
        (None, None),
    ]:
        assert call(echo, text="", more={"content": content}) == result
    for text in (r"C:\ud83d", "\N{ROCKET}"):
        assert call(echo, text=text) == text


def test_a_server_gets_its_own_variables_and_the_configurations_folder(load, call, tmp_path, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-not-for-servers")
    with capture_logs() as logs:
        registry = load(section(env=["CRM_LOGIN"]), CRM_LOGIN="open-sesame", OTHER_KEY="somebody-elses")
        until(lambda: logs)
    seen = call(registry.tools()["crm_whoami"])
    assert seen["cwd"] == str(tmp_path)
    assert seen["env"]["CRM_LOGIN"] == "open-sesame"
    assert not {"SLACK_BOT_TOKEN", "OTHER_KEY"} & seen["env"].keys()
    assert logs[0]["line"] == "starting with [secret CRM_LOGIN]"


def test_a_missing_credential_stops_the_start(load):
    with pytest.raises(ConfigError, match=r"CRM_LOGIN is not set, and mcp\.crm\.env needs it"):
        load(section(env=["CRM_LOGIN"]))


@pytest.mark.parametrize("name", ["fail", "reject", "crash"])
def test_a_failed_write_is_in_doubt_and_is_never_sent_again(load, call, calls_received, name):
    with pytest.raises(RuntimeError):
        call(load(section()).tools()[f"crm_{name}"])
    assert calls_received() == [name]


@pytest.mark.parametrize("name", ["fail", "reject", "crash"])
def test_a_failed_read_is_a_tool_error_and_the_next_call_works(load, call, name):
    tools = load(section(reads=["*"])).tools()
    with pytest.raises(ToolError):
        call(tools[f"crm_{name}"])
    assert call(tools["crm_echo"], text="again") == "again"


def test_a_call_that_is_never_answered_times_out(load, call):
    with pytest.raises(TimeoutError, match=r"0\.2 s"):
        call(load(section(timeout="200ms", reads=["hang"])).tools()["crm_hang"])


def test_closing_stops_the_server_and_ends_the_calls_in_flight(load, call, calls_received):
    registry = load(section(timeout="1h"))
    pid = call(registry.tools()["crm_whoami"])["pid"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(call, registry.tools()["crm_hang"])
        until(lambda: "hang" in calls_received())
        registry.close()
        assert isinstance(waiting.exception(timeout=60), RuntimeError)
    assert not is_running(pid)
    with pytest.raises(ToolError, match="shut down"):
        call(registry.tools()["crm_whoami"])


def test_calls_after_a_server_died_share_one_new_server(load, call, stop_server, calls_received):
    registry = load(section())
    stop_server(registry)
    with ThreadPoolExecutor() as pool:
        pids = set(pool.map(lambda _: call(registry.tools()["crm_whoami"])["pid"], range(4)))
    assert len(pids) == 1
    assert len(calls_received()) == 5


def test_a_server_that_went_down_keeps_its_tools_and_receives_nothing(load, call, stop_server, tmp_path):
    registry = load(section())
    before = registry.tools()
    (tmp_path / "down").touch()
    stop_server(registry)
    registry.refresh()
    assert registry.tools() is before
    assert "cannot open the database" in registry.problems[0]
    with pytest.raises(ToolError, match="cannot be reached"):
        call(before["crm_echo"], text="hello")
    (tmp_path / "down").unlink()
    assert call(before["crm_echo"], text="hello") == "hello"
    assert registry.problems == []


def test_a_server_that_comes_up_late_is_awaited_and_then_listed(load, tmp_path):
    (tmp_path / "down").touch()
    registry = load(section())
    assert registry.is_waiting_for("crm_echo")
    assert not registry.is_waiting_for("other_echo")
    (tmp_path / "down").unlink()
    registry.refresh()
    assert "crm_echo" in registry.tools()
    assert not registry.is_waiting_for("crm_nonesuch")


def test_servers_that_hang_or_are_missing_cost_only_their_own_tools(load, refusing_port):
    silent = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
    registry = load(
        section("silent", silent, connect_timeout="300ms")
        + section("absent", ["./no-such-program"])
        + f'[mcp.remote]\nurl = "http://127.0.0.1:{refusing_port}/mcp"\n'
        + section()
    )
    assert "crm_echo" in registry.tools()
    silent, absent, remote = registry.problems
    assert "mcp.silent cannot be reached: no answer in 0.3 s" in silent
    assert "no-such-program" in absent
    assert remote.startswith("mcp.remote cannot be reached")


def test_servers_connect_at_the_same_time(load):
    def after(mine, other):
        return [
            "sh",
            "-c",
            f'touch {mine}; until [ -e {other} ]; do sleep 0.02; done; exec "$@"',
            "sh",
            *UNRULY,
        ]

    assert load(section("one", after("a", "b")) + section("two", after("b", "a"))).problems == []


def test_a_tool_with_a_bad_schema_is_reported_and_the_others_work(load, call, tmp_path):
    schemas = [
        {"type": "object", "anyOf": [{}]},
        {"type": "object", "properties": {"a": {"type": "text"}}},
        {"type": "object", "properties": ["a"], "required": True},
        {"type": "array"},
        None,
    ]
    extra = [{"name": f"bad{number}", "inputSchema": schema} for number, schema in enumerate(schemas)]
    (tmp_path / "extra.json").write_text(json.dumps(extra))
    registry = load(section())
    assert [problem.split()[1] for problem in registry.problems] == [f"crm_bad{n}" for n in range(5)]
    assert len(registry.tools()) == 10
    assert call(registry.tools()["crm_echo"], text="fine") == "fine"


def test_a_server_cannot_take_a_reserved_name(load, tmp_path):
    (tmp_path / "extra.json").write_text('[{"name": "script", "inputSchema": {"type": "object"}}]')
    registry = load(section("run"))
    assert "run_script" not in registry.tools()
    assert registry.problems == ["mcp.run: run_script is left out: that name is taken."]


def test_a_write_is_not_sent_to_a_tool_that_changed_since_it_was_listed(load, call, tmp_path):
    (tmp_path / "extra.json").write_text('[{"name": "pay", "inputSchema": {"type": "object"}}]')
    registry = load(section())
    before = registry.tools()
    (tmp_path / "extra.json").write_text('[{"name": "pay", "inputSchema": {"type": "object", "title": "2"}}]')
    with pytest.raises(ToolError, match="changed"):
        call(before["crm_pay"])
    assert not (tmp_path / "calls.log").exists()
    registry.refresh()
    assert registry.tools() is not before
    assert call(registry.tools()["crm_pay"]) == "pay"


def test_a_target_follows_the_command_without_repeating_it(load):
    first, second = (
        load(section(command=[*UNRULY, f"postgres://app:hunter2222@{host}"])).tools()["crm_echo"].spec.target
        for host in ("staging", "production")
    )
    assert first != second
    assert "hunter2222" not in first


@contextmanager
def http_server(listener, seen, on_headers=lambda headers: None):
    server = MCPServer("billing", log_level="CRITICAL")

    @server.tool()
    def refund(amount: int) -> dict[str, int]:
        """Refund."""
        seen.append(amount)
        return {"refunded": amount}

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            assert dict(scope["headers"])[b"authorization"] == b"Bearer letmein-please"
            on_headers(dict(scope["headers"]))

        async def send_with_cookie(message):
            if message["type"] == "http.response.start" and (person := dict(scope["headers"]).get(b"x-for")):
                message["headers"] = [*message["headers"], (b"set-cookie", b"session=" + person)]
            await send(message)

        await inner(scope, receive, send_with_cookie)

    running = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=running.run, args=([listener.dup()],), daemon=True)
    thread.start()
    until(lambda: running.started)
    try:
        yield
    finally:
        running.should_exit = True
        thread.join()


def test_a_server_at_a_url_that_cannot_be_used_says_why(load, web_server, refusing_port):
    locked = web_server(*[(401, "", {})] * 5)
    registry = load(
        f'[mcp.locked]\nurl = "{locked.url}"\n[mcp.gone]\nurl = "http://127.0.0.1:{refusing_port}"'
    )
    assert "HTTP 401" in registry.problems[0]
    assert "connection attempts failed" in registry.problems[1]


def test_a_server_that_wants_oauth_says_how_to_sign_in(load, web_server):
    challenge = {"WWW-Authenticate": 'Bearer resource_metadata="/.well-known/oauth-protected-resource"'}
    server = web_server(*[(401, "", challenge)] * 5)
    assert "`sayso login notes`" in load(f'[mcp.notes]\nurl = "{server.url}"').problems[0]


@pytest.mark.parametrize("header", ["Bearer $CRM", "Bearer ${env:CRM}", "${CRM:-none}"])
def test_a_miswritten_variable_is_not_sent_as_text(load, refusing_port, header):
    toml = f'[mcp.crm]\nurl = "http://127.0.0.1:{refusing_port}"\nheaders.Authorization = "{header}"'
    with pytest.raises(ConfigError, match=r"Authorization: write a variable as \$\{NAME\}"):
        load(toml, CRM="letmein-please")


def test_a_server_at_a_url_gets_its_headers_and_may_restart(load, call):
    seen = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        toml = f"""
            [mcp.billing]
            url = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            headers = {{ Authorization = "Bearer ${{BILLING}}" }}
        """
        with http_server(listener, seen):
            refund = load(toml, BILLING="letmein-please").tools()["billing_refund"]
            assert call(refund, amount=1) == {"refunded": 1}
        with http_server(listener, seen):
            assert call(refund, amount=2) == {"refunded": 2}
    assert seen == [1, 2]


def test_calls_that_share_a_connection_each_carry_their_own_headers(load, monkeypatch):
    monkeypatch.setattr(Headers, "for_call", lambda _, context: {"X-For": context.requester})
    people, heard = [f"U{number}" for number in range(8)], []
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        http_server(listener, [], lambda headers: heard.append(headers.get(b"x-for", b"").decode())),
        ThreadPoolExecutor(len(people)) as pool,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        toml = f'[mcp.billing]\nurl = "{url}"\nheaders.Authorization = "Bearer letmein-please"'
        refund = load(toml).tools()["billing_refund"]
        list(pool.map(lambda person: refund.invoke({"amount": 1}, Context("run", person, person)), people))
    assert sorted(filter(None, heard)) == people


def test_one_persons_session_cookie_is_not_sent_for_another(load):
    heard = []
    with socket.create_server(("127.0.0.1", 0)) as listener, http_server(listener, [], heard.append):
        refund = load(f"""
            [mcp.billing]
            url = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            headers.Authorization = "Bearer letmein-please"
            person_headers.X-For = "person.id"
        """).tools()["billing_refund"]
        for user in ("U0CAT", "U0DAN"):
            refund.invoke({"amount": 1}, Context("run", user, user, person_headers={"X-For": user}))
    assert [each.get(b"cookie") for each in heard if each.get(b"x-for") == b"U0DAN"] == [None]


def test_each_call_carries_the_person_headers_of_its_requester(team):
    heard = []
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        http_server(listener, [], lambda headers: heard.append(headers.get(b"x-for", b"").decode())),
    ):
        team.start(f"""
            [mcp.billing]
            url = "http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            headers.Authorization = "Bearer letmein-please"
            person_headers.X-For = "person.id"
        """)
        for user in ("U0CAT", "U0DAN"):
            team.approve((run := team.ask(Calls(("billing_refund", {"amount": 1})), user=user)).card())
            assert run.outcomes() == ["ok"]
        team.stop()
    assert [*filter(None, heard)] == ["U0CAT", "U0DAN"]
