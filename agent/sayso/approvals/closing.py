"""The ways in which a proposal ends without being used."""

import time
from collections.abc import Iterable

import sqlalchemy as sa

from sayso import notices
from sayso.approvals import proposals
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.outcomes import Code, Outcome
from sayso.policy import budgets
from sayso.store import tables
from sayso.store.database import Database
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Card, Proposal

UNDECIDED = (ProposalState.PREPARING, ProposalState.OPEN)
UNSETTLED = (*UNUSED, ProposalState.WITHDRAWN)
"""Its call may yet run."""
TURNED_DOWN = (
    ProposalState.DECLINED,
    ProposalState.EXPIRED,
    ProposalState.UNDELIVERABLE,
    ProposalState.CANCELLED,
    ProposalState.REFUSED,
)


def close(
    ledger: Ledger,
    proposal: Proposal,
    state: ProposalState,
    why: Outcome | None = None,
    actor: str | None = None,
) -> None:
    """`why` is what the call is told if it is made."""
    ledger.update(
        Proposal,
        proposal,
        f"proposal.{state}",
        actor=actor,
        state=state,
        refusal=ledger.put(why.message) if why else None,
        refusal_code=why.code if why else None,
        decided_at=ledger.now,
    )
    budgets.release(ledger.tx, proposal.lineage)
    proposals.announce(ledger, proposal.card_id)


def withdraw(ledger: Ledger, affected: Iterable[Proposal], why: Outcome) -> None:
    """Void the votes on these. Each is asked again if its call is still made."""
    for proposal in affected:
        if proposal.state in UNUSED:
            close(ledger, proposal, ProposalState.WITHDRAWN, why)


def lapse(ledger: Ledger, batch: str) -> None:
    """The batch is over, so what it listed and never called is not needed."""
    for proposal in proposals.foreseen(ledger, batch):
        if proposal.state in UNSETTLED:
            close(ledger, proposal, ProposalState.LAPSED)


def close_all(ledger: Ledger) -> None:
    why = Outcome.error(Code.CANCELLED, "The run ended first.")
    for proposal in ledger.tx.where(Proposal, run_id=ledger.run.id) if ledger.run.approvals else ():
        if proposal.state in UNSETTLED:
            close(ledger, proposal, ProposalState.CANCELLED, why)


def refusal_of(ledger: Ledger, proposal: Proposal | None) -> Outcome | None:
    """What a call is told if its proposal has been turned down for good."""
    if proposal and proposal.refusal_code and proposal.state in TURNED_DOWN:
        return Outcome.error(proposal.refusal_code, ledger.value(proposal.refusal))
    return None


def expire(ledger: Ledger) -> None:
    """Close the run's proposals whose time is up."""
    why = Outcome.error(Code.EXPIRED, "The request expired before it was approved, so it did not run.")
    for proposal in ledger.tx.where(Proposal, run_id=ledger.run.id, state=ProposalState.OPEN):
        if proposal.expires_at <= ledger.now:
            close(ledger, proposal, ProposalState.EXPIRED, why)
            ledger.wake()


def expire_due(db: Database) -> None:
    due = sa.select(tables.proposals.c.run_id).where(
        tables.proposals.c.state == ProposalState.OPEN, tables.proposals.c.expires_at <= time.time()
    )
    with db.read() as tx:
        run_ids = set(tx.execute(due.limit(500)).scalars())
    for run_id in run_ids:
        with open_ledger(db, run_id) as ledger:
            expire(ledger)


def remind_due(db: Database) -> None:
    with db.read() as tx:
        due = tx.select(
            Card, sa.select(tables.cards).where(tables.cards.c.remind_at <= time.time()).limit(500)
        )
    for found in due:
        with open_ledger(db, found.run_id) as ledger:
            if (card := ledger.tx.get(Card, found.id)).remind_at is None:
                continue
            ledger.update(Card, card, "card.reminder_due", remind_at=None)
            if ledger.tx.where(Proposal, card_id=card.id, state=ProposalState.OPEN):
                notices.post(ledger.tx, notices.Kind.REMINDER, card.id, card.run_id, notices.Priority.MESSAGE)


def mark_undeliverable(db: Database, card_id: str, cause: str) -> None:
    """Slack will never take this card. `cause` is a phrase such as "the bot is not in the channel"."""
    why = Outcome.error(
        Code.UNDELIVERABLE, f"The request for approval could not be posted: {cause}. The call did not run."
    )
    with db.read() as tx:
        run_id = tx.get(Card, card_id).run_id
    with open_ledger(db, run_id) as ledger:
        for proposal in ledger.tx.where(Proposal, card_id=card_id):
            if proposal.state in UNDECIDED:
                close(ledger, proposal, ProposalState.UNDELIVERABLE, why)
                ledger.wake()
