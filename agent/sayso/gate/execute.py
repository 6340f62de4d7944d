"""Stage 4: commit the call as executing, run the tool, and record what happened, come what may."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sayso.approvals import lifecycle, proposals, voting
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Move
from sayso.base.masking import Mask
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.gate import pacing, sign_ins
from sayso.gate.attempts import Attempt, context_of
from sayso.gate.finish import INTERRUPTED, finish, record_late, stored_outcome, unknown_outcome
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import retry_in_outage
from sayso.on_call import freezes
from sayso.policy import budgets
from sayso.policy.assess import Allow, Refuse
from sayso.policy.cases import Case
from sayso.policy.evidence import Evidence
from sayso.requests import Cleared, Frozen, Postponed
from sayso.store.notices import Kind
from sayso.store.states import CallState, EventKind
from sayso.store.tables import Call, TimedUndo
from sayso.tools.definition import Context, Tool, ToolSpec, TryAgain

MAX_ATTEMPTS = 3
"""How often an idempotent write is tried, always with the same key."""


class Returned(Exception):
    """The write changed nothing, and is pending again. Its run has been woken, to present it anew."""


@dataclass(frozen=True)
class Ran:
    """A call has run, and its outcome is not on record yet."""

    call_id: str
    outcome: Outcome
    milliseconds: float


def begin(
    ledger: Ledger,
    call: Call,
    case: Case,
    allowed: Allow,
    event: EventKind,
    preview: Mapping[str, Any] | None = None,
) -> Cleared | Frozen:
    """Every attempt at every call begins here. The first stores the arguments, rule and tool that it used."""
    tool, new = case.tool, event == EventKind.CALL_REQUESTED
    if tool.scope == "write":
        ledger.run.quiet = None
    if is_frozen(ledger, tool):
        if new:
            ledger.insert(call, event)
            budgets.reserve(ledger.tx, call.id, allowed.charge)
        return Frozen()
    with nullcontext() if new else ledger.changing(call, event):
        if not call.attempts:
            call.state, call.executed_at = CallState.EXECUTING, ledger.now
            call.executed_arguments = ledger.put(case.arguments)
            _note_end(ledger, call, case.undo_after(allowed.rule))
            call.rule = allowed.requirements[-1].rule if allowed.requirements else allowed.rule.label
            call.scope, call.facts = tool.scope, lifecycle.put_facts(ledger, case.evidence)
            if tool.idempotent or allowed.requirements:  # Only then could a change to it matter to a retry.
                call.tool_digest, call.idempotent = tool.digest, tool.idempotent
            if call.fingerprint and call.fingerprint != case.call.fingerprint:
                call.edited_fingerprint = case.call.fingerprint
        call.attempts += 1
    if new:
        ledger.insert(call, event)
    if case.account.name:
        ledger.run.personal = True
        ledger.run.personal_tools = sorted({*(ledger.run.personal_tools or ()), tool.name})
    if allowed.charge or call.lineage:
        budgets.reserve(ledger.tx, call.lineage or call.id, allowed.charge, spent_at=call.executed_at)
    return Cleared(call, tool, case.arguments, preview or case.evidence.preview or None, case.account)


def _note_end(ledger: Ledger, call: Call, undo_after: float | None) -> None:
    """In the commit that begins the write, so that no crash can leave a grant without its end."""
    if undo_after:
        due = ledger.now + undo_after
        ledger.tx.upsert(
            TimedUndo(
                id=call.id,
                run_id=call.run_id,
                requester=call.requester,
                tool=call.tool,
                due_at=due,
                look_at=due,
            )
        )
    elif call.undo_after:  # It was postponed, and the rules have changed since.
        ledger.tx.update(TimedUndo, {"id": call.id}, {"look_at": None})
    call.undo_after = undo_after


def is_frozen(ledger: Ledger, tool: ToolSpec) -> bool:
    """Whether a freeze covers the tool. None can begin or end until this transaction does."""
    if tool.scope != "write" or ledger.run.let_through_by:
        return False
    ledger.tx.lock(freezes.LOCK, shared=True)
    return bool(freezes.covering(ledger.tx, tool.name))


def execute(lease: Lease, toolbox: Toolbox, cleared: Cleared) -> Outcome:
    return record_all(lease, [run(lease, toolbox, cleared)])[0]


def record_all(lease: Lease, results: Sequence[Outcome | Ran]) -> list[Outcome]:
    """Store in one transaction those that are not on record yet. Returns what their callers are told."""

    def record() -> list[Outcome]:
        with open_ledger(lease.db, lease.run_id) as ledger:
            return [_store_success(ledger, each) if isinstance(each, Ran) else each for each in results]

    recorded = [each for each in results if isinstance(each, Outcome)]
    return recorded if len(recorded) == len(results) else retry_in_outage(lease, record)


def _store_success(ledger: Ledger, ran: Ran) -> Outcome:
    if (call := ledger.tx.get(Call, ran.call_id)).state != CallState.FINISHED:
        return finish(ledger, call, ran.outcome, ran.milliseconds)
    _keep_if_news(ledger, call, ran.outcome)
    return stored_outcome(ledger, call)


def run(
    lease: Lease, toolbox: Toolbox, cleared: Cleared, on_failure: Callable[[], None] = lambda: None
) -> Outcome | Ran:
    """Run the tool. A first attempt's success is left for `record_all`, and all else is recorded here.

    Raises Returned if the tool finds that its dry run no longer holds, and people can be asked again.
    Raises Postponed if the tool is busy.
    """
    call, spec = cleared.call, cleared.tool
    context = context_of(lease.run_id, lease.requester, call.id)
    context = replace(context, preview=cleared.preview, secret=toolbox.secret_names(spec))
    context = cleared.account.added_to(context) if cleared.account else context
    if not (tool := toolbox.registry.tools().get(spec.name)) or tool.spec != spec:
        gone = Outcome.error(Code.UNKNOWN_TOOL, f"{spec.name} went away or changed just before it could run.")
        return _record(lease, call, _given_earlier_attempts(call, gone))
    if call.rehearsal:
        return _read_for_rehearsal(lease, toolbox, tool, cleared, context)
    attempts: list[Attempt] = []
    mask = Mask(toolbox.secrets_in(spec, cleared.arguments))
    try:
        while True:
            attempt = Attempt(
                tool.invoke, cleared.arguments, context, toolbox.scrubber, mask, writes=spec.scope == "write"
            )
            attempts.append(attempt)
            outcome = attempt.outcome(toolbox.timeout(spec))
            if outcome.code not in RAN:
                on_failure()
            elif len(attempts) == 1:
                return Ran(call.id, outcome, attempt.milliseconds)
            if not attempt.overran and (refusal := attempt.try_again):
                postpone = partial(_postpone, call, refusal)
                if at := retry_in_outage(
                    lease, partial(assessing, lease.db, toolbox.in_force, lease.run_id, postpone)
                ):
                    raise Postponed(pacing.busy(spec.name, at))
                return _record(lease, call, _given_earlier_attempts(call, pacing.given_up(refusal, outcome)))
            outcome = _given_earlier_attempts(call, outcome)
            if outcome.code != Code.OUTCOME_UNKNOWN or not _may_try_again(call):
                outdated = outcome.code == Code.TOOL_FAILED and attempt.preview_changed
                return _record(lease, call, outcome, attempts[0].milliseconds, outdated=outdated)
            if toolbox.pacer:
                toolbox.pacer.wait_for_turn(spec)
            retry = partial(_retry_or_finish, toolbox, call.id, outcome, attempts[0].milliseconds)
            if isinstance(again := assessing(lease.db, toolbox.in_force, lease, retry), Outcome):
                return again
            call = again.call
    finally:
        for attempt in attempts:
            if attempt.overran:
                attempt.when_done(partial(_record_overrun, lease, call))


def _read_for_rehearsal(
    lease: Lease, toolbox: Toolbox, tool: Tool, read: Cleared, context: Context
) -> Outcome:
    """Nobody will present this read again, so it ends even if it is postponed."""
    try:
        outcome, attempt = toolbox.read(tool.spec, tool.invoke, read.arguments, context)
    except Postponed:
        _record(lease, read.call, Outcome.error(Code.TOOL_FAILED, "The rehearsal could not wait for it."))
        raise
    stored = _record(lease, read.call, outcome, attempt.milliseconds)
    if attempt.overran:
        attempt.when_done(partial(_record_overrun, lease, read.call))
    return stored


def _postpone(attempted: Call, refusal: TryAgain, assessor: Assessor) -> float | None:
    """Take back an attempt that changed nothing, and return when the next is due. None if there is no next.

    The call is then as it was before it began, so a crash, a cancel, a freeze or a decline finds it waiting.
    """
    ledger = assessor.ledger
    call = ledger.tx.get(Call, attempted.id)
    if (call.state, call.attempts) != (CallState.EXECUTING, attempted.attempts):
        return None
    if not (at := pacing.retry_time(ledger, call.tool, refusal)):
        return None
    with ledger.changing(call, EventKind.CALL_POSTPONED):
        call.retry_at, call.attempts = at, call.attempts - 1
        if not call.attempts:  # Otherwise an earlier attempt is still in doubt.
            _make_pending(call)
    if not call.attempts and (proposal := proposals.latest(ledger.tx, call.lineage)):
        lifecycle.move(ledger, proposal, Move.POSTPONE)
        ledger.notify(Kind.CARD_PROGRESS, proposal.card_id)
        if call.opposed_by:
            voting.count_late_no(assessor, proposal, call.opposed_by)
    return at


def take_back(lease: Lease, unmade: Call) -> None:
    """Make a call pending again that was committed as executing, and never reached its tool."""
    with lease.ledger() as ledger:
        call = ledger.tx.get(Call, unmade.id)
        if (call.state, call.attempts) == (CallState.EXECUTING, 1):
            with ledger.changing(call, EventKind.CALL_POSTPONED):
                _make_pending(call)


def _make_pending(call: Call) -> None:
    """Undo what `begin` stored."""
    call.state, call.attempts = CallState.PENDING, 0
    call.executed_at = call.executed_arguments = call.edited_fingerprint = None
    call.tool_digest = call.idempotent = None


def _retry_or_finish(
    toolbox: Toolbox, call_id: str, unknown: Outcome, milliseconds: float | None, assessor: Assessor
) -> Outcome | Cleared:
    ledger = assessor.ledger
    if (call := ledger.tx.get(Call, call_id)).state == CallState.FINISHED:
        return stored_outcome(ledger, call)
    again = try_again(assessor, toolbox, call)
    # If a freeze stops the retry, the caller still needs an outcome, and "unknown" is the true one.
    return finish(ledger, call, unknown, milliseconds) if isinstance(again, Frozen) else again


def try_again(assessor: Assessor, toolbox: Toolbox, call: Call) -> Outcome | Cleared | Frozen:
    """Retry an interrupted call if that is safe and the rules still allow it. Otherwise end it."""
    ledger, tool = assessor.ledger, toolbox.spec(call.tool)
    arguments = ledger.value(call.executed_arguments)
    if tool and tool.is_own and tool.scope == "read":
        return Cleared(call, tool, arguments)  # A script or a question carries on from where it was.
    changed = f"{INTERRUPTED}, and its tool or its rules have changed since. Make the call again."
    refusal = Refuse(Code.TOOL_FAILED, changed) if tool else toolbox.no_such_tool(call.tool)
    same = tool and tool.scope == call.scope and call.tool_digest in (None, tool.digest)
    if tool and same and (tool.scope == "read" or (tool.idempotent and _may_try_again(call))):
        # By the facts of the first attempt, since new ones could show that attempt's own effect.
        proposal = proposals.latest(ledger.tx, call.lineage)
        case = assessor.case(tool, arguments, facts=call.facts, edited=bool(proposal and proposal.edited_by))
        assessor.note_policy(call, verdict := assessor.assess(case, proposal, call))
        same_account = case.account.name == Evidence.of(ledger.value(call.facts)).account
        began = call.executed_at or 0
        if tool.scope == "write" and sign_ins.may_be_another_account(
            ledger.tx, call.requester, [tool], began
        ):
            same_account = False  # Another account would not recognise the idempotency key.
        if isinstance(verdict, Allow) and not case.lacks_evidence and same_account:
            preview = ledger.value(proposal.preview_facts) if proposal else None
            return begin(ledger, call, case, verdict, EventKind.CALL_RETRIED, preview)
        refusal = verdict if isinstance(verdict, Refuse) else refusal
    if call.scope == "write":
        return finish(ledger, call, unknown_outcome(INTERRUPTED))
    return finish(ledger, call, refusal.outcome)


def _may_try_again(write: Call) -> bool:
    return bool(write.idempotent) and write.attempts < MAX_ATTEMPTS


def _given_earlier_attempts(call: Call, outcome: Outcome) -> Outcome:
    """A write's retry that fails leaves its outcome unknown, since the first attempt may have worked."""
    if call.scope == "write" and call.attempts > 1 and outcome.code not in (*RAN, Code.OUTCOME_UNKNOWN):
        return unknown_outcome(f"A first attempt was interrupted, and the next one failed: {outcome.message}")
    return outcome


