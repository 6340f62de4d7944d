"""An ordinary task from Slack, timed alone and then beside each input that could stall it."""

import re
import signal
import statistics
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from benchmarks.burst import SLACK_WAITS_SECONDS
from benchmarks.environments import scratch
from benchmarks.report import Row, at_most, ms, number
from benchmarks.rig import log_warnings_only, until
from sayso.store.notices import Kind
from sayso.store.tables import Notice, notices
from sayso_playground import Ack
from sayso_testing.model_server import Calls, ModelServer, Say, Trickle
from sayso_testing.office import Office, email
from sayso_testing.processes import Process
from sayso_testing.services import RedisServer
from sayso_testing.sidecar import running_sidecar
from sayso_testing.slack_team import SlackTeam
from sayso_testing.team import ADMIN, ANN, CAT, DAN, RunHandle, Team

MOST_GROWTH = 2
IDLE_REDIS_COMMANDS, WAITING_STATEMENTS = 5, 50
"""In a second."""

PLUGINS = f'plugins = ["{Path(__file__).with_name("hostile_tools.py")}"]'
SETTINGS = """
[limits]
tool_timeout = "2s"

[[rules]]
tools = ["count"]
when = "size(args.ids.filter(id, id >= 0)) > 100"
action = "deny"
"""
SPARSE_TABLE = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 250 + "\n"


class Hostile(NamedTuple):
    description: str
    reply: object
    """The model's first."""
    requesters: tuple[str, ...] = (CAT,)
    """Each has one such run under way whenever the ordinary task starts."""


HOSTILE = {
    "tables": Hostile("four tables of 250 headings and 250 one-cell rows", Say(SPARSE_TABLE * 4)),
    "answer": Hostile("an answer of 1 MB", Say("A line of the *report*.\n\n" * 40_000)),
    "address": Hostile("an address pattern on 40 letters", Calls(("find", {"address": "a" * 40}))),
    "pattern": Hostile("a pattern that backtracks without end", Calls(("find", {"code": "a" * 80 + "!"}))),
    "unique": Hostile(
        "uniqueItems over 2,000 objects", Calls(("find", {"items": [{"n": n} for n in range(2000)]}))
    ),
    "rule": Hostile("a rule that filters 20,000 items", Calls(("count", {"ids": list(range(20_000))}))),
    "dry-run": Hostile("a dry run that hangs", Calls(("purge", {}))),
    "exit": Hostile("an async tool that exits", Calls(("leave", {}))),
    "trickle": Hostile("eight model calls that trickle", Trickle(), (CAT, DAN) * 4),
}
AT_REST = "rest"
PARTS = (*HOSTILE, AT_REST)


def rows(quick: bool, parts: Sequence[str] = PARTS) -> Iterator[Row]:
    log_warnings_only()
    if names := [name for name in parts if name != AT_REST]:
        yield from _beside_hostile_runs(names, 3 if quick else 21)
    if AT_REST in parts:
        yield from _at_rest(60 if quick else 200, 3 if quick else 10)


def _brain(seen: Any) -> object:
    if seen.step:
        return Say(f"Finished {seen.task}")
    return HOSTILE[seen.task].reply if seen.task in HOSTILE else Calls(("lookup", {"key": "k"}))


@contextmanager
def _installed() -> Iterator[tuple[Team, SlackTeam]]:
    with (
        scratch() as folder,
        RedisServer() as redis,
        running_sidecar() as sidecar,
        ModelServer(_brain) as model,
        Team(folder, f"sqlite:///{folder}/sayso.db", redis.url, sidecar.url, model) as team,
        SlackTeam(team) as slack,
    ):
        yield team, slack


