"""Dry runs. Each is computed for the card, and again just before the call runs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sayso.approvals import proposals
from sayso.base.outcomes import Code, Outcome
from sayso.gate.attempts import Attempt, context_of
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.policy.accounts import NoAccount
from sayso.schemas.arguments import MAX_BYTES
from sayso.store.states import EventKind
from sayso.store.tables import Proposal
from sayso.tools.definition import Context, Invoke, Preview, ToolSpec
from sayso.tools.results import to_data

TAKES_NO_REFERENCE = "A dry run cannot use a value that is still to come."


@dataclass(frozen=True)
class DryRun:
    proposal_id: str | None
    """None where it was computed for a rule to read."""
    outcome: Outcome
    """Its result is what approvers read."""
    duration_ms: float = 0
    facts: dict[str, Any] | None = None
    """Set if the dry run returned a `Preview`."""

    def audit(self, ledger: Ledger) -> None:
        said, facts = self.stored(ledger) or (ledger.put(self.outcome.message), None)
        data = {"proposal": self.proposal_id, "outcome": self.outcome.code, "duration_ms": self.duration_ms}
        digests = {"result": said, "facts": facts} if facts else {"result": said}
        ledger.append(EventKind.PREVIEW_COMPUTED, data | digests)

    def stored(self, ledger: Ledger) -> tuple[str, str | None] | None:
        """The digests of its text and of its facts, or None if it failed."""
        if self.outcome.code != Code.OK:
            return None
        return ledger.put(self.outcome.result), None if self.facts is None else ledger.put(self.facts)

    @property
    def refusal(self) -> Outcome:
        return Outcome.error(
            self.outcome.code, f"Its dry run failed, so it did not run: {self.outcome.message}"
        )


def compute(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> DryRun:
    """Make the proposal's dry run. It is audited at once, whatever then becomes of the call."""
    dry_run = _compute(lease, toolbox, proposal)
    lease.record(dry_run.audit)
    return dry_run


def _compute(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> DryRun:
    if not (tool := toolbox.spec(proposal.tool)):
        return DryRun(proposal.id, toolbox.no_such_tool(proposal.tool).outcome)
    if not (previewer := toolbox.previewer(tool.name, proposals.requirements(proposal))):
        return DryRun(proposal.id, Outcome.success("This tool no longer has a dry run."))
    if proposal.templated:
        return DryRun(proposal.id, Outcome.error(Code.NOT_PERMITTED, TAKES_NO_REFERENCE))
    with lease.db.read() as tx:
        arguments = tx.payload(lease.run_id, proposal.arguments)
    # Not the call's own idempotency key, which a dry run at a real API could use up.
    context = context_of(lease.run_id, lease.requester, f"{proposal.lineage}/preview")
    try:
        context = toolbox.account(lease, tool).added_to(context)
    except NoAccount as lack:
        return DryRun(proposal.id, Outcome.error(Code.NOT_PERMITTED, str(lack)))
    return replace(run(toolbox, tool, previewer, arguments, context), proposal_id=proposal.id)


def run(
    toolbox: Toolbox, tool: ToolSpec, previewer: Invoke, arguments: dict[str, Any], context: Context
) -> DryRun:
    context = replace(context, secret=toolbox.secret_names(tool))
    outcome, attempt = bounded_read(toolbox, tool, partial(_in_parts, previewer), arguments, context)
    duration_ms = attempt.milliseconds
    if outcome.code != Code.OK:
        return DryRun(None, outcome, duration_ms)
    text, facts = outcome.result
    return DryRun(None, Outcome.success(text), duration_ms, facts)


def bounded_read(
    toolbox: Toolbox, tool: ToolSpec, invoke: Invoke, arguments: dict[str, Any], context: Context
) -> tuple[Outcome, Attempt]:
    """An outcome that is small enough for a rule or a card, and the attempt that gave it."""
    outcome, attempt = toolbox.read(tool, invoke, arguments, context)
    if outcome.code == Code.RESULT_TOO_LARGE or len(outcome.envelope) > MAX_BYTES:
        outcome = Outcome.error(Code.TOOL_FAILED, f"It is larger than {MAX_BYTES // 1024} KB.")
    return outcome, attempt


def _in_parts(previewer: Invoke, arguments: dict[str, Any], context: Context) -> Any:
    said = previewer(arguments, context)
    return to_data([said.text, said.facts] if isinstance(said, Preview) else [said, None])
