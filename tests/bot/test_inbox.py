"""The inbox's lanes and its memory, with no Slack."""

import asyncio
import contextlib
import time
from types import SimpleNamespace

import pytest

from sayso.store.tables import Arrival
from sayso_bot.queues import claims, inbox
from sayso_bot.queues.inbox import Inbox
from sayso_bot.slack.api import SlackUnavailable
from sayso_bot.thread_pool import ThreadPool
from sayso_testing.team import on_both_databases


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(claims, "POLL", 0.02)
    monkeypatch.setattr(inbox, "retry_delay", lambda *_: 0.05)


@contextlib.asynccontextmanager
async def bots(team, number, handler, **options):
    with ThreadPool(2) as threads:
        inboxes = [Inbox(team.db, team.core.settings.config.worker.lease, threads) for _ in range(number)]
        for each in inboxes:
            each.handle("click", handler, **options)
        serving = [asyncio.create_task(each.serve()) for each in inboxes]
        try:
            yield inboxes
        finally:
            for task in serving:
                task.cancel()
            await asyncio.wait(serving)


@on_both_databases
def test_a_lane_keeps_its_order_across_bots_retries_and_clocks_and_holds_up_no_other(team, monkeypatch):
    team.configure()
    handled = []

    async def handle(body):
        if body["name"] == "first" and "elsewhere" not in handled:
            raise SlackUnavailable("not yet")
        handled.append(body["name"])

    async def play():
        async with bots(team, 2, handle) as (one, other):
            await one.put("click", "c", {"name": "first"}, lane="card")
            with monkeypatch.context() as slow_clock:
                slow_clock.setattr(inbox, "time", SimpleNamespace(time=lambda: time.time() - 60))
                await other.put("click", "b", {"name": "second"}, lane="card")
            await one.put("click", "a", {"name": "third"}, lane="card")
            await other.put("click", "d", {"name": "elsewhere"}, lane="another card")
            await one.drained("card", at_most=60)

    monkeypatch.setattr(inbox, "MAX_ATTEMPTS", 1000)
    asyncio.run(play())
    assert handled == ["elsewhere", "first", "second", "third"]


@pytest.mark.parametrize("trouble", ["hangs", "is broken", "meets an outage"])
def test_a_stuck_row_is_given_up_aloud_and_its_lane_moves_on(team, monkeypatch, trouble):
    team.configure()
    monkeypatch.setattr(inbox, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(inbox, "LANE_TIMEOUT", 0.1)
    seen = []

    async def handle(body):
        if body["name"] == "next":
            seen.append("handled next")
        elif trouble == "hangs":
            await asyncio.Event().wait()
        else:
            raise KeyError if trouble == "is broken" else SlackUnavailable("away")

    async def give_up(body, _error):
        seen.append(f"gave up {body['name']}")

    async def play():
        async with bots(team, 1, handle, give_up=give_up) as (bot,):
            for name in ("stuck", "next"):
                await bot.put("click", name, {"name": name}, lane="card")
            await bot.drained("card", at_most=60)

    asyncio.run(play())
    assert seen == ["gave up stuck", "handled next"]


@pytest.mark.parametrize(("error", "most"), [(KeyError, 10), (SlackUnavailable, 12)])
def test_an_error_gets_ten_tries_and_an_outage_more_but_not_for_ever(team, monkeypatch, error, most):
    team.configure()
    monkeypatch.setattr(inbox, "MAX_ATTEMPTS_IN_OUTAGE", 12)
    tries = []

    async def handle(body):
        tries.append(body)
        raise error("away")

    async def play():
        given_up = asyncio.Queue()
        async with bots(team, 1, handle, give_up=lambda body, _: given_up.put(body)) as (bot,):
            await bot.put("click", "a", {"name": "stuck"})
            return await asyncio.wait_for(given_up.get(), 60)

    assert asyncio.run(play()) == {"name": "stuck"}
    assert len(tries) == most


def test_an_acknowledged_click_is_never_forgotten_before_it_is_handled(team):
    team.configure()
    with team.db.write() as tx:
        tx.insert(Arrival(kind="click", key="handled", received_at=1))
        tx.insert(Arrival(kind="click", key="waiting", body="{}", received_at=1, due_at=1))
    with ThreadPool(1) as threads:
        Inbox(team.db, team.core.settings.config.worker.lease, threads).forget_old()
    with team.db.read() as tx:
        assert [row.key for row in tx.where(Arrival, kind="click")] == ["waiting"]
