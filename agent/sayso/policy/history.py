"""What earlier calls mean for this one. The gate, `explain`, `test` and `replay` all reach `assess` here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from sayso.base.outcomes import Code
from sayso.policy.assess import REMEMBERED, Ask, History, Verdict, assess, runs_once
from sayso.policy.budgets import Charge
from sayso.policy.cases import Case
from sayso.policy.people import People
from sayso.store.states import ProposalState
from sayso.store.tables import Run, calls, proposals
from sayso.store.transaction import Transaction

_RUN, _FINGERPRINT = sa.bindparam("run_id", type_=sa.String), sa.bindparam("fingerprint", type_=sa.String)
_SAME_CALLS = sa.union_all(
    *(
        sa.select(calls.c.id, calls.c.outcome).where(column == _FINGERPRINT, calls.c.run_id == _RUN)
        for column in (calls.c.fingerprint, calls.c.edited_fingerprint)
    )
)
_SAME_PROPOSALS = sa.select(proposals.c.id).where(
    proposals.c.run_id == _RUN,
    proposals.c.state == sa.bindparam("state"),
    sa.or_(proposals.c.asked_fingerprint == _FINGERPRINT, proposals.c.fingerprint == _FINGERPRINT),
)


def judge(
    case: Case,
    people: People,
    history: History,
    *,
    spent: Callable[[Charge], float],
    ending: Callable[[str], Code | None] = lambda fingerprint: None,
    supposed: Counter[str] | None = None,
) -> Verdict:
    """Look up the parts of the past that depend on the case, and assess it.

    `ending` says how the run's earlier call with a fingerprint ended. `supposed` has, by account, what the
    earlier calls of a list would spend.
    """
    if history.asked or not _is_free_read(case):
        history = replace(history, repeat=next(filter(None, map(ending, case.call.fingerprints)), None))
    cases = case, *(history.asked.earlier if history.asked else ())
    totals = {charge.account: spent(charge) for each in cases for charge in each.charges}
    supposed = supposed or Counter()
    return assess(case, people, history, {name: total + supposed[name] for name, total in totals.items()})


def is_remembered(case: Case, verdict: Verdict) -> bool:
    """Whether a later call with the same fingerprint can be refused as a repeat of this one."""
    return isinstance(verdict, Ask) or bool(verdict.rule and runs_once(case, verdict.rule))


def ending_in(tx: Transaction, run: Run, fingerprint: str, *, except_for: str | None) -> Code | None:
    """How another of the run's calls with this fingerprint ended, if that forbids a repeat."""
    same = {"run_id": run.id, "fingerprint": fingerprint}
    for found in tx.fetch(_SAME_CALLS, same):
        if found["id"] != except_for and found["outcome"] in REMEMBERED:
            return Code(found["outcome"])
    # A listed call may have been turned down although its script never got that far.
    for state in (ProposalState.DECLINED, ProposalState.EXPIRED) if run.approvals else ():
        if tx.fetch(_SAME_PROPOSALS, same | {"state": state}):
            return Code(state)
    return None


def _is_free_read(case: Case) -> bool:
    rules = (match.rule for match in case.matches)
    return all(not rule.requirement and not runs_once(case, rule) for rule in rules)
