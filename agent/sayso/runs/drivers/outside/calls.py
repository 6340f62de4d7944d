"""Storing an outside call for a worker, knowing a retry of it, and telling how it stands."""

import time
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.audit.jobs import Ending, job_of
from sayso.audit.known_outcomes import known_outcome
from sayso.base.canonical import digest, encode
from sayso.base.outcomes import Code, Outcome
from sayso.base.refusals import Cause, Refused
from sayso.config.schema import Limits
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.on_call.resolving import FINDINGS
from sayso.policy.rules import Policy
from sayso.policy.tokens import namesakes
from sayso.requests import Request
from sayso.runs.core import Core
from sayso.runs.drivers.outside import retries
from sayso.runs.drivers.outside.offer import within_reach
from sayso.runs.ending import end_run
from sayso.runs.starting import record_refusal
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.database import Database
from sayso.store.ids import RUN_ID
from sayso.store.states import UNFINISHED, CallState, Resolution, RunKind, RunState
from sayso.store.tables import Call, Run, Token, runs
from sayso.store.transaction import Signal, Transaction, among
from sayso.tools.definition import ToolSpec
from sayso.tools.own import RUN_SCRIPT

NO_SUCH_CALL = Refused(Cause.NOT_FOUND, "This token has made no call with that id.")

_OPEN = sa.select(runs.c.id).where(
    among(runs.c.state, UNFINISHED),
    runs.c.requester == sa.bindparam("user"),
    runs.c.token == sa.bindparam("token"),
)


@dataclass(frozen=True)
class Submission:
    tool: str
    arguments: str
    """JSON text, as it was sent. The gate judges it."""
    key: str | None = None
    """An idempotency key. If one is given, only an earlier call with the same key counts as a repeat."""


@dataclass(frozen=True)
class Submitted:
    id: str
    """The id of the call's run."""
    repeat: bool


def submit(
    core: Core, token: Token, submission: Submission, tool: ToolSpec | None, run_id: str
) -> Submitted | Refused:
    """`tool` is the submitted one, if a worker has published it."""
    request = Request.sole(run_id, submission.tool, submission.arguments)
    task = encode(f"Call {request.tool}, with the token {token.name}")
    payload = encode({"tool": submission.tool, "arguments": submission.arguments})
    sent = retries.Sent(request.tool, _canonical(request, tool), payload, submission.key)
    run = Run(
        id=run_id,
        key=sent.key_for(token.id) if sent.key else run_id,
        kind=RunKind.OUTSIDE,
        requester=token.user,
        caller=token.name,
        token=token.id,
        submitted=digest(payload),
        submitted_fingerprint=sent.fingerprint_for(token.id),
        origin="api",
        origin_channel="",
        channel="",
        task=digest(task),
        state=RunState.QUEUED,
        created_at=(now := time.time()),
        wake_at=now,
    )
    with core.db.write() as tx:
        tx.lock(f"calls of {token.name}")
        policy = core.in_force.read(tx)
        limits = policy.config.limits
        answer: Submitted | Refused | None = None
        if sent.key:
            answer = _by_key(tx, token, sent)
        elif not _is_free_read(policy, tool):
            answer = _by_likeness(tx, token, sent, now, limits.token_repeats)
        answer = answer or _past_limit(tx, token, limits) or _store(core.db, tx, run, task, payload)
    if isinstance(answer, Refused):
        record_refusal(core.db, token.user, None, f"Token {token.name}: {answer.reason}")
    return answer


def open_calls(tx: Transaction, token: Token) -> list[str]:
    """The ids of the token's runs that have not ended."""
    return [row["id"] for row in tx.fetch(_OPEN, {"user": token.user, "token": token.id})]


def outcome_of(db: Database, token: Token, run_id: str) -> Outcome | Refused | None:
    """None while the call is under way."""
    with db.read() as tx:
        if not (run := _own_run(tx, token, run_id)):
            return NO_SUCH_CALL
        if not run.ended_at:
            return None
        if run.erased_at:
            return Refused(Cause.TOO_LATE, "That call ended long ago, and its outcome has been erased.")
        if not (call := _call_of(tx, run_id)):
            return Outcome.error(Code.CANCELLED, tx.payload(run_id, run.reason) or "")
        outcome = _as_now_known(tx, call)
        if call.tool == RUN_SCRIPT.name or (call.lineage and outcome.code == Code.OK):
            # The report is made afresh, since a script's unknown outcome may have been closed by now.
            job = job_of(tx, run_id)
            if job.writes and (call.tool == RUN_SCRIPT.name or job.ending != Ending.DONE):
                return outcome.adding(writes=job.report)
        return outcome


