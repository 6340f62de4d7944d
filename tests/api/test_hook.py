"""`sayso hook`, given events as an agent gives them, and `/sayso token`."""

import json
import re
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from sayso.store.tables import Token, inbox
from sayso.tools.secret_arguments import secrets_in_command
from sayso_cli import client
from sayso_testing.api import API, Caller, newest_call
from sayso_testing.browser import browser_page
from sayso_testing.coding_agents import RECIPE
from sayso_testing.programs import free_port
from sayso_testing.screen import Screen
from sayso_testing.team import ANN, CAT, DAN
from sayso_testing.tls import self_signed
from sayso_testing.waiting import until

EDIT = {
    "file_path": "/srv/shop/app.py",
    "old_string": "if debug:\n    port = 80",
    "new_string": "    debug = True",
}


def event(command=None, tool="Bash", **given):
    given |= {"command": command} if command else {}
    action = {"tool_name": tool, "tool_input": given, "tool_use_id": "toolu_1"}
    return json.dumps({"hook_event_name": "PreToolUse", "cwd": "/srv/shop", **action})


def action(*what, **given):
    return "agent_action", client.action_in("claude-code", event(*what, **given).encode())


@pytest.fixture
def hook(start, api, tmp_path):
    """Starts the file that `sayso client` prints, in a Python that can import no package."""
    environ = {"SAYSO_TOKEN": start(API + RECIPE).secret, "SAYSO_URL": api.url}
    (file := tmp_path / "sayso.py").write_bytes(
        subprocess.check_output([sys.executable, "-m", "sayso_cli", "client"])
    )

    def hook(event, agent="claude-code"):
        (given := tmp_path / "event").write_text(event)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with given.open() as stdin:
            command = [sys.executable, "-I", "-S", file, "hook", agent]
            return subprocess.Popen(command, env=environ, stdin=stdin, **pipes)

    return hook


def ended(process):
    out, err = process.communicate(timeout=90)
    return process.returncode, out, err


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("git  status\n", ["git", "status"]),
        ("""git commit -m 'a; $b' --author="A B" ''""", ["git", "commit", "-m", "a; $b", "--author=A B", ""]),
    ],
)
def test_a_simple_command_has_the_words_that_a_shell_finds(command, words):
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert client.words_of(command) == words == printed.splitlines()


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"ls {rest}"
            for rest in ("; rm x", "&& rm x", "| sh", "\nrm x", "& rm x", "> x", "< x", "# '\nrm x'")
        ),
        *(f"ls {word}" for word in ("$X", '"$(rm x)"', '"`rm x`"', "*", "?", "~", "{a,b}", "[a]", "<(rm x)")),
        *("PATH=. ls", "(ls)", "ls 'a", "ls \\\n-l", "ls =ls", "ls\r", "ls\u00a0-l", "ls " + "a" * 10_000),
    ],
    ids=lambda command: repr(command[:20]),
)
def test_any_other_command_has_no_words(command):
    assert client.words_of(command) == []


def test_the_recipe_allows_everyday_commands(start):
    agent = start(API + RECIPE)
    for allowed in (
        action("git status"),
        action("git log --oneline"),
        action("grep -r 'https://example.com/a' ."),
        action(tool="Read", file_path="a"),
    ):
        assert agent.call(*allowed) == {"ok": True, "result": {"decision": "allowed"}}


def test_the_recipe_asks_about_the_rest(start):
    agent = start(API + RECIPE)
    for asked in (
        *map(action, ("git status; rm -rf x", "git", "git push", "git diff --output=x", "cat a > b")),
        action(tool="Edit", **EDIT),
        action("ls", tool="apply_patch"),
    ):
        assert agent.start(*asked).card().waiting


def test_the_recipes_card_expires_when_the_hook_stops_waiting(start):
    [item] = start(API + RECIPE).start(*action("make")).card().waiting
    assert [tally.requirement.expires for tally in item.tallies] == [3600]


def test_an_allowed_action_leaves_the_agents_own_prompts_in_place(hook):
    assert ended(hook(event("git status")))[:2] == (0, "")


def test_an_allowed_action_posts_nothing(slack, start):
    agent = start(API + RECIPE)
    slack.start_bot()
    assert agent.call(*action("ls"))["ok"]
    slack.settle()
    assert slack.messages() == []


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_one_approval_never_runs_a_command_twice(team, hook, agent):
    first = hook(event("make deploy"), agent)
    team.approve((run := newest_call(team)).card())
    status, out, _ = ended(first)
    assert (status, '"permissionDecision": "allow"' in out) == (0, agent == "claude-code")
    again = hook(event("make deploy"), agent)
    team.decline(newest_call(team, after=run).card())
    status, out, err = ended(again)
    assert (status, out, "declined" in err) == (2, "", True)


