"""`up`, the Procfile and the private Redis, as real processes."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import redis
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from sayso.config import ConfigError
from sayso_cli.processes.private_redis import NoRedisServer, private_redis
from sayso_cli.startup import PLAYGROUND_VARIABLES
from sayso_testing.api import API
from sayso_testing.manual import Page
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.programs import free_port, require
from sayso_testing.team import script
from sayso_testing.waiting import until

pytestmark = pytest.mark.slow

PROCFILE = Path(__file__).parents[2] / "Procfile"
MANUAL = Page("how-to/go-to-production.md")
STUBBORN = "\nimport threading\nthreading.Thread(target=threading.Event().wait).start()\n"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def approve_one_email(folder, slack):
    [card] = until(lambda: [m for m in slack.messages("C0APPROVALS") if "sayso_approve" in m.action_ids])
    assert folder.outbox == []
    assert slack.click("U0ANN", card, "sayso_approve").ok
    until(lambda: any("All sent." in m.text for m in slack.messages("C0SUPPORT")), "the answer")
    assert folder.outbox == ["ann"]


def test_the_procfile_runs_an_approved_task_under_honcho_on_postgresql(folder, slack, postgres, redis_server):
    folder.configure()
    folder.model.brain = playing(script("call('send_email', {'to': 'ann'})"), Say("All sent."))
    shutil.copy(PROCFILE, folder.path)
    port = free_port()
    folder.environ |= {"PORT": str(port), "SAYSO_HOST": "127.0.0.1"}
    recipe = (
        MANUAL.block("honcho start")
        .replace("postgresql://localhost/sayso", shlex.quote(postgres.create_database()))
        .replace("redis://localhost:6379/0", shlex.quote(redis_server.url))
        .replace("$PWD", str(redis_server.folder))  # A socket's path must be short.
    )
    honcho = folder.start("-c", recipe.replace("honcho", "exec honcho"), program="sh")
    honcho.says('"ready"', times=3)  # The bot, the worker and the idle API.
    honcho.says("Running scripts")
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").status == 200
    slack.command("U0CAT", "C0SUPPORT", "/sayso", "Email Ann")
    approve_one_email(folder, slack)

    started = honcho.descendants()
    [sidecar] = [pid for pid in started if Path(f"/proc/{pid}/cmdline").read_text().endswith("\0sandbox\0")]
    assert "DATABASE_URL" not in Path(f"/proc/{sidecar}/environ").read_text()
    honcho.terminate()
    honcho.ended()
    until(lambda: not any(map(is_running, started)), "every process to end")


def test_up_restarts_a_killed_worker_takes_work_from_cron_and_the_api_and_stops_in_order(folder, slack):
    require("redis-server")
    port = free_port()
    folder.configure(API.replace(":0", f":{port}") + "[worker]\nlease = '2s'", plugin=STUBBORN)
    folder.model.brain = playing(Calls(("send_email", {"to": "ann"})), Say("All sent."))
    up = folder.start(*MANUAL.block("sayso up").split()[1:])
    up.says("Sayso is running")
    [worker] = [line for line in map(json.loads, up.says('"ready"', 3)) if line["process"] == "worker"]
    os.kill(worker["pid"], signal.SIGKILL)
    up.says('"ready"', times=4)
    assert folder.run("run", "Email Ann", "--user", "U0CAT", "--channel", "C0SUPPORT").status == 0
    approve_one_email(folder, slack)
    token = folder.run("token", "create", "ci", "--user", "U0CAT").out
    folder.environ |= {"SAYSO_URL": f"http://127.0.0.1:{port}", "SAYSO_TOKEN": token}
    assert json.loads(folder.run("call", "lookup", '{"key": "a"}').out) == {"ok": True, "result": "a"}

    started = up.descendants()
    up.send_signal(signal.SIGINT)
    assert up.ended() == 0
    assert [json.loads(line)["process"] for line in up.says('"stopping"')] == ["api", "worker", "bot"]
    until(lambda: not any(map(is_running, started)), "every process to end")


def test_up_notices_that_the_teams_folder_was_put_back_from_a_copy(folder, slack):
    require("redis-server")
    folder.configure()
    data, copy = folder.path / ".sayso", folder.path / "copy"

    def up_and_down():
        (up := folder.start("up")).says("Sayso is running")
        up.terminate()
        assert up.ended() == 0
        return up.output

    up_and_down()
    shutil.copytree(data, copy)
    assert folder.run("freeze").status == folder.run("thaw").status == 0
    assert "database_restored" not in up_and_down()
    shutil.rmtree(data)
    copy.rename(data)
    assert "database_restored" in up_and_down()


def test_the_playground_runs_what_init_wrote_apart_from_real_data_and_dies_with_up(folder, slack):
    require("redis-server")
    folder.run("init")
    (folder.path / ".env").write_text("ANTHROPIC_API_KEY=a-key-for-the-stand-in\n")
    real = {"DATABASE_URL": f"sqlite:///{folder.path}/real.db", "REDIS_URL": f"unix://{folder.path}/real"}
    folder.environ |= {"ANTHROPIC_BASE_URL": folder.model.url, **real}
    up = folder.start("up", "--playground")
    [url] = re.findall(r"http\S+", up.says("The playground is at")[0])
    assert urllib.request.urlopen(url).status == 200
    assert "already running" in folder.run("up", "--playground").err
    assert not slack.calls
    assert not (folder.path / "real.db").exists()

    started = up.descendants()
    assert len(started) >= 5
    up.kill()
    until(lambda: not any(map(is_running, started)), "every process to end")


def test_up_exits_2_when_a_child_is_wrongly_set_up(folder, slack, redis_server):
    folder.configure()
    folder.environ["REDIS_URL"] = redis_server.url
    del folder.environ["TEST_MODEL_KEY"]
    up = folder.start("up")
    assert up.ended() == 2
    assert len(up.says("TEST_MODEL_KEY is not set")) == 1
    assert "Traceback" not in up.output


def test_a_busy_playground_port_is_a_message(folder):
    require("redis-server")
    folder.configure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = folder.run("up", "--playground", "--port", str(taken.getsockname()[1]))
    assert result.status == 2
    assert "cannot be used" in result.err


def test_the_private_redis_comes_back_after_a_crash_and_leaves_nothing():
    require("redis-server")

    def server_pid():
        try:
            with redis.Redis.from_url(url) as client:
                return client.info()["process_id"]
        except redis.RedisError:
            return None

    with private_redis() as url:
        os.kill(first := server_pid(), signal.SIGKILL)
        second = until(lambda: (pid := server_pid()) != first and pid, "a new server")
    assert not is_running(second)
    assert not Path(url.removeprefix("unix://")).parent.exists()


def test_the_private_redis_dies_with_a_killed_parent_and_leaves_nothing():
    require("redis-server")
    code = f"from {private_redis.__module__} import *\nwith private_redis() as url: input(url + '\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as parent:
        url = parent.stdout.readline().strip()
        with redis.Redis.from_url(url) as client:
            pid = client.info()["process_id"]
        parent.kill()
        until(lambda: not is_running(pid), "Redis to end")
    assert not Path(url.removeprefix("unix://")).parent.exists()


def test_a_missing_redis_and_a_broken_one_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NoRedisServer), private_redis():
        pass
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho No memory left; exit 1\n")
    (tmp_path / "redis-server").chmod(0o755)
    with pytest.raises(ConfigError, match="did not start: No memory left"), private_redis():
        pass


def test_up_can_give_the_playground_slacks_rate_limits(folder):
    require("redis-server")
    folder.configure()
    folder.start("up", "--playground", "--rate-limits").says("The playground is at")
    variables = json.loads((folder.path / PLAYGROUND_VARIABLES).read_text())
    slack = WebClient(variables["SLACK_BOT_TOKEN"], variables["SLACK_API_URL"])
    with pytest.raises(SlackApiError, match="ratelimited"):
        [slack.usergroups_list() for _ in range(21)]
