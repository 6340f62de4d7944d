"""`sayso demo` as a command, and what it takes from the machine that it runs on."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from sayso.config import ConfigError
from sayso.runs.scripts.client import SidecarError
from sayso.store.transaction import Signal
from sayso.store.wakeups import CHANNEL, Wakeups
from sayso_cli.demo import setup
from sayso_cli.demo.autoplay import play
from sayso_cli.demo.scripted.brain import reply
from sayso_cli.demo.setup import running_demo
from sayso_cli.demo.visitor import Visit
from sayso_cli.processes.private_redis import choose_redis
from sayso_testing.model_server import KEY, Say, playing
from sayso_testing.programs import free_port

pytestmark = pytest.mark.slow

DEMO = [sys.executable, "-m", "sayso_cli", "demo"]


@pytest.fixture
def lent_sidecar(monkeypatch, shared_sidecar):
    """Starting one of its own is most of what a demo costs."""
    monkeypatch.setattr(setup, "private_sidecar", lambda: nullcontext(shared_sidecar))


def page_state(url):
    with build_opener(ProxyHandler({})).open(f"{url}page/state") as response:
        return response.read().decode()


def test_auto_plays_the_main_task_and_leaves_a_teams_own_settings_alone(tmp_path, redis_server, model):
    nowhere = f"http://127.0.0.1:{free_port()}"
    environ = {
        "PATH": os.environ["PATH"],
        "DATABASE_URL": f"sqlite:///{tmp_path}/team.db",
        "REDIS_URL": redis_server.url,
        "SLACK_API_URL": nowhere,
        "SLACK_BOT_TOKEN": "xoxb-made-up",
        "SAYSO_SANDBOX_URL": nowhere,
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": model.url,
        "HTTP_PROXY": nowhere,
        "HTTPS_PROXY": nowhere,
    }
    (tmp_path / "sayso.toml").write_text("This is not for the demo to read.")

    done = subprocess.run(
        [*DEMO, "--auto", "--scripted"], env=environ, cwd=tmp_path, capture_output=True, text=True
    )

    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    shown = [
        "The card",
        "holds 0 emails",
        "I sent 12 emails",
        "The audit trail",
        "Cat Chen approved",
        "the right 12 emails",
    ]
    assert re.search(".*".join(shown), done.stdout, re.DOTALL)
    assert [path.name for path in tmp_path.iterdir()] == ["sayso.toml"]
    assert Wakeups.at(redis_server.url).connect().dbsize() == 0
    assert model.requests == []


def test_ctrl_c_stops_it_cleanly_and_removes_its_folder():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DEMO, "--no-browser"], env={"PATH": os.environ["PATH"]}, **pipes) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += (line := process.stdout.readline())
                assert line, process.stderr.read()
            folder = Path(re.search(r"\.py, in (.*)\.", said)[1])
            assert (folder / "sayso.toml").exists()
            assert "The model is scripted" in page_state(re.search(r"Open (\S+)", said)[1])
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (0, "")
    assert not folder.exists()


def test_with_no_redis_and_no_sandbox_it_still_works_and_says_how(monkeypatch, tmp_path):
    def no_sandbox():
        raise SidecarError("This is not Linux.")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(setup, "private_sidecar", no_sandbox)
    with running_demo({}) as demo:
        assert "fakeredis" in " ".join(demo.remarks)
        assert "tasks use direct calls" in page_state(demo.slack.url)
        assert play(demo)


def test_auto_fails_when_an_email_goes_to_the_wrong_person(lent_sidecar, capsys):
    def careless(request):
        message = reply(request)
        for call in message.get("tool_calls", []):
            arguments = call["function"]["arguments"]
            call["function"]["arguments"] = arguments.replace(r"ticket[\"owner\"]", "'dan@example.com'")
        return message

    with running_demo({}, brain=careless) as demo:
        assert not play(demo)
    assert "An email went out that was not owed" in capsys.readouterr().out


@pytest.mark.parametrize(("provider", "path"), [("anthropic", ""), ("openai", "/v1")])
def test_a_key_in_the_environment_selects_that_model(lent_sidecar, monkeypatch, model, provider, path):
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", model.url + path)
    model.brain = playing(Say("Hello from the provider."))
    with running_demo({f"{provider.upper()}_API_KEY": KEY}, scripted=False) as demo:
        assert f"The model is {setup.MODELS[provider]}" in page_state(demo.slack.url)
        visit = Visit(demo, "Say hello")
        assert visit.next_card() is None
        assert visit.view.answer == "Hello from the provider."
    assert [request.seen.provider for request in model.requests] == [provider]


def test_redis_url_is_used_only_while_no_other_sayso_is_on_it(monkeypatch, tmp_path, redis_server):
    monkeypatch.setenv("PATH", str(tmp_path))
    team = Wakeups.at(redis_server.url)

    def remark(url=redis_server.url):
        with ExitStack() as stack:
            return choose_redis({"REDIS_URL": url}, stack)[1]

    assert remark() == "The queue is on the Redis server that REDIS_URL names."
    assert "cannot be reached" in remark(f"unix://{tmp_path}/nothing.sock")
    with team.connect().pubsub() as listener:
        listener.subscribe(CHANNEL)
        assert listener.get_message(timeout=60)
        assert "another Sayso is using" in remark()
    team.ring(Signal.START, "a-run")
    assert "another Sayso is using" in remark()


def test_a_port_that_is_taken_is_named(lent_sidecar):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"Port {port} cannot be used"), running_demo({}, port=port):
            pass
