"""The real Claude Code and Codex, with the hook that `--install` gives them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso_cli.client import HOOK_MARGIN
from sayso_testing.api import newest_call
from sayso_testing.coding_agents import RECIPE, CodingAgent, StandInModel
from sayso_testing.team import CAT

pytestmark = pytest.mark.outside


@pytest.fixture(params=["claude-code", "codex"])
def agent(request, start, api, tmp_path_factory):
    token = start("[api]\nlisten = '127.0.0.1:0'\n" + RECIPE).secret
    with StandInModel(CodingAgent.COMMAND) as model:
        yield CodingAgent(request.param, tmp_path_factory.mktemp("agent"), model, api.url, token)


@pytest.fixture
def install(agent, monkeypatch):
    def install(*options):
        assert agent.hook("--install", *options).returncode == 0
        agent.trust(monkeypatch)

    return install


def test_a_command_runs_once_for_each_approval(team, agent, install):
    install()
    with ThreadPoolExecutor() as pool:
        working = pool.submit(agent.work, permitted=False)
        team.approve((first := newest_call(team)).card())
        working.result()
        assert agent.times_run == 1

        working = pool.submit(agent.work)  # The same command, and the model gives it the same id.
        team.decline(newest_call(team, after=first).card())
        assert "did not allow this action (declined)" in working.result()
    assert (agent.times_run, first.row.requester) == (1, CAT)


def test_an_allowed_command_runs_unasked(team, agent, install):
    install()
    (agent.project / "notes").write_text("It was read.")
    agent.model.command = "cat notes"
    assert "It was read." in agent.work()
    assert newest_call(team).cards() == []


def test_every_failure_stops_the_command(team, api, agent, install):
    install("--timeout", "1")
    source, good = agent.client.read_text(), dict(agent.environ)

    def stopped(said):
        assert said in agent.work()
        assert agent.times_run == 0
        agent.environ = dict(good)

    stopped("It had no outcome after 1 s")
    assert newest_call(team).row.state == "cancelled"
    agent.environ["SAYSO_TOKEN"] = "wrong"
    stopped("not one of this Sayso's tokens")
    del agent.environ["SAYSO_TOKEN"]
    stopped("Set SAYSO_TOKEN")
    api.close()
    stopped("cannot be reached")
    agent.client.write_text(source.replace("sys.stdin.buffer.read()", "sys.stdin.buffer.read(20)"))
    stopped("not a PreToolUse event")
    for crash in ("raise MemoryError", "import os; os.kill(os.getpid(), 9)"):
        agent.client.write_text(crash)
        stopped("Sayso stopped this action")
    agent.client.unlink()
    stopped("Sayso stopped this action")


def test_a_hook_that_hangs_stops_the_command(agent, monkeypatch):
    agent.hook("--install", "--timeout", "1")
    [settings] = (*agent.home.glob(".claude/settings.json"), *agent.home.glob(".codex/hooks.json"))
    settings.write_text(settings.read_text().replace(f'"timeout": {1 + HOOK_MARGIN}', '"timeout": 1'))
    agent.trust(monkeypatch)
    agent.client.write_text("import time; time.sleep(20)")  # Its exit 0 would let the command run.
    agent.work()
    assert agent.times_run == 0


def test_check_passes_only_once_the_agent_would_run_the_hook(agent, monkeypatch):
    assert agent.hook("--check").returncode == 1
    agent.hook("--install")
    assert ("not trusted" in agent.hook("--check").stderr) == (agent.name == "codex")
    agent.trust(monkeypatch)
    assert (checked := agent.hook("--check")).returncode == 0, checked
    assert "runs the hook and obeys it" in checked.stdout
    assert agent.model.results == []  # The agent's usual model was not asked.


@pytest.mark.parametrize("agent", ["claude-code"], indirect=True)
def test_check_finds_a_project_that_switches_the_hook_off(agent, install):
    install()
    (agent.project / ".claude").mkdir()
    (agent.project / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert ((checked := agent.hook("--check")).returncode, "skips the hook" in checked.stderr) == (1, True)
