"""After the rules change, waiting cards are judged again, so that the new approvers hear of them."""

import sqlalchemy as sa

from sayso.approvals import quorum
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy import catalogue
from sayso.policy.judge import Judge
from sayso.policy.rules import Policy
from sayso.store import snapshots
from sayso.store.database import Database
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal, proposals
from sayso.tools.definition import ToolSpec

_KIND = "reconsidered"


def reconsider_waiting(db: Database, policy: Policy, configuration: str) -> None:
    """Once for each configuration's digest. It only saves time: the gate judges every call again anyway."""
    waiting = sa.select(proposals.c.run_id).where(proposals.c.state == ProposalState.OPEN).distinct()
    with db.read() as tx:
        if snapshots.latest(tx, _KIND) == {"for": configuration}:
            return
        run_ids, tools = tx.execute(waiting).scalars().all(), catalogue.published(tx)
    for run_id in run_ids:
        with open_ledger(db, run_id) as ledger:
            _reconsider(ledger, Judge.of_run(ledger.tx, policy, ledger.run), tools)
    with db.write() as tx:
        snapshots.set_latest(tx, _KIND, {"for": configuration})


def _reconsider(ledger: Ledger, judge: Judge, tools: dict[str, ToolSpec]) -> None:
    for proposal in ledger.tx.where(Proposal, run_id=ledger.run.id, state=ProposalState.OPEN):
        if tool := tools.get(proposal.tool):
            verdict, requirements = quorum.judge_again(
                ledger, judge, tool, ledger.value(proposal.arguments), proposal
            )
            quorum.recount(ledger, judge.people, proposal, requirements)
            if verdict.refusal or judge.why_no_approver(requirements) or proposal.state != ProposalState.OPEN:
                ledger.wake()
