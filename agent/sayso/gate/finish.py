"""Stage 6: end a call, with everything that follows from how it ended."""

from sayso.approvals import editing, lifecycle, proposals, twins
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code, Outcome
from sayso.ledger.ledger import Ledger
from sayso.policy import budgets
from sayso.store.notices import Kind
from sayso.store.states import CallState, EventKind, ProposalState, Resolution
from sayso.store.tables import Call, Proposal, TimedUndo

INTERRUPTED = "It was interrupted after it had begun"

TOOK_NO_EFFECT = (Code.TOOL_FAILED, Code.UNKNOWN_TOOL, Code.SANDBOX_BUSY)
"""The outcomes by which a call that began is known to have done nothing, so its budget is given back."""


def unknown_outcome(cause: str) -> Outcome:
    advice = "It may or may not have taken effect. Do not repeat it; a person should check."
    return Outcome.error(Code.OUTCOME_UNKNOWN, f"{cause.rstrip('.')}. {advice}")


def stored_outcome(ledger: Ledger, call: Call) -> Outcome:
    return Outcome(call.outcome, ledger.text(call.result) or "")


def finish(
    ledger: Ledger, call: Call, outcome: Outcome, duration_ms: float | None = None, *, rule: str | None = None
) -> Outcome:
    """End the call, and return the outcome as its caller reads it. `rule` is one that has refused it."""
    run, proposal = ledger.run, proposals.latest(ledger.tx, call.lineage)
    if proposal:
        closing = Move.CANCEL if outcome.code == Code.CANCELLED else Move.REFUSE
        lifecycle.move_all(ledger, [proposal], closing, outcome.message, outcome.code)
        more = ledger.tx.exists(
            Proposal, run_id=run.id, state=ProposalState.APPROVED, card_id=proposal.card_id
        )
        ledger.notify(Kind.CARD_PROGRESS if more else Kind.CARD, proposal.card_id)
        if proposal.edited_by:
            outcome = outcome.adding(edited=editing.describe(ledger, proposal))
    elif call.lineage and call.script_id:
        run.approvals -= 1  # Nobody was asked after all, as when its script was too big to finish.
    with ledger.changing(call, EventKind.CALL_FINISHED):
        call.state, call.outcome, call.duration_ms = CallState.FINISHED, outcome.code, duration_ms
        call.result, call.rule = ledger.put_text(outcome.envelope), rule or call.rule
        if not proposal and call.script_id:
            call.for_origins = None  # It has just been taken out of the run's approvals.
    if not call.rehearsal:
        run.retrying_since = None
    if call.executed_at:
        twins.redraw(ledger, call)
    if outcome.code == Code.OUTCOME_UNKNOWN:
        with ledger.changing(run, EventKind.RUN_DOUBTED):
            run.doubted_tools = sorted({*run.doubted_tools, call.tool})
        ledger.notify(Kind.UNKNOWN, call.id)
    elif not call.executed_at or outcome.code in TOOK_NO_EFFECT:
        budgets.release(ledger.tx, call.lineage or call.id)
    return outcome


def record_late(ledger: Ledger, call: Call, outcome: Outcome) -> None:
    """A result that came after the caller was told otherwise. What the caller read stays in the journal."""
    with ledger.changing(call, EventKind.CALL_LATE):
        call.late_outcome, call.late_result = outcome.code, ledger.put_text(outcome.envelope)
    if outcome.code in TOOK_NO_EFFECT:
        budgets.release(ledger.tx, call.lineage or call.id)
    elif call.undo_after and call.resolution == Resolution.DID_NOT_HAPPEN:
        # Someone said that it had not happened, so its timed undo may have been dropped. Put that back.
        end = ledger.tx.get(TimedUndo, call.id, lock=True)
        ledger.tx.update(TimedUndo, {"id": end.id}, {"look_at": end.due_at})
    if call.scope == "write":
        ledger.notify(Kind.LATE, call.id)
        twins.redraw(ledger, call)
    if proposal := proposals.latest(ledger.tx, call.lineage):
        ledger.notify(Kind.CARD, proposal.card_id)


def abandon(ledger: Ledger, why: str, **which: str) -> None:
    """End the run's unfinished calls, or just those with the given columns."""
    for state in (CallState.PENDING, CallState.EXECUTING):
        for call in ledger.tx.where(Call, run_id=ledger.run.id, state=state, **which):
            in_doubt = state == CallState.EXECUTING and call.scope == "write"
            outcome = unknown_outcome(INTERRUPTED) if in_doubt else Outcome.error(Code.CANCELLED, why)
            finish(ledger, call, outcome)
