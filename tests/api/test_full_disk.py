"""A database that has no room: SQLite's own limit on pages stands for the disk."""

from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.ledger import outages
from sayso.store import room
from sayso_testing.model_server import Calls
from sayso_testing.waiting import until


class Disk:
    def __init__(self):
        self.is_full, self.refusals = False, 0

    def limit(self, connection, *_):
        connection.execute(f"PRAGMA max_page_count = {1 if self.is_full else 1_000_000}")  # 1 means no more.

    def count(self, *_, **__):
        self.refusals += 1


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(outages, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(room, "TRIAL_GAP", 0)
    disk = Disk()
    monkeypatch.setattr(outages, "log", SimpleNamespace(warning=disk.count))
    sa.event.listen(sa.Pool, "checkout", disk.limit)
    yield disk
    disk.is_full = False
    sa.event.remove(sa.Pool, "checkout", disk.limit)


def test_a_known_result_waits_for_room(team, disk):
    @tool(scope="write")
    def export() -> str:
        """Export everything."""
        disk.is_full = True
        return "row " * 100_000

    team.start(tools=[export])
    run = team.ask(Calls(("export", {})))
    team.approve(run.card())
    until(lambda: disk.refusals > 5 * outages.MAX_FAILURES)
    disk.is_full = False
    assert run.outcomes() == ["ok"]


def test_health_says_that_the_disk_is_full_until_it_has_room(start, disk):
    caller = start()
    disk.is_full = True
    until(lambda: caller.get("/healthz").status_code == 503)
    assert "disk is full" in caller.get("/healthz").text
    disk.is_full = False
    until(lambda: caller.get("/healthz").status_code == 200)
