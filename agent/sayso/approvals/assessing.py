"""A transaction that assesses calls, with the rules' loops evaluated outside its lock."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from sayso.approvals.assessor import Assessor, Matched, Unmatched
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy.in_force import PolicyInForce
from sayso.store.database import Database
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal, Run

T = TypeVar("T")

_ASSESSED_AGAIN = (ProposalState.OPEN, ProposalState.APPROVED, ProposalState.REPLACED)


def assessing(db: Database, in_force: PolicyInForce, run: Lease | str, work: Callable[[Assessor], T]) -> T:
    """Do the work under the run's lock. A worker gives its lease, and anyone else the run's id.

    A rule that loops can take a second. If the work needs one, it is rolled back and done again once the
    rule has been evaluated. So it must change nothing outside the database until it has assessed.
    """
    if isinstance(run, Lease):
        run_id, lock = run.run_id, run.ledger
    else:
        run_id, lock = run, partial(open_ledger, db, run)
    matched: Matched = {}
    while True:
        try:
            with lock() as ledger:
                return work(Assessor(ledger, in_force, matched))
        except Unmatched as unmatched:
            if not matched:
                _match_proposals(db, in_force, run_id, matched)
            unmatched.match()


def _match_proposals(db: Database, in_force: PolicyInForce, run_id: str, matched: Matched) -> None:
    """All at once, or a card would cost a transaction for each of its calls."""
    with db.read() as tx:
        assessor = Assessor(Ledger(db, tx, tx.get(Run, run_id)), in_force, matched)
        for proposal in tx.where(Proposal, run_id=run_id):
            if proposal.state in _ASSESSED_AGAIN:
                try:
                    assessor.case_of(proposal)
                except Unmatched as unmatched:
                    unmatched.match()
