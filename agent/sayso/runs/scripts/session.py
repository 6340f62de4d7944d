"""One copy of a script, real or rehearsed, as a stream of requests."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sayso.base.outcomes import CALL_LIMITS, Outcome
from sayso.config.schema import Limits
from sayso.gate import handles
from sayso.gate.journal import Journal
from sayso.ledger.lease import Lease
from sayso.requests import Request
from sayso.runs.scripts.client import ScriptConnection, Sidecar
from sayso.store.tables import Call
from sayso_sandbox import protocol

MAX_OUTPUT_BYTES = 1024 * 1024
PAGE_BYTES = 1024 * 1024
CHECKPOINT_SECONDS = 0.5


@dataclass(frozen=True)
class Program:
    """All that a script's behaviour depends on, besides the answers to its calls."""

    call: Call
    source: str
    seed: str
    started_at: float
    time_zone: str
    variables: dict[str, object]
    """A playbook's `inputs` and `attachments`. A model's script has none."""
    sleeps: bool = True
    """False if it began under a release whose sleeps did not wait."""


@dataclass(frozen=True)
class ScriptHost:
    """What one run needs in order to start scripts."""

    lease: Lease
    sidecar: Sidecar
    limits: Limits
    checkpoint: Callable[[], None]
    """Raises if the run should go no further in this worker."""
    result_shapes: Mapping[str, object]
    """By tool, the shape of its results, from which a rehearsal makes placeholders."""
    patient: bool = False
    """It waits for a busy sandbox, because no model could carry on without the script."""

    @contextmanager
    def start(
        self, program: Program, journal: Journal, *, rehearsal: bool = False, flipped: tuple[int, ...] = ()
    ) -> Iterator["Session"]:
        limits, replayed = self.limits, len(journal)
        start = protocol.Start(
            code=program.source,
            seed=program.seed,
            started_at=program.started_at,
            time_zone=program.time_zone,
            limits=protocol.Limits(
                max(limits.run_calls, replayed),  # The cap may have been lowered since.
                limits.script_cpu,
                limits.script_time,
                limits.script_memory,
                MAX_OUTPUT_BYTES,
            ),
            replayed=replayed,
            resume=replayed > 0 or self.patient,
            rehearsal=rehearsal,
            flipped=flipped,
            variables=program.variables,
        )
        with self.sidecar.start(start) as connection, self.lease.stopping_on_loss(connection.close):
            yield Session(self, program, connection, replayed)


class Session:
    def __init__(
        self, host: ScriptHost, program: Program, connection: ScriptConnection, replayed: int
    ) -> None:
        self.host = host
        self._call = program.call
        self.connection = connection
        self._sleeps = program.sleeps
        self._replayed = replayed
        self._is_each = False
        self._unsent: deque[bytes] = deque()
        """The answers to a `call_each` that its pages so far had no room for."""
        self._counted = 0
        self.position = 0
        self.slept = 0.0
        """The seconds that the script has slept in all."""
        self.pause = 0.0
        """The seconds that it slept just before its latest call, or its end."""
        self.guesses = 0
        """How often a rehearsed script has branched on a result that is not known yet."""

    def next(self, deadline: float = float("inf")) -> list[Request] | protocol.End:
        """The next `call` or `call_each`, or the end. Raises TimeoutError at the monotonic deadline."""
        while time.monotonic() < deadline:
            self.host.checkpoint()
            match self.connection.receive(CHECKPOINT_SECONDS):
                case protocol.End() as end:
                    self._note_sleep(end.slept)
                    return end
                case protocol.Call(each=True) if self._unsent:
                    self._send_page()
                case protocol.Call() as call:
                    self._note_sleep(call.slept)
                    return self._requests(call)
                case protocol.Load(handle=handle):
                    with self.host.lease.db.read() as tx:
                        loaded = handles.load(tx, self._call.run_id, handle)
                    self.connection.answer(loaded.envelope)
        raise TimeoutError

    def _note_sleep(self, slept: float) -> None:
        if self._sleeps:
            self.pause, self.slept = max(slept - self.slept, 0), max(slept, self.slept)

    def answer(self, answers: Sequence[Outcome | bytes], *, counts: bool) -> None:
        """Answer the latest calls with outcomes or placeholders. The last may be a refusal at a limit.

        `counts` is whether they count, as one, towards `limits.script_calls`.
        """
        self._counted += counts
        self._unsent = deque(map(self._encoded, answers))
        if self._is_each:
            self._send_page()
        else:
            self.connection.send(self._unsent.pop())

    def _encoded(self, answer: Outcome | bytes) -> bytes:
        if isinstance(answer, bytes):
            return answer
        is_final = answer.code in CALL_LIMITS and self.position >= self._replayed
        return (protocol.encode_final if is_final else protocol.encode_answer)(answer.envelope)

    def _send_page(self) -> None:
        page, size, unsent = [], 0, self._unsent
        while unsent and size < PAGE_BYTES and not unsent[0].startswith(protocol.FINAL):
            page.append(unsent.popleft())
            size += len(page[-1])
        self.connection.send(protocol.encode_page(page) if page else unsent.popleft())

    def _requests(self, call: protocol.Call) -> list[Request]:
        self.guesses, self._is_each = call.guesses, call.each
        # A longer list is refused at its first call, so the rest need not be read.
        most = max(self.host.limits.run_calls, self._replayed) + 1
        lines = call.arguments.split("\n", most)[:most] if call.each else [call.arguments]
        return [self._request(call, line, at, len(lines) - at - 1) for at, line in enumerate(lines)]

    def _request(self, call: protocol.Call, arguments: str, leaders: int, followers: int) -> Request:
        self.position += 1
        return Request(
            id=self._call.id.child(self.position),
            batch=self._call.id,
            step=self._call.step,
            position=self.position,
            name=call.name,
            arguments=arguments,
            caller="script",
            script_id=self._call.id,
            busy=call.busy,
            counted=self._counted,
            leaders=leaders,
            followers=followers,
            undo_after=call.undo_after,
        )
