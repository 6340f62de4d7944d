"""Holding a write, and its run, for as long as its tool is frozen."""

from sayso.gate.requests import Pending
from sayso.ledger.ledger import Ledger
from sayso.notices import Kind
from sayso.policy import freezes
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Proposal
from sayso.tools.definition import ToolSpec


class Held(Pending):
    """It may run, but writes are frozen. A thaw wakes its run, and it is then assessed again."""


def is_frozen(ledger: Ledger, tool: ToolSpec) -> bool:
    """The answer stays true until the transaction ends."""
    if tool.scope != "write":
        return False
    ledger.tx.lock(freezes.LOCK, shared=True)
    return bool(freezes.holding(ledger.tx, tool.name))


def set_held(ledger: Ledger, tool: str | None) -> None:
    """Record which tool's freeze the run is waiting out, if any, and have Slack say so."""
    run = ledger.run
    if run.held == tool:
        return
    with ledger.changing(run, EventKind.RUN_HELD if tool else EventKind.RUN_RELEASED):
        run.held = tool
    ledger.notify(Kind.RUN, run.id)
    for approved in ledger.tx.where(Proposal, run_id=run.id, state=ProposalState.APPROVED):
        ledger.notify(Kind.CARD, approved.card_id)
