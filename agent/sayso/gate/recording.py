"""Writing down a call, and everything that follows from how it ended."""

from typing import Any

from sayso import notices
from sayso.approvals import closing, editing, proposals
from sayso.gate.requests import Request
from sayso.gate.screening import Screening
from sayso.gate.withdrawal import withdraw_what_follows
from sayso.ledger.ledger import Ledger
from sayso.outcomes import RAN, Code, Outcome
from sayso.policy import budgets
from sayso.store.states import CallState, ProposalState
from sayso.store.tables import Call, Proposal

INTERRUPTED = "It was interrupted after it had begun"

_TOOK_NO_EFFECT = (Code.TOOL_FAILED, Code.UNKNOWN_TOOL, Code.SANDBOX_BUSY)
"""Of a call that has begun. Any other may have done its work, and keeps its share of a budget."""


def unknown_outcome(cause: str) -> Outcome:
    advice = "It may or may not have taken effect. Do not repeat it; a person should check."
    return Outcome.error(Code.OUTCOME_UNKNOWN, f"{cause.rstrip('.')}. {advice}")


def starting(ledger: Ledger, arguments: dict[str, Any]) -> dict[str, Any]:
    """The columns of a call that is about to run."""
    return {
        "state": CallState.EXECUTING,
        "executed_arguments": ledger.put(arguments),
        "executed_at": ledger.now,
        "attempts": 1,
    }


def record_request(
    ledger: Ledger, request: Request, screening: Screening, *, rehearsal: bool = False
) -> Call:
    """Store the call as pending, or as executing if nothing stands in its way."""
    listed = None if rehearsal else screening.listed
    lineage = None
    columns: dict[str, Any] = {"state": CallState.PENDING}
    if listed or (screening.needs_approval and not screening.refusal):
        lineage = listed.lineage if listed else request.id
        ledger.keep(approvals=ledger.run.approvals + 1)
    elif not screening.refusal and screening.arguments is not None:
        columns = starting(ledger, screening.arguments)
    call = ledger.insert(
        Call,
        "call.requested",
        id=request.id,
        requester=ledger.run.requester,
        step=request.step,
        batch=request.batch,
        script_id=request.script_id,
        position=request.position,
        rehearsal=rehearsal,
        tool=request.tool,
        scope=screening.tool.scope if screening.tool else None,
        arguments=ledger.put_text(request.payload),
        valid=screening.arguments is not None,
        rule=screening.verdict.rule,
        fingerprint=None if rehearsal else screening.fingerprint,
        lineage=lineage,
        outcome=Code.PENDING,
        requested_at=ledger.now,
        **columns,
    )
    if listed:
        ledger.update(Proposal, listed, "proposal.claimed", call_id=call.id)
    elif screening.verdict.charge and not screening.refusal:
        budgets.hold(ledger.tx, call.id, screening.verdict.charge, spent_at=call.executed_at)
    if not rehearsal:
        ledger.keep(calls=ledger.run.calls + 1)
    return call


def finish(ledger: Ledger, call: Call, outcome: Outcome, duration_ms: float | None = None) -> Outcome:
    """End the call, and return the outcome as its caller reads it."""
    changes: dict[str, Any] = {}
    turned_down = None
    if proposal := proposals.latest(ledger, call.lineage):
        if proposal.state in closing.TURNED_DOWN:
            turned_down = proposal
        elif proposal.state in closing.UNSETTLED:
            state = ProposalState.CANCELLED if outcome.code == Code.CANCELLED else ProposalState.REFUSED
            closing.close(ledger, proposal, state, outcome)
        # Working through a list is only progress, and must not use up the edits that decisions need.
        midway = ledger.tx.where(Proposal, card_id=proposal.card_id, state=ProposalState.APPROVED)
        priority = notices.Priority.PROGRESS if midway and outcome.code in RAN else notices.Priority.MESSAGE
        proposals.announce(ledger, proposal.card_id, priority)
        if proposal.edited_by:
            outcome = outcome.adding(edited=editing.describe(ledger, proposal))
            changes["edited_fingerprint"] = proposal.fingerprint
    ledger.update(
        Call,
        call,
        "call.finished",
        state=CallState.FINISHED,
        outcome=outcome.code,
        result=ledger.put_text(outcome.envelope),
        duration_ms=duration_ms,
        **changes,
    )
    if outcome.code == Code.OUTCOME_UNKNOWN:
        ledger.change_run("run.doubted", doubted_tools=sorted({*ledger.run.doubted_tools, call.tool}))
        notices.post(ledger.tx, notices.Kind.UNKNOWN, call.id, call.run_id, notices.Priority.MESSAGE)
    elif not call.executed_at or outcome.code in _TOOK_NO_EFFECT:
        budgets.release(ledger.tx, call.lineage or call.id)
    withdraw_what_follows(ledger, call, turned_down)
    return outcome


def record_late(ledger: Ledger, call: Call, outcome: Outcome) -> None:
    """A result that came after the caller was told otherwise. What the caller read stays in the journal."""
    ledger.update(
        Call, call, "call.late", late_outcome=outcome.code, late_result=ledger.put_text(outcome.envelope)
    )
    if outcome.code in _TOOK_NO_EFFECT:
        budgets.release(ledger.tx, call.lineage or call.id)
    if call.scope == "write":
        notices.post(ledger.tx, notices.Kind.LATE, call.id, call.run_id, notices.Priority.MESSAGE)
    if proposal := proposals.latest(ledger, call.lineage):
        proposals.announce(ledger, proposal.card_id, notices.Priority.MESSAGE)


def abandon(ledger: Ledger, why: str, **which: str) -> None:
    """End the run's unfinished calls, or just those with the given columns."""
    for state in (CallState.PENDING, CallState.EXECUTING):
        for call in ledger.tx.where(Call, run_id=ledger.run.id, state=state, **which):
            in_doubt = state == CallState.EXECUTING and call.scope == "write"
            finish(
                ledger, call, unknown_outcome(INTERRUPTED) if in_doubt else Outcome.error(Code.CANCELLED, why)
            )
