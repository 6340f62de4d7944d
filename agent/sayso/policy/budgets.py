"""What has been spent under each rule's budget, waiting calls included."""

from collections.abc import Iterable

import sqlalchemy as sa

from sayso.policy.cases import Case, Charge
from sayso.store.tables import Spend, spends
from sayso.store.transaction import Transaction

_RELEASE = sa.delete(spends).where(spends.c.holder == sa.bindparam("holder"))


def spent(tx: Transaction, cases: Iterable[Case], now: float, *, except_for: str = "") -> dict[str, float]:
    """By account, for the budgets that the cases could draw on. It stays true until the transaction ends."""
    totals = {}
    for charge in (match.charge for case in cases for match in case.matches if match.charge):
        tx.lock("budgets")
        total = sa.select(sa.func.sum(spends.c.amount)).where(
            spends.c.account == charge.account,
            sa.or_(spends.c.at.is_(None), spends.c.at >= now - charge.budget.window),
            spends.c.holder != except_for,
        )
        totals[charge.account] = float(tx.execute(total).scalar() or 0)
    return totals


def hold(tx: Transaction, holder: str, charge: Charge | None, *, spent_at: float | None = None) -> None:
    """Make `charge` all that this call takes from any budget."""
    release(tx, holder)
    if charge:
        tx.insert(Spend(holder=holder, account=charge.account, amount=charge.amount, at=spent_at))


def release(tx: Transaction, holder: str) -> None:
    tx.execute(_RELEASE, {"holder": holder})
