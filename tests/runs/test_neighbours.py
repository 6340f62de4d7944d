"""Whatever goes wrong in one run, in its tool or with its model, the other runs carry on."""

import itertools
import threading
import time
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.approvals import sweeps
from sayso.audit.search import filters, query
from sayso.gate import admit
from sayso.ledger import outages
from sayso.policy.expressions import Expression
from sayso.store.database import Database
from sayso.store.tables import proposals, runs
from sayso.worker.claiming import Keeper
from sayso_testing.model_server import INPUT_TOKENS, Calls, Say, Trickle
from sayso_testing.office import email, lookup, refund
from sayso_testing.processes import Process
from sayso_testing.services import PostgresServer
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until

ALLOW_ALL = '[[rules]]\ntools = ["*"]\naction = "allow"\n'


def test_cancelling_hangs_up_on_the_model_and_frees_the_seat(team):
    team.start("[worker]\nthreads = 1")
    trickle = Trickle()
    team.model.brain = lambda seen: trickle if "hang" in seen.task else Say("Ok")
    hanging = team.ask(text="hang")
    until(lambda: team.model.requests)
    team.service.runs.cancel(hanging.id, CAT)
    until(trickle.hung_up.is_set)
    assert team.ask().ended().answer == "Ok"


def test_an_approved_write_never_waits_for_a_model(team, office):
    team.start('[worker]\nthreads = 2\ngrace = "0s"', tools=office.tools)
    cards = [team.ask(Calls(email(to))).card() for to in "abc"]
    team.model.brain = lambda seen: Trickle()
    for user in (CAT, DAN, ANN, BOB):
        team.ask(user=user)
    until(lambda: len(team.model.requests) == 3 + 4, "the worker to be full of model calls")
    turned_away = team.ask(user=ADMIN)
    for card in cards:
        team.approve(card)
    until(lambda: len(office.emailed) == 3)
    assert turned_away.row.state == "queued"


def test_a_run_that_found_the_worker_full_gets_the_next_seat(team):
    team.start('[worker]\nthreads = 1\nlease = "1h"\ngrace = "0s"')  # No sweep comes to its help.
    team.model.brain = lambda seen: Trickle() if "hang" in seen.task else Say("Ok")
    hanging = [team.ask(text="hang", user=user) for user in (CAT, DAN)]
    until(lambda: len(team.model.requests) == 2)
    waiting = team.ask(user=ANN)
    team.service.runs.cancel(hanging[0].id, CAT)
    assert waiting.ended().answer == "Ok"


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize(("cut_off", "state"), [(1, "done"), (1000, "failed")])
def test_a_transaction_that_is_cut_off_costs_no_second_reply_and_is_not_retried_for_ever(
    team, office, monkeypatch, cut_off, state
):
    tries, real = itertools.count(1), admit.admit

    def slow(assessor, *rest):
        if next(tries) <= cut_off:
            assessor.ledger.tx.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = 1"))
            while True:
                time.sleep(0.01)
                assessor.ledger.tx.execute(sa.select(1))
        return real(assessor, *rest)

    monkeypatch.setattr(admit, "admit", slow)
    monkeypatch.setattr(outages, "PAUSE_SECONDS", 0)
    team.start(tools=office.tools)
    view = team.ask(Calls(lookup("k"))).ended()
    replies = 2 if state == "done" else 1
    assert (view.run.state, len(team.model.requests)) == (state, replies)
    assert view.run.input_tokens == replies * INPUT_TOKENS
    assert state == "done" or "would not store" in view.reason


def test_a_write_outlives_a_database_outage_that_is_longer_than_its_lease(team):
    entered, released = threading.Event(), threading.Event()

    @tool(scope="write")
    def hold() -> bool:
        """Blocks."""
        entered.set()
        return released.wait(120)

    with PostgresServer() as postgres:
        team.environ["DATABASE_URL"] = postgres.create_database()
        team.start(f'[worker]\nlease = "1s"\n{ALLOW_ALL}', tools=[hold])
        run = team.ask(Calls(("hold", {})))
        until(entered.is_set)
        with pytest.MonkeyPatch.context() as patch:
            # The sweeper gets to the database first, as it may after any outage.
            patch.setattr(Keeper, "_renew", lambda *_: None)
            postgres.stop()
            postgres.start()
            offered = []
            patch.setattr(team.worker.capacity, "start", lambda job: offered.append(job()))
            until(lambda: offered, "the run to be offered again")
        released.set()
        assert (run.outcomes(), run.events("run.recovered")) == (["ok"], [])
        team.stop()


def test_after_an_outage_other_workers_get_time_to_renew_their_leases(team, monkeypatch):
    team.configure()
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    keeper, allowed = Keeper(team.db, 15), []
    for clock[0] in (3, 6, 30, 33, 36, 39):
        before = keeper.may_take_over
        keeper.renew([])
        allowed.append(before or keeper.may_take_over)
    assert allowed == [True, True, False, False, False, True]


KILLER = '''
import os, time
from sayso import tool

@tool(scope="read")
def work(fatal: bool) -> str:
    """The fatal call kills the worker while the other would still be at work."""
    if fatal:
        time.sleep(0.3)
        os._exit(1)
    time.sleep(1)
    return "fine"
'''


