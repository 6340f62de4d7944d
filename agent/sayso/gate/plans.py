"""A delete must not outlive its backup: a list is approved trusting that its earlier writes happen."""

from collections.abc import Container
from itertools import pairwise

from sayso.approvals import lifecycle, proposals
from sayso.approvals.lifecycle import Move
from sayso.gate.own_tools import RUN_SCRIPT
from sayso.ledger.ledger import Ledger
from sayso.outcomes import RAN, Code
from sayso.store.states import TURNED_DOWN, UNUSED
from sayso.store.tables import Call, Proposal


def hold_if_step_failed(ledger: Ledger, call: Call, turned_down: Proposal | None) -> None:
    """`call` has just ended. `turned_down` is its proposal, if that was closed before the call was."""
    may_write = call.scope == "write" or call.tool == RUN_SCRIPT.name
    if not may_write or call.rehearsal or call.outcome in (*RAN, Code.CANCELLED):
        return
    rest = _listed(ledger, call.batch)
    if script := ledger.tx.find(Call, call.batch):
        rest += _listed(ledger, script.batch)  # The later calls of the reply that ran the script.
    if turned_down:
        rest = [each for each in rest if not _is_decided_knowing(ledger, each, turned_down)]
    if rest and not _is_expected_refusal(ledger, call):
        fate = "may not have gone through" if call.outcome == Code.OUTCOME_UNKNOWN else "did not go through"
        why = f"An earlier call, {call.tool}, {fate} ({call.outcome}), so this must be confirmed again."
        lifecycle.move_all(ledger, rest, Move.WITHDRAW, why, call.outcome)


def hold_if_step_skipped(ledger: Ledger, proposal: Proposal, made: Container[str]) -> None:
    """The proposal's call has come. `made` has the fingerprints of the calls that came before it."""
    if proposal.state not in UNUSED:
        return
    if proposal.plan:
        before = ledger.value(proposal.plan)[: proposal.step]
    else:  # Revision 0001 kept no plan, so the card's order stands in for it.
        shown = proposals.on_card(ledger.tx, proposal.card_id)
        before = [each.asked_fingerprint for each in shown if each.position < proposal.position]
    for fingerprint in (each for each in before if each not in made):
        same = _listed(ledger, proposal.batch, asked_fingerprint=fingerprint)
        if not any(
            each.state in TURNED_DOWN and _is_decided_knowing(ledger, proposal, each) for each in same
        ):
            what = f"An earlier call, {same[0].tool}," if same else "An earlier write"
            why = f"{what} was expected and has not been made, so this must be confirmed again."
            rest = [each for each in _listed(ledger, proposal.batch) if each.id != proposal.id]
            lifecycle.move_all(ledger, [proposal, *rest], Move.WITHDRAW, why, Code.CANCELLED)
            return


def lapse(ledger: Ledger, batch: str) -> None:
    """The batch is over, so what it listed and never called is not needed."""
    lifecycle.move_all(ledger, _listed(ledger, batch), Move.LAPSE)


def _listed(ledger: Ledger, batch: str, **which: str) -> list[Proposal]:
    return proposals.listed(ledger.tx, ledger.run.id, batch, **which) if ledger.run.approvals else []


def _is_decided_knowing(ledger: Ledger, later: Proposal, turned_down: Proposal) -> bool:
    """Whether all who approve `later` could know that the earlier call would not run.

    On one card they could if they voted afterwards. Another card says so only if it was asked afterwards.
    """
    closed_at = turned_down.decided_at or ledger.now
    if later.card_id == turned_down.card_id:
        return all(vote.at >= closed_at for vote in proposals.approvals(ledger.tx, later))
    history = proposals.versions(ledger.tx, later.lineage)
    asked = [history[0], *(version for earlier, version in pairwise(history) if not earlier.replaced_by)]
    return asked[-1].created_at > closed_at


def _is_expected_refusal(ledger: Ledger, call: Call) -> bool:
    """Whether the call was already known to be refused when the list was made."""
    if call.executed_at or call.lineage:
        return False
    same = {name: getattr(call, name) for name in ("run_id", "batch", "tool", "arguments", "outcome")}
    return call.outcome == Code.DUPLICATE_CALL or ledger.tx.exists(Call, rehearsal=True, **same)
