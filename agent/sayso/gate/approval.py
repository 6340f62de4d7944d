"""Step 4: what a pending call's proposal amounts to, under the rules and the tool as they are now."""

from dataclasses import dataclass
from typing import Any

from sayso.approvals import closing, proposals, quorum
from sayso.approvals.proposals import Candidate
from sayso.gate.previews import DryRun
from sayso.gate.recording import finish, starting
from sayso.gate.requests import Cleared, Pending, Request
from sayso.gate.screening import checked_arguments, no_such_tool, repeated
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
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


NextStep = Outcome | Cleared | Pending | Unasked | Unconfirmed


@dataclass(frozen=True)
class _Judged:
    """A call that still fits its tool, and that no rule denies."""

    tool: ToolSpec
    arguments: dict[str, Any]
    verdict: Verdict
    requirements: list[Requirement]


def check(ledger: Ledger, toolbox: Toolbox, request: Request, call: Call, dry_run: DryRun | None) -> NextStep:
    step = _Check(ledger, toolbox, call).next_step(request, dry_run)
    return finish(ledger, call, step) if isinstance(step, Outcome) else step


class _Check:
    def __init__(self, ledger: Ledger, toolbox: Toolbox, call: Call) -> None:
        self._ledger = ledger
        self._toolbox = toolbox
        self._call = call
        self._judge = Judge.of_run(ledger.tx, toolbox.policy, ledger.run)

    def next_step(self, request: Request, dry_run: DryRun | None) -> NextStep:
        proposal = proposals.latest(self._ledger, self._call.lineage)
        judged = closing.refusal_of(self._ledger, proposal) or self._judge_now(request, proposal)
        if isinstance(judged, Outcome):
            return judged
        if proposal and (step := self._use_if_approved(proposal, judged, dry_run)):
            return step
        if nobody := self._judge.why_no_approver(judged.requirements):
            return Outcome.error(Code.NO_APPROVER, nobody)
        if proposal and proposal.state != ProposalState.WITHDRAWN:
            return Pending()
        return self._unasked(judged, proposal)

    def _judge_now(self, request: Request, proposal: Proposal | None) -> _Judged | Outcome:
        ledger = self._ledger
        if not (tool := self._toolbox.spec(self._call.tool)):
            return no_such_tool(self._toolbox, self._call.tool)
        try:
            if proposal:
                arguments = validate(tool, ledger.value(proposal.arguments))
            else:
                arguments = checked_arguments(ledger, tool, request)
        except InvalidArguments as error:
            message = f"The tool has changed, and they no longer fit: {error}"
            return Outcome.error(Code.INVALID_ARGUMENTS, message)
        if proposal:
            verdict, requirements = quorum.judge_again(ledger, self._judge, tool, arguments, proposal)
        else:
            verdict = self._judge.verdict(tool, arguments, holder=self._call.lineage)
            requirements = [verdict.requirement or self._toolbox.policy.default_requirement]
        if verdict.refusal:
            return Outcome.error(Code.NOT_PERMITTED, verdict.refusal)
        return _Judged(tool, arguments, verdict, requirements)

    def _use_if_approved(
        self, proposal: Proposal, judged: _Judged, dry_run: DryRun | None
    ) -> NextStep | None:
        """None if people have yet to decide, or must decide again. Each check can change the proposal."""
        if proposal.state in UNUSED:
            self._withdraw_if_tool_changed(proposal, judged.tool)
        if proposal.state in (ProposalState.OPEN, ProposalState.APPROVED):
            quorum.recount(self._ledger, self._judge.people, proposal, judged.requirements)
        if proposal.state != ProposalState.APPROVED:
            return None
        if obstacle := self._confirm(proposal, judged.requirements, dry_run):
            return obstacle
        return self._clear(proposal, judged) if proposal.state == ProposalState.APPROVED else None

    def _unasked(self, judged: _Judged, withdrawn: Proposal | None) -> Unasked:
        tool, charge, call = judged.tool, judged.verdict.charge, self._call
        # A withdrawn proposal gave its share back, and the calls listed after it must not take that.
        budgets.hold(self._ledger.tx, call.lineage or call.id, charge)
        previewed = self._toolbox.previewer(tool.name, judged.requirements) is not None
        candidate = Candidate(
            tool, judged.arguments, judged.requirements, charge, previewed, call.id, withdrawn
        )
        return Unasked(candidate, judged.verdict.rehearse)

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

    def _clear(self, proposal: Proposal, judged: _Judged) -> Cleared:
        ledger, tool = self._ledger, judged.tool
        shown = ledger.value(proposal.arguments)
        ledger.update(Proposal, proposal, "proposal.used", state=ProposalState.USED)
        ledger.update(
            Call,
            self._call,
            "call.approved",
            scope=tool.scope,
            rule=quorum.stored_requirements(proposal)[-1].rule,
            edited_fingerprint=proposal.fingerprint if proposal.edited_by else None,
            **starting(ledger, shown),
        )
        budgets.hold(ledger.tx, proposal.lineage, judged.verdict.charge, spent_at=ledger.now)
        return Cleared(self._call, tool, shown)
