"""Each `[model]` on the page runs a task, against the stand-in for its provider."""

import tomllib

import pytest

from sayso_testing.manual import Page
from sayso_testing.model_server import KEY, Calls, HostedScript, playing
from sayso_testing.office import lookup

PAGE = Page("how-to/choose-a-model.md")
PROVIDERS = [each for each in PAGE.blocks("toml") if "hosted_scripts" not in each]


def start(team, office, section):
    """Only the address differs from the page, and the key is where the page says to put it."""
    provider = tomllib.loads(section)["model"]["provider"]
    if provider == "openai-compatible":
        section = section.replace("http://127.0.0.1:11434", team.model.url) + 'api_key_env = "TEST_MODEL_KEY"'
    else:
        (team.folder / ".env").write_text(f"{provider.upper()}_API_KEY={KEY}\n")
        section += f'base_url = "{team.model.url}{"/v1" if provider == "openai" else ""}"'
    team.start(section, provider=None, tools=office.tools)


@pytest.mark.parametrize("section", PROVIDERS, ids=lambda section: section.split('"')[1])
def test_each_provider_makes_a_call(team, office, section):
    start(team, office, section)
    assert team.ask(Calls(lookup("a"))).outcomes() == ["ok"]
    assert team.model.requests[0].body["model"] == tomllib.loads(section)["model"]["name"]


def test_hosted_scripts_get_only_the_tools_that_never_need_approval(team, office):
    start(team, office, PAGE.block("hosted_scripts"))
    team.ask(HostedScript("await lookup()", lookup("a"))).ended()
    hosted = team.model.requests[0].seen.hosted_tools
    assert ("lookup" in hosted, "refund" in hosted, office.reads) == (True, False, ["a"])


def test_doctor_tries_the_model_before_there_is_a_slack_app(folder, shared_sidecar):
    folder.configure()
    folder.environ["SAYSO_SANDBOX_URL"] = shared_sidecar.url
    folder.model.brain = playing(Calls(("ping", {})))
    printed = folder.run(*PAGE.block("sayso doctor").split()[1:]).out
    part = printed.partition("\nModel\n")[2].partition("\nTools and rules")[0]
    assert {line.split()[0] for line in part.splitlines()} == {"ok"}
    assert len(folder.model.requests) == 2
