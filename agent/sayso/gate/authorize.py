"""Stage 3: decide whether a pending call may run, from its votes and today's policy and tool."""

from dataclasses import dataclass

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Candidate, Move
from sayso.base.outcomes import Code, Outcome
from sayso.gate import execute
from sayso.gate.check import Checked
from sayso.gate.evidence.previews import DryRun
from sayso.gate.execute import is_frozen
from sayso.gate.finish import finish
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
from sayso.plans import holds
from sayso.policy import budgets
from sayso.policy.assess import Allow, Ask, Refuse
from sayso.policy.cases import Case
from sayso.requests import Cleared, Frozen, Pending
from sayso.store.states import UNUSED, EventKind, ProposalState
from sayso.store.tables import Call, Proposal


@dataclass(frozen=True)
class Unasked:
    """Nobody has been asked yet, or they must be asked again."""

    candidate: Candidate
    rehearse: bool


@dataclass(frozen=True)
class Unconfirmed:
    """Approved, provided that its dry run still says the same."""

    proposal: Proposal


class Changed:
    """The proposal or the policy has changed since the call was checked, so check it again."""


Step = Outcome | Cleared | Pending | Unasked | Unconfirmed | Changed


def authorize(
    assessor: Assessor,
    toolbox: Toolbox,
    journal: Journal,
    call: Call,
    checked: Checked,
    dry_run: DryRun | None,
) -> Step:
    ledger, case = assessor.ledger, checked.case
    proposal = proposals.latest(ledger.tx, call.lineage)
    if turned_down := lifecycle.refusal_of(ledger, proposal):
        return finish(ledger, call, turned_down)
    if (proposal and proposal.id) != (checked.proposal and checked.proposal.id):
        return Changed()
    if isinstance(case, Refuse):
        assessor.note_policy(call, case)
        return _refuse(ledger, call, case)
    if holds.hold_if_off_plan(assessor, journal.plan, call):
        proposal = proposals.latest(ledger.tx, call.lineage)
    if proposal and proposal.state in UNUSED:
        _withdraw_if_not_as_shown(ledger, proposal, case)
    assessor.note_policy(call, verdict := assessor.assess(case, proposal, call))
    if isinstance(verdict, Refuse):
        return _refuse(ledger, call, verdict, case)
    if not proposal and isinstance(verdict, Allow):
        return execute.begin(ledger, call, case, verdict, EventKind.CALL_ALLOWED)
    previewed = toolbox.previewer(call.tool, verdict.requirements) is not None
    if not proposal or proposal.state == ProposalState.WITHDRAWN:
        if checked.stored_facts:
            return Changed()
        if not call.lineage:  # A rule had allowed it, and a freeze then stopped it.
            with ledger.changing(call, EventKind.CALL_ASKED):
                call.lineage, call.rule = call.id, verdict.rule.label
            ledger.run.approvals += 1
        # Withdrawing a proposal released its share of the budget. Reserve that before later calls take it.
        budgets.reserve(ledger.tx, call.lineage, verdict.charge)
        candidate = Candidate(case, verdict.requirements, verdict.charge, previewed, call.id, proposal)
        return Unasked(candidate, verdict.rule.rehearse)
    if proposal.state == ProposalState.PREPARING:
        return Pending()
    # If a changed dry run is why it needs more, people must see the new one.
    outgrown = isinstance(verdict, Ask) and proposal.state == ProposalState.APPROVED and case.evidence.preview
    if outgrown and proposal.preview and (obstacle := _confirm(ledger, call, proposal, dry_run)):
        return obstacle
    _recount(assessor, proposal, verdict, case)
    if isinstance(verdict, Ask):
        return Pending()
    if checked.stored_facts:
        return Changed()
    if is_frozen(ledger, case.tool):  # Before the approval is used up. `begin` then gets the same answer.
        return Frozen()
    if (previewed or proposal.preview) and (obstacle := _confirm(ledger, call, proposal, dry_run)):
        return obstacle
    lifecycle.move(ledger, proposal, Move.USE)
    return execute.begin(
        ledger, call, case, verdict, EventKind.CALL_APPROVED, dry_run.facts if dry_run else None
    )


def _refuse(ledger: Ledger, call: Call, refusal: Refuse, case: Case | None = None) -> Outcome:
    if case and case.evidence.stored:
        with ledger.changing(call, EventKind.CALL_ASSESSED):
            call.facts = lifecycle.put_facts(ledger, case.evidence)
    rule = refusal.rule.label if refusal.rule else None
    return finish(ledger, call, refusal.outcome, rule=rule)


def _withdraw_if_not_as_shown(ledger: Ledger, proposal: Proposal, case: Case) -> None:
    if proposal.tool_digest != case.tool.digest:
        alike = proposals.listed(ledger.tx, ledger.run.id, proposal.batch, tool_digest=proposal.tool_digest)
        why = "The tool's definition or target has changed since this was first asked."
        lifecycle.move_all(ledger, [proposal, *alike], Move.WITHDRAW, why, Code.INVALID_ARGUMENTS)
    elif proposal.fingerprint != case.call.as_shown:
        why = "The tool would have used defaults that were not shown. They are shown here."
        lifecycle.move(ledger, proposal, Move.WITHDRAW, why, Code.INVALID_ARGUMENTS)


def _recount(assessor: Assessor, proposal: Proposal, verdict: Allow | Ask, case: Case) -> None:
    """If this approval no longer suffices, recount the rest of its card too, so that one click will do."""
    reopens = proposal.state == ProposalState.APPROVED and isinstance(verdict, Ask)
    assessor.recount(proposal, verdict, case.evidence)
    if reopens:
        rest = assessor.ledger.tx.where(Proposal, card_id=proposal.card_id, state=ProposalState.APPROVED)
        for other in rest:
            assessor.recount(other)


def _confirm(ledger: Ledger, call: Call, proposal: Proposal, dry_run: DryRun | None) -> Step | None:
    """None if a fresh dry run says what was shown. If it has changed, people are asked again, once."""
    if not proposal.preview:
        why = "It now has a dry run, which was not shown."
        lifecycle.move(ledger, proposal, Move.WITHDRAW, why, Code.INVALID_ARGUMENTS)
        return Changed()
    if not dry_run or dry_run.proposal_id != proposal.id:
        return Unconfirmed(proposal)
    if dry_run.outcome.code != Code.OK:
        return finish(ledger, call, dry_run.refusal)
    if dry_run.says_the_same(ledger, proposal):
        return None
    if proposal.preview_changed:
        message = "What it would do changed twice while it waited for approval, so it did not run."
        return finish(ledger, call, Outcome.error(Code.PREVIEW_CHANGED, message))
    why = "What it would do has changed since it was approved."
    lifecycle.move(ledger, proposal, Move.WITHDRAW, why, Code.PREVIEW_CHANGED)
    return Changed()
