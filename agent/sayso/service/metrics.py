"""The figures behind the Prometheus metrics, read from SQL for the whole deployment.

Totals since the beginning would need a scan of every row. The figures of the last hour need only an index.
"""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.base.outcomes import Code
from sayso.on_call import freezes
from sayso.on_call.resolving import STILL_UNKNOWN
from sayso.store.database import Database
from sayso.store.states import UNFINISHED, ProposalState, RunState
from sayso.store.tables import calls, notices, proposals, runs
from sayso.store.transaction import Transaction

HOUR = 3600
_DECIDED = (ProposalState.APPROVED, ProposalState.USED, ProposalState.DECLINED, ProposalState.SENT_BACK)


@dataclass(frozen=True)
class Figures:
    unfinished_runs: dict[str, int]
    """By state."""
    approvals_waiting: int
    oldest_approval_seconds: float
    notices_waiting: int
    freezes: int
    frozen_runs: int
    unknown_outcomes: int
    """Those that nobody has closed."""
    calls: dict[str, int]
    """By outcome. This and the fields below count only the last hour."""
    ended_runs: dict[str, int]
    tokens: dict[str, int]
    decision_seconds: list[float]
    """From each card to its decision, the shortest first."""


def read_figures(db: Database) -> Figures:
    now = time.time()
    by_state = sa.select(runs.c.state, sa.func.count()).where(runs.c.state.in_(UNFINISHED))
    oldest = sa.select(sa.func.count(), sa.func.min(proposals.c.created_at))
    with db.read() as tx:
        unfinished = _counts(tx, by_state.group_by(runs.c.state))
        waiting, since = tx.execute(oldest.where(proposals.c.state == ProposalState.OPEN)).one()
        ended, tokens = _ended_runs(tx, now - HOUR)
        return Figures(
            unfinished_runs=dict.fromkeys(map(str, UNFINISHED), 0) | unfinished,
            approvals_waiting=waiting,
            oldest_approval_seconds=now - (since or now),
            notices_waiting=tx.execute(sa.select(sa.func.count()).select_from(notices)).scalar_one(),
            freezes=len(freezes.in_force(tx)),
            frozen_runs=freezes.count_frozen_runs(tx),
            unknown_outcomes=tx.execute(sa.select(sa.func.count()).where(STILL_UNKNOWN)).scalar_one(),
            calls=_calls(tx, now - HOUR),
            ended_runs=ended,
            tokens=tokens,
            decision_seconds=_decision_seconds(tx, now - HOUR),
        )


def _calls(tx: Transaction, since: float) -> dict[str, int]:
    # Grouped by the bare column, SQLite would walk the whole of the index on outcomes.
    outcome = calls.c.outcome.concat(sa.literal_column("''"))
    recent = sa.select(outcome, sa.func.count()).where(calls.c.requested_at >= since, ~calls.c.rehearsal)
    return dict.fromkeys(map(str, Code), 0) | _counts(tx, recent.group_by(outcome))


def _ended_runs(tx: Transaction, since: float) -> tuple[dict[str, int], dict[str, int]]:
    """Their number by state, and their tokens by kind."""
    states = {str(state): 0 for state in RunState if state not in UNFINISHED}
    tokens = dict.fromkeys(("input", "output", "cached"), 0)
    ended = sa.select(runs.c.state, *(runs.c[f"{kind}_tokens"] for kind in tokens))
    # The index on the time of ending leaves out the runs that retention has erased.
    for state, *spent in tx.execute(ended.where(runs.c.ended_at >= since, runs.c.erased_at.is_(None))):
        states[state] += 1
        for kind, amount in zip(tokens, spent, strict=True):
            tokens[kind] += amount
    return states, tokens


def _decision_seconds(tx: Transaction, since: float) -> list[float]:
    # A decision comes before the expiry, which is what the index is on.
    decided = sa.select(proposals.c.decided_at - proposals.c.created_at).where(
        proposals.c.state.in_(_DECIDED), proposals.c.expires_at >= since, proposals.c.decided_at >= since
    )
    return sorted(tx.execute(decided).scalars())


def _counts(tx: Transaction, statement: sa.Executable) -> dict[str, int]:
    return {row[0]: row[1] for row in tx.execute(statement)}
