"""Step 4: what a pending call's proposal amounts to, under the rules and the tool as they are now."""

from dataclasses import dataclass
from typing import Any

from sayso.approvals import closing, proposals, quorum
from sayso.approvals.proposals import Candidate
from sayso.audit.ledger import Ledger
from sayso.gate.previews import DryRun
from sayso.gate.recording import finish, starting
from sayso.gate.requests import Cleared, Pending, Request
from sayso.gate.screening import checked_arguments, no_such_tool, repeated
from sayso.gate.toolbox import Toolbox
from sayso.outcomes import Code, Outcome
from sayso.policy import budgets
from sayso.policy.catalogue import tool_digest
from sayso.policy.judge import Judge, Verdict
from sayso.policy.rules import Requirement
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Call, Proposal
from sayso.tools.arguments import InvalidArguments, validate
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Unasked:
    """Nobody has been asked yet, or they must be asked again."""

    candidate: Candidate
    rehearse: bool


@dataclass(frozen=True)
class Unconfirmed:
    """Approved, provided that its dry run still says the same."""

    proposal: Proposal


Standing = Outcome | Cleared | Pending | Unasked | Unconfirmed


def check(ledger: Ledger, toolbox: Toolbox, request: Request, call: Call, dry_run: DryRun | None) -> Standing:
    standing = _Check(ledger, toolbox, call).standing(request, dry_run)
    return finish(ledger, call, standing) if isinstance(standing, Outcome) else standing


def refusal_of(ledger: Ledger, proposal: Proposal | None) -> Outcome | None:
    """What a call is told if its proposal has been turned down for good."""
    if proposal and proposal.refusal_code and proposal.state != ProposalState.WITHDRAWN:
        return Outcome.error(proposal.refusal_code, ledger.value(proposal.refusal))
    return None


class _Check:
    def __init__(self, ledger: Ledger, toolbox: Toolbox, call: Call) -> None:
        self._ledger = ledger
        self._toolbox = toolbox
        self._call = call
        self._judge = Judge.of_run(ledger.tx, toolbox.policy, ledger.run)

    def standing(self, request: Request, dry_run: DryRun | None) -> Standing:
        ledger = self._ledger
        proposal = proposals.latest(ledger, self._call.lineage)
        if refusal := refusal_of(ledger, proposal):
            return refusal
        if not (tool := self._toolbox.spec(self._call.tool)):
            return no_such_tool(self._toolbox, self._call.tool)
        try:
            shown = ledger.value(proposal.arguments) if proposal else checked_arguments(ledger, tool, request)
            arguments = validate(tool, shown)
        except InvalidArguments as error:
            return Outcome.error(
                Code.INVALID_ARGUMENTS, f"The tool has changed, and they no longer fit: {error}"
            )
        verdict, requirements = self._judge_now(tool, arguments, proposal)
        if verdict.refusal:
            return Outcome.error(Code.NOT_PERMITTED, verdict.refusal)

        if proposal and proposal.state in UNUSED:
            self._withdraw_if_tool_changed(proposal, tool)
        if proposal and proposal.state in (ProposalState.OPEN, ProposalState.APPROVED):
            quorum.recount(ledger, self._judge.roster, proposal, requirements)
        if proposal and proposal.state == ProposalState.APPROVED:
            if obstacle := self._confirm(proposal, requirements, dry_run):
                return obstacle
            if proposal.state == ProposalState.APPROVED:
                return self._clear(proposal, tool, shown, verdict)

        if nobody := self._judge.why_no_approver(requirements):
            return Outcome.error(Code.NO_APPROVER, nobody)
        if proposal and proposal.state != ProposalState.WITHDRAWN:
            return Pending()
        previewed = self._toolbox.previewer(tool.name, requirements) is not None
        candidate = Candidate(
            tool, arguments, requirements, verdict.charge, previewed, self._call.id, proposal
        )
        return Unasked(candidate, verdict.rehearse)

    def _judge_now(
        self, tool: ToolSpec, arguments: dict[str, Any], proposal: Proposal | None
    ) -> tuple[Verdict, list[Requirement]]:
        if proposal:
            return quorum.judge_again(self._ledger, self._judge, tool, arguments, proposal)
        verdict = self._judge.verdict(tool, arguments, holder=self._call.lineage)
        return verdict, [verdict.requirement or self._toolbox.policy.default_requirement]

    def _withdraw_if_tool_changed(self, proposal: Proposal, tool: ToolSpec) -> None:
        if proposal.tool_digest != tool_digest(tool):
            rest = proposals.foreseen(self._ledger, proposal.batch)
            alike = [each for each in rest if each.tool_digest == proposal.tool_digest]
            why = "The tool's definition or target has changed since this was first asked."
            closing.withdraw(self._ledger, [proposal, *alike], Outcome.error(Code.INVALID_ARGUMENTS, why))

    def _confirm(
        self, proposal: Proposal, requirements: list[Requirement], dry_run: DryRun | None
    ) -> Outcome | Unconfirmed | None:
        """The last checks on an approved proposal. It is withdrawn if its dry run has changed once."""
        if proposal.edited_by and (
            repeat := repeated(self._ledger, proposal.fingerprint, other_than=self._call.id)
        ):
            return repeat
        if not proposal.preview and not self._toolbox.previewer(proposal.tool, requirements):
            return None
        if not dry_run or dry_run.proposal_id != proposal.id:
            return Unconfirmed(proposal)
        if not (preview := dry_run.record(self._ledger)):
            return dry_run.refusal
        if preview != proposal.preview:
            if proposal.preview_changed:
                message = "What it would do changed twice while it waited for approval, so it did not run."
                return Outcome.error(Code.PREVIEW_CHANGED, message)
            why = Outcome.error(Code.PREVIEW_CHANGED, "What it would do has changed since it was approved.")
            closing.withdraw(self._ledger, [proposal], why)
        return None

    def _clear(
        self, proposal: Proposal, tool: ToolSpec, arguments: dict[str, Any], verdict: Verdict
    ) -> Cleared:
        ledger = self._ledger
        ledger.update(Proposal, proposal, "proposal.used", state=ProposalState.USED)
        ledger.update(
            Call,
            self._call,
            "call.approved",
            scope=tool.scope,
            rule=quorum.stored_requirements(proposal)[-1].rule,
            edited_fingerprint=proposal.fingerprint if proposal.edited_by else None,
            **starting(ledger, arguments),
        )
        budgets.hold(ledger.tx, proposal.lineage, verdict.charge, spent_at=ledger.now)
        return Cleared(self._call, tool, arguments)
