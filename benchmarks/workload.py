"""Sayso's side of the workload that the peers run: `step` needs no approval, and `send` does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.rig import PATIENCE_SECONDS, Rig, ScriptedModel, Step, installed, script, until
from sayso import tool
from sayso.store.states import RunState

RULES = """
[[rules]]
tools = ["step"]
action = "allow"
"""
SETTLE_SECONDS = 0.1


class Tools:
    """Both are writes, so each call also pays for the check on repeats."""

    def __init__(self) -> None:
        self.steps = 0
        self.sent_at: list[float] = []

    @tool(scope="write")
    def step(self, n: int) -> str:
        """Do nothing."""
        self.steps += 1
        return "ok"

    @tool(scope="write")
    def send(self, n: int, after: str = "") -> str:
        """Do nothing, once approved."""
        self.sent_at.append(time.perf_counter())
        return "ok"


def directly(steps: int, *, send: bool = False) -> list[Step]:
    return [("step", {"n": n}) for n in range(steps)] + [("send", {"n": 0})] * send


def by_script(steps: int, *, send: bool = False) -> list[Step]:
    return script(
        f"for n in range({steps}):\n    call('step', {{'n': n}})\n" + "call('send', {'n': 0})" * send
    )


class Stopwatch:
    """Times one run at a time, and checks that its tools ran."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.tools = Tools()
        self._plans: dict[str, list[Step]] = {}
        self.model = ScriptedModel(self._plans)

    def per_call_ms(self, plan: list[Step], steps: int) -> float:
        """The whole run, from before it is stored and queued until its end is committed."""
        began = time.perf_counter()
        self._finish(self._start(plan), steps, sends=0)
        return (time.perf_counter() - began) * 1000 / steps

    def resume_ms(self, steps: int, *, parked: bool) -> float:
        """From before the vote is stored until the approved tool starts."""
        run_id = self._start(by_script(steps, send=True))
        until(lambda: self.rig.run(run_id).state == RunState.WAITING, "a card", every=0.02)
        ticket = self.rig.ticket(*self.rig.undecided(run_id))
        time.sleep(SETTLE_SECONDS)
        if parked:
            until(lambda: not self.rig.run(run_id).lease, "the run to park")
        assert parked or self.rig.run(run_id).lease
        assert not self.tools.sent_at
        began = time.perf_counter()
        self.rig.approve(ticket)
        self._finish(run_id, steps, sends=1)
        return (self.tools.sent_at[0] - began) * 1000

    def listed_cpu_ms(self, code: str, sends: int) -> float:
        """This process's CPU time per call, for a script whose calls one click approves."""
        began = time.process_time()
        run_id = self._start(script(code))
        until(lambda: self.rig.run(run_id).state == RunState.WAITING, "a card", every=0.05)
        self.rig.approve(self.rig.ticket(self.rig.undecided(run_id)[0]))
        self._finish(run_id, 0, sends)
        return (time.process_time() - began) * 1000 / sends

    def _start(self, plan: list[Step]) -> str:
        self._plans["Do the task"] = plan
        self.tools.steps, self.tools.sent_at = 0, []
        self.model.answered.clear()
        return self.rig.start("Do the task")

    def _finish(self, run_id: str, steps: int, sends: int) -> None:
        # Polling any sooner would take the interpreter's lock from the worker.
        self.model.answered.wait(PATIENCE_SECONDS)
        self.rig.finish(run_id, every=0.0005)
        assert (self.tools.steps, len(self.tools.sent_at)) == (steps, sends)


@contextmanager
def stopwatch(**limits: int | str) -> Iterator[Stopwatch]:
    section = "".join(f"{name} = {value!r}\n" for name, value in limits.items())
    with installed(f"{RULES}\n[limits]\n{section}") as rig:
        watch = Stopwatch(rig)
        with rig.working([watch.tools.step, watch.tools.send], watch.model):
            yield watch
