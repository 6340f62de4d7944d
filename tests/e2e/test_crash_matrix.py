"""SIGKILL at every boundary between committing, posting, publishing, executing and recording.

Each test plays its job once unharmed, to learn the boundaries, and then once more for each of them.
`make crashes` kills at every one, and `make test` at one of each kind.
"""

import contextlib
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from sayso.service.on_call import EVERYTHING
from sayso.store.tables import AskedSchedule, Run
from sayso_cli.client import see_through
from sayso_testing import sign_in_server, witness
from sayso_testing.api import API, Caller, create_token
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.playbooks import playbook, scheduled_runs, yearly_schedule_just_missed
from sayso_testing.processes import Process
from sayso_testing.programs import free_port
from sayso_testing.services import RedisServer
from sayso_testing.sign_in_server import SignInServer
from sayso_testing.slack_team import SlackTeam
from sayso_testing.team import ADMIN, ANN, CAT, RunHandle, Team, script
from sayso_testing.waiting import until
from sayso_testing.witness import Witness, step

STEPS = [step("lookup", "ticket"), step("note", "begun"), step("send_email", "owner"), step("charge", "fee")]
CHAIN = f"""
*_, sent = [call(*each) for each in {STEPS[:-1]!r}]
call("charge", {{"subject": "fee for " + sent["result"] if sent["ok"] else "fee"}})
"""
JOBS = {
    "direct": Calls(*STEPS),
    "script": script(f"for each in {STEPS!r}: print(call(*each))"),
    "chain": script(CHAIN),
}
PLAYBOOK = f"for each in {STEPS!r}: call(*each)\nprint('All done.')"
FACTS = """
[facts.subject]
tools = ["note", "send_email", "charge"]
read = "lookup"
arguments.subject = "args.subject"

[[rules]]
tools = ["note", "send_email", "charge"]
when = "facts.subject != args.subject"
action = "deny"
"""
PERSONAL = '[tools.lookup]\npin = { subject = "person.id" }\n'
TRIGGER = f"""
[triggers.disk]
secret_env = "TRIGGER_SECRET"
task = "Look into this alert"
user = "{CAT}"
channel = "C0SUPPORT"
"""
TRIGGER_SECRET = "example-secret-of-the-trigger"
NEVER = ("never", 1)
AT_ONCE = 4
"""Cases in each of pytest's workers. A case spends half its time waiting for a lease to run out."""

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def new_team(tmp_path, database_url, request, shared_sidecar, model):
    """Makes teams that share nothing but the sidecar and the model, so that cases can run side by side."""
    postgres = request.getfixturevalue("postgres") if database_url.startswith("postgresql") else None

    @contextlib.contextmanager
    def new_team(case, warm_wait, *, scheduled=False, rules=""):
        (folder := tmp_path / "{} {}".format(*case)).mkdir()
        sqlite = contextlib.nullcontext(f"sqlite:///{folder}/sayso.db")
        with (
            postgres.temporary_database() if postgres else sqlite as url,
            RedisServer() as redis,
            Team(folder, url, redis.url, shared_sidecar.url, model) as team,
        ):
            record = Witness(team)
            team.environ |= sign_in_server.ENVIRON
            limits = f'[limits]\nwarm_wait = "{warm_wait}"\n[worker]\nlease = "2s"\nthreads = 2\n'
            schedule, backdate = yearly_schedule_just_missed(team)
            due = playbook(folder, PLAYBOOK) + schedule if scheduled else ""
            team.configure(rules + witness.RULES + limits + API + due, top=witness.TOP)
            if scheduled:
                backdate()
            yield team, record

    return new_team


class Doomed(contextlib.ExitStack):
    """A process that is killed at one boundary, and the one that takes its place."""

    def __init__(self, role, folder, environ, die_at):
        super().__init__()
        self._arguments = role, folder, environ
        self._first = self._latest = self.enter_context(Process(*self._arguments, die_at=die_at))
        self.boundaries = self._first.boundaries

    def replace_if_dead(self):
        if not self._latest.alive:
            assert self._latest is self._first, self._latest.log.read_text()
            self._latest = self.enter_context(Process(*self._arguments))


def every_boundary(counts):
    return [(name, nth + 1) for name, count in counts.items() for nth in range(count)]


