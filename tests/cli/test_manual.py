"""The manual's page on coding agents says what is so."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_recipe_for_coding_agents_passes_a_strict_check(folder):
    folder.configure(blocks("coding-agents.md", "toml")[0])
    result = folder.run("check", "--strict")
    assert result.status == 0, result
