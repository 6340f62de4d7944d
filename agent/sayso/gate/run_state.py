"""Recording that a run waits: for people, or for a freeze to end."""

from sayso.ledger.ledger import Ledger
from sayso.store.notices import Kind
from sayso.store.states import EventKind, ProposalState, RunState
from sayso.store.tables import Proposal


def set_waiting(ledger: Ledger, waiting: bool) -> None:
    """Call this in the transaction that looked for a decision, so that no wake-up falls between the two."""
    run = ledger.run
    if waiting:
        run.wake_at = run.stalled_since = None
    if run.state != (state := RunState.WAITING if waiting else RunState.RUNNING):
        ledger.notify(Kind.PROGRESS if run.state == RunState.QUEUED else Kind.RUN, run.id)
        with ledger.changing(run, EventKind.RUN_WAITING if waiting else EventKind.RUN_RUNNING):
            run.state = state


def set_frozen(ledger: Ledger, tool: str | None) -> None:
    """Record which tool's freeze the run is waiting out, if any, and have Slack say so."""
    run = ledger.run
    if run.held == tool:
        return
    with ledger.changing(run, EventKind.RUN_HELD if tool else EventKind.RUN_RELEASED):
        run.held = tool
    ledger.notify(Kind.RUN, run.id)
    for approved in ledger.tx.where(Proposal, run_id=run.id, state=ProposalState.APPROVED):
        ledger.notify(Kind.CARD, approved.card_id)