def one_of_each_kind(counts):
    """The middle one, which a run reaches even if it takes a few steps fewer than the unharmed run did."""
    return [(name, (count + 1) // 2) for name, count in counts.items()]


def sample(*variant):
    return pytest.param(one_of_each_kind, *variant)


def in_full(*variant):
    return pytest.param(every_boundary, *variant, marks=pytest.mark.crashes)


def kill_at(choose, play):
    """`play(die_at)` returns the boundaries that its victim reached. Returns those where one was killed."""
    cases = choose(Counter(play(NEVER)))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        played = list(pool.map(play, cases))
    print(f"{len(cases)} boundaries")
    return {name for (name, nth), reached in zip(cases, played, strict=True) if reached.count(name) >= nth}


def check(record, run):
    approved = {
        (run.id, "send_email", "owner"),
        (run.id, "charge", "fee"),
        (run.id, "charge", "fee for owner"),
    }
    assert record.violations([run.id], approved) == []
    assert run.ended().answer == "All done."
    # Only a write that was under way, and that cannot safely be tried again, may end in doubt.
    outcomes = {call.tool: call.outcome for call in run.calls()}
    assert len(run.cards()) == 1 or outcomes["send_email"] == "outcome_unknown"
    assert {outcomes.pop("note"), outcomes.pop("send_email")} in ({"ok"}, {"ok", "outcome_unknown"})
    assert set(outcomes.values()) == {"ok"}


@pytest.mark.parametrize(
    ("choose", "job", "warm_wait", "database_url"),
    [
        sample("chain", "0s", "sqlite"),
        in_full("chain", "0s", "sqlite"),
        in_full("direct", "0s", "postgresql"),
        in_full("script", "5m", "postgresql"),
        in_full("scheduled playbook", "0s", "sqlite"),
    ],
    indirect=["database_url"],
)
def test_a_worker_killed_at_any_boundary_runs_no_write_twice_or_unapproved(
    new_team, model, job, warm_wait, choose
):
    if not (scheduled := job not in JOBS):
        model.brain = playing(JOBS[job], Say("All done."))

    def play(die_at):
        with (
            new_team(die_at, warm_wait, scheduled=scheduled) as (team, record),
            Doomed("worker", team.folder, team.environ, die_at) as victim,
        ):
            (run,) = until(lambda: scheduled_runs(team), "the slot to start") if scheduled else [team.ask()]

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    assert not record.seen(card.waiting[0].proposal.tool), "it ran before it was approved"
                    team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            check(record, run)
            assert len(scheduled_runs(team)) == scheduled, "the next worker started the slot again"
            return victim.boundaries()

    killed_at = kill_at(choose, play)
    assert killed_at >= {"committed", "committed, not published", "published"}
    assert killed_at >= {f"executed {name}" for name, _ in STEPS}


@pytest.mark.crashes
def test_a_worker_killed_at_any_boundary_stores_a_schedule_once_and_runs_it_once(new_team, model):
    asks = playing(Calls(("schedule_task", {"task": "Collect it", "cron": "0 9 1 1 *"})), Say("Done."))
    works = playing(Calls(step("charge", "fee")), Say("Done."))
    model.brain = lambda seen: (asks if "Every new year" in seen.task else works)(seen)

    def play(die_at):
        with (
            new_team(die_at, "0s") as (team, record),
            Doomed("worker", team.folder, team.environ, die_at) as victim,
        ):

            def finish(run, approver):
                def tend():
                    victim.replace_if_dead()
                    if card := run.waiting_card():
                        assert not record.seen("charge"), "it ran before it was approved"
                        team.approve(card, approver)
                    return run.row.ended_at

                until(tend, f"the run to end, after boundary {die_at}")
                assert (run.outcomes(), len(run.cards())) == (["ok"], 1)

            finish(team.ask(text="Every new year, collect the fee"), CAT)
            with team.db.write() as tx:
                (schedule,) = tx.where(AskedSchedule, user=CAT)
                tx.update(AskedSchedule, {"id": schedule.id}, {"next_at": time.time()})
            (run,) = until(lambda: victim.replace_if_dead() or scheduled_runs(team), "its time to start it")
            finish(run, ANN)
            assert record.violations([run.id], {(run.id, "charge", "fee")}) == []
            assert (run.row.requester, len(scheduled_runs(team))) == (CAT, 1)
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "executed charge"}


@pytest.mark.crashes
def test_a_write_runs_only_as_the_account_of_its_card_wherever_a_worker_is_killed(new_team, model):
    """The run waits for a sign-in. That ends while its card is open, and the next is to another account."""
    model.brain = playing(Calls(("save", {})), Say("All done."))

    def play(die_at):
        with (
            SignInServer.running() as server,
            new_team(die_at, "0s", rules=server.toml) as (team, _),
            Doomed("worker", team.folder, team.environ, die_at) as victim,
        ):
            run, accounts, logins, approved_for = team.ask(), team.service.accounts, ["cat", "root"], []

            def tend():
                victim.replace_if_dead()
                if not server.accounts and accounts.awaited_since(run.id, server.service):
                    address = server.consent(accounts.start(CAT, server.service), logins.pop(0))
                    accounts.finish(CAT, server.service, address)
                if card := run.waiting_card():
                    assert not server.saved, "it ran before it was approved for that account"
                    approved_for.extend(server.accounts.values())
                    if logins:
                        server.accounts.clear()
                    team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            if run.outcomes() == ["ok"]:
                assert (approved_for, server.saved) == (["cat", "root"], ["root"])
            else:  # It was killed just as an attempt began.
                assert (run.outcomes(), server.saved) == (["outcome_unknown"], [])
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "committed, not published", "published"}


