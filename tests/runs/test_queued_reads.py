"""Quick reads pass the gate ahead of their turn. One that has not begun can still be stopped."""

import threading

import pytest

from sayso import TryAgain, tool
from sayso.audit.integrity.verify import verify
from sayso.gate import execute
from sayso.runs import side_by_side
from sayso.store.database import DatabaseUnavailable
from sayso_testing.team import CAT, script
from sayso_testing.waiting import until

BY_TWO = "[tools.fetch]\nconcurrency = 2\n"
SIX = "print(*(e['ok'] for e in call_each('fetch', [{'n': n} for n in range(6)])))"


class Queue:
    """A run in which reads 0 and 1 have ended, 2 and 3 are under way until `release`, and 4 and 5 queue."""

    def __init__(self, team, toml=""):
        self.begun, self.busy, self._released = [], set(), threading.Event()

        @tool(scope="read")
        def fetch(n: int) -> int:
            """Read one customer."""
            self.begun.append(n)
            if n in (2, 3):
                self._released.wait(20)
            if n in self.busy:
                self.busy.remove(n)
                raise TryAgain(3000)
            return n

        team.start(BY_TWO + toml, tools=[fetch])
        self.run = team.ask(script(SIX))
        until(lambda: len(self.run.calls()) == 7 and len(self.begun) == 4, "two reads to queue")

    def release(self):
        self._released.set()


@pytest.fixture(autouse=True)
def every_read_is_quick(monkeypatch):
    monkeypatch.setattr(side_by_side, "QUICK_SECONDS", 60)
    monkeypatch.setattr(side_by_side, "LONGEST_IN_QUEUE", 60)


@pytest.fixture
def queue(team):
    yield (queue := Queue(team))
    queue.release()


def test_queued_reads_run_once_each(team, queue):
    queue.release()
    assert (queue.run.printed().split(), sorted(queue.begun)) == (["True"] * 6, [*range(6)])


def test_a_queued_read_does_not_begin_once_its_service_has_said_to_wait(team, queue):
    queue.busy |= {2, 3}
    queue.release()
    until(lambda: len(queue.run.events("call.postponed")) == 4, "all four to be postponed")
    assert sorted(queue.begun) == [0, 1, 2, 3]
    assert not verify(team.db, None, lambda *_: None).faults


def test_a_read_that_queued_for_long_goes_by_the_rules_as_they_now_are(team, queue, monkeypatch):
    monkeypatch.setattr(side_by_side, "LONGEST_IN_QUEUE", 0)
    team.configure(f'{BY_TWO}[[rules]]\ntools = ["fetch"]\naction = "deny"')
    team.core.publish_policy("reload")
    queue.release()
    assert (queue.run.outcomes(), sorted(queue.begun)) == (["ok"] * 4 + ["not_permitted"] * 2, [0, 1, 2, 3])


def test_a_queued_read_does_not_begin_after_a_cancel(team, queue):
    [lease] = team.worker.capacity.leases(queue.run.id)
    team.service.runs.cancel(queue.run.id, CAT)
    until(lambda: lease.lost, "the worker to hear of it")
    queue.release()
    until(lambda: not team.worker.capacity.leases(queue.run.id), "the worker to let go")
    assert sorted(queue.begun) == [0, 1, 2, 3]


def test_a_queued_read_is_left_to_the_next_worker_after_a_stop(team, queue):
    team.worker.capacity.stopping.set()
    queue.release()
    until(lambda: not queue.run.row.lease, "the run to park")
    assert sorted(queue.begun) == [0, 1, 2, 3]
    team.start(BY_TWO)
    assert (queue.run.outcomes(), sorted(queue.begun)) == (["ok"] * 6, [*range(6)])


def test_a_read_that_is_taken_back_counts_once_against_a_budget(team, monkeypatch):
    queue = Queue(team, '[[rules]]\ntools = ["fetch"]\naction = "allow"\nbudget = { max = 6, per = "run" }\n')
    monkeypatch.setattr(side_by_side, "LONGEST_IN_QUEUE", 0)
    queue.release()
    assert (queue.run.outcomes(), queue.run.cards()) == (["ok"] * 6, [])


def test_an_approved_list_of_reads_runs_whole_however_long_each_waits(team, monkeypatch):
    @tool(scope="read")
    def fetch(n: int) -> int:
        """Read one customer."""
        return n

    monkeypatch.setattr(side_by_side, "LONGEST_IN_QUEUE", 0)
    team.start(f'{BY_TWO}[[rules]]\ntools = ["fetch"]\naction = "approve"', tools=[fetch])
    team.approve((run := team.ask(script(SIX))).card())
    assert (run.outcomes(), len(run.cards()), run.events("call.postponed")) == (["ok"] * 6, 1, [])


def test_an_interrupted_read_is_on_record_as_tried_once_more(team, queue, monkeypatch):
    def lose_results(lease, results):
        if not queue.run.events("call.retried"):
            monkeypatch.setattr(side_by_side, "LONGEST_IN_QUEUE", 0 if len(queue.begun) == 6 else 60)
            raise DatabaseUnavailable
        return record_all(lease, results)

    record_all = execute.record_all
    monkeypatch.setattr(execute, "record_all", lose_results)
    queue.release()
    assert queue.run.outcomes() == ["ok"] * 6
    assert [call.attempts for call in queue.run.calls()[1:]] == [*map(queue.begun.count, range(6))]
