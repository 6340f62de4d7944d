"""What a call and a resume cost, in Sayso and in its peers."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from benchmarks import remote
from benchmarks.environments import python_with, scratch
from benchmarks.report import Row, at_most, ms
from benchmarks.rounds import medians
from benchmarks.workload import by_script, directly, stopwatch

CHAIN = 50
WAL_PAGES = 1000
PEERS = {
    "with_langgraph": "langgraph",
    "with_openai_agents": "openai-agents",
    "with_pydantic_ai": "pydantic-ai",
}
"""Each module, with its environment."""


def rows(quick: bool) -> list[Row]:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())

        def start(module: str, environment: str) -> remote.Remote:
            python, database = python_with(environment), folder / f"{module}.db"
            return stack.enter_context(remote.started(python, f"benchmarks.peers.{module}", database))

        peers = {peer.call("describe"): peer for peer in map(start, PEERS, PEERS.values())}
        code_mode = start("with_code_mode", "pydantic-ai")
        unrecorded = code_mode.call("describe")
        warm = stack.enter_context(stopwatch(steps=CHAIN + 1))
        parking = stack.enter_context(stopwatch(warm_wait="0s"))
        bare = stack.enter_context(closing(sqlite3.connect(folder / "bare.db", isolation_level=None)))
        bare.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (n)")
        _commit_ms(bare, WAL_PAGES)  # A commit costs more while the log's file is still growing.

        trials: dict[str, Callable[[], float]] = {
            "commit": partial(_commit_ms, bare, CHAIN),
            "script": partial(warm.per_call_ms, by_script(CHAIN), CHAIN),
            "direct": partial(warm.per_call_ms, directly(CHAIN), CHAIN),
            "warm": partial(warm.resume_ms, CHAIN - 1, parked=False),
            "parked": partial(parking.resume_ms, CHAIN - 1, parked=True),
            "code mode": partial(code_mode.call, "per_call_ms", CHAIN),
        }
        for name, peer in peers.items():
            trials[f"call {name}"] = partial(peer.call, "per_call_ms", CHAIN)
            trials[f"resume {name}"] = partial(peer.call, "resume_ms", CHAIN - 1)
        took = medians(trials, 3 if quick else 21)

    def against(kind: str, measure: str, trial: str, limit: float) -> Row:
        fastest = min(took[f"{kind} {name}"] for name in peers)
        return at_most(measure, ms(took[trial]), took[trial] / fastest, "the fastest peer", limit)

    def context(measure: str, trial: str) -> Row:
        return Row(
            measure, ms(took[trial]), f"a call from a script is {took['script'] / took[trial]:.1f} × this"
        )

    return [
        against("call", f"A gated, audited call from a script, in a chain of {CHAIN}", "script", 0.75),
        against("call", "A direct call with its model round", "direct", 0.75),
        *(Row(f"A call with its model round: {name}", ms(took[f"call {name}"])) for name in peers),
        context(f"A call from a script: {unrecorded}", "code mode"),
        context("One durable commit of one row, with bare sqlite3", "commit"),
        against("resume", f"Decision to tool start, script alive, after {CHAIN - 1} calls", "warm", 1),
        against("resume", "The same when parked and replayed", "parked", 10),
        *(Row(f"Resume after {CHAIN - 1} calls: {name}", ms(took[f"resume {name}"])) for name in peers),
    ]


def _commit_ms(connection: sqlite3.Connection, commits: int) -> float:
    began = time.perf_counter()
    for n in range(commits):
        connection.execute("INSERT INTO t VALUES (?)", [n])
    return (time.perf_counter() - began) * 1000 / commits
