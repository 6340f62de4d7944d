"""Performing `run_script`. A resume differs from a fresh start only in what the journal holds."""

import base64
import secrets
from dataclasses import replace
from functools import partial

from sayso.approvals import lifecycle
from sayso.attachments import stored
from sayso.audit.jobs import job_of
from sayso.base.outcomes import Code, Outcome
from sayso.gate.finish import abandon, finish
from sayso.gate.gate import Gate, Rehearse
from sayso.gate.journal import Diverged, Journal
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.plans import following
from sayso.plans.rehearsal import TooBig
from sayso.requests import Cleared, Request
from sayso.runs.runtime import Runtime
from sayso.runs.scripts.client import SidecarError
from sayso.runs.scripts.pauses import ShownPauses, SleepsTooLong, begin_pause, past_sleep_limit
from sayso.runs.scripts.rehearsal import rehearse
from sayso.runs.scripts.session import Program, ScriptHost, Session
from sayso.runs.side_by_side import SideBySide
from sayso.runs.waiting import checkpoint, retry_later, wait_until, wait_warm, waiting_out
from sayso.store.states import EventKind, RunKind
from sayso.store.tables import Call, File, Script
from sayso_sandbox.protocol import End

SIDECAR_PATIENCE = 300.0
SIDECAR_PATIENCE_BEFORE_ANY_CALL = 10.0
LISTED_WRITES = 30
_CODES = {"timeout": Code.SCRIPT_TIMEOUT, "busy": Code.SANDBOX_BUSY}


class _SentBack(Exception):
    """Someone asked for changes, so the script stops where it is."""