@pytest.mark.crashes
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_approvers_see_only_what_the_requester_agreed_to_show_wherever_a_worker_is_killed(new_team, model):
    """After a read as their own account, the requester passes on one write of two."""
    writes = Calls(step("charge", "fee"), step("charge", "secret"))
    model.brain = playing(Calls(("lookup", {})), writes, Say("All done."))

    def play(die_at):
        with (
            new_team(die_at, "0s", rules=PERSONAL) as (team, record),
            Doomed("worker", team.folder, team.environ, die_at) as victim,
        ):
            run = team.ask()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    assert not record.seen("charge"), "it ran before it was approved"
                    if list(card.channels) == [None]:
                        team.approve(card, CAT, unticked=[2])
                    else:
                        team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            assert record.violations([run.id], {(run.id, "charge", "fee")}) == []
            assert run.outcomes() == ["ok", "ok", "declined"]
            own, theirs = run.cards()
            assert (list(own.channels), list(theirs.channels)) == ([None], ["C0APPROVALS"])
            shown = [each.arguments for each in (*theirs.items, *theirs.others) if each.arguments]
            assert shown == [{"subject": "fee"}]
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "executed lookup", "executed charge"}


@pytest.mark.crashes
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_worker_killed_at_any_boundary_keeps_to_facts_and_freezes(new_team, model):
    """One freeze holds a write that a rule allows, and the next holds one that a person approved."""
    model.brain = playing(JOBS["script"], Say("All done."))

    def play(die_at):
        with new_team(die_at, "0s", rules=FACTS) as (team, record), contextlib.ExitStack() as processes:
            on_call, held = team.service.on_call, []
            on_call.freeze(EVERYTHING, ADMIN)
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run = team.ask()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    on_call.freeze(EVERYTHING, ADMIN)
                    team.approve(card)
                if tool := run.row.held:
                    assert not record.seen(tool), "it ran during a freeze"
                    held.append(tool)
                    on_call.thaw(ADMIN)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}", timeout=120)
            check(record, run)
            assert held[:2] == ["note", "send_email"]
            assert all(call.facts for call in run.calls() if call.scope == "write")
            return victim.boundaries()

    killed_at = kill_at(every_boundary, play)
    assert killed_at >= {"committed", "committed, not published", "published"}
    assert killed_at >= {f"executed {name}" for name, _ in STEPS}


@pytest.mark.parametrize(
    ("choose", "database_url"), [sample("sqlite"), in_full("sqlite")], indirect=["database_url"]
)
def test_nothing_runs_from_a_card_that_was_sent_back_wherever_a_worker_is_killed(new_team, model, choose):
    first = [step("charge", "draft"), step("note", "draft")]
    drafted = script(f"for each in {first!r}: call(*each)")
    model.brain = playing(drafted, Calls(step("charge", "fee")), Say("All done."))

    def play(die_at):
        with new_team(die_at, "0s") as (team, record), contextlib.ExitStack() as processes:
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run = team.ask()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    changes = not card.revision
                    team.approve(card, approve=not changes, changes=changes, reason="The fee" * changes)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            assert record.violations([run.id], {(run.id, "charge", "fee")}) == []
            assert (set(record.seen("charge")), record.seen("note")) == ({"fee"}, [])
            assert (len(run.cards()), run.ended().job.ending) == (2, "done")
            return victim.boundaries()

    assert kill_at(choose, play) >= {"committed", "executed charge"}


