"""Making independent calls side by side: those of a `call_each`, or neighbouring reads in a reply.

Calls that the gate can clear at once begin in one commit, and those that end together are recorded in one.
Any other call, such as one that needs a card or follows a failed write, waits until none is under way.

While reads are quick, the next few pass the gate during the last few, and queue for their lanes.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile

from sayso.base.outcomes import CALL_LIMITS, RAN, Code, Outcome
from sayso.gate.execute import Ran
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.gate.lanes import Lanes
from sayso.requests import Cleared, Postponed, Request, Wait
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park, checkpoint

_STOPS_A_SCRIPT = (*CALL_LIMITS, Code.CHANGES_REQUESTED)
QUICK_SECONDS = 0.5
MOST_ROUNDS = 5
LONGEST_IN_QUEUE = 1.0
"""A read that has queued for longer passes the gate again, since the rules may have changed."""

PresentAlone = Callable[[Request], Outcome | Cleared]
"""Presents a call while no other is under way. It may wait for people, or raise Park."""


class SideBySide:
    def __init__(
        self, runtime: Runtime, gate: Gate, journal: Journal, requests: Sequence[Request], alone: PresentAlone
    ) -> None:
        self._runtime = runtime
        self._gate = gate
        self._journal = journal
        self._requests = requests
        self._present_alone = alone
        self._names = names = {request.name for request in requests}
        self._writes = any(tool and tool.scope == "write" for tool in map(gate.toolbox.spec, names))
        self._width = min(len(requests), *map(gate.toolbox.concurrency, names))
        self._lanes: Lanes[Request, Outcome | Ran] = Lanes(self._width)
        self._postponed: Postponed | None = None
        self._outcomes: dict[str, Outcome] = {}
        self._next_is_alone = True
        self._failed_writes: set[int] = set()
        """The positions of the writes that did not go through."""
        self._stopped = False

    def make(self) -> list[Outcome]:
        """The outcomes, in order. In a script, no call follows one that meets a limit or is sent back.

        No call is under way when this returns or raises. After Postponed, call it again.
        """
        left = deque(request for request in self._requests if request.id not in self._outcomes)
        for request in filter(self._journal.is_unfinished, left):
            self._journal.refresh(request)
        self._next_is_alone, self._postponed = True, None
        try:
            while left and not self._stopped:
                for passed in self._present(left):
                    self._take(left.popleft(), passed)
                while not self._lanes.free:
                    self._collect()
        finally:
            self._finish_all()
        return [self._outcomes[request.id] for request in self._requests if request.id in self._outcomes]

    def _present(self, left: deque[Request]) -> list[Outcome | Cleared]:
        """Take the next call through the gate, and as many after it as can begin with it."""
        if outcome := self._journal.outcome(left[0]):
            return [outcome]
        threads, lease = self._runtime.threads, self._gate.lease
        if threads.should_give_way(lease):
            self._finish_all()
            threads.give_way(lease)
        checkpoint(self._runtime, lease)
        if self._width > 1 and not self._next_is_alone and (passed := self._present_together(left)):
            return passed
        self._finish_all()
        self._next_is_alone, self._lanes.queue_length = False, 0
        return [self._present_alone(replace(left[0], after_failure=self._follows_failure(left[0])))]

    def _present_together(self, left: deque[Request]) -> list[Outcome | Cleared]:
        new = takewhile(lambda request: not self._journal.get(request), islice(left, self._lanes.free))
        earliest = (self._lanes.busy or left)[0]
        group = [
            replace(
                request,
                beside=None if request is earliest else earliest.id.order[-1],
                after_failure=self._follows_failure(request),
            )
            for request in new
        ]
        return self._gate.present_together(group, self._journal, lambda: not self._next_is_alone)

    def _take(self, request: Request, passed: Outcome | Cleared) -> None:
        if isinstance(passed, Outcome):
            self._end(request, passed)
        elif self._width > 1:
            if passed.call.edited_fingerprint:  # How an edited call ends bears on the steps after it.
                self._next_is_alone = True
            run = self._run_queued if self._lanes.queue_length else self._run
            self._lanes.start(request, partial(run, passed))
        else:
            self._end(request, self._gate.record([self._run(passed)])[0])

    def _run(self, cleared: Cleared) -> Outcome | Ran:
        """A write's failure is noted at once, so that no other begins after it."""
        try:
            return self._gate.run(cleared, self._note_failure)
        except Postponed as postponed:
            self._next_is_alone, self._postponed = True, postponed
            raise

    def _run_queued(self, read: Cleared) -> Outcome | Ran:
        """Take the read back if the worker is stopping, its service is busy, or it has queued for long."""
        try:
            checkpoint(self._runtime, self._gate.lease)
            if self._postponed:
                raise self._postponed
            if time.time() > (read.call.executed_at or 0) + LONGEST_IN_QUEUE:
                raise Postponed(Wait(time.time(), ""))
        except (Park, Postponed):
            self._gate.take_back(read)
            raise
        return self._run(read)

    def _note_failure(self) -> None:
        if self._writes:
            self._next_is_alone = True

    def _collect(self) -> None:
        """Record the calls that have ended. Then raise what any of them raised, such as Postponed."""
        ended = self._lanes.collect()
        results = {request: future.result() for request, future in ended if not future.exception()}
        for request, outcome in zip(results, self._gate.record(list(results.values())), strict=True):
            self._end(request, outcome)
        rounds = min(map(_rounds_to_queue, results.values()), default=0)
        self._lanes.queue_length = rounds * self._width if rounds and self._may_queue() else 0
        for _, future in ended:
            future.result()

    def _may_queue(self) -> bool:
        """Never once people have been asked: a read that is taken back would have used up its approval."""
        return not self._journal.has_asked and all(map(self._gate.is_plain_read, self._names))

    def _finish_all(self) -> None:
        try:
            while self._lanes.busy:
                self._collect()
        finally:
            if self._lanes.busy:
                self._finish_all()

    def _end(self, request: Request, outcome: Outcome) -> None:
        self._outcomes[request.id] = outcome
        self._stopped |= request.caller == "script" and outcome.code in _STOPS_A_SCRIPT
        if self._writes and outcome.code not in RAN:
            self._failed_writes.add(request.position)
            self._next_is_alone = True

    def _follows_failure(self, request: Request) -> bool:
        return any(position < request.position for position in self._failed_writes)


def _rounds_to_queue(result: Outcome | Ran) -> int:
    """How many more reads like this one a lane gets through while they still count as quick."""
    if not isinstance(result, Ran):
        return 0
    return min(int(QUICK_SECONDS * 1000 / max(result.milliseconds, 1)), MOST_ROUNDS)
