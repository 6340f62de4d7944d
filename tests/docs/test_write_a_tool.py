"""The recipes of how-to/write-a-tool.md."""

import sys

import pytest

from sayso_testing.manual import Page
from sayso_testing.model_server import Calls

PAGE = Page("how-to/write-a-tool.md")
WRITE_FILE = '''
@tool(scope="write")
def files_write_file(path: str, content: str) -> None:
    """Stands in for the MCP server's tool."""
'''


@pytest.fixture
def start(team):
    def start(toml="", plugin=""):
        (team.folder / "tools.py").write_text("\n".join([*PAGE.blocks("python"), plugin]))
        team.start(toml, top=PAGE.block("plugins ="))

    yield start
    sys.modules.pop("tools", None)


def test_the_plugin_reads_previews_and_writes(team, start):
    start()
    run = team.ask(
        Calls(("find_orders", {"since": "2026-01-01"}), ("refund", {"order_id": "A-1", "amount": 20}))
    )
    card = run.card()
    assert card.items[0].preview == "Refunds 20 of the 120 paid for A-1."
    team.approve(card)
    assert run.outcomes() == ["ok", "ok"]


def test_nobody_is_asked_about_an_order_that_does_not_exist(team, start):
    start()
    run = team.ask(Calls(("refund", {"order_id": "B-2", "amount": 20})))
    assert run.outcomes() == ["tool_failed"]
    assert "There is no order B-2." in run.calls()[0].envelope["error"]["message"]


def test_a_rule_attaches_a_preview_to_another_tool(team, start):
    (team.folder / "handbook").mkdir()
    (team.folder / "handbook/leave.md").write_text("old")
    start(PAGE.block("[[rules]]"), WRITE_FILE)
    [item] = team.ask(Calls(("files_write_file", {"path": "leave.md", "content": "newer"}))).card().items
    assert item.preview == "Replaces 3 bytes with 5."
