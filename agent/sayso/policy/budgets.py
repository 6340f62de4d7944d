"""What has been spent under each rule's budget, waiting calls included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import sqlalchemy as sa

from sayso.base.canonical import fingerprint
from sayso.config.policy_sections import Budget, Rule
from sayso.store.tables import Spend, spends
from sayso.store.transaction import Transaction

_RELEASE = sa.delete(spends).where(spends.c.holder == sa.bindparam("holder"))


@dataclass(frozen=True)
class Charge:
    """What a call would take from a budget."""

    rule: str
    account: str
    amount: float
    cap: float
    budget: Budget


def spent(tx: Transaction, charge: Charge, now: float, *, except_for: str = "") -> float:
    """What has been taken from the charge's account. That stays true until the transaction ends."""
    tx.lock("budgets")
    total = sa.select(sa.func.sum(spends.c.amount)).where(
        spends.c.account == charge.account,
        sa.or_(spends.c.at.is_(None), spends.c.at >= now - charge.budget.seconds),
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


def first_account(rule: Rule) -> str:
    """The name under which a new rule's spending is stored. This is part of the stored format."""
    return rule.name or _terms(rule)


def carry_over(earlier: Sequence[tuple[Rule, str]], rules: Sequence[Rule]) -> dict[int, str]:
    """By position in `rules`, the accounts that are not the rule's `first_account`.

    `earlier` has the rules of the last policy with their accounts. A rule that was renamed or edited keeps
    its account, so that what it has spent still counts.
    """
    unclaimed = {n: (rule, account) for n, (rule, account) in enumerate(earlier) if rule.budget}
    budgeted = {position: rule for position, rule in enumerate(rules) if rule.budget}
    accounts: dict[int, str] = {}
    for is_same in _SIGNS_OF_THE_SAME_RULE:
        for (position, rule), n in product(budgeted.items(), list(unclaimed)):
            if position not in accounts and n in unclaimed and is_same(unclaimed[n][0], rule):
                accounts[position] = unclaimed.pop(n)[1]
    inherited = set(accounts.values())
    for position in budgeted.keys() - accounts.keys():
        accounts[position] = first_account(rules[position])
        while accounts[position] in inherited:  # A new rule has taken a name that another has given up.
            accounts[position] += "+"
    return {n: account for n, account in accounts.items() if account != first_account(rules[n])}


def _terms(rule: Rule) -> str:
    """A fingerprint of which calls the rule matches and what it adds up."""
    what = rule.model_dump(include={"tools", "scope", "users", "when", "action"})
    what |= rule.model_dump(include={"channels"}, exclude_none=True)
    return fingerprint([what, _sum(rule)])[:16]


def _sum(rule: Rule) -> str | None:
    return (rule.budget and rule.budget.sum) or None


_SIGNS_OF_THE_SAME_RULE: tuple[Callable[[Rule, Rule], bool], ...] = (
    lambda old, new: old == new,
    lambda old, new: (_terms(old), old.budget) == (_terms(new), new.budget),
    lambda old, new: first_account(old) == first_account(new),
    lambda old, new: _terms(old) == _terms(new),
    lambda old, new: _sum(old) == _sum(new) and not set(old.tools).isdisjoint(new.tools),
)
"""The surest first."""
