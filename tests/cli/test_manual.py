"""The manual's pages on policy say what is so."""

import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
FETCH_PAGE = '''
@tool(scope="read")
def fetch_page(url: str) -> str:
    """Fetch a page."""


@tool(scope="read")
def get_order(id: int) -> dict:
    """Look up an order."""
'''


def page(name):
    return (DOCS / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


PEOPLE, *RECIPES = blocks("policy.md", "toml")


@pytest.mark.parametrize("recipe", RECIPES, ids=range(len(RECIPES)))
def test_each_recipe_passes_a_strict_check(folder, recipe):
    folder.configure(PEOPLE + recipe, plugin=FETCH_PAGE)
    result = folder.run("check", "--strict")
    assert result.status == 0, result


def test_the_recipe_for_coding_agents_passes_a_strict_check(folder):
    folder.configure(blocks("coding-agents.md", "toml")[0])
    result = folder.run("check", "--strict")
    assert result.status == 0, result


def test_the_example_of_explain_is_what_it_prints(folder):
    folder.configure(PEOPLE + RECIPES[0])
    command, _, printed = blocks("policy.md", "console")[0].partition("\n")
    assert folder.run(*shlex.split(command)[2:]).out.startswith(printed)
