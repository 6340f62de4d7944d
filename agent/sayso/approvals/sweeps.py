"""What happens to waiting cards when nobody clicks: time passes, the policy changes, or Slack refuses."""

import time

import sqlalchemy as sa

from sayso.approvals import lifecycle
from sayso.approvals.assessor import Assessor, assessing
from sayso.config.values import USER_GROUP_ID
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.store import snapshots
from sayso.store.database import Database
from sayso.store.notices import Kind
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Card, Proposal, cards, proposals

_WAITING_RUNS = sa.select(proposals.c.run_id).where(proposals.c.state == ProposalState.OPEN).distinct()


def expire(ledger: Ledger) -> None:
    for proposal in _open(ledger):
        lifecycle.expire_if_due(ledger, proposal)


def expire_due(db: Database) -> None:
    with db.read() as tx:
        due = tx.execute(_WAITING_RUNS.where(proposals.c.expires_at <= time.time())).scalars().all()
    for run_id in due:
        with skipping_on_error(run_id), open_ledger(db, run_id) as ledger:
            expire(ledger)


def escalate_due(db: Database, in_force: PolicyInForce) -> None:
    with db.read() as tx:
        due = tx.execute(_WAITING_RUNS.where(proposals.c.escalate_at <= time.time())).scalars().all()
    for run_id in due:
        with skipping_on_error(run_id):
            recount_run(db, in_force, run_id)


def remind_due(db: Database) -> None:
    with db.read() as tx:
        due = tx.select(Card, sa.select(cards).where(cards.c.remind_at <= time.time()).limit(500))
    for found in due:
        with skipping_on_error(found.run_id), open_ledger(db, found.run_id) as ledger:
            if (card := ledger.tx.get(Card, found.id)).remind_at is None:
                continue
            with ledger.changing(card, EventKind.CARD_REMINDER_DUE):
                card.remind_at = None
            if ledger.tx.exists(Proposal, card_id=card.id, state=ProposalState.OPEN):
                ledger.notify(Kind.REMINDER, card.id)


def recount_run(db: Database, in_force: PolicyInForce, run_id: str) -> None:
    def recount(assessor: Assessor) -> None:
        expire(assessor.ledger)
        if not assessor.policy.fault:
            for proposal in _open(assessor.ledger):
                assessor.recount(proposal)

    assessing(db, in_force, run_id, recount)


def recount_waiting(db: Database, in_force: PolicyInForce) -> None:
    """Assess waiting cards again after a change of policy, so that new approvers hear of them."""
    with db.read() as tx:
        done, policy = {"for": in_force.digest(tx)}, in_force.read(tx)
        if policy.fault or snapshots.latest(tx, "recounted") == done:
            return
        # Until the bot has read a newly named group, its members would seem to have lost their access.
        if People.stored(tx, policy.config).unread_groups(policy.config.named_ids(USER_GROUP_ID)):
            return
        run_ids = tx.execute(_WAITING_RUNS).scalars().all()
    for run_id in run_ids:
        with skipping_on_error(run_id):
            recount_run(db, in_force, run_id)
    with db.write() as tx:
        snapshots.set_latest(tx, "recounted", done)


def _open(ledger: Ledger) -> list[Proposal]:
    return ledger.tx.where(Proposal, run_id=ledger.run.id, state=ProposalState.OPEN)
