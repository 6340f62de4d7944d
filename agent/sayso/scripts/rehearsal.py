"""Playing the rest of a script without its writes, to find the calls that will need approval."""

import time

from sayso.gate.foresight import Foreseen, Foresight
from sayso.gate.journal import Diverged, Journal
from sayso.gate.requests import Request
from sayso.outcomes import Outcome
from sayso.scripts.client import SidecarError
from sayso.scripts.session import Program, Session, Stage

_DEPENDS = "what the script does next depends on the result of an earlier call"


def rehearse(stage: Stage, program: Program, foresight: Foresight) -> None:
    """However it ends, the foresight holds only calls that were seen, so a failure costs only cards."""
    journal = Journal.load(stage.lease.db, stage.lease.run_id, program.call.id)
    deadline = time.monotonic() + stage.limits.script_time
    try:
        with stage.start(program, journal, rehearsal=True) as session:
            while isinstance(move := session.next(deadline), Request):
                answer = _answer(session, move, journal, foresight)
                if answer is Foreseen.END:
                    return
                if isinstance(answer, Outcome):
                    session.connection.answer(answer.envelope)
                else:
                    session.connection.answer_with_placeholder()
    except TimeoutError:
        foresight.fall_short("the rehearsal ran out of time")
    except (SidecarError, Diverged):
        foresight.fall_short("the rehearsal ended early")
    else:
        if move.status != "ok":
            foresight.fall_short(_DEPENDS if move.status == "stopped" else "the rehearsal ended early")


def _answer(session: Session, request: Request, journal: Journal, foresight: Foresight) -> Outcome | Foreseen:
    if journal.has(request):
        return journal.outcome(request) or Foreseen.SUPPOSED
    if session.tainted:
        return foresight.skip(request, "some calls use the result of an earlier one")
    return foresight.consider(request)