def _record(
    lease: Lease,
    attempted: Call,
    outcome: Outcome,
    duration_ms: float | None = None,
    *,
    outdated: bool = False,
) -> Outcome:
    """Store the outcome, even if the lease has been lost: it is true whichever worker has the run by now."""

    def record() -> Outcome | None:
        with open_ledger(lease.db, lease.run_id) as ledger:
            call = ledger.tx.get(Call, attempted.id)
            if call.state == CallState.FINISHED:
                _keep_if_news(ledger, call, outcome)
                return stored_outcome(ledger, call)
            if call.attempts != attempted.attempts and outcome.code not in RAN:
                raise LeaseLost  # The worker that took over is trying again, and will say how that went.
            if outdated and _return_to_approvers(ledger, call):
                return None
            return finish(ledger, call, outcome, duration_ms)

    if not (stored := retry_in_outage(lease, record)):
        raise Returned
    return stored


def _return_to_approvers(ledger: Ledger, call: Call) -> bool:
    """False if a rule had allowed the call, or if they have been asked again once already."""
    if not (proposal := proposals.latest(ledger.tx, call.lineage)) or proposal.preview_changed:
        return False
    with ledger.changing(call, EventKind.CALL_RETURNED):
        _make_pending(call)
    why = "What it would do changed just as it began, so it changed nothing."
    lifecycle.move(ledger, proposal, Move.RETURN, why, Code.PREVIEW_CHANGED)
    return True


def _record_overrun(lease: Lease, call: Call, outcome: Outcome) -> None:
    with suppress(LeaseLost):
        _record(lease, call, _given_earlier_attempts(call, outcome))


def _keep_if_news(ledger: Ledger, call: Call, outcome: Outcome) -> None:
    in_doubt = (
        call.outcome in (Code.OUTCOME_UNKNOWN, Code.TOOL_TIMEOUT, Code.CANCELLED) and not call.late_outcome
    )
    certain = outcome.code in RAN or (outcome.code == Code.TOOL_FAILED and call.attempts == 1)
    if in_doubt and certain:
        record_late(ledger, call, outcome)
