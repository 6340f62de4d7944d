"""Break things under load, and check Sayso's promises.

The seed fixes the tasks, the decisions and the order of the faults. Where each lands is up to the machine.
"""

import argparse
import contextlib
import io
import itertools
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sqlalchemy as sa

from benchmarks.chaos import evidence, jobs
from benchmarks.chaos.admin import LENIENT, Admin
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.oracle import Oracle
from benchmarks.chaos.pace import Pace
from benchmarks.chaos.people import People, Program
from sayso.store.notices import Kind
from sayso.store.states import UNFINISHED
from sayso.store.tables import alerts, inbox, notices, runs, timed_undos
from sayso_testing import witness
from sayso_testing.api import API, create_token
from sayso_testing.model_server import ModelServer
from sayso_testing.playbooks import playbook
from sayso_testing.services import PostgresServer, RedisServer
from sayso_testing.slack_team import SlackTeam
from sayso_testing.team import Team

SETTINGS = """
[limits]
user_runs = 100
token_open_calls = 100
token_approvals = 100000
token_rate = 100000
warm_wait = "2s"
[worker]
lease = "10s"
threads = 6
"""
REPORT_SECONDS = 10
STUCK_SECONDS = 180
"""Longer than any wait of Sayso's that a fault here can cause."""

_TOLD_OF = sa.select(alerts.c.timed_undo).where(alerts.c.timed_undo.is_not(None), ~alerts.c.held)
"""The timed undos that may be waiting for a person."""
_COUNTED = {
    "ended": runs.c.ended_at.is_not(None) & runs.c.undoes.is_(None),
    "timed undos": timed_undos.c.look_at.is_not(None) & timed_undos.c.id.not_in(_TOLD_OF),
    **{str(state): runs.c.state == state for state in UNFINISHED},
    "inbox": inbox.c.due_at.is_not(None),
    # Mere progress is shown only once the bot has had a quiet minute.
    "notices": notices.c.kind.not_in([Kind.PROGRESS, Kind.CARD_PROGRESS]),
}
_COUNTS = sa.select(*(sa.select(sa.func.count()).where(rows).label(name) for name, rows in _COUNTED.items()))


def main():
    parser = argparse.ArgumentParser("chaos", description=__doc__)
    parser.add_argument("--runs", type=int, default=250)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=60, help="give up after this long")
    options = parser.parse_args()
    began, asked = time.monotonic(), [*map(jobs.Job, range(options.runs))]
    with installation() as (team, slack, record, fleet, program):
        people = People(slack, program, asked, random.Random(options.seed), began + options.minutes * 60)
        admin = Admin(team)
        meddlers = (fleet.wreak, admin.keep_freezing, admin.keep_reloading)
        broken = []
        try:
            # The API's client tells stderr of each wait.
            with contextlib.redirect_stderr(io.StringIO()), meddling(meddlers, options.seed) as pace:
                broken += drive(team, people, pace, options.runs, began + options.minutes * 60)
        except Exception:  # What has been played so far is still worth judging.
            broken.append(f"the harness stopped: {traceback.format_exc()}")
        broken += fleet.exits() + admin.broken
        fleet.close()  # If time ran out, its runs must not move while they are judged.
        oracle = Oracle(team, slack, record, people)
        broken += oracle.broken(asked, admin.strict_spells)
        faults = Counter(fault for _, fault in fleet.struck)
        for figures in (faults, admin.figures, people.figures, oracle.figures(admin.strict_spells)):
            for name, count in sorted(figures.items()):
                print(f"{count:6}  {name}")
        print(describe_longest_pause(oracle.runs, fleet.struck))
        print(f"{len(broken):6}  broken promises, in {time.monotonic() - began:.0f} s", *broken, sep="\n")
        if broken:
            acts = {"faults": fleet.struck, "strict_spells": admin.strict_spells, "clicks": people.history}
            told = {"callers": people.told.items(), "runs": oracle.run_ids(), "broken": broken}
            print(f"The evidence is in {evidence.keep(team, slack, **acts, **told)}")
    return 1 if broken else 0


@contextlib.contextmanager
def installation():
    with (
        tempfile.TemporaryDirectory(prefix="sayso-") as folder,
        PostgresServer() as postgres,
        RedisServer() as redis,
        ModelServer(jobs.brain) as model,
        Team(Path(folder), postgres.create_database(), redis.url, "", model) as team,
    ):
        record = witness.Witness(team)
        team.environ["WITNESS_LATENCY"] = "0.05"
        team.environ["WITNESS_BUSY"] = "0.05"
        chores = playbook(team.folder, jobs.PLAYBOOK, jobs.PLAYBOOK_INPUTS, name="chores")
        undos = witness.TIMED + witness.UNDO + jobs.EMAILS_UNDO
        team.configure(LENIENT + undos + SETTINGS + API + chores, top=witness.TOP)
        with (
            SlackTeam(team, ack_timeout=3) as slack,
            Fleet(team, slack, redis, record) as fleet,
            Program(team, f"http://{fleet.api_address}", create_token(team)) as program,
        ):
            # A window may be asked for just before a kill or an outage, and be drawn too late.
            slack.expect_refusal("expired_trigger_id", "not_found")
            yield team, slack, record, fleet, program


@contextlib.contextmanager
def meddling(meddlers, seed):
    """Each works on a thread, with dice of its own, at the pace that this yields."""
    pace = Pace()
    with ThreadPoolExecutor(len(meddlers)) as threads:
        working = [threads.submit(each, random.Random(f"{seed} {each.__name__}"), pace) for each in meddlers]
        try:
            yield pace
        finally:
            pace.calm.set()
    for each in working:
        each.result()


def drive(team, people, pace, count, deadline):
    """Until every run has ended and all has been said in Slack. Returns why it gave up, if it did."""
    moved_at = reported_at = time.monotonic()
    try:
        while True:
            with team.db.read() as tx:
                waiting = +Counter(tx.execute(_COUNTS).one()._asdict())
            now, ended = time.monotonic(), waiting.pop("ended", 0)
            if ended > pace.ended:
                moved_at, pace.ended = now, ended
            if ended >= count:
                pace.calm.set()
            if not people.act(ended) and ended >= count and not waiting:
                return []
            progress = f"{ended} of {count} runs ended; {dict(waiting)}"
            if now > min(deadline, moved_at + STUCK_SECONDS):
                return [f"gave up {now - moved_at:.0f} s after the last run's end, with {progress}"]
            if now > reported_at + REPORT_SECONDS:
                reported_at = now
                print(progress, flush=True)
            time.sleep(0.3)
    finally:
        people.finish()


def describe_longest_pause(played, struck):
    """By the database's times, so a harness that looks late adds nothing."""
    ends = sorted(run.ended_at for run in played if run.ended_at)
    start, end = max(itertools.pairwise(ends), key=lambda pause: pause[1] - pause[0], default=(0, 0))
    faults = ", ".join(fault for at, fault in struck if start < at < end) or "no fault"
    left = sum(at > start for at in ends)
    return f"{end - start:6.1f}  s, the longest pause between runs' ends, with {left} to come ({faults})"


if __name__ == "__main__":
    sys.exit(main())