def test_a_tool_that_kills_the_worker_fails_only_its_own_run(team):
    (team.folder / "killer.py").write_text(KILLER)
    team.configure('[worker]\nlease = "1s"', top='plugins = ["killer.py"]')
    team.model.brain = lambda seen: (
        Say("Ok") if seen.step else Calls(("work", {"fatal": "fatal" in seen.task}))
    )
    both = [team.ask(text="fatal"), team.ask(user=DAN)]
    with team.db.write() as tx:  # As the second death of their worker left them.
        tx.execute(sa.update(runs).values(state="running", lease="dead", lease_until=1, crashes=1))
    environ = team.environ | {"SAYSO_SANDBOX_URL": team.sandbox_url}
    with Process("worker", team.folder, environ) as worker:
        until(lambda: not worker.alive)
    with Process("worker", team.folder, environ):
        assert [run.ended().run.state for run in both] == ["failed", "done"]


def test_a_write_that_ends_within_the_grace_is_recorded_by_the_worker_that_is_stopping(team):
    entered = threading.Event()

    @tool(scope="write")
    def slow() -> bool:
        """Ends only after the worker has been told to stop."""
        entered.set()
        return team.worker.capacity.stopping.wait(120)

    team.start(f'[worker]\ngrace = "2m"\n{ALLOW_ALL}', tools=[slow])
    run = team.ask(Calls(("slow", {})))
    until(entered.is_set)
    team.stop()
    assert [call.outcome for call in run.calls()] == ["ok"]


def test_one_run_that_cannot_be_swept_holds_up_no_other(team, office, monkeypatch):
    team.start(tools=office.tools)
    three = [team.ask(Calls(email(to))) for to in "abc"]
    for run in three:
        run.parked()
    team.stop()
    with team.db.write() as tx:
        tx.execute(sa.update(proposals).values(expires_at=2))
    expire, turns = sweeps.expire, itertools.count()
    monkeypatch.setattr(sweeps, "expire", lambda ledger: expire(ledger) if next(turns) else 1 / 0)
    sweeps.expire_due(team.db)
    assert sum(bool(card.waiting) for run in three for card in run.cards()) == 1


LOOPING = """
[[rules]]
tools = ["refund"]
when = "[1, 2].all(n, args.amount > n && now.getHours() < 24)"
action = "{}"
"""
"""It reads `now`, so no result that is remembered will do."""


@pytest.fixture
def loops(team, monkeypatch):
    """For each loop that is evaluated, whether its thread was in a transaction that writes."""
    here, locked, loop, write = threading.local(), [], Expression._loop, Database.write

    @contextmanager
    def writing(db):
        with write(db) as tx, pytest.MonkeyPatch.context() as patch:
            patch.setattr(here, "writing", True, raising=False)
            yield tx

    monkeypatch.setattr(Database, "write", writing)
    monkeypatch.setattr(
        Expression, "_loop", lambda *all: locked.append(hasattr(here, "writing")) or loop(*all)
    )
    return locked


def test_no_loop_runs_under_the_lock_for_a_recount_an_edit_a_click_or_the_edited_call(team, office, loops):
    team.start(LOOPING.format("approve"), tools=office.tools)
    run = team.ask(Calls(refund(1, 10), refund(2, 20)))
    run.parked()
    sweeps.recount_run(team.db, team.core.in_force, run.id)
    team.edit(run.card().items[0], amount=30)
    team.approve(run.card())
    assert (run.outcomes(), set(loops)) == (["ok", "ok"], {False})
    assert len(run.events("proposal.approved")) == 2  # What was rolled back has left nothing.


def test_no_loop_runs_under_the_lock_for_a_write_that_is_tried_again(team, loops):
    tries = itertools.count(1)

    @tool(scope="write", idempotent=True)
    def refund(amount: int) -> int:
        """Its first attempt ends in doubt."""
        return 1 // (next(tries) - 1)

    team.start(LOOPING.format("allow"), tools=[refund])
    run = team.ask(Calls(("refund", {"amount": 10})))
    assert (run.outcomes(), run.calls()[0].attempts, set(loops)) == (["ok"], 2, {False})


def test_no_loop_runs_under_the_lock_for_a_card_that_is_reopened(team, office, loops):
    team.start(LOOPING.format("approve"), tools=office.tools)
    run = team.ask(Calls(refund(1, 10), refund(2, 20)))
    run.parked()
    team.stop()
    team.approve(run.card())
    team.start(LOOPING.format("approve") + 'approvers = ["U0ANN", "U0BOB"]\nquorum = 2', tools=office.tools)
    until(lambda: len(run.events("proposal.reopened")) == 2)
    assert set(loops) == {False}


def test_a_dry_run_that_hangs_costs_a_list_one_timeout(team):
    tried, over = [], threading.Event()

    def preview(name: str) -> str:
        tried.append(name)
        return str(over.wait(120))

    @tool(scope="write", preview=preview)
    def purge(name: str) -> None:
        """Purge."""

    team.start('[limits]\ntool_timeout = "50ms"', tools=[purge])
    run = team.ask(Calls(*(("purge", {"name": name}) for name in "abcdefghijkl")))
    assert run.outcomes() == ["tool_timeout"] * 12
    until(lambda: len(tried) >= 8, "the first eight, which go side by side")
    assert sorted(tried) == [*"abcdefgh"]
    over.set()


def test_an_audit_search_that_runs_out_of_time_says_how_far_it_got(team, office, monkeypatch):
    team.start(tools=office.tools)
    team.ask(Calls(*map(lookup, ["needle", "hay", "straw"]))).ended()
    monkeypatch.setattr(query, "SCAN_SECONDS", -1)
    wanted = filters.parse(team.db, "needle", zone=ZoneInfo("UTC"), now=time.time(), reader=CAT)
    pages = [query.page(team.db, wanted, 10)]
    while pages[-1].more:
        pages.append(query.page(team.db, wanted, 10, after=pages[-1].more))
    assert [len(page.found) for page in pages] == [0, 0, 1, 0]
