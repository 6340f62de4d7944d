"""Playing the rest of a script without its writes, to find the steps that a card will show."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso.base.outcomes import Code, Outcome
from sayso.gate.journal import Diverged, Journal
from sayso.plans.rehearsal import Answer, Ended, Rehearsal, Supposed
from sayso.requests import Cleared, Request
from sayso.runs.scripts.client import SidecarError
from sayso.runs.scripts.pauses import RehearsedPauses
from sayso.runs.scripts.session import Program, ScriptHost, Session
from sayso_sandbox.protocol import End, encode_placeholder

MAX_FLIPS = 4
"""How many of a rehearsal's guesses are also tried the other way."""
MAX_EXAMPLE = 2000

_DEPENDS = "what the script does next depends on the result of an earlier call"
_ENDED_EARLY = "the rehearsal ended early"


@dataclass
class _Allowance:
    """The time that all the plays of one script have between them. Tools' time does not count."""

    seconds: float

    def next(self, session: Session) -> list[Request] | End:
        """Raises TimeoutError when the time is up."""
        deadline = time.monotonic() + self.seconds
        try:
            return session.next(deadline)
        finally:
            self.seconds = deadline - time.monotonic()


def rehearse(host: ScriptHost, program: Program, rehearsal: Rehearsal) -> Rehearsal:
    """Play the script to its end, and return the rehearsal that lists the most steps.

    Where the script branches on a result that is not known yet, the sandbox guesses. The first few guesses
    are also tried the other way.
    """
    journal = Journal.load(host.lease.db, host.lease.run_id, program.call.id)
    if rehearsal.wants_look_ahead:
        rehearsal.look_ahead(_expected_calls(host, program, journal))
    allowance = _Allowance(host.limits.script_time)
    flipped: tuple[int, ...] = ()
    guesses = _play(host, program, journal, rehearsal, flipped, allowance)
    for guess in range(MAX_FLIPS):
        if guess >= guesses or allowance.seconds <= 0:
            break
        other = rehearsal.afresh()
        others = _play(host, program, journal, other, (*flipped, guess), allowance)
        if not other.cap and _progress(other) > _progress(rehearsal):
            rehearsal, flipped, guesses = other, (*flipped, guess), others
    rehearsal.steps[0].exhaustive = not (guesses or rehearsal.incomplete)
    if rehearsal.incomplete == _ENDED_EARLY and len(rehearsal.candidates) == 1:
        rehearsal.incomplete = None  # A script's error is no sign of further calls.
    return rehearsal


def _expected_calls(host: ScriptHost, program: Program, journal: Journal) -> list[Request]:
    """The calls that the script would make if every one succeeded. None of them reaches the gate."""
    expected: list[Request] = []
    allowance, most = _Allowance(host.limits.script_time), host.limits.run_approvals
    with (
        suppress(TimeoutError, SidecarError, Diverged),
        host.start(program, journal, rehearsal=True) as session,
    ):
        while len(expected) < most and isinstance(move := allowance.next(session), list):
            expected += (request for request in move if not journal.get(request))
            answers = [journal.outcome(each) or _placeholder(host, each, Supposed(), {}) for each in move]
            session.answer(answers, counts=False)
    return expected[:most]


def _progress(rehearsal: Rehearsal) -> tuple[int, bool]:
    return sum(not step.will_not_run for step in rehearsal.steps), not rehearsal.incomplete


def _play(
    host: ScriptHost,
    program: Program,
    journal: Journal,
    rehearsal: Rehearsal,
    flipped: tuple[int, ...],
    allowance: _Allowance,
) -> int:
    """Returns how many guesses it made. However it ends, only calls that were seen are listed."""
    guesses = 0
    try:
        with host.start(program, journal, rehearsal=True, flipped=flipped) as session:
            examples: dict[str, Any] = {}
            pauses = RehearsedPauses(rehearsal, host.limits)
            while isinstance(move := allowance.next(session), list):
                guesses = session.guesses
                if not (answers := _consider_all(move, session, journal, rehearsal, pauses)):
                    pauses.excuse_poll()
                    return guesses
                asked = all(journal.was_asked(each) or each.position in rehearsal.asked for each in move)
                sent = [_to_send(host, *each, examples) for each in zip(move, answers, strict=True)]
                session.answer(sent, counts=not asked)
    except TimeoutError:
        rehearsal.fall_short("the rehearsal ran out of time")
    except (SidecarError, Diverged):
        rehearsal.fall_short(_ENDED_EARLY)
    else:
        guesses = move.guesses
        if move.status != "ok":
            rehearsal.fall_short(_DEPENDS if move.status == "stopped" else _ENDED_EARLY)
    return guesses


def _consider_all(
    move: list[Request], session: Session, journal: Journal, rehearsal: Rehearsal, pauses: RehearsedPauses
) -> list[Answer] | None:
    """Answer a `call`, or a `call_each` with its reads side by side. None if the rehearsal ends here."""
    answers: list[Answer] = []
    begun: list[Answer | Cleared] = []
    width = rehearsal.concurrency(move[0].name)
    for request in move:
        pause = session.pause if request is move[0] else 0
        goes_on = journal.get(request) or pauses.allow(request, pause, session.slept)
        begun.append(_begin(request, journal, rehearsal) if goes_on else Ended())
        if isinstance(begun[-1], Ended):
            rehearsal.make_reads(begun)
            return None
        pauses.note_step()
        if len(begun) == width or request is move[-1]:
            answers += rehearsal.make_reads(begun)
            begun = []
    return answers


def _begin(request: Request, journal: Journal, rehearsal: Rehearsal) -> Answer | Cleared:
    if journal.is_unfinished(request) and request.position not in rehearsal.asked:
        return Supposed()  # It began beside the call that now asks.
    return journal.outcome(request) or rehearsal.begin(request)


def _to_send(host: ScriptHost, request: Request, answer: Answer, examples: dict[str, Any]) -> Outcome | bytes:
    """An outcome or a placeholder."""
    assert not isinstance(answer, Ended)
    if isinstance(answer, Supposed):
        return _placeholder(host, request, answer, examples)
    if answer.code == Code.OK and len(answer.envelope) <= MAX_EXAMPLE:
        examples[request.name] = answer.result
    return answer


def _placeholder(host: ScriptHost, request: Request, supposed: Supposed, examples: dict[str, Any]) -> bytes:
    known = {"example": examples[request.name]} if request.name in examples else {}
    position = request.position if supposed.referable else None
    return encode_placeholder(call=position, shape=host.result_shapes.get(request.name), **known)
