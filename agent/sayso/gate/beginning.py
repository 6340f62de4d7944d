"""Stage 4: commit a call as executing. If it then turns out to have changed nothing, take that back."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from sayso.approvals import lifecycle, proposals, voting
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code
from sayso.gate import pacing
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.on_call import freezes
from sayso.policy import budgets
from sayso.policy.assess import Allow
from sayso.policy.cases import Case
from sayso.requests import Cleared, Frozen
from sayso.store.notices import Kind
from sayso.store.states import CallState, EventKind
from sayso.store.tables import Call, TimedUndo
from sayso.tools.definition import ToolSpec, TryAgain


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
            _schedule_undo(ledger, call, case.undo_after(allowed.rule))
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


def _schedule_undo(ledger: Ledger, call: Call, undo_after: float | None) -> None:
    """Store when the write is to be undone. It shares the write's commit, so no crash can lose it."""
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


def postpone(attempted: Call, refusal: TryAgain, assessor: Assessor) -> float | None:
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


def return_to_approvers(ledger: Ledger, call: Call) -> bool:
    """Ask again about a write that found its dry run out of date, and so changed nothing.

    Returns False if the call has no approvers, or if they have been asked again once already.
    """
    if not (proposal := proposals.latest(ledger.tx, call.lineage)) or proposal.preview_changed:
        return False
    with ledger.changing(call, EventKind.CALL_RETURNED):
        _make_pending(call)
    why = "What it would do changed just as it began, so it changed nothing."
    lifecycle.move(ledger, proposal, Move.RETURN, why, Code.PREVIEW_CHANGED)
    return True


def _make_pending(call: Call) -> None:
    """Undo what `begin` stored."""
    call.state, call.attempts = CallState.PENDING, 0
    call.executed_at = call.executed_arguments = call.edited_fingerprint = None
    call.tool_digest = call.idempotent = None