def perform_script(runtime: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    """Raises Park if the script has to wait for long, for people or for a sidecar that is away."""
    lease, run = gate.lease, gate.lease.claimed
    limits, is_playbook = runtime.config.limits.overridden(run.limits), run.kind == RunKind.PLAYBOOK
    try:
        if not runtime.sidecar:
            raise SidecarError("This worker has no sandbox.")
        may_go_on, shapes = partial(checkpoint, runtime, lease), gate.toolbox.offer.results
        host = ScriptHost(lease, runtime.sidecar, limits, may_go_on, shapes, patient=is_playbook)
        return _run(runtime, host, gate, cleared)
    except SidecarError:
        begun = len(Journal.load(lease.db, lease.run_id, cleared.call.id))
        worth_waiting = begun or (is_playbook and runtime.sidecar)
        retry_later(lease, SIDECAR_PATIENCE if worth_waiting else SIDECAR_PATIENCE_BEFORE_ANY_CALL)
        advice = "An admin can try `sayso doctor`." if is_playbook else "Make the remaining calls directly."
        code = Code.SCRIPT_FAILED if begun else Code.SANDBOX_BUSY
        return _stop(lease, cleared.call, code, f"The sandbox is not available. {advice}")


def _run(runtime: Runtime, host: ScriptHost, gate: Gate, cleared: Cleared) -> Outcome:
    """Raises SidecarError if the sidecar goes away. The script can then be run again from its journal."""
    lease = host.lease
    program = _program(lease, cleared, runtime.config.time_zone)
    journal = Journal.load(lease.db, lease.run_id, cleared.call.id)
    replayed = len(journal)
    refusal, shown = "", ShownPauses(journal)
    alone = partial(_present, runtime, gate, journal, partial(rehearse, host, program))
    try:
        with host.start(program, journal) as session:
            while isinstance(move := _next_move(host, session), list):
                shown.note(move, session.slept)
                if program.sleeps and not journal.get(move[0]):
                    difference = shown.difference(lease.db, move[0], session.pause)
                    _sleep(runtime, gate, session, program, move[0].position, difference)
                outcomes = waiting_out(runtime, lease, SideBySide(runtime, gate, journal, move, alone).make)
                if any(outcome.code == Code.CHANGES_REQUESTED for outcome in outcomes):
                    raise _SentBack
                session.answer(outcomes, counts=not all(map(journal.was_asked, move)))
                for request, outcome in zip(move, outcomes, strict=False):
                    if outcome.code != Code.OK and not (refusal and outcome.code == Code.SKIPPED):
                        refusal = _refusal(request, outcome)
        if session.position < replayed and move.status in ("ok", "failed"):
            raise Diverged(f"it ended before call {session.position + 1}, which it had made before")
        if move.status == "ok":
            _sleep(runtime, gate, session, program, session.position + 1)
    except _SentBack:
        return _stop(lease, cleared.call, Code.CHANGES_REQUESTED, "")
    except SleepsTooLong as why:
        return _stop(lease, cleared.call, Code.SCRIPT_TIMEOUT, str(why))
    except TooBig as why:
        return _stop(lease, cleared.call, why.code, str(why))
    except Diverged as how:
        error = f"The script was resumed and took another path: {how}."
        return _stop(lease, cleared.call, Code.SCRIPT_DIVERGED, error)
    end = replace(move, error=move.error + refusal)
    return end_script(lease, cleared.call, end, _CODES.get(end.status, Code.SCRIPT_FAILED))


def _present(
    runtime: Runtime, gate: Gate, journal: Journal, rehearse: Rehearse, request: Request
) -> Outcome | Cleared:
    return wait_warm(runtime, gate.lease, partial(gate.present, request, journal, rehearse))


def _sleep(
    runtime: Runtime,
    gate: Gate,
    session: Session,
    program: Program,
    position: int,
    difference: str | None = None,
) -> None:
    """Wait for as long as the script has slept since its last call. May raise Park or SleepsTooLong."""
    if session.pause or difference:
        with session.host.lease.ledger() as ledger:
            if lifecycle.changes_requested(ledger, program.call.id):
                raise _SentBack
        lease, too_long = session.host.lease, past_sleep_limit(session.host.limits, session.slept)
        wait = begin_pause(lease, program.call.id, position, session.pause, too_long, difference)
        gate.prepare_edits()
        wait_until(runtime, lease, wait)


def _next_move(host: ScriptHost, session: Session) -> list[Request] | End:
    """If the sandbox is full, a patient script is tried again later, as when the sandbox is away."""
    move = session.next()
    if host.patient and (move[0].busy if isinstance(move, list) else move.status == "busy"):
        raise SidecarError("The sandbox is full.")
    return move


def _stop(lease: Lease, call: Call, code: Code, why: str) -> Outcome:
    """End a script that did not come to an end of its own."""
    return end_script(lease, call, End("failed", "", why, ()), code)


def end_script(lease: Lease, call: Call, end: End, failure: Code) -> Outcome:
    """Store its files and its outcome, and close what it left open. `failure` is the code if it failed."""
    with lease.ledger() as ledger:
        abandon(ledger, "Its script ended first.", batch=call.id)
        following.lapse(ledger, call.id)
        for number, file in enumerate(end.files, 1):
            content = ledger.put(base64.b64encode(file.content).decode())
            saved = File(id=call.id.child(number), run_id=call.run_id, name=file.name, content=content)
            ledger.insert(saved, EventKind.FILE_SAVED)
        job = job_of(ledger.tx, call.run_id, call.id, failed=end.status != "ok")
        changes = [str(write) for write in job.changes]
        if asked := lifecycle.changes_requested(ledger, call.id):
            report = _report(replace(end, error="The script was stopped."), changes)
            outcome = Outcome.error(asked.code, f"{asked.message}\n\n{report}")
        elif end.status == "ok":
            outcome = Outcome.success(end.output)
        else:
            outcome = Outcome.error(failure, _report(end, changes))
        if job.writes:
            outcome = outcome.adding(writes=job.report)
        ledger.run.stalled_since = None
        return finish(ledger, call, outcome, round((ledger.now - (call.executed_at or 0)) * 1000, 3))


def _program(lease: Lease, cleared: Cleared, time_zone: str) -> Program:
    source = cleared.arguments["code"]
    with lease.ledger() as ledger:
        if not (script := ledger.tx.find(Script, cleared.call.id)):
            script = Script(
                id=cleared.call.id,
                run_id=lease.run_id,
                source=ledger.put(source),
                seed=secrets.token_hex(16),
                started_at=ledger.now,
                time_zone=time_zone,
                paused_before=0,
            )
            ledger.insert(script, EventKind.SCRIPT_STARTED)
        seed, zone = script.seed or "", script.time_zone or "UTC"
        sleeps = script.paused_before is not None
        return Program(cleared.call, source, seed, script.started_at, zone, _variables(ledger), sleeps)


def _variables(ledger: Ledger) -> dict[str, object]:
    if not (run := ledger.run).inputs:
        return {}
    names = [description["name"] for description in stored.descriptions(ledger.tx, run.id)]
    return {"inputs": ledger.value(run.inputs), "attachments": names}


def _refusal(request: Request, outcome: Outcome) -> str:
    """A script that does not check "ok" fails with KeyError: 'result', which hides the cause."""
    call = f"call {request.position}, {request.tool}"
    return f"\n\nThe last call that did not succeed was {call} ({outcome.code}): {outcome.message[:500]}"


def _report(end: End, writes: list[str]) -> str:
    parts = [_tail(end.error, 3000)]
    if len(writes) > LISTED_WRITES:
        writes = [f"({len(writes) - LISTED_WRITES} earlier ones)", *writes[-LISTED_WRITES:]]
    parts.append(
        "\n".join(["These writes ran, and must not be repeated:", *writes]) if writes else "No write ran."
    )
    if names := ", ".join(file.name for file in end.files):
        parts.append(f"It saved {names}, which the requester gets marked as incomplete unless saved again.")
    if end.output:
        parts.append(f"Output so far:\n{_tail(end.output, 3000)}")
    return "\n\n".join(parts)


def _tail(text: str, length: int) -> str:
    return text.rstrip() if len(text) <= length else f"…{text[-length:].rstrip()}"
