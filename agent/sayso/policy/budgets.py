"""What has been spent under each rule's budget, waiting calls included."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.config.policy_sections import Budget
from sayso.store.tables import Spend, spends
from sayso.store.transaction import Transaction

_RELEASE = sa.delete(spends).where(spends.c.holder == sa.bindparam("holder"))


@dataclass(frozen=True)
class Charge:
    """What a call would take from a budget."""

    rule: str
    account: str
    amount: float
    budget: Budget


def spent(tx: Transaction, charge: Charge, now: float, *, except_for: str = "") -> float:
    """What has been taken from the charge's account. That stays true until the transaction ends."""
    tx.lock("budgets")
    total = sa.select(sa.func.sum(spends.c.amount)).where(
        spends.c.account == charge.account,
        sa.or_(spends.c.at.is_(None), spends.c.at >= now - charge.budget.window),
        spends.c.holder != except_for,
    )
    return float(tx.execute(total).scalar() or 0)


def reserve(tx: Transaction, holder: str, charge: Charge | None, *, spent_at: float | None = None) -> None:
    """Replace whatever this call has reserved with `charge`."""
    release(tx, holder)
    if charge:
        tx.insert(Spend(holder=holder, account=charge.account, amount=charge.amount, at=spent_at))


def release(tx: Transaction, holder: str) -> None:
    tx.execute(_RELEASE, {"holder": holder})