def test_a_hook_that_is_stopped_takes_its_card_down(team, hook):
    waiting = hook(event("make deploy"))
    assert "Waiting for" in waiting.stderr.readline()
    waiting.send_signal(signal.SIGTERM)
    assert (ended(waiting)[0], newest_call(team).row.state) == (2, "cancelled")


def test_input_that_cannot_be_read_blocks(hook):
    for bad in ("", "[]", "{}", "[" * 100_000, event(), event("ls").replace("PreToolUse", "Stop")):
        assert ended(hook(bad)) == (2, "", "The hook's input is not a PreToolUse event.\n")


def test_an_action_past_the_apis_limit_blocks(hook):
    assert ended(hook(event(tool="Read", file_path="a" * 1_100_000)))[0] == 2


def test_a_crash_blocks(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    assert client.main(["hook", "codex"]) == 2
    assert "Sayso's hook failed" in capsys.readouterr().err


def test_the_installed_sayso_starts_a_hook_without_its_command_line_library():
    command = [sys.executable, "-X", "importtime", "-m", "sayso_cli", "hook", "codex"]
    imported = subprocess.run(command, input="", capture_output=True, text=True).stderr
    assert ("sayso_cli.client" in imported, "typer" in imported) == (True, False)


def test_the_installed_hook_loads_nothing_that_an_allowed_action_does_not_need(settings, start, api):
    environ = {"SAYSO_TOKEN": start(API + RECIPE).secret, "SAYSO_URL": api.url}
    install()
    [group] = json.loads(settings.read_text())["hooks"]["PreToolUse"]
    command = group["hooks"][0]["command"].replace(" -I ", " -I -X importtime ", 1)
    ran = subprocess.run(command, shell=True, env=environ, input=event("ls"), capture_output=True, text=True)
    loaded = set(re.findall(r"\| +(\S+)$", ran.stderr, re.MULTILINE))
    watched = {"http.client", "argparse", "typing", "pathlib", "urllib.request", "_ssl"}
    assert (ran.returncode, loaded & watched) == (0, {"http.client"})


@pytest.mark.parametrize(
    ("scheme", "asked"), [("http", "GET http://127.0.0.1:{}/v1/tools "), ("https", "CONNECT 127.0.0.1:{} ")]
)
def test_the_client_goes_through_the_proxy_that_the_environment_names(monkeypatch, scheme, asked):
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        proxy.settimeout(60)
        monkeypatch.setenv(f"{scheme}_proxy", f"http://cat:p%40ss@127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "elsewhere.example")
        url = f"{scheme}://127.0.0.1:{(port := free_port())}"
        pool.submit(client.Api(url, "token").request, "GET", "v1/tools", 60, None, None)
        with proxy.accept()[0] as connection:
            head = connection.recv(9999).decode()
        assert head.startswith(asked.format(port))
        assert "Proxy-Authorization: Basic Y2F0OnBAc3M=" in head
        assert ("Bearer token" in head) == (scheme == "http")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(client.NotSent, match="refused"):
            client.Api(url, "token").request("GET", "v1/tools", 5, None, None)


def test_the_token_goes_over_https_only_to_a_server_that_is_trusted(tmp_path, monkeypatch):
    certificate, context = self_signed(tmp_path)
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server, ThreadPoolExecutor() as pool:
        server.socket, server.timeout = context.wrap_socket(server.socket, server_side=True), 60

        def request():
            pool.submit(server.handle_request)
            api = client.Api(f"https://127.0.0.1:{server.server_port}", "token")
            return api.request("GET", "v1/tools", 60, None, None)

        with pytest.raises(client.NotSent, match="CERTIFICATE_VERIFY_FAILED"):
            request()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert request().status == 501  # This server has no routes.


def test_certificates_are_loaded_once_and_only_for_https(monkeypatch):
    loaded = []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: loaded.append(True))
    for scheme in ("http", "https"):
        api = client.Api(f"{scheme}://127.0.0.1:{free_port()}", "token")
        for _ in range(2):
            with pytest.raises(OSError, match="refused"):
                api.request("GET", "v1/tools", 5, None, None)
    assert len(loaded) == 1


@pytest.mark.parametrize(
    "command",
    [
        "GH_TOKEN=hunter2-x9 gh pr merge 7",
        "mysql --password='hunter2-x9' shop",
        "export API_KEY=hunter2-x9 && make",
    ],
)
def test_a_secret_that_a_command_names_is_masked_on_its_card(slack, start, command):
    agent = start(API + RECIPE)
    slack.start_bot()
    run = agent.start(*action(command))
    card = slack.card("C0APPROVALS")
    assert all(part in card.plain for part in (*command.split("hunter2-x9"), "[secret "))
    slack.click(ANN, card, "sayso_approve")
    assert agent.outcome(run)["ok"]
    slack.settle()
    assert not [each for each in slack.messages() if "hunter2" in each.plain]


@pytest.mark.parametrize(
    "command",
    [
        "TOKEN=reboot sh -c '$TOKEN'",
        "TOKEN=production deploy produc'tion'",
        "TOKEN=shop make clean",
        "TOKEN=reboot printenv TOKEN > run.sh",
        "echo --password=reboot | cut -d= -f2 | sh",
        "sh -c 'true --password=';reboot;' '",
        "rm -r -- --password=/../data",
        "gcloud secrets versions destroy 1 --secret=payroll",
        "psql --no-password production",
        "login --password --force",
        "grep password notes.txt",
    ],
)
def test_masking_hides_nothing_that_a_command_runs_or_acts_on(command):
    assert secrets_in_command(action(command)[1]) == set()


@pytest.mark.parametrize(
    ("command", "given"),
    [
        ("tool --password hunter2-x9", {}),
        ("tool --api-key 'hunter2-x9' deploy", {}),
        ("A=1; rm -r hunter2-x9", {"password": "1; rm -r hunter2-x9"}),
    ],
)
def test_a_command_whose_masked_part_may_run_is_approved_only_in_review(slack, start, command, given):
    agent = start(API + RECIPE)
    slack.start_bot()
    name, arguments = action(command)
    agent.start(name, arguments | {"input": arguments["input"] | given})
    card = slack.card("C0APPROVALS")
    assert ("hunter2" in card.plain, "sayso_approve" in card.action_ids) == (False, False)
    slack.click(ANN, card, "sayso_review")
    until(lambda: (window := slack.modal(ANN)) and command in window.plain, "the whole command")


def test_the_record_says_approved_and_not_done(slack, start):
    agent = start(API + RECIPE)
    slack.start_bot()
    run = agent.start(*action("make deploy"))
    slack.click(ANN, slack.card("C0APPROVALS"), "sayso_approve")
    assert agent.outcome(run)["result"] == {"decision": "approved"}
    slack.message("Sayso's record: this was approved")
    slack.settle()
    everything = " ".join(message.plain for message in slack.messages())
    assert "Approved: Agent action" in everything
    assert not re.search("Done|change made", everything)


@pytest.mark.slow
def test_the_card_shows_the_action_the_folder_the_host_and_whose_agent_it_is(slack, start):
    agent = start(API + RECIPE)
    slack.start_bot()
    with browser_page(height=1000) as page:
        page.set_viewport_size({"width": 390, "height": 1000})
        screen = Screen(page, slack)
        _, command = action("git status; rm -rf build", description="Tidy up")
        agent.start("agent_action", command | {"host": "cats-laptop"})
        for text in ("Cat's Claude Code wants to run a command.", "folder: /srv/shop", "host: cats-laptop"):
            screen.shows(screen.card, text)
        screen.shows(screen.card, "command: git status; rm -rf build", "agent-command")
        agent.start("agent_action", action(tool="Edit", **EDIT)[1] | {"host": "cats-laptop"})
        screen.shows(screen.card, "debug = True", "agent-edit")


# Installing


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    return tmp_path / "settings.json"


def install(*options):
    return client.main(["hook", "claude-code", "--install", *options])


@pytest.mark.parametrize("damage", ["emptied", "cut short", "bad cache"])
def test_a_damaged_client_blocks_although_it_was_compiled_before(settings, start, api, tmp_path, damage):
    environ = {"SAYSO_TOKEN": start(API + RECIPE).secret, "SAYSO_URL": api.url}
    (file := tmp_path / "sayso.py").write_text(source := Path(client.__file__).read_text())
    subprocess.run([sys.executable, file, "hook", "claude-code", "--install"], check=True)
    [group] = json.loads(settings.read_text())["hooks"]["PreToolUse"]

    def status():
        command = group["hooks"][0]["command"]
        return subprocess.run(command, shell=True, env=environ, input=event("ls"), text=True).returncode

    assert status() == 0
    [cache] = (tmp_path / "__pycache__").iterdir()
    if damage == "bad cache":
        cache.write_bytes(cache.read_bytes()[:100])
    else:
        file.write_text("" if damage == "emptied" else source.partition("def main(")[0])
    assert status() == 2


def test_install_loses_nothing_however_often_it_is_run(settings):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint"}]}
    before = {"env": {"NAME": "Zoë"}, "hooks": {"Stop": [theirs], "PreToolUse": [theirs]}}
    (real := settings.with_name("dotfile")).write_text(json.dumps(before))
    real.chmod(0o640)
    settings.symlink_to(real)
    assert (install(), install("--timeout", "60")) == (0, 0)
    after = json.loads(real.read_text("utf-8"))
    [ours] = after["hooks"]["PreToolUse"].pop()["hooks"]
    assert (after, settings.is_symlink(), real.stat().st_mode & 0o777) == (before, True, 0o640)
    assert (ours["onFailure"], ours["timeout"]) == ("block", 60 + client.HOOK_MARGIN)


@pytest.mark.parametrize("text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}'])
def test_install_leaves_alone_settings_that_it_cannot_read(settings, text, capsys):
    settings.write_text(text)
    assert (install(), settings.read_text()) == (2, text)
    assert "Nothing was changed" in capsys.readouterr().err


def test_check_names_what_is_wrong(settings, start, api, monkeypatch, capsys):
    def check():
        return client.main(["hook", "claude-code", "--check"]), capsys.readouterr().err

    monkeypatch.setenv("SAYSO_TOKEN", start(tools=()).secret)
    monkeypatch.setenv("SAYSO_URL", api.url)
    monkeypatch.setenv("PATH", str(settings.parent))
    assert "has no hook" in check()[1]
    install()
    assert "claude-code cannot be tried" in check()[1]
    monkeypatch.setattr(client, "try_agent", lambda _: client._FIRED)  # The real ones are tested apart.
    assert check() == (0, "")
    monkeypatch.setenv("SAYSO_TOKEN", api.caller("narrow", tools=["lookup"]).secret)
    assert "may not call agent_action" in check()[1]
    settings.write_text(settings.read_text().replace(Path(client.__file__).name, "gone.py"))
    assert "does not start" in check()[1]


# A person's own token


def own_token(slack, user, name):
    def secrets():
        return re.findall(r"sayso_[0-9a-f]{64}", " ".join(each.plain for each in slack.ephemerals(user)))

    before = secrets()
    slack.command(user, "C0SUPPORT", "/sayso", f"token {name}")
    slack.settle()
    return next((each for each in secrets() if each not in before), None)


def test_a_persons_own_token_calls_only_agent_action(team, slack, start, api):
    start(API + RECIPE)
    slack.start_bot()
    with Caller(team, api.url, own_token(slack, CAT, "Laptop")) as agent:
        assert agent.call(*action("ls"))["ok"]
        assert agent.call("lookup", {"key": "a"})["error"]["code"] == "unknown_tool"
        assert "unknown_tool" in str(
            agent.call("run_script", {"code": "print(call('lookup', {'key': 'a'}))"})
        )
        assert agent.secret not in " ".join(each.plain for each in slack.messages())


def test_a_name_replaces_only_that_persons_own_token(team, slack, start, api):
    start(API + RECIPE)
    slack.start_bot()
    secrets = [own_token(slack, user, "ci") for user in (CAT, DAN, CAT)]
    statuses = [
        client.Api(api.url, each).request("GET", "v1/tools", 60, None, None).status for each in secrets
    ]
    assert statuses == [401, 200, 200]
    assert [each.name for each in team.service.gateway.tokens()] == ["ci", "u0cat.ci", "u0dan.ci"]


def test_a_token_that_slack_could_not_take_is_replaced_and_never_stored(team, slack, start, api):
    start(API + RECIPE)
    slack.start_bot()
    slack.fail("response_url", 500, times=1000)
    slack.fail("chat.postEphemeral", 503, times=5)
    with Caller(team, api.url, own_token(slack, CAT, "laptop")) as agent, team.db.read() as tx:
        assert agent.get("/v1/tools").status_code == 200
        assert agent.secret not in str(tx.execute(inbox.select()).all())
        assert len(tx.where(Token, name="u0cat.laptop")) > 1


def test_a_person_may_have_five_tokens(team, start):
    start(API + RECIPE)
    made = [team.service.gateway.create_own_token(name, CAT) for name in "abcdefa"]
    assert [isinstance(each, str) for each in made] == [True] * 5 + [False, True]


def test_self_service_is_off_unless_an_admin_turns_it_on(slack, start):
    start()
    slack.start_bot()
    assert own_token(slack, CAT, "laptop") is None
    slack.told(CAT, "Ask an admin")
