"""Evaluating the rules' loops before a click, an edit or a recount takes the lock.

An expression that loops can take a second. It remembers its result, so under the lock it is only looked up.
"""

import time
from typing import Any

from sayso.approvals.assessor import Assessor
from sayso.ledger.ledger import Ledger
from sayso.policy.in_force import PolicyInForce
from sayso.store.database import Database
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal, Run

_ASSESSED_AGAIN = (ProposalState.OPEN, ProposalState.APPROVED, ProposalState.REPLACED)


def warm(
    db: Database, in_force: PolicyInForce, run_id: str, edit: tuple[Proposal, dict[str, Any]] | None = None
) -> float:
    """For the run's proposals, and for the new arguments that an edit would give one. Returns their `now`."""
    at = time.time()
    with db.read() as tx:
        rules = in_force.read(tx).rules
        if not any(each and each.loops for rule in rules for each in (rule.condition, rule.amount, rule.by)):
            return at
        unlocked = Ledger(db, tx, tx.get(Run, run_id))
        assessor = Assessor(unlocked, in_force, at)
        for proposal in tx.where(Proposal, run_id=run_id):
            if proposal.state in _ASSESSED_AGAIN and (tool := assessor.tools.get(proposal.tool)):
                assessor.case(tool, unlocked.value(proposal.arguments), proposal.templated, proposal.facts)
                if edit and edit[0].id == proposal.id:
                    assessor.case(tool, edit[1], proposal.templated)
    return at
