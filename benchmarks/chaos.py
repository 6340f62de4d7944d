"""Hundreds of runs on PostgreSQL while processes are killed, Redis is emptied and Slack misbehaves.

All the while, an admin freezes and thaws writes.

The seed fixes the tasks, the decisions and the order of the faults. Where each lands is up to the machine.
"""

import argparse
import contextlib
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa

from sayso.runs.views import view_run
from sayso.service.on_call import OnCall
from sayso.store import tables
from sayso_bot.cards.controls import CSV
from sayso_bot.on_call.outcomes import DID_NOT_HAPPEN, HAPPENED
from support import witness
from support.model_server import Calls, ModelServer, Say
from support.processes import Process
from support.services import PostgresServer, RedisServer
from support.sidecar import running_sidecar
from support.slack_team import SlackTeam
from support.team import ADMIN, ANN, BOB, CAT, DAN, Team, script
from support.witness import Witness, step

WORKERS, BOTS, SIDECARS = 3, 2, 2
IN_FLIGHT = 30
SECONDS_BETWEEN_FAULTS = 1.5
SECONDS_BETWEEN_FREEZES, FREEZE_SECONDS = 5, 2
CLICK_AGAIN_SECONDS = 20
FAULTS = {"worker killed": 5, "bot killed": 2, "sidecar killed": 1, "Redis emptied": 1, "Slack outage": 0.5}
SETTINGS = '[limits]\nuser_runs = 100\nwarm_wait = "2s"\n[worker]\nlease = "4s"\nthreads = 6\n'


def steps_of(number):
    names = ("lookup", "note", "send_email", "send_email", "charge")
    return [step(name, f"job {number} part {part}") for part, name in enumerate(names)]


def job_in(text):
    return int(re.search(r"job (\d+)", text)[1])


def brain(seen):
    number = job_in(seen.task)
    if seen.step:
        return Say(f"Finished job {number}.")
    return (
        Calls(*steps_of(number)) if number % 2 else script(f"for each in {steps_of(number)!r}: call(*each)")
    )


class Fleet(contextlib.ExitStack):
    """The processes. Each that is killed is replaced at once, as a platform would."""

    def __init__(self, team, slack, redis):
        super().__init__()
        self._team, self._slack, self._redis = team, slack, redis
        self._sidecars = [self._sidecar(number) for number in range(SIDECARS)]
        self._workers = [self._start("worker", number) for number in range(WORKERS)]
        self._bots = [self._start("bot", number) for number in range(BOTS)]

    def strike(self, fault, chance):
        if fault == "Redis emptied":
            self._redis.stop()
            time.sleep(0.5)
            self._redis.start()
        elif fault == "Slack outage":
            self._slack.outage()
            time.sleep(1)
            self._slack.outage(False)
        elif fault == "sidecar killed":
            number = chance.randrange(SIDECARS)
            self._sidecars[number].process.kill()
            self._sidecars[number].process.wait()
            self._sidecars[number] = self._sidecar(number)
        else:
            role, processes = ("bot", self._bots) if fault == "bot killed" else ("worker", self._workers)
            number = chance.randrange(len(processes))
            processes[number].kill()
            processes[number] = self._start(role, number)

    def exits(self):
        """Nothing but a kill should end a process."""
        return [
            f"{each.log.name} exited: {each.log.read_text()[-500:]}"
            for each in (*self._workers, *self._bots)
            if not each.alive
        ]

    def _sidecar_url(self, number):
        return f"unix://{self._team.folder}/sandbox-{number % SIDECARS}.sock"

    def _sidecar(self, number):
        return self.enter_context(running_sidecar(url=self._sidecar_url(number)))

    def _start(self, role, number):
        environ = self._slack.bot_environment() | {"SAYSO_SANDBOX_URL": self._sidecar_url(number)}
        return self.enter_context(Process(role, self._team.folder, environ))


class People:
    """They ask, and decide each job one way. Like real people, they click again if nothing happens."""

    def __init__(self, slack, count, chance):
        self._slack = slack
        self._unasked = list(range(count))
        self._unacknowledged = []
        self._clicked = {}
        self.approves = [chance.random() < 0.8 for _ in range(count)]
        self.approved = set()

    def act(self, ended):
        slack = self._slack
        self._unacknowledged = [id for id in self._unacknowledged if not slack.redeliver(id).ok]
        while self._unasked and self._unasked[0] - ended < IN_FLIGHT:
            number = self._unasked.pop(0)
            asked = slack.say((CAT, DAN, ADMIN)[number % 3], "C0SUPPORT", f"@Sayso do job {number}")
            self._unacknowledged += [] if asked.ok else [asked.event_id]
        for card in slack.messages("C0APPROVALS"):
            if "sayso_approve" in card.action_ids and self._clicked.get(card.ts, 0) < time.monotonic():
                self._decide(card)

    def _decide(self, card):
        number = job_in(card.plain)
        if self.approves[number]:
            shown = [(name, arguments["subject"]) for name, arguments in steps_of(number)]
            self.approved |= {(number, name, subject) for name, subject in shown if subject in card.plain}
        action = "sayso_approve" if self.approves[number] else "sayso_decline"
        clicks = [self._slack.click(person, card, action) for person in (ANN, BOB)]
        if any(click.ok for click in clicks):
            self._clicked[card.ts] = time.monotonic() + CLICK_AGAIN_SECONDS


