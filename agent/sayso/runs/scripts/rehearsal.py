"""Playing the rest of a script without its writes, to find the steps that a card will show."""

import time
from typing import Any

from sayso.base.outcomes import Code, Outcome
from sayso.gate.journal import Diverged, Journal
from sayso.plans.rehearsal import Ended, Rehearsal
from sayso.requests import Request
from sayso.runs.scripts.client import SidecarError
from sayso.runs.scripts.session import Program, ScriptHost, Session

MAX_FLIPS = 4
"""How many of a rehearsal's guesses are also tried the other way."""
MAX_EXAMPLE = 2000

_DEPENDS = "what the script does next depends on the result of an earlier call"


def rehearse(host: ScriptHost, program: Program, rehearsal: Rehearsal) -> Rehearsal:
    """Play the script to its end, and return the rehearsal that lists the most steps.

    Where the script branches on a result that is not known yet, the sandbox guesses. The first few guesses
    are also tried the other way.
    """
    journal = Journal.load(host.lease.db, host.lease.run_id, program.call.id)
    deadline = time.monotonic() + host.limits.script_time
    flipped: tuple[int, ...] = ()
    guesses = _play(host, program, journal, rehearsal, flipped, deadline)
    for guess in range(MAX_FLIPS):
        if guess >= guesses or time.monotonic() > deadline:
            break
        other = rehearsal.afresh()
        others = _play(host, program, journal, other, (*flipped, guess), deadline)
        if not other.cap and _progress(other) > _progress(rehearsal):
            rehearsal, flipped, guesses = other, (*flipped, guess), others
    return rehearsal


def _progress(rehearsal: Rehearsal) -> tuple[int, bool]:
    return sum(not step.will_not_run for step in rehearsal.steps), not rehearsal.incomplete


def _play(
    host: ScriptHost,
    program: Program,
    journal: Journal,
    rehearsal: Rehearsal,
    flipped: tuple[int, ...],
    deadline: float,
) -> int:
    """Returns how many guesses it made. However it ends, only calls that were seen are listed."""
    guesses = 0
    try:
        with host.start(program, journal, rehearsal=True, flipped=flipped) as session:
            examples: dict[str, Any] = {}
            while isinstance(move := session.next(deadline), Request):
                guesses = session.guesses
                if not _answer(session, move, journal, rehearsal, examples):
                    return guesses
    except TimeoutError:
        rehearsal.fall_short("the rehearsal ran out of time")
    except (SidecarError, Diverged):
        rehearsal.fall_short("the rehearsal ended early")
    else:
        guesses = move.guesses
        if move.status != "ok":
            rehearsal.fall_short(_DEPENDS if move.status == "stopped" else "the rehearsal ended early")
    return guesses


def _answer(
    session: Session, request: Request, journal: Journal, rehearsal: Rehearsal, examples: dict[str, Any]
) -> bool:
    """False if the rehearsal can go no further."""
    answer = journal.outcome(request) or rehearsal.consider(request)
    if isinstance(answer, Ended):
        return False
    if isinstance(answer, Outcome):
        if answer.code == Code.OK and len(answer.envelope) <= MAX_EXAMPLE:
            examples[request.name] = answer.result
        session.connection.answer(answer.envelope)
    else:
        known = {"example": examples[request.name]} if request.name in examples else {}
        shape = session.host.result_shapes.get(request.name)
        session.connection.answer_with_placeholder(
            call=request.position if answer.referable else None, shape=shape, **known
        )
    return True