def _beside_hostile_runs(names: list[str], rounds: int) -> Iterator[Row]:
    with _installed() as (team, slack):
        team.configure(SETTINGS, top=PLUGINS)
        environ = slack.bot_environment() | {"SAYSO_SANDBOX_URL": team.sandbox_url}
        acks: list[Ack] = []
        quiet_mib, peak_mib = {}, Counter[str]()

        @contextmanager
        def new_bot() -> Iterator[None]:
            """One for each series: after 75 tasks in a minute, a bot waits to keep within Slack's limits."""
            until(lambda: not slack.connections, "the last bot to go")
            with Process("bot", team.folder, environ) as bot:
                until(lambda: slack.connections, "the bot to connect")
                _ordinary_ms(slack, acks)
                processes = {"worker": worker, "bot": bot}
                for role, process in processes.items():
                    quiet_mib.setdefault(role, _memory_mib(process, "VmRSS"))
                yield
                for role, process in processes.items():
                    peak_mib[role] = max(peak_mib[role], _memory_mib(process, "VmHWM"))
                bot.send(signal.SIGTERM)
                until(lambda: not bot.alive, "the bot to stop")
            with team.db.write() as tx:  # Edits that it held back would be the next bot's first work.
                tx.execute(sa.delete(notices))

        with Process("worker", team.folder, environ) as worker:
            worker.ready()
            for name in names:
                with new_bot():
                    quiet = statistics.median(_ordinary_ms(slack, acks) for _ in range(rounds))
                with new_bot():
                    beside = statistics.median(_times_beside(name, rounds, slack, acks))
                measure = f"A task beside {HOSTILE[name].description}"
                yield at_most(measure, ms(beside), beside / quiet, ms(quiet), MOST_GROWTH)
    for role, peak in peak_mib.items():
        growth = peak / quiet_mib[role]
        yield at_most(f"The {role}'s peak memory", f"{number(peak)} MiB", growth, "quiet", MOST_GROWTH)
    in_time = sum(ack.ok and ack.seconds < SLACK_WAITS_SECONDS for ack in acks)
    figure = f"{in_time} of {len(acks)}; slowest {ms(max(ack.seconds for ack in acks) * 1000)}"
    yield Row("Commands acknowledged in time", figure, target="all", met=in_time == len(acks))


def _times_beside(name: str, rounds: int, slack: SlackTeam, acks: list[Ack]) -> Iterator[float]:
    """Each round starts once the model has been asked, so that the costly part falls within it."""
    team = slack.team
    under_way: dict[int, RunHandle] = {}
    for _ in range(rounds):
        for place, user in enumerate(HOSTILE[name].requesters):
            if place not in under_way or under_way[place].row.ended_at:
                team.model.requests.clear()
                under_way[place] = team.ask(user=user, text=name)
                until(lambda: team.model.requests, "the model to be asked")
        yield _ordinary_ms(slack, acks)
        if all(run.row.ended_at for run in under_way.values()):
            _wait_for_answers(team)
    for run in under_way.values():
        team.service.runs.cancel(run.id, ADMIN)
    _wait_for_answers(team)
    if name == "rule":
        time.sleep(1.5)  # It may still be at work for a run that is cancelled.


def _wait_for_answers(team: Team) -> None:
    def posted() -> bool:
        with team.db.read() as tx:
            return not tx.exists(Notice, kind=Kind.ANSWER)

    until(posted, "the answers to be posted", every=0.02)


def _ordinary_ms(slack: SlackTeam, acks: list[Ack]) -> float:
    """From the command, through a model round and a read, until the answer reaches Slack."""
    task, earlier = uuid.uuid4().hex, len(slack.calls)
    began = time.perf_counter()
    acks.append(slack.command(ANN, "C0SUPPORT", "/sayso", task))

    def answered() -> bool:
        return any(call.args.get("text") == f"Finished {task}" for call in slack.calls[earlier:])

    until(answered, "the answer")
    return (time.perf_counter() - began) * 1000


def _memory_mib(process: Process, field: str) -> float:
    [kib] = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kib) / 1024


def _at_rest(waiting: int, seconds: float) -> Iterator[Row]:
    with _installed() as (team, slack), _counting_statements() as statements:
        limits = "[limits]\nuser_runs = 1000"
        team.configure(limits)
        slack.start_bot()
        runs = [team.ask(Calls(email("ann"))) for _ in range(waiting)]
        until(slack.idle, "each run to say that it is queued", every=0.1)
        team.start(limits, tools=Office().tools)
        until(lambda: len(slack.messages("C0APPROVALS")) == waiting, "the cards", every=0.5)
        time.sleep(3)
        held_back = sum(bool(run.notices()) for run in runs)
        with team.core.wakeups.connect() as redis:
            before = len(statements), redis.info("stats")["total_commands_processed"] + 1
            time.sleep(seconds)
            after = len(statements), redis.info("stats")["total_commands_processed"]
    sql, commands = ((last - first) / seconds for first, last in zip(before, after, strict=True))
    for measure, rate, most in (
        (
            f"SQL statements while {waiting} runs wait, {held_back} with edits held back",
            sql,
            WAITING_STATEMENTS,
        ),
        ("Redis commands meanwhile", commands, IDLE_REDIS_COMMANDS),
    ):
        yield Row(measure, f"{number(rate)} a second", target=f"at most {most}", met=rate <= most)


@contextmanager
def _counting_statements() -> Iterator[list[None]]:
    """Those of the bot and the worker together. SQLite counts, since some do not pass through SQLAlchemy."""
    statements: list[None] = []

    def trace(connection: Any, _record: object) -> None:
        connection.set_trace_callback(lambda _sql: statements.append(None))

    sa.event.listen(sa.Pool, "connect", trace)
    try:
        yield statements
    finally:
        sa.event.remove(sa.Pool, "connect", trace)
