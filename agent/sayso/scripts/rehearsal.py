"""Playing the rest of a script without its writes, to find the calls that will need approval."""

import time

from sayso.gate.journal import Diverged, Journal
from sayso.gate.rehearsal import Rehearsal, Rehearsed
from sayso.gate.requests import Request
from sayso.outcomes import Outcome
from sayso.scripts.client import SidecarError
from sayso.scripts.session import Program, ScriptHost, Session

_DEPENDS = "what the script does next depends on the result of an earlier call"


def rehearse(host: ScriptHost, program: Program, rehearsal: Rehearsal) -> None:
    """However it ends, the list holds only calls that were seen, so a failure costs only cards."""
    journal = Journal.load(host.lease.db, host.lease.run_id, program.call.id)
    deadline = time.monotonic() + host.limits.script_time
    try:
        with host.start(program, journal, rehearsal=True) as session:
            while isinstance(move := session.next(deadline), Request):
                answer = _answer(session, move, journal, rehearsal)
                if answer is Rehearsed.END:
                    return
                if isinstance(answer, Outcome):
                    session.connection.answer(answer.envelope)
                else:
                    session.connection.answer_with_placeholder()
    except TimeoutError:
        rehearsal.fall_short("the rehearsal ran out of time")
    except (SidecarError, Diverged):
        rehearsal.fall_short("the rehearsal ended early")
    else:
        if move.status != "ok":
            rehearsal.fall_short(_DEPENDS if move.status == "stopped" else "the rehearsal ended early")


def _answer(
    session: Session, request: Request, journal: Journal, rehearsal: Rehearsal
) -> Outcome | Rehearsed:
    if journal.get(request):
        return journal.outcome(request) or Rehearsed.SUPPOSED
    if session.tainted:
        return rehearsal.skip(request, "some calls use the result of an earlier one")
    return rehearsal.consider(request)
