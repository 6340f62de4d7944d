"""Dry runs. Each is computed for the card, and again just before the call runs."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.approvals import editing, lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Move
from sayso.gate.attempts import Attempt, context_of
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.outcomes import Code, Outcome
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Proposal
from sayso.tools.arguments import MAX_BYTES
from sayso.tools.definition import Context, Invoke, Preview
from sayso.tools.results import to_data


@dataclass(frozen=True)
class DryRun:
    proposal_id: str
    outcome: Outcome
    """Its result is what approvers read."""
    duration_ms: float
    facts: dict[str, Any] | None = None
    """Where it returned a `Preview`."""

    def record(self, ledger: Ledger) -> str | None:
        """Audit it. Returns the digest of what it said, or None if it failed."""
        failed = self.outcome.code != Code.OK
        said = ledger.put(self.outcome.message if failed else json.loads(self.outcome.envelope)["result"])
        facts = {"proposal": self.proposal_id, "outcome": self.outcome.code, "duration_ms": self.duration_ms}
        ledger.append(EventKind.PREVIEW_COMPUTED, facts | {"result": said})
        return None if failed else said

    @property
    def refusal(self) -> Outcome:
        return Outcome.error(
            self.outcome.code, f"Its dry run failed, so it did not run: {self.outcome.message}"
        )


def compute(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> DryRun:
    tool = toolbox.spec(proposal.tool)
    if not tool:
        return DryRun(
            proposal.id, Outcome.error(Code.UNKNOWN_TOOL, toolbox.no_such_tool(proposal.tool).reason), 0
        )
    if not (previewer := toolbox.previewer(tool.name, proposals.requirements(proposal))):
        return DryRun(proposal.id, Outcome.success("This tool no longer has a dry run."), 0)
    with lease.db.read() as tx:
        arguments = tx.payload(lease.run_id, proposal.arguments)
    # Its key is not the call's, or a dry run at a real API could use the key up.
    context = context_of(lease.run_id, lease.requester, f"{proposal.lineage}/preview")
    attempt = Attempt(partial(_in_parts, previewer), arguments, context, toolbox.scrubber, writes=False)
    outcome = attempt.outcome(toolbox.timeout(tool))
    if outcome.code == Code.RESULT_TOO_LARGE or len(outcome.envelope) > MAX_BYTES:
        outcome = Outcome.error(Code.TOOL_FAILED, f"It is larger than {MAX_BYTES // 1024} KB.")
    if outcome.code != Code.OK:
        return DryRun(proposal.id, outcome, attempt.milliseconds)
    text, facts = json.loads(outcome.envelope)["result"]
    return DryRun(proposal.id, Outcome.success(text), attempt.milliseconds, facts)


def _in_parts(previewer: Invoke, arguments: dict[str, Any], context: Context) -> Any:
    said = previewer(arguments, context)
    return to_data([said.text, said.facts] if isinstance(said, Preview) else [said, None])


def prepare(lease: Lease, toolbox: Toolbox, unprepared: list[Proposal]) -> None:
    """Compute the dry runs that these proposals wait for, and open them."""
    dry_runs = [compute(lease, toolbox, proposal) for proposal in unprepared]
    with lease.ledger() as ledger:
        for dry_run in dry_runs:
            preview = dry_run.record(ledger)
            if (proposal := ledger.tx.get(Proposal, dry_run.proposal_id)).state != ProposalState.PREPARING:
                continue
            if preview:
                lifecycle.move(ledger, proposal, Move.PREPARE, preview=preview)
            elif not editing.undo(Assessor(ledger, toolbox.in_force), proposal, dry_run.outcome):
                lifecycle.move(ledger, proposal, Move.REFUSE, dry_run.refusal.message, dry_run.refusal.code)