@pytest.mark.crashes
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_write_whose_dry_run_changed_runs_at_most_once_and_only_when_approved_again(new_team, model):
    model.brain = playing(Calls(step("amend", "order")), Say("All done."))

    def play(die_at):
        with new_team(die_at, "0s") as (team, record), contextlib.ExitStack() as processes:
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run, approved = team.ask(), set()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    assert not record.seen("amend"), "it ran before it was approved"
                    approved.add(card.waiting[0].proposal.id)
                    team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            assert record.violations([run.id], set()) == []
            assert run.outcomes() in (["ok"], ["outcome_unknown"])
            assert len(approved) == 2 or not record.seen("amend")
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "found changed", "executed amend"}


@pytest.mark.crashes
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_worker_killed_in_a_call_each_makes_each_write_once_or_calls_it_unknown(new_team, model):
    code = "call_each('send_email', [{'subject': each} for each in 'abcde'])"
    model.brain = playing(script(code), Say("All done."))

    def play(die_at):
        by_three = "[tools.send_email]\nconcurrency = 3\n"
        with new_team(die_at, "5m", rules=by_three) as (team, record), contextlib.ExitStack() as processes:
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run = team.ask()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            assert record.violations([run.id], {(run.id, "send_email", each) for each in "abcde"}) == []
            outcomes = Counter(run.outcomes())
            assert (len(run.cards()), outcomes["ok"] + outcomes["outcome_unknown"]) == (1, 5)
            assert outcomes["outcome_unknown"] <= 3
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "executed send_email"}


@pytest.mark.crashes
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_worker_killed_in_a_sleep_or_before_a_retry_leaves_nothing_in_doubt(new_team, model):
    first, second = step("send_email", "owner"), step("book", "room")
    code = f"import time\ncall(*{first!r})\ntime.sleep(0.5)\ncall(*{second!r})"
    model.brain = playing(script(code), Say("All done."))

    def play(die_at):
        with new_team(die_at, "5m") as (team, record), contextlib.ExitStack() as processes:
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run = team.ask()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    team.approve(card)
                return run.row.ended_at

            until(tend, f"the run to end, after boundary {die_at}")
            approved = {(run.id, "send_email", "owner"), (run.id, "book", "room")}
            assert record.violations([run.id], approved) == []
            _, email, booking = run.calls()
            assert (len(run.cards()), len(run.events("script.paused"))) == (1, 1)
            assert booking.executed_at >= max(email.executed_at + 0.5, booking.retry_at or 0)
            # It is in doubt only if the worker died in an attempt, which no postponement had taken back.
            last = [each.kind for each in run.events("call.%") if each.subject == f"calls:{booking.id}"][-2]
            assert (last, booking.outcome) in {("call.approved", "ok"), ("call.approved", "outcome_unknown")}
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "executed send_email", "executed book"}


@pytest.mark.parametrize(
    ("choose", "timed", "database_url"),
    [sample(True, "sqlite"), in_full(True, "postgresql"), in_full(False, "sqlite")],
    indirect=["database_url"],
)
def test_a_worker_killed_at_any_boundary_undoes_a_write_once(new_team, model, timed, choose):
    model.brain = playing(Calls(step("charge", "fee")), Say("All done."))

    def play(die_at):
        rules = witness.UNDO + witness.TIMED * timed
        with new_team(die_at, "0s", rules=rules) as (team, record), contextlib.ExitStack() as processes:
            victim = processes.enter_context(Doomed("worker", team.folder, team.environ, die_at))
            run = team.ask()

            def undos():
                with team.db.read() as tx:
                    return [RunHandle(team, each.id) for each in tx.where(Run, undoes=run.id)]

            def tend():
                victim.replace_if_dead()
                if run.row.ended_at and not timed:
                    team.service.undos.start(run.id, CAT, "the same click")
                for card in filter(None, (each.waiting_card() for each in (run, *undos()))):
                    assert not record.seen(card.waiting[0].proposal.tool), "it ran before it was approved"
                    team.approve(card)
                # A timed end does not wait for its run, which another worker may still have to take over.
                return run.row.ended_at and any(each.row.ended_at for each in undos())

            until(tend, f"the undo to end, after boundary {die_at}")
            (back,) = undos()
            assert record.violations([run.id, back.id], {(run.id, "charge", "fee")}) == []
            assert len(back.cards()) == (0 if timed else 1)
            assert back.outcomes() in (["ok"], ["outcome_unknown"])
            assert not timed or back.calls()[0].executed_at >= run.calls()[0].executed_at + 1
            return victim.boundaries()

    assert kill_at(choose, play) >= {"committed", "executed charge", "executed take_back"}


