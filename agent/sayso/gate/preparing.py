"""Opening the proposals that wait for a worker: for their dry runs, or for the facts of an edit."""

from sayso.approvals import editing, lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Move
from sayso.gate import previews
from sayso.gate.check import new_case
from sayso.gate.lookups import Lookups
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.notices import Kind
from sayso.outcomes import Outcome
from sayso.policy import budgets
from sayso.policy.assess import Refuse
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal


def prepare(lease: Lease, toolbox: Toolbox, unprepared: list[Proposal]) -> None:
    assessed = (_with_facts(lease, toolbox, proposal) for proposal in unprepared)
    dry_runs = {
        proposal.id: previews.compute(lease, toolbox, proposal)
        for proposal in assessed
        if proposal.state == ProposalState.PREPARING
    }
    with lease.ledger() as ledger:
        for id, dry_run in dry_runs.items():
            shown = dry_run.record(ledger)
            if (proposal := ledger.tx.get(Proposal, id)).state != ProposalState.PREPARING:
                continue
            if shown:
                lifecycle.move(ledger, proposal, Move.PREPARE, preview=shown)
            elif not editing.undo(Assessor(ledger, toolbox.in_force), proposal, dry_run.outcome):
                lifecycle.move(ledger, proposal, Move.REFUSE, dry_run.refusal.message, dry_run.refusal.code)


def _with_facts(lease: Lease, toolbox: Toolbox, proposal: Proposal) -> Proposal:
    """The bot cannot look anything up, so an edit that needs facts is assessed in full only here."""
    if not proposal.edited_by or proposal.facts or not (tool := toolbox.spec(proposal.tool)):
        return proposal
    with lease.db.read() as tx:
        arguments = tx.payload(lease.run_id, proposal.arguments)
    if not (case := new_case(lease, toolbox, tool, arguments, bool(proposal.templated))).lacks_facts:
        return proposal
    case = Lookups(lease, toolbox).complete(case)
    with lease.ledger() as ledger:
        if (proposal := ledger.tx.get(Proposal, proposal.id)).state != ProposalState.PREPARING:
            return proposal
        assessor = Assessor(ledger, toolbox.in_force)
        if isinstance(verdict := assessor.assess(case, proposal), Refuse):
            if not editing.undo(assessor, proposal, Outcome.error(verdict.code, verdict.reason)):
                lifecycle.move(ledger, proposal, Move.REFUSE, verdict.reason, verdict.code)
            return proposal
        if proposals.audience(verdict.requirements) != proposals.audience(proposals.requirements(proposal)):
            ledger.notify(Kind.REMINDER, proposal.card_id)
        lifecycle.amend(ledger, proposal, verdict.requirements, case.facts)
        budgets.hold(ledger.tx, proposal.lineage, verdict.charge)
        if not toolbox.previewer(tool.name, verdict.requirements):
            lifecycle.move(ledger, proposal, Move.PREPARE)
    return proposal
