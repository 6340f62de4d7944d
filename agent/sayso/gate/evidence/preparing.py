"""Opening the proposals that wait for a worker: for their dry runs, or for the facts of an edit."""

from dataclasses import replace
from functools import partial
from itertools import groupby

from sayso.approvals import editing, lifecycle, proposals
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code, Outcome
from sayso.gate import lanes
from sayso.gate.check import new_case
from sayso.gate.evidence import previews
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.evidence.previews import DryRun
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease, LeaseLost
from sayso.policy import budgets
from sayso.policy.assess import Refuse
from sayso.policy.cases import Case, Identity
from sayso.policy.evidence import Evidence
from sayso.requests import Postponed
from sayso.store.notices import Kind
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal


def prepare(lease: Lease, toolbox: Toolbox, unprepared: list[Proposal]) -> None:
    """Raises Postponed if a dry run must wait for long. Those that were computed before it are kept."""
    dry_runs: dict[str, DryRun] = {}

    def show(assessor: Assessor) -> None:
        ledger = assessor.ledger
        for id, dry_run in dry_runs.items():
            shown = dry_run.stored(ledger)
            if (proposal := ledger.tx.get(Proposal, id)).state != ProposalState.PREPARING:
                continue
            if shown:
                lifecycle.move(ledger, proposal, Move.PREPARE, preview=shown)
            elif not editing.undo(assessor, proposal, dry_run.outcome):
                lifecycle.move(ledger, proposal, Move.REFUSE, dry_run.refusal.message, dry_run.refusal.code)

    try:
        _compute_all(lease, toolbox, unprepared, dry_runs)
    except Postponed:
        assessing(lease.db, toolbox.in_force, lease, show)
        raise
    assessing(lease.db, toolbox.in_force, lease, show)


def _compute_all(
    lease: Lease, toolbox: Toolbox, unprepared: list[Proposal], dry_runs: dict[str, DryRun]
) -> None:
    """Add them by proposal id. A tool that hangs costs a whole list one timeout, not one for each call."""
    timed_out: set[str] = set()

    def compute(proposal: Proposal) -> None:
        if lease.lost:
            raise LeaseLost
        if proposal.tool in timed_out:
            why = "The tool did not answer in time for an earlier call, so it was not asked about this one."
            dry_runs[proposal.id] = DryRun(proposal.id, Outcome.error(Code.TOOL_TIMEOUT, why))
        elif (proposal := _with_facts(lease, toolbox, proposal)).state == ProposalState.PREPARING:
            dry_runs[proposal.id] = dry_run = previews.compute(lease, toolbox, proposal)
            if dry_run.outcome.code == Code.TOOL_TIMEOUT:
                timed_out.add(proposal.tool)

    for tool, neighbours in groupby(unprepared, lambda proposal: proposal.tool):
        lanes.for_each(neighbours, compute, toolbox.dry_run_concurrency(tool))


def _with_facts(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> Proposal:
    """The bot cannot look anything up, so an edit that needs facts is assessed in full only here."""
    if not proposal.edited_by or not (tool := toolbox.spec(proposal.tool)):
        return proposal
    with lease.db.read() as tx:
        arguments = tx.payload(lease.run_id, proposal.arguments)
        stored = Evidence.of(tx.payload(lease.run_id, proposal.facts))
    case = new_case(lease, toolbox, Identity(tool, arguments, bool(proposal.templated), edited=True))
    if stored.fetched_at or not case.lacks_evidence:
        return proposal
    case = Lookups(lease, toolbox).complete(case)
    case.evidence = replace(case.evidence, origins=stored.origins)
    return assessing(lease.db, toolbox.in_force, lease, partial(_assess_edit, toolbox, proposal.id, case))


def _assess_edit(toolbox: Toolbox, proposal_id: str, case: Case, assessor: Assessor) -> Proposal:
    ledger = assessor.ledger
    if (proposal := ledger.tx.get(Proposal, proposal_id)).state != ProposalState.PREPARING:
        return proposal
    if isinstance(verdict := assessor.assess(case, proposal), Refuse):
        if not editing.undo(assessor, proposal, verdict.outcome):
            lifecycle.move(ledger, proposal, Move.REFUSE, verdict.reason, verdict.code)
        return proposal
    if proposals.audience(verdict.requirements) != proposals.audience(proposals.requirements(proposal)):
        ledger.notify(Kind.REMINDER, proposal.card_id)
    lifecycle.amend(ledger, proposal, verdict.requirements, case.evidence)
    budgets.reserve(ledger.tx, proposal.lineage, verdict.charge)
    if not toolbox.previewer(case.tool.name, verdict.requirements):
        lifecycle.move(ledger, proposal, Move.PREPARE)
    return proposal
