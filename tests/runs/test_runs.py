"""Intake, cancelling, fairness, and the loss of Redis or the database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis
from rq import Queue, Worker, suspension
from rq.serializers import JSONSerializer

from sayso import tool
from sayso.runs.starting import Refused, Task, start_run
from sayso.store.database import DatabaseUnavailable
from sayso.store.transaction import Signal
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email
from sayso_testing.services import PostgresServer
from sayso_testing.sidecar import running_sidecar
from sayso_testing.team import ADMIN, ANN, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until

QUICK_SWEEPS = '[worker]\nlease = "3s"\n'
ALLOW_HOLD = '[[rules]]\ntools = ["hold"]\naction = "allow"\n'
TWO_EMAILS = 'call("lookup", {"key": "k"})\nfor to in "ab": call("send_email", {"to": to})'


def start(team, key="k", user=CAT, text="Go"):
    return start_run(team.core, Task(key, user, text, "command", "C0SUPPORT"))


@pytest.fixture
def hold():
    """A write that blocks until the test lets it go."""

    @tool(scope="write")
    def hold() -> str:
        """Blocks."""
        hold.entered.append(True)
        assert hold.released.wait(120)
        return "released"

    hold.entered, hold.released = [], threading.Event()
    yield hold
    hold.released.set()


@on_both_databases
def test_the_same_key_starts_nothing_twice(team):
    team.configure()
    with ThreadPoolExecutor(10) as pool:
        started = list(pool.map(lambda _: start(team), range(10)))
    assert (len({each.run_id for each in started}), sum(each.new for each in started)) == (1, 1)


@on_both_databases
def test_past_user_runs_a_task_is_refused(team):
    team.configure("[limits]\nuser_runs = 3")
    with ThreadPoolExecutor(10) as pool:
        refused = [
            each for each in pool.map(lambda n: start(team, str(n)), range(10)) if isinstance(each, Refused)
        ]
    assert (len(refused), "3 unfinished runs" in refused[0].reason) == (7, True)
    assert start(team, user=DAN).new


@pytest.mark.parametrize(
    ("task", "why"),
    [
        ({"user": "U0GUEST"}, "you are a guest"),
        ({"user": "U0OUTSIDE"}, "another organisation"),
        ({"user": "U0NOBODY"}, "could not be looked up"),
        ({"text": "x" * 12_001}, "12,000"),
        ({"text": " "}, "empty"),
    ],
)
def test_a_task_that_cannot_start_is_told_why(team, task, why):
    team.configure()
    assert why in start(team, **task).reason


@on_both_databases
def test_cancelling_closes_the_cards_kills_the_script_and_lists_the_writes(team, office):
    with running_sidecar() as sidecar:
        team.sandbox_url = sidecar.url
        team.start('[[rules]]\ntools = ["refund"]\naction = "allow"', tools=office.tools)
        run = team.ask(script('call("refund", {"order": 1, "amount": 1})\n' + TWO_EMAILS))
        card = run.card()
        assert "Only the person" in team.service.runs.cancel(run.id, ANN).reason
        assert team.service.runs.cancel(run.id, ADMIN) is None
        until(lambda: sidecar.health()["waiting"] == 0, "the script to die")
    assert run.outcomes() == ["ok", "ok", "cancelled"]
    assert [item.status for item in team.card(card).items] == ["cancelled"] * 2
    assert "ended" in team.click(card).reason
    assert [write.call.tool for write in run.ended().writes] == ["refund"]
    assert "already ended" in team.service.runs.cancel(run.id, CAT).reason


def test_a_write_in_flight_at_a_cancel_may_have_run_until_its_result_comes(team, hold):
    team.start(ALLOW_HOLD, tools=[hold])
    run = team.ask(Calls(("hold", {})))
    until(lambda: hold.entered)
    team.service.runs.cancel(run.id, CAT)
    assert [write.certain for write in run.ended().writes] == [False]
    hold.released.set()
    until(lambda: run.ended().writes[0].certain, "the late result")
    assert len(team.model.requests) == 1


def test_one_persons_slow_runs_delay_neither_other_people_nor_resumes(team, office, hold):
    team.start(ALLOW_HOLD + "[worker]\nthreads = 4", tools=[*office.tools, hold])
    own = team.ask(Calls(email("a")))
    card = own.card()
    team.model.brain = lambda seen: (
        Calls(("hold", {})) if seen.task.endswith("slow") and not seen.step else Say("Ok")
    )
    slow = [team.ask(text="slow") for _ in range(8)]
    until(lambda: len(hold.entered) == 2)
    assert team.ask(user=DAN).ended().answer == "Ok"
    team.approve(card)
    assert (own.outcomes(), len(hold.entered)) == (["ok"], 2)
    hold.released.set()
    assert [run.outcomes() for run in slow] == [["ok"]] * 8


@on_both_databases
def test_spare_jobs_are_harmless(team, office):
    team.start('[limits]\nwarm_wait = "0s"', tools=office.tools)
    run = team.ask(script(TWO_EMAILS))
    team.approve(run.card())
    for _ in range(20):
        team.core.wakeups.ring(Signal.RESUME, run.id)
    run.ended()
    assert (office.emailed, len(team.model.requests)) == (["a", "b"], 2)


@pytest.mark.parametrize("warm_wait", ["0s", "5m"])
def test_a_click_and_a_task_made_while_redis_is_away_are_not_lost(team, office, redis_server, warm_wait):
    team.start(f'{QUICK_SWEEPS}[limits]\nwarm_wait = "{warm_wait}"', tools=office.tools)
    run = team.ask(script(TWO_EMAILS))
    card = run.card()
    redis_server.stop()
    team.approve(card)
    later = team.ask()
    redis_server.start()
    assert run.outcomes() == ["ok"] * 3
    assert later.card()


def test_a_write_that_finishes_while_the_database_is_away_is_recorded_when_it_is_back(team, office, hold):
    with PostgresServer() as postgres:
        team.environ["DATABASE_URL"] = postgres.create_database()
        team.start(QUICK_SWEEPS + ALLOW_HOLD, tools=[*office.tools, hold])
        waiting = team.ask(script(TWO_EMAILS))
        card = waiting.card()
        working = team.ask(Calls(("hold", {})))
        until(lambda: hold.entered)
        postgres.stop()
        hold.released.set()
        postgres.start()
        assert working.outcomes() == ["ok"]
        team.approve(card)
        assert (waiting.outcomes(), len(hold.entered), office.emailed) == (["ok"] * 3, 1, ["a", "b"])
        team.stop()


def test_the_model_is_not_asked_over_and_over_while_the_database_takes_no_writes(team, monkeypatch):
    team.start()
    refused = []

    def read_only():
        refused.append(threading.current_thread().name)
        raise DatabaseUnavailable("The disk is full.")

    def brain(_seen):
        if not refused:
            monkeypatch.setattr(team.db, "write", read_only)
        return Say("Ok")

    team.model.brain = brain
    run = team.ask()
    until(lambda: refused.count("sayso-work") >= 2)
    monkeypatch.undo()
    assert (run.ended().answer, len(team.model.requests)) == ("Ok", 1)


def test_rq_suspend_holds_jobs_until_rq_resume(team, redis_server):
    redis = Redis.from_url(redis_server.url)
    suspension.suspend(redis)
    team.start()
    until(lambda: "suspended" in [each.get_state() for each in Worker.all(redis)], "the worker to pause")
    run = team.ask()
    assert run.row.state == "queued"
    suspension.resume(redis)
    run.ended()
    assert run.row.state == "done"


def test_a_job_that_names_another_function_is_never_run(team, redis_server):
    team.start()
    queue = Queue("sayso-resume", connection=Redis.from_url(redis_server.url), serializer=JSONSerializer)
    job = queue.enqueue("os.mkdir", str(team.folder / "made"))
    until(lambda: not queue.connection.exists(job.key), "the job to be dropped")
    assert not (team.folder / "made").exists()
