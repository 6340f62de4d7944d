"""A delete must not outlive its backup: a list is approved trusting that its earlier writes happen."""

from sayso.approvals import closing, proposals
from sayso.gate.own_tools import RUN_SCRIPT
from sayso.ledger.ledger import Ledger
from sayso.outcomes import RAN, Code, Outcome
from sayso.store.tables import Call, Proposal


def withdraw_what_follows(ledger: Ledger, call: Call, turned_down: Proposal | None) -> None:
    """`call` has just ended. `turned_down` is its proposal, if that was closed before the call was."""
    may_write = call.scope == "write" or call.tool == RUN_SCRIPT.name
    if not may_write or call.rehearsal or call.outcome in (*RAN, Code.CANCELLED):
        return
    rest = proposals.foreseen(ledger, call.batch)
    if script := ledger.tx.find(Call, call.batch):
        rest += proposals.foreseen(ledger, script.batch)  # The later calls of the reply that ran the script.
    if turned_down:
        rest = [each for each in rest if not _is_decided_knowing(ledger, each, turned_down)]
    if rest and not _is_expected_refusal(ledger, call):
        fate = "may not have gone through" if call.outcome == Code.OUTCOME_UNKNOWN else "did not go through"
        why = f"An earlier call, {call.tool}, {fate} ({call.outcome}), so this must be confirmed again."
        closing.withdraw(ledger, rest, Outcome.error(call.outcome, why))


def _is_decided_knowing(ledger: Ledger, later: Proposal, turned_down: Proposal) -> bool:
    """A card shows what became of its own calls, and a new card is made knowing it."""
    closed_at = turned_down.decided_at or ledger.now
    if later.card_id == turned_down.card_id:
        return (later.decided_at or ledger.now) >= closed_at
    return proposals.listed_at(ledger, later) > closed_at


def _is_expected_refusal(ledger: Ledger, call: Call) -> bool:
    """Whether the call was already known to be refused when the list was made."""
    if call.executed_at or call.lineage:
        return False
    same = {name: getattr(call, name) for name in ("run_id", "batch", "tool", "arguments", "outcome")}
    return call.outcome == Code.DUPLICATE_CALL or bool(ledger.tx.where(Call, rehearsal=True, **same))
