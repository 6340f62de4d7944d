"""The examples in the README and the manual work, and their links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from sayso.config import Config
from sayso.config.policy_tests import PolicyTests
from sayso_testing.model_server import Calls

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SMALLEST = {
    "model": {"provider": "anthropic", "name": "a-model"},
    "groups": {name: ["U0ANN"] for name in ("finance", "leads", "managers", "contractors")},
    "playbooks": {"chase": {"script": "chase.py", "description": "An example."}},
    "approvals": {"approvers": ["requester"], "channel": "C0APPROVALS"},
}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere_and_every_setting_shown_is_valid(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for example in examples(page, "toml"):
        if (keys := tomllib.loads(example)).keys() & {"tests", "people"}:
            PolicyTests.model_validate(keys)
        else:
            Config.model_validate(SMALLEST | keys)


def test_every_file_that_the_architecture_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    folders = [ROOT, ROOT / "agent" / "sayso", ROOT / "bot" / "sayso_bot", ROOT / "bot" / "sayso_cli"]
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []


def test_the_readmes_tool_and_rule_let_small_credits_run_and_ask_about_the_rest(team):
    (team.folder / "readme_tools.py").write_text(examples("README.md", "python")[0])
    team.start(examples("README.md", "toml")[0], top='plugins = ["readme_tools.py"]')
    run = team.ask(Calls(*(("credit", {"account": id, "amount": 200}) for id in (1, 2))))
    assert [item.arguments["account"] for item in run.card().items] == [2]
    assert run.calls()[0].envelope["result"] == {"account": 1, "credited": 200}
