"""Whether runs that wait cost anything: two installations side by side, one with ten times as many."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from benchmarks import worker_process
from benchmarks.remote import Remote
from benchmarks.report import Row, at_most, ms, number
from benchmarks.rig import Rig, installed, until
from benchmarks.rounds import medians
from benchmarks.worker_process import ASKS, FREE, SCRIPT_ASKS
from benchmarks.workload import RULES
from sayso.store.states import RunState
from sayso.store.tables import runs

RUNS_EACH = 10
"""Of one person, within the default limit."""
BATCH = 100
WITHIN = 1.2


@dataclass(frozen=True)
class Backlog:
    rig: Rig
    worker: Remote
    run_ids: list[str]

    def new_run_ms(self) -> float:
        began = time.perf_counter()
        self.rig.finish(self.rig.start(FREE), every=0.001)
        return (time.perf_counter() - began) * 1000

    def resume(self, count: int) -> int:
        """Approve a random few, and return how many writes ran by the time that they had all ended."""
        chosen = random.Random(0).sample(self.run_ids, count)
        for run_id in chosen:
            self.rig.approve(self.rig.ticket(*self.rig.undecided(run_id)))
        for run_id in chosen:
            self.rig.finish(run_id)
        return int(self.worker.call("sends"))


def rows(quick: bool) -> list[Row]:
    few, many, sample = (30, 300, 20) if quick else (1000, 10_000, 200)
    with _backlog(many) as large, _backlog(few) as small:
        took = medians({few: small.new_run_ms, many: large.new_run_ms}, 10 if quick else 100)
        little, much = (each.worker.call("resident_mib") for each in (small, large))
        resumed = large.resume(sample)
    compare = partial(at_most, of=f"with {few:,}", limit=WITHIN)
    return [
        Row(f"Worker memory with {few:,} runs waiting", f"{number(little)} MiB"),
        compare(f"Worker memory with {many:,}", f"{number(much)} MiB", much / little),
        Row(f"A new run of one call, start to end, with {few:,} waiting", ms(took[few])),
        compare(f"A new run with {many:,}", ms(took[many]), took[many] / took[few]),
        Row(f"Of a random {sample}, resumed and ran once", str(resumed), "", "all", resumed == sample),
    ]


@contextmanager
def _backlog(size: int) -> Iterator[Backlog]:
    """Real runs, each taken by the worker as far as its card. One in ten waits inside a script."""
    with installed(RULES) as rig, worker_process.started(rig) as worker:
        people = [f"U{number:06}" for number in range(size // RUNS_EACH)]
        rig.add_people(people)
        run_ids = []
        for index in range(size):
            run_ids.append(rig.start(ASKS if index % 10 else SCRIPT_ASKS, people[index % len(people)]))
            if index % BATCH == 0:
                until(lambda: _count(rig, RunState.QUEUED) < BATCH, "the worker to catch up", every=0.05)
        until(lambda: _count(rig, RunState.WAITING) == size, "every run to wait", every=0.2)
        assert worker.call("sends") == 0
        until(lambda: _is_sealed(rig), "the audit to be sealed", every=0.2)
        yield Backlog(rig, worker, run_ids)


def _count(rig: Rig, state: RunState) -> int:
    with rig.db.read() as tx:
        return int(tx.execute(sa.select(sa.func.count()).where(runs.c.state == state)).scalar_one())


def _is_sealed(rig: Rig) -> bool:
    with rig.db.read() as tx:
        return not tx.execute(sa.select(sa.exists().where(runs.c.unsealed_since.is_not(None)))).scalar()
