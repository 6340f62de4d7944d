"""The recipes of how-to/gate-a-coding-agent.md. What its rules decide is tested in api/test_hook.py."""

import shlex

import pytest

from sayso_testing.api import API, api, create_token  # noqa: F401
from sayso_testing.coding_agents import RECIPE, CodingAgent, StandInModel
from sayso_testing.manual import Page

PAGE = Page("how-to/gate-a-coding-agent.md")


def test_the_rules_pass_a_strict_check(folder):
    folder.configure(PAGE.block("[api]"))
    result = folder.run("check", "--strict")
    assert result.status == 0, result


@pytest.mark.outside
def test_the_commands_install_a_hook_that_claude_code_obeys(team, api, tmp_path_factory):  # noqa: F811
    team.start(API + RECIPE)
    export, *commands = (shlex.split(line, comments=True) for line in PAGE.block("--install").splitlines())
    assert [word.partition("=")[0] for word in export] == ["export", "SAYSO_URL", "SAYSO_TOKEN"]
    with StandInModel(CodingAgent.COMMAND) as model:
        token = create_token(team, tools=["agent_action"])
        agent = CodingAgent("claude-code", tmp_path_factory.mktemp("agent"), model, api.start().url, token)
        for words in commands:
            assert words[:3] == ["sayso", "hook", agent.name]
            assert (done := agent.hook(*words[3:])).returncode == 0, done
    assert "runs the hook and obeys it" in done.stdout