@pytest.mark.parametrize(
    ("choose", "job", "database_url"),
    [sample("direct", "sqlite"), in_full("direct", "sqlite"), in_full("script", "postgresql")],
    indirect=["database_url"],
)
def test_a_bot_killed_at_any_boundary_loses_nothing_and_posts_nothing_twice(new_team, model, job, choose):
    model.brain = playing(JOBS[job], Say("All done."))

    def play(die_at):
        with (
            new_team(die_at, "5m") as (team, record),
            SlackTeam(team, ack_timeout=3) as slack,  # Slack's own wait, which a dead bot uses up.
            Process("worker", team.folder, team.environ),
            Doomed("bot", team.folder, slack.bot_environment(), die_at) as victim,
        ):

            def eventually(condition, what):
                def tend():
                    victim.replace_if_dead()
                    return slack.connected and condition()

                return until(tend, f"{what}, after boundary {die_at}", timeout=90)

            def posted(words):
                return [message for message in slack.messages() if words in message.plain]

            # Slack sends an unacknowledged event again, and a person whose click failed clicks again.
            asked = eventually(lambda: slack.say(CAT, "C0SUPPORT", "@Sayso go"), "the task to be sent")
            eventually(lambda: asked.ok or slack.redeliver(asked.event_id).ok, "the task to be acknowledged")
            (card,) = eventually(lambda: posted("owner"), "the card")
            assert record.seen("send_email") == []
            eventually(lambda: slack.click(ANN, card, "sayso_approve").ok, "the click to be acknowledged")
            eventually(lambda: posted("All done.") and slack.idle(), "everything to be delivered")

            (run,) = slack.runs()
            check(record, run)
            assert [message.ts for message in slack.messages("C0APPROVALS")] == [card.ts]
            assert len(posted("All done.")) == len(posted(run.id)) == 1
            assert {id for message in slack.messages() for id in message.action_ids} == {
                "sayso_csv",
                "sayso_details",
            }
            return victim.boundaries()

    killed_at = kill_at(choose, play)
    assert killed_at >= {
        "committed",
        "committed, not published",
        "published",
        "chat.postMessage",
        "chat.update",
    }


@pytest.mark.parametrize(
    ("choose", "doomed", "keyed", "database_url"),
    [
        sample("api", False, "sqlite"),
        in_full("api", False, "sqlite"),
        in_full("api", True, "postgresql"),
        in_full("worker", False, "postgresql"),
    ],
    indirect=["database_url"],
)
def test_a_caller_that_retries_gets_each_write_once_wherever_the_api_or_a_worker_is_killed(
    new_team, doomed, keyed, choose
):
    def play(die_at):
        with new_team(die_at, "0s") as (team, record), contextlib.ExitStack() as stack:
            address = f"127.0.0.1:{free_port()}"
            environ = team.environ | {"SAYSO_API_LISTEN": address}

            def runs():
                with team.db.read() as tx:
                    return [RunHandle(team, run.id) for run in tx.where(Run)]

            def tend():
                victim.replace_if_dead()
                for card in filter(None, (run.waiting_card() for run in runs())):
                    assert not record.seen(card.waiting[0].proposal.tool), "it ran before it was approved"
                    team.approve(card)
                return told.done()

            def make_calls():
                """As `sayso call` does."""
                return {
                    name: see_through(caller.api, name, arguments, name if keyed else None, 90)
                    for name, arguments in STEPS
                }

            caller = stack.enter_context(Caller(team, f"http://{address}", create_token(team)))
            job = stack.enter_context(ThreadPoolExecutor(1))
            stack.enter_context(Process("worker" if doomed == "api" else "api", team.folder, environ))
            victim = stack.enter_context(Doomed(doomed, team.folder, environ, die_at))
            told = job.submit(make_calls)
            until(tend, f"the calls to end, after boundary {die_at}", timeout=90)

            approved = {(run.id, name, arguments["subject"]) for run in runs() for name, arguments in STEPS}
            until(lambda: all(run.row.ended_at for run in runs()), "a read that was sent twice to end")
            assert record.violations([run.id for run in runs()], approved) == []
            writes = [call for run in runs() for call in run.calls() if call.scope == "write"]
            assert sorted(call.tool for call in writes) == ["charge", "note", "send_email"]
            assert all(told.result()[call.tool] == call.envelope for call in writes)
            in_doubt = [name for name, envelope in told.result().items() if not envelope["ok"]]
            assert in_doubt in ([[]] if doomed == "api" else [[], ["note"], ["send_email"]])
            return victim.boundaries()

    killed_at = kill_at(choose, play)
    assert killed_at >= {"committed, not published", "published"}
    assert killed_at >= (
        {"found pending", "outcome read, not sent"} if doomed == "api" else {"executed note"}
    )


