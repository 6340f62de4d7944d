"""The example plugin and its data."""

import runpy
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from sayso import Context, ToolError
from sayso_cli.demo.example.helpdesk import HelpDesk
from sayso_cli.demo.scripted.plans import Situation


def open_desk(folder, today):
    desk = HelpDesk.create(folder, today)
    return desk, SimpleNamespace(**runpy.run_path(str(folder / "tools.py")))


@pytest.fixture
def desk_and_tools(tmp_path):
    return open_desk(tmp_path, datetime.now(UTC).date())


def key(name):
    return Context(run_id="run", requester="U0CAT", idempotency_key=name)


@pytest.mark.parametrize("today", [date(2026, 12, 28) + timedelta(days) for days in range(7)], ids=str)
def test_on_any_day_20_tickets_were_opened_last_week_and_12_of_their_contracts_have_ended(tmp_path, today):
    _, tools = open_desk(tmp_path, today)
    tickets = tools.search_tickets(**Situation(today, scripts=False).last_week)
    ends = [tools.look_up_contract(ticket["customer"])["ends_on"] for ticket in tickets]
    assert (len(tickets), sum(day < str(today) for day in ends)) == (20, 12)
    assert max(ticket["opened_on"] for ticket in tools.search_tickets()) <= str(today)


def test_each_write_happens_once_for_a_key_and_again_for_another(desk_and_tools):
    desk, tools = desk_and_tools
    for name, write in {
        "email": lambda ctx: tools.send_email("dan@example.com", "Hello", "Text", ctx),
        "summary": lambda ctx: tools.post_summary("All is well.", ctx),
        "delete": lambda ctx: tools.delete_ticket(1024, ctx),
        "restore": lambda ctx: tools.restore_ticket(1024, ctx),
    }.items():
        assert write(key(name)) == write(key(name))
    assert len(desk.outbox()) == 1
    assert [kind for entry in desk.log() for kind in entry] == ["Summary", "Deleted", "Restored"]

    tools.delete_ticket(1024, key("delete"))
    assert not tools.read_ticket(1024)["deleted"]
    tools.send_email("dan@example.com", "Hello", "Text", key("another"))
    assert len(desk.outbox()) == 2


def test_a_dry_run_or_a_refused_write_changes_nothing(desk_and_tools):
    desk, tools = desk_and_tools
    before = desk.path.read_bytes()
    assert "Test, please ignore" in tools.describe_delete(1024)
    with pytest.raises(ToolError, match="not in the bin"):
        tools.restore_ticket(1024, key("restore"))
    with pytest.raises(ToolError, match="no ticket 7"):
        tools.delete_ticket(7, key("delete"))
    assert desk.path.read_bytes() == before
