import json
import os
import socket
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from slack_sdk.signature import SignatureVerifier

from sayso.config import ConfigError, load_settings
from sayso_bot.slack.api import proxy_for
from sayso_bot.slack.manifest import manifest
from sayso_bot.slack.transports import Transport
from sayso_testing.model_server import Calls
from sayso_testing.office import email
from sayso_testing.programs import free_port
from sayso_testing.slack_team import on_both_transports
from sayso_testing.team import ANN, CAT

pytestmark = pytest.mark.slow


def status_of(port, path, body=None, headers=None):
    try:
        with urlopen(Request(f"http://127.0.0.1:{port}{path}", body, headers or {})) as response:
            return response.status
    except HTTPError as error:
        with error:
            return error.code


@on_both_transports
def test_health_is_served_in_both_modes_and_events_only_over_http(team, slack, transport):
    team.configure()
    port = slack.start_bot(transport).port
    assert status_of(port, "/healthz") == 200
    assert status_of(port, "/slack/events", b"{}") == {"http": 401, "socket": 404}[transport]


def test_a_badly_signed_request_changes_nothing(team, slack, office):
    team.start(tools=office.tools)
    port = slack.start_bot("http").port
    run = team.ask(Calls(email("ann")))
    action = {"type": "button", "action_id": "sayso_approve", "value": run.card().ticket, "action_ts": "1.1"}
    click = {"type": "block_actions", "user": {"id": ANN}, "trigger_id": "1", "actions": [action]}
    body = urlencode({"payload": json.dumps(click)}).encode()
    secret, now = slack.environment("http")["SLACK_SIGNING_SECRET"], int(time.time())

    def send(key, timestamp):
        signature = SignatureVerifier(key).generate_signature(timestamp=str(timestamp), body=body)
        headers = {"X-Slack-Request-Timestamp": str(timestamp), "X-Slack-Signature": signature}
        return status_of(port, "/slack/events", body, headers)

    assert [send("wrong", now), send(secret, now - 600), send(secret, "soon")] == [401] * 3
    slack.settle()
    assert not run.card().items[0].votes
    assert send(secret, now) == 200
    assert run.outcomes() == ["ok"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SLACK_BOT_TOKEN", ""),
        ("SLACK_BOT_TOKEN", "xoxb-wrong"),
        ("SLACK_BOT_TOKEN", "xoxb-\u200bpasted"),
        ("SLACK_APP_TOKEN", ""),
        ("SLACK_APP_TOKEN", "xapp-wrong"),
        ("PORT", "eighty"),
    ],
)
def test_a_bad_setting_is_named(team, slack, variable, value):
    slack.expect_refusal("invalid_auth")
    team.configure()
    with pytest.raises(ConfigError, match=variable):
        slack.start_bot(**{variable: value})


def test_a_busy_port_is_named(team, slack):
    team.configure()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match=r"in use.*PORT"):
        slack.start_bot(PORT=str(taken.getsockname()[1]))


def test_only_http_listens_beyond_loopback_by_default(team, slack):
    team.configure()
    settings = (
        load_settings(team.folder / "sayso.toml", slack.environment(each)) for each in ("socket", "http")
    )
    assert [Transport.of(each).host for each in settings] == ["127.0.0.1", "0.0.0.0"]


def test_the_manifest_has_urls_only_for_http():
    url = "https://sayso.example.com/slack/events"
    assert manifest()["settings"]["socket_mode_enabled"]
    assert "url" not in json.dumps(manifest())
    assert not manifest(url)["settings"]["socket_mode_enabled"]
    assert json.dumps(manifest(url)).count(url) == 4


BROKEN_BOT = """
from sayso_bot.home.tab import Home
from sayso_cli.commands.serving import bot

async def broken(self):
    raise RuntimeError("The chore broke.")

Home.keep_current = broken
bot()
"""


def test_a_bot_whose_chore_dies_says_why_and_exits_with_a_failure(team, slack):
    team.configure()
    ended = subprocess.run(
        [sys.executable, "-c", BROKEN_BOT],
        cwd=team.folder,
        env={"PATH": os.environ["PATH"]} | slack.bot_environment(),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1
    assert "bot_failed" in ended.stdout + ended.stderr
    assert "The chore broke." in ended.stdout + ended.stderr


def test_a_proxy_is_not_used_for_loopback_or_for_hosts_in_no_proxy(team, slack, monkeypatch):
    proxy = f"http://127.0.0.1:{free_port()}"
    team.configure()
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    monkeypatch.setenv("no_proxy", "inside.example")
    assert proxy_for("https://outside.example/api/") == proxy
    assert proxy_for("https://slack.inside.example/api/") is None
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "status")
    slack.told(CAT)