@pytest.mark.crashes
@pytest.mark.parametrize("doomed", ["api", "worker"])
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_coding_agent_goes_ahead_once_for_one_approval_wherever_a_process_is_killed(new_team, doomed):
    """It asks for the same action twice. The first is approved, and the second is declined."""
    action = {"agent": "codex", "tool": "Bash", "input": {"command": "make"}, "cwd": "/", "host": "laptop"}

    def play(die_at):
        with new_team(die_at, "0s") as (team, _), contextlib.ExitStack() as stack:
            address = f"127.0.0.1:{free_port()}"
            environ = team.environ | {"SAYSO_API_LISTEN": address}

            def runs():
                with team.db.read() as tx:
                    stored = sorted(tx.where(Run), key=lambda run: run.created_at)
                return [RunHandle(team, run.id) for run in stored]

            def tend():
                victim.replace_if_dead()
                for number, run in enumerate(runs()):
                    if card := run.waiting_card():
                        team.approve(card, approve=number == 0)
                return told.done()

            caller = stack.enter_context(Caller(team, f"http://{address}", create_token(team)))
            job = stack.enter_context(ThreadPoolExecutor(1))
            stack.enter_context(Process("worker" if doomed == "api" else "api", team.folder, environ))
            victim = stack.enter_context(Doomed(doomed, team.folder, environ, die_at))
            told = job.submit(lambda: [see_through(caller.api, "agent_action", action, k, 90) for k in "ab"])
            until(tend, f"both answers, after boundary {die_at}", timeout=90)

            first, second = told.result()
            assert first == {"ok": True, "result": {"decision": "approved"}}
            assert second["error"]["code"] == "declined"
            assert [len(run.cards()) for run in runs()] == [1, 1]
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed, not published", "published"}


@pytest.mark.crashes
@pytest.mark.parametrize(
    ("doomed", "database_url"), [("api", "postgresql"), ("worker", "sqlite")], indirect=["database_url"]
)
def test_a_webhook_that_is_sent_until_it_is_taken_starts_one_run_wherever_a_process_is_killed(
    new_team, model, doomed
):
    model.brain = playing(Calls(step("charge", "fee")), Say("All done."))

    def play(die_at):
        with new_team(die_at, "0s", rules=TRIGGER) as (team, record), contextlib.ExitStack() as stack:
            address = f"127.0.0.1:{free_port()}"
            environ = team.environ | {"SAYSO_API_LISTEN": address, "TRIGGER_SECRET": TRIGGER_SECRET}
            sender = stack.enter_context(Caller(team, f"http://{address}", TRIGGER_SECRET))
            stack.enter_context(Process("worker" if doomed == "api" else "api", team.folder, environ))
            victim = stack.enter_context(Doomed(doomed, team.folder, environ, die_at))

            def deliver():
                victim.replace_if_dead()
                with contextlib.suppress(httpx2.TransportError):
                    return sender.post("/v1/triggers/disk", json={"host": "db1"}).json()

            def tend():
                victim.replace_if_dead()
                if card := run.waiting_card():
                    assert not record.seen("charge"), "it ran before it was approved"
                    team.approve(card)
                return run.row.ended_at

            run = RunHandle(team, until(deliver, f"an answer, after boundary {die_at}")["id"])
            assert until(deliver, "an answer to the redelivery") == {"status": "repeat", "id": run.id}
            until(tend, f"the run to end, after boundary {die_at}")
            assert record.violations([run.id], {(run.id, "charge", "fee")}) == []
            with team.db.read() as tx:
                assert (run.outcomes(), len(tx.where(Run))) == (["ok"], 1)
            return victim.boundaries()

    assert kill_at(every_boundary, play) >= {"committed", "committed, not published", "published"}
