"""Opening the proposals that wait for a worker: for their dry runs, or to check an edit in full."""

from dataclasses import replace
from functools import partial
from itertools import groupby

from sayso.approvals import editing, lifecycle, proposals
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code, Outcome
from sayso.gate import lanes
from sayso.gate.check import identify, new_case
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
from sayso.schemas.arguments import InvalidArguments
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
    """Fill `dry_runs`, by proposal id. After a tool has timed out, its other calls are not tried."""
    timed_out: set[str] = set()

    def compute(proposal: Proposal) -> None:
        if lease.lost:
            raise LeaseLost
        if proposal.tool in timed_out:
            why = "The tool did not answer in time for an earlier call, so it was not asked about this one."
            dry_runs[proposal.id] = DryRun(proposal.id, Outcome.error(Code.TOOL_TIMEOUT, why))
        elif (proposal := _check_edit(lease, toolbox, proposal)).state == ProposalState.PREPARING:
            dry_runs[proposal.id] = dry_run = previews.compute(lease, toolbox, proposal)
            if dry_run.outcome.code == Code.TOOL_TIMEOUT:
                timed_out.add(proposal.tool)

    for tool, neighbours in groupby(unprepared, lambda proposal: proposal.tool):
        lanes.for_each(neighbours, compute, toolbox.dry_run_concurrency(tool))


def _check_edit(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> Proposal:
    """The bot loads no tool, so only here is an edit checked by its tool and assessed with its facts."""
    if not proposal.edited_by or not (tool := toolbox.spec(proposal.tool)):
        return proposal
    with lease.db.read() as tx:
        arguments = tx.payload(lease.run_id, proposal.arguments)
        stored = Evidence.of(tx.payload(lease.run_id, proposal.facts))
    try:
        identify(toolbox, tool, arguments, bool(proposal.templated))
    except InvalidArguments as error:
        refusal = Refuse(Code.INVALID_ARGUMENTS, str(error))
        return assessing(lease.db, toolbox.in_force, lease, partial(_refuse_edit, proposal.id, refusal))
    case = new_case(lease, toolbox, Identity.of(proposal, tool, arguments))
    if stored.fetched_at:
        return proposal
    if case.lacks_evidence:
        case = Lookups(lease, toolbox).complete(case)
    elif toolbox.previewer(tool.name, proposals.requirements(proposal)):
        return proposal
    case.evidence = replace(case.evidence, origins=stored.origins)
    return assessing(lease.db, toolbox.in_force, lease, partial(_assess_edit, toolbox, proposal.id, case))


def _assess_edit(toolbox: Toolbox, proposal_id: str, case: Case, assessor: Assessor) -> Proposal:
    ledger = assessor.ledger
    if (proposal := ledger.tx.get(Proposal, proposal_id)).state != ProposalState.PREPARING:
        return proposal
    if isinstance(verdict := assessor.assess(case, proposal), Refuse):
        return _refuse_edit(proposal_id, verdict, assessor)
    if proposals.audience(verdict.requirements) != proposals.audience(proposals.requirements(proposal)):
        ledger.notify(Kind.REMINDER, proposal.card_id)
    lifecycle.amend(ledger, proposal, verdict.requirements, case.evidence)
    budgets.reserve(ledger.tx, proposal.lineage, verdict.charge)
    if not toolbox.previewer(case.tool.name, verdict.requirements):
        lifecycle.move(ledger, proposal, Move.PREPARE)
    return proposal


def _refuse_edit(proposal_id: str, refusal: Refuse, assessor: Assessor) -> Proposal:
    proposal = assessor.ledger.tx.get(Proposal, proposal_id)
    if proposal.state == ProposalState.PREPARING and not editing.undo(assessor, proposal, refusal.outcome):
        lifecycle.move(assessor.ledger, proposal, Move.REFUSE, refusal.reason, refusal.code)
    return proposal
