"""Workers and bots that are killed, frozen, stopped and replaced."""

import contextlib
import signal

import pytest

from sayso_testing import witness
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import Office, email
from sayso_testing.processes import Process
from sayso_testing.sidecar import running_sidecar
from sayso_testing.team import ANN, CAT, DAN, on_both_databases, script
from sayso_testing.waiting import until
from sayso_testing.witness import Witness, step

SETTINGS = witness.RULES + '[worker]\nlease = "2s"\n'


@pytest.fixture
def record(team):
    record = Witness(team)
    team.configure(SETTINGS, top=witness.TOP)
    return record


@pytest.fixture
def new_worker(team, record):
    with contextlib.ExitStack() as workers:
        yield lambda **options: workers.enter_context(
            Process("worker", team.folder, team.environ, **options)
        ).ready()


def scripted(*steps):
    return script(f"for each in {steps!r}: print(call(*each))")


@on_both_databases
def test_a_card_outlives_a_restart_of_everything_with_redis_emptied(team, record, slack, redis_server):
    @contextlib.contextmanager
    def everything():
        with running_sidecar() as sidecar:
            environ = slack.bot_environment() | {"SAYSO_SANDBOX_URL": sidecar.url}
            with Process("worker", team.folder, environ), Process("bot", team.folder, environ).ready():
                yield
        until(lambda: not slack.connected)

    steps = step("lookup", "a"), step("note", "before"), step("send_email", "a"), step("note", "after")
    team.model.brain = playing(scripted(*steps), Say("All done."))
    with everything():
        slack.command(CAT, "C0SUPPORT", "/sayso", "Go")
        card = slack.card()
    redis_server.stop()
    redis_server.start()
    with everything():
        slack.click(ANN, card, "sayso_approve")
        slack.message("All done.")
    assert [(entry["tool"], {"subject": entry["subject"]}) for entry in record.entries()] == list(steps)


def test_a_worker_killed_just_after_the_email_went_out_sends_no_second_and_everyone_is_told(
    team, record, slack, new_worker
):
    team.model.brain = playing(Calls(step("send_email", "a")), Say("Please check."))
    slack.start_bot()
    doomed = new_worker(die_at=("executed send_email", 1))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Go")
    slack.click(ANN, slack.card(), "sayso_approve")
    until(lambda: not doomed.alive)
    new_worker()
    slack.message("Please check.")
    slack.settle()
    assert (slack.runs()[0].outcomes(), record.seen("send_email")) == (["outcome_unknown"], ["a"])
    assert "may or may not" in team.model.requests[-1].seen.results[0]["error"]["message"]
    for person in (CAT, ANN):
        assert any(
            person in str(each.live.mentions) and "may or may not" in each.plain for each in slack.messages()
        )


def test_a_bot_killed_just_after_posting_a_card_is_followed_by_no_second_card(team, slack):
    office = Office()
    team.start('[worker]\nlease = "2s"', tools=office.tools)
    team.ask(Calls(email("ann"))).card()
    slack.on_call(
        "chat.postMessage", lambda call: call.args["channel"] == "C0APPROVALS" and doomed.kill(), "after"
    )
    with Process("bot", team.folder, slack.bot_environment()) as doomed:
        assert until(lambda: doomed.exitcode, "the bot to be killed") == -signal.SIGKILL
    until(lambda: not slack.connections)
    slack.start_bot()
    slack.settle()
    [card] = slack.messages("C0APPROVALS")
    slack.click(ANN, card, "sayso_approve")
    until(lambda: office.emailed and "sayso_approve" not in slack.latest(card).action_ids)


@on_both_databases
@pytest.mark.parametrize(("caller", "second", "notes"), [(Calls, "skipped", []), (scripted, "ok", ["next"])])
def test_a_worker_frozen_past_its_lease_starts_nothing_new_when_it_thaws(
    team, record, new_worker, caller, second, notes
):
    gate = team.folder / "go"
    frozen = new_worker()
    run = team.ask(caller(step("hold", str(gate)), step("note", "next")))
    until(lambda: record.seen("hold"))
    with team.db.write():  # On SQLite, a process frozen in mid-write would stop every other writer.
        frozen.send(signal.SIGSTOP)
        until(lambda: frozen.stopped, "the signal to take effect")
    new_worker()
    assert run.outcomes() == ["outcome_unknown", second]
    gate.touch()
    frozen.send(signal.SIGCONT)
    until(lambda: "run_let_go" in frozen.log.read_text(), "the thawed worker to give up")
    assert (len(record.seen("hold")), record.seen("note")) == (1, notes)
    assert run.calls()[-2].late_outcome == "ok"
    assert len(team.model.requests) == 2


def test_a_run_that_crashes_its_worker_three_times_fails_instead_of_looping(team, record, new_worker):
    run = team.ask(Calls(step("note", "first"), step("crash", "now")))
    for _ in range(3):
        worker = Process("worker", team.folder, team.environ)
        until(lambda worker=worker: not worker.alive)
    survivor = new_worker()
    ended = run.ended()
    assert (ended.run.state, "3 times" in ended.reason, len(ended.writes)) == ("failed", True, 1)
    assert (len(record.seen("crash")), survivor.alive) == (3, True)


def test_sigterm_lets_running_tools_finish_parks_the_rest_and_exits(team, record, new_worker):
    quick, endless = team.folder / "quick", team.folder / "endless"
    jobs = {
        "waits": scripted(step("send_email", "a")),
        "finishes": scripted(step("hold", str(quick)), step("note", "next")),
        "overruns": Calls(step("hold", str(endless))),
    }
    team.model.brain = lambda seen: Say("Done.") if seen.step else jobs[seen.task.split()[-1]]
    worker = new_worker()
    waits, finishes, overruns = (team.ask(text=text, user=DAN) for text in jobs)
    card = waits.card()
    until(lambda: len(record.seen("hold")) == 2)
    worker.send(signal.SIGTERM)
    waits.parked()
    quick.touch()
    until(lambda: not worker.alive)
    assert (worker.exitcode, record.seen("note")) == (0, [])
    assert [run.row.lease for run in (waits, finishes, overruns)] == [None] * 3
    new_worker()
    team.approve(card)
    assert [run.outcomes() for run in (waits, finishes, overruns)] == [
        ["ok"],
        ["ok", "ok"],
        ["outcome_unknown"],
    ]