class Admin:
    """Freezes and thaws, and looks for a write that began in between."""

    def __init__(self, team):
        self._db, self._on_call = team.db, OnCall(team.service)
        self.figures, self.broken = Counter(), []

    def work(self, chance, calm):
        while not calm.wait(chance.expovariate(1 / SECONDS_BETWEEN_FREEZES)):
            assert not self._on_call.freeze("*", ADMIN)
            begun = self._attempts()
            calm.wait(FREEZE_SECONDS)
            if more := self._attempts() - begun:
                self.broken.append(f"{more} writes began during a freeze")
            self.figures.update(
                {"freezes": 1, "runs held by a freeze": self._on_call.freeze_state().held_runs}
            )
            self._on_call.thaw(ADMIN)

    def _attempts(self):
        """Each is committed before its tool is called."""
        with self._db.read() as tx:
            attempts = sa.select(sa.func.sum(tables.calls.c.attempts)).where(tables.calls.c.scope == "write")
            return tx.execute(attempts).scalar() or 0


def wreak(fleet, chance, calm, struck):
    while not calm.wait(chance.expovariate(1 / SECONDS_BETWEEN_FAULTS)):
        (fault,) = chance.choices([*FAULTS], [*FAULTS.values()])
        fleet.strike(fault, chance)
        struck[fault] += 1


def count_ended(team):
    with team.db.read() as tx:
        return tx.execute(sa.select(sa.func.count(tables.runs.c.ended_at))).scalar_one()


def drive(team, slack, redis, people, *, runs, seed, minutes):
    """Returns the count of each fault, and what went wrong that only shows at the time."""
    struck, calm = Counter(), threading.Event()
    for number, (how, when) in enumerate(
        [(429, "before"), (503, "before"), (500, "after"), ("hang_up", "after")]
    ):
        slack.fail("chat.*", how, when=when, probability=0.01, seed=seed + number)
    with Fleet(team, slack, redis) as fleet:
        admin, pool = Admin(team), ThreadPoolExecutor(2)
        meddlers = [
            pool.submit(wreak, fleet, random.Random(seed), calm, struck),
            pool.submit(admin.work, random.Random(seed), calm),
        ]
        deadline, ended = time.monotonic() + minutes * 60, 0
        try:
            while (ended < runs or not slack.idle()) and time.monotonic() < deadline:
                people.act(ended)
                ended = count_ended(team)
                print(f"\r{ended} of {runs} runs ended, {struck.total()} faults", end="", file=sys.stderr)
                if ended == runs:
                    calm.set()
                time.sleep(0.3)
        finally:
            calm.set()
            for meddler in meddlers:
                meddler.result()
            print(file=sys.stderr)
        struck["Slack calls failed"] = sum(bool(call.injected) for call in slack.calls)
        return struck + admin.figures, fleet.exits() + admin.broken


def judge(team, slack, record, people, count):
    """Returns the figures, and the broken promises."""
    runs = slack.runs()
    views = [view_run(team.db, run.id) for run in runs]
    ids = {job_in(view.task): view.run.id for view in views}
    broken = record.violations(ids.values(), {(ids[number], *call) for number, *call in people.approved})
    if (len(runs), len(ids)) != (count, count):
        broken.append(f"{count} tasks started {len(runs)} runs")
    answers = Counter(
        job_in(each.plain) for each in slack.messages("C0SUPPORT") if "Finished job" in each.plain
    )
    done = [job_in(view.task) for view in views if view.run.state == "done"]
    broken += [
        f"job {number} was answered {answers[number]} times" for number in done if answers[number] != 1
    ]
    broken += [
        f"a message still has buttons: {each.plain[:200]}"
        for each in slack.messages()
        if set(each.action_ids) - {CSV, HAPPENED, DID_NOT_HAPPEN}
    ]
    figures = Counter(
        f"runs {view.run.state}" + (f" ({view.reason})" if view.reason else "") for view in views
    )
    figures.update(f"writes {call.outcome}" for run in runs for call in run.calls() if call.scope == "write")
    figures.update(
        f"scripts {call.outcome}" for run in runs for call in run.calls() if call.tool == "run_script"
    )
    figures["runs taken over from a dead worker"] = sum(bool(run.events("run.recovered")) for run in runs)
    return figures, broken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=20, help="give up after this long")
    options = parser.parse_args()
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-")))
        postgres, redis = (
            stack.enter_context(PostgresServer(durable=True)),
            stack.enter_context(RedisServer()),
        )
        model = stack.enter_context(ModelServer(brain))
        team = stack.enter_context(Team(folder, postgres.create_database(), redis.url, "", model))
        record = Witness(team)
        team.environ["WITNESS_LATENCY"] = "0.05"
        team.configure(witness.RULES + SETTINGS, top=witness.TOP)
        slack = stack.enter_context(SlackTeam(team, ack_timeout=3))
        people = People(slack, options.runs, random.Random(options.seed))
        struck, mishaps = drive(team, slack, redis, people, **vars(options))
        figures, broken = judge(team, slack, record, people, options.runs)
    for name, count in [*sorted(struck.items()), *sorted(figures.items())]:
        print(f"{count:6}  {name}")
    print(
        f"{len(broken + mishaps):6}  broken promises, in {time.monotonic() - began:.0f} s",
        *broken,
        *mishaps,
        sep="\n",
    )
    return 1 if broken or mishaps else 0


if __name__ == "__main__":
    sys.exit(main())
