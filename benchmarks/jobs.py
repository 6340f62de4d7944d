"""Jobs of real size: how many cards they take, and what goes side by side."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks import remote
from benchmarks.environments import python_with, scratch
from benchmarks.report import Row, at_most, ms, number
from benchmarks.rig import PATIENCE_SECONDS, Rig, ScriptedModel, Step, installed, script, until
from benchmarks.rounds import medians
from benchmarks.speed import PEERS
from sayso import tool
from sayso.store.tables import Card

AT_ONCE = 8
LIST = 50
READ_SECONDS = 0.1
SLOW_SECONDS = 0.3
SECTIONS = f"""
[[rules]]
tools = ["step", "step_beside"]
action = "allow"

[tools.step_beside]
concurrency = {AT_ONCE}

[facts.customer]
tools = ["suspend"]
read = "fetch"
arguments = {{ n = "args.n", seconds = "{SLOW_SECONDS}" }}
"""


class Jobs:
    """Runs one at a time, under the default limits, and checks that its tools ran."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._plans: dict[str, list[Step]] = {}
        self._made: list[int] = []
        self.model = ScriptedModel(self._plans)

    @tool(scope="read")
    def fetch(self, n: int, seconds: float = 0) -> None:
        """Take so long."""
        if seconds:
            time.sleep(seconds)
        self._made.append(n)

    @tool(scope="write")
    def step(self, n: int) -> None:
        """Do nothing."""
        self._made.append(n)

    @tool(scope="write")
    def step_beside(self, n: int) -> None:
        """Do nothing, side by side."""
        self._made.append(n)

    @tool(scope="write")
    def move(self, n: int) -> None:
        """Do nothing, once approved."""
        self._made.append(n)

    @tool(scope="write")
    def suspend(self, n: int) -> None:
        """Needs a fact."""

    def cards(self, writes: int) -> int:
        rig, run_id = self._rig, self._start(f"for n in range({writes}): call('move', dict(n=n))")
        while not rig.run(run_id).ended_at:
            if waiting := rig.undecided(run_id):
                rig.approve(rig.ticket(waiting[0]))
            time.sleep(0.2)
        assert self._made == list(range(writes))
        with rig.db.read() as tx:
            return len(tx.where(Card, run_id=run_id))

    def each_ms(self, name: str, calls: int, **more: float) -> float:
        """The whole run, from before it is stored and queued until its end is committed."""
        began = time.perf_counter()
        run_id = self._start(f"call_each({name!r}, [dict(n=n, **{more}) for n in range({calls})])")
        self.model.answered.wait(PATIENCE_SECONDS)
        self._rig.finish(run_id, every=0.0005)
        took = time.perf_counter() - began
        assert sorted(self._made) == list(range(calls))
        return took * 1000

    def seconds_to_card(self, facts: int) -> float:
        began = time.perf_counter()
        run_id = self._start(f"for n in range({facts}): call('suspend', dict(n=n))")
        until(lambda: self._rig.undecided(run_id), "a card", every=0.05)
        assert sorted(self._made) == list(range(facts))
        return time.perf_counter() - began

    def _start(self, code: str) -> str:
        self._plans["Do the task"], self._made = script(code), []
        self.model.answered.clear()
        return self._rig.start("Do the task")


def rows(quick: bool) -> list[Row]:
    reads, facts = (40, 81) if quick else (200, 220)
    with ExitStack() as stack:
        folder, rig = stack.enter_context(scratch()), stack.enter_context(installed(SECTIONS))
        jobs = Jobs(rig)
        tools = [jobs.fetch, jobs.step, jobs.step_beside, jobs.move, jobs.suspend]
        stack.enter_context(rig.working(tools, jobs.model))
        trials: dict[str, Callable[[], float]] = {
            "reads": partial(jobs.each_ms, "fetch", reads, seconds=READ_SECONDS),
            "none": partial(jobs.each_ms, "fetch", 0),
            **{name: partial(jobs.each_ms, name, LIST) for name in ("fetch", "step_beside", "step")},
        }
        for module, environment in PEERS.items():
            started = remote.started(python_with(environment), f"benchmarks.peers.{module}", folder / module)
            peer = stack.enter_context(started)
            trials[f"call {module}"] = partial(peer.call, "per_call_ms", LIST)
            trials[f"reads {module}"] = partial(peer.call, "reads_ms", reads, READ_SECONDS, AT_ONCE)
        took = medians(trials, 3 if quick else 7)
        slow = jobs.each_ms("fetch", 40, seconds=SLOW_SECONDS) / 1000
        cards = {writes: jobs.cards(writes) for writes in (120, 1000)}
        to_card = jobs.seconds_to_card(facts)

    def against_peers(measure: str, kind: str, figure: float, limit: float | None = None) -> Row:
        fastest = min(took[f"{kind} {module}"] for module in PEERS)
        if not limit:
            return Row(measure, ms(figure), f"{figure / fastest:.2f} × the fastest peer")
        return at_most(measure, ms(figure), figure / fastest, "the fastest peer", limit)

    label, ideal = f"{reads} reads of 100 ms, {AT_ONCE} at once", reads / AT_ONCE * READ_SECONDS * 1000
    one = f"in a call_each of {LIST}"
    gate = {name: (took[name] - took["none"]) / LIST for name in ("fetch", "step_beside", "step")}
    return [
        *(Row(f"Cards for {writes:,} writes", str(n), target="1", met=n == 1) for writes, n in cards.items()),
        against_peers(label, "reads", took["reads"], 1),
        at_most(label, ms(took["reads"]), took["reads"] / ideal, "the ideal", 1.2),
        Row(f"40 reads of 300 ms, {AT_ONCE} at once", f"{number(slow)} s"),
        Row("A whole run whose script makes no call", ms(took["none"])),
        against_peers(f"What each read {one} adds", "call", gate["fetch"], 0.25),
        against_peers(f"What each write adds, {AT_ONCE} at once", "call", gate["step_beside"], 0.25),
        Row("What each write adds, one by one", ms(gate["step"])),
        against_peers(f"The whole run, divided by its {LIST} reads", "call", took["fetch"] / LIST),
        at_most(
            f"Time to the card, with {facts} facts of 300 ms",
            f"{number(to_card)} s",
            to_card / (facts * SLOW_SECONDS),
            "one by one",
            0.167,
        ),
    ]