def _as_now_known(tx: Transaction, call: Call) -> Outcome:
    if call.late_outcome or not call.resolution:
        return Outcome(
            known_outcome(call), tx.payload_text(call.run_id, call.late_result or call.result) or ""
        )
    found = f"Its outcome was unknown, and a person found that {FINDINGS[call.resolution]}."
    if call.resolution == Resolution.HAPPENED:
        return Outcome.success(None, text=found)
    return Outcome.error(Code.TOOL_FAILED, found)


def why_waiting(db: Database, token: Token, run_id: str) -> str | None:
    """What an unfinished call is waiting for, unless it is simply under way."""
    with db.read() as tx:
        run = _own_run(tx, token, run_id)
    if run and run.held:
        return f"An admin has frozen {run.held}, so it waits for the thaw."
    if run and run.waiting_for and run.waiting_until:
        return f"It waits for {max(run.waiting_until - time.time(), 1):.0f} s more: {run.waiting_for}."
    if run and run.stalled_since:
        return "Something that it needs cannot be reached, so Sayso is retrying."
    return None


def mark_collected(db: Database, run_id: str) -> None:
    """Note that the caller has had the outcome. The same call may now be meant as a new one."""
    with db.write() as tx:
        run = tx.get(Run, run_id)
        if not run.collected_at:
            tx.update(Run, {"id": run_id}, {"collected_at": time.time()})


def cancel(db: Database, token: Token, run_id: str) -> None:
    with db.read() as tx:
        if not _own_run(tx, token, run_id):
            return
    with open_ledger(db, run_id) as ledger:
        withdraw(ledger, f"The token {token.name} cancelled its call.")


def withdraw(ledger: Ledger, why: str) -> None:
    """Cancel the run, unless its write has begun. That cannot be stopped, and its outcome would be lost."""
    run = ledger.run
    call = _call_of(ledger.tx, run.id)
    if run.ended_at or (call and call.scope == "write" and call.state != CallState.PENDING):
        return
    end_run(ledger, RunState.CANCELLED, reason=why)
    ledger.tx.signal(Signal.STOP, run.id)


def _canonical(request: Request, tool: ToolSpec | None) -> object:
    """With the defaults filled in, so that spelling one out makes no new call."""
    if isinstance(request.parsed, InvalidArguments):
        return request.payload
    with suppress(InvalidArguments):
        return validate(tool.schema, request.parsed) if tool else request.parsed
    return request.parsed


def _is_free_read(policy: Policy, tool: ToolSpec | None) -> bool:
    if not tool or tool.scope != "read" or tool.name == RUN_SCRIPT.name:
        return False
    return all(not rule.requirement for rule in policy.covering(tool))


def _by_key(tx: Transaction, token: Token, sent: retries.Sent) -> Submitted | Refused | None:
    if not (earlier := retries.by_key(tx, namesakes(tx, token), sent)):
        return None
    if not _may_read(tx, token, earlier):
        why = f"An earlier token named {token.name} has used that key, for a call that this one may not see."
    elif not sent.is_like(earlier):
        why = f"That key belongs to {earlier.id}, which had another tool or other arguments. Use a new key."
    else:
        return Submitted(earlier.id, repeat=True)
    return Refused(Cause.REPEATED, why)


def _by_likeness(
    tx: Transaction, token: Token, sent: retries.Sent, now: float, window: float
) -> Submitted | None:
    earlier = retries.by_likeness(tx, namesakes(tx, token), sent, now, window)
    return Submitted(earlier.id, repeat=True) if earlier and _may_read(tx, token, earlier) else None


def _past_limit(tx: Transaction, token: Token, limits: Limits) -> Refused | None:
    if len(open_calls(tx, token)) < limits.token_open_calls:
        return None
    why = f"A token may have {limits.token_open_calls} unfinished calls. Wait for one, or cancel one."
    return Refused(Cause.LIMIT, why)


def _store(db: Database, tx: Transaction, run: Run, *payloads: str) -> Submitted:
    ledger = Ledger.of_new_run(db, tx, run)
    for payload in payloads:
        ledger.put_text(payload)
    ledger.flush()
    tx.signal(Signal.START, run.id)
    return Submitted(run.id, repeat=False)


def _own_run(tx: Transaction, token: Token, run_id: str) -> Run | None:
    run = tx.find(Run, run_id) if RUN_ID.fullmatch(run_id) else None
    return run if run and _may_read(tx, token, run) else None


def _may_read(tx: Transaction, token: Token, run: Run) -> bool:
    """A token inherits the calls of one that it replaces, if it has the same person and could make them."""
    if run.token == token.id:
        return True
    replaces = run.token and (run.caller, run.requester) == (token.name, token.user)
    return bool(replaces) and all(within_reach(token, call.tool) for call in tx.where(Call, run_id=run.id))


def _call_of(tx: Transaction, run_id: str) -> Call | None:
    return tx.find(Call, Request.sole(run_id, "", "").id)
