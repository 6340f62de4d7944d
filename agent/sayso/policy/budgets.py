"""What has been spent under each rule's budget, waiting calls included."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.store.tables import Spend, spends
from sayso.store.transaction import Transaction


@dataclass(frozen=True)
class Charge:
    account: str
    amount: float


def spent(tx: Transaction, account: str, since: float, *, except_for: str | None) -> float:
    """The total. It stays true until the transaction ends, since concurrent runs queue here."""
    tx.lock("budgets")
    total = sa.select(sa.func.sum(spends.c.amount)).where(
        spends.c.account == account,
        sa.or_(spends.c.at.is_(None), spends.c.at >= since),
        spends.c.holder != (except_for or ""),
    )
    return float(tx.execute(total).scalar() or 0)


def hold(tx: Transaction, holder: str, charge: Charge | None, *, spent_at: float | None = None) -> None:
    """Make `charge` all that this call takes from any budget."""
    release(tx, holder)
    if charge:
        tx.insert(Spend, holder=holder, account=charge.account, amount=charge.amount, at=spent_at)


def release(tx: Transaction, holder: str) -> None:
    tx.execute(_RELEASE, {"holder": holder})


_RELEASE = sa.delete(spends).where(spends.c.holder == sa.bindparam("holder"))
