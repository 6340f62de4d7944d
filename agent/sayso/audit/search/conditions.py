"""A filter as SQL: the conditions that a call must meet, and the indexes that lead to such calls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import sqlalchemy as sa

from sayso.audit.search.filters import Filter
from sayso.store.tables import calls, runs, votes
from sayso.store.transaction import Transaction

Condition = sa.ColumnElement[bool]

_FEW_VOTES = 500

# Aliases, so that a query may also join these tables.
_votes = votes.alias("its_votes")
_runs = runs.alias("its_run")


def conditions(tx: Transaction, wanted: Filter) -> list[Condition]:
    """For a selection from `calls`: all of the filter but its words."""
    found = [*_visible(wanted), *_who_and_what(tx, wanted), *_in_range(wanted)]
    if wanted.runs:
        found.append(calls.c.run_id.in_(wanted.runs))
    if wanted.outcomes:
        found.append(calls.c.outcome.in_(wanted.outcomes) | calls.c.late_outcome.in_(wanted.outcomes))
    if of_a_vote := _of_a_vote(wanted, _unindexed(_votes.c.voter), _unindexed(_votes.c.at)):
        found.append(_has_vote(*of_a_vote))
    if wanted.rules:
        found.append(_in_any_case(calls.c.rule, wanted.rules))
    if wanted.scopes:
        found.append(calls.c.scope.in_(wanted.scopes))
    if wanted.callers:
        found.append(_in_any_case(_of_its_run(_runs.c.caller), wanted.callers))
    if wanted.channels:
        found.append(_of_its_run(_runs.c.origin_channel).in_(wanted.channels))
        if wanted.reader:  # Where someone else asked is not theirs to find out.
            found.append(calls.c.requester == wanted.reader)
    if not wanted.rehearsal:
        found.append(~calls.c.rehearsal)
    return found


@dataclass(frozen=True)
class Route:
    """Calls that an index finds. They may not match, but the reader may see every one of them."""

    where: list[Condition]
    requested_at: sa.ColumnElement[float] = calls.c.requested_at
    """What to order them by."""


def routes(tx: Transaction, wanted: Filter) -> list[list[Route]]:
    """Routes that between them reach every matching call, grouped by time of request, the oldest first."""
    if wanted.runs:
        return [[Route([calls.c.run_id.in_(wanted.runs), *_visible(wanted)])]]
    of_a_vote = _of_a_vote(wanted, _votes.c.voter, _votes.c.at)
    if of_a_vote and (few := _if_few_votes(tx, *of_a_vote)) is not None:
        return [[Route([few, *_visible(wanted)])]]
    in_range = between(calls.c.requested_at, wanted)
    indexed = [*_who_and_what(tx, wanted), *in_range]
    if wanted.outcomes:
        indexed.append(calls.c.outcome.in_(wanted.outcomes))
    if of_a_vote:
        indexed.append(calls.c.lineage.is_not(None))
    within = [Route([*indexed, calls.c.requester == wanted.reader] if wanted.reader else indexed)]
    if wanted.reader:
        few = _if_few_votes(tx, _votes.c.voter == wanted.reader)
        within.append(Route([*indexed, _decided_by(wanted.reader)] if few is None else [few, *in_range]))
    if wanted.outcomes:
        within.append(Route([calls.c.late_outcome.in_(wanted.outcomes), *in_range, *_visible(wanted)]))
    earlier, later = routes_outside_range(wanted)
    return [group for group in (earlier, within, later) if group]


def routes_outside_range(wanted: Filter) -> tuple[list[Route], list[Route]]:
    """Routes to calls that were decided or ran in the range: those requested before it, and those after.

    A call can be requested after its vote, because a card lists calls that are still to be made.
    """
    at = _unindexed(calls.c.requested_at)
    voted_on = sa.select(_votes.c.lineage).where(*between(_votes.c.at, wanted))
    decided = [calls.c.lineage.is_not(None), calls.c.lineage.in_(voted_on), *_visible(wanted)]
    ran = [
        calls.c.executed_at > calls.c.requested_at,
        *between(calls.c.executed_at, wanted),
        *_visible(wanted),
    ]
    earlier, later = [], []
    if wanted.since is not None and wanted.time in ("ran", "any"):
        earlier.append(Route([*ran, at < wanted.since], at))
    if wanted.since is not None and wanted.time in ("decided", "any"):
        earlier.append(Route([*decided, at < wanted.since], at))
    if wanted.until is not None and wanted.time in ("decided", "any"):
        later.append(Route([*decided, at >= wanted.until], at))
    return earlier, later


def _visible(wanted: Filter) -> list[Condition]:
    if not wanted.reader:
        return []
    return [(_unindexed(calls.c.requester) == wanted.reader) | _decided_by(wanted.reader)]


def _who_and_what(tx: Transaction, wanted: Filter) -> Iterator[Condition]:
    if wanted.users:
        yield calls.c.requester.in_(list(wanted.users))
    if wanted.tools:
        fits = [name for name in _tools(tx) if any(fnmatchcase(name.lower(), glob) for glob in wanted.tools)]
        yield calls.c.tool.in_(fits)


def _in_range(wanted: Filter) -> list[Condition]:
    """With `time:decided` the range is one of the conditions on a vote."""
    if wanted.range == (None, None) or wanted.time == "decided":
        return []
    requested, ran = (between(at, wanted) for at in (calls.c.requested_at, calls.c.executed_at))
    if wanted.time == "any":
        decided = _has_vote(*between(_unindexed(_votes.c.at), wanted))
        return [sa.and_(*requested) | sa.and_(*ran) | decided]
    return ran if wanted.time == "ran" else requested


def between(at: sa.ColumnElement[float], wanted: Filter) -> list[Condition]:
    found = [] if wanted.since is None else [at >= wanted.since]
    return found if wanted.until is None else [*found, at < wanted.until]


def _of_a_vote(wanted: Filter, voter: sa.ColumnElement[str], at: sa.ColumnElement[float]) -> list[Condition]:
    """One and the same vote must meet them all."""
    found = between(at, wanted) if wanted.time == "decided" else []
    if wanted.approvers:
        found.append(voter.in_(list(wanted.approvers)))
    if wanted.decisions:
        found.append(_votes.c.decision.in_(wanted.decisions))
    return found


def _if_few_votes(tx: Transaction, *of_a_vote: Condition) -> Condition | None:
    """Few votes lead straight to their calls. With many, the newest calls soon fill a page."""
    lineages = tx.execute(sa.select(_votes.c.lineage).where(*of_a_vote).limit(_FEW_VOTES)).scalars().all()
    return calls.c.lineage.in_(lineages) if len(lineages) < _FEW_VOTES else None


def _decided_by(user: str) -> Condition:
    return _has_vote(_unindexed(_votes.c.voter) == user)


def _has_vote(*of_a_vote: Condition) -> Condition:
    # Not EXISTS, which PostgreSQL would turn into a join that starts from all of those votes.
    vote = sa.select(_votes.c.lineage).where(_votes.c.lineage == calls.c.lineage, *of_a_vote)
    return calls.c.lineage.is_not(None) & vote.correlate(calls).limit(1).scalar_subquery().is_not(None)


def _of_its_run(column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    return sa.select(column).where(_runs.c.id == calls.c.run_id).correlate(calls).scalar_subquery()


def _in_any_case(column: sa.ColumnElement[str], names: Iterable[str]) -> Condition:
    return sa.func.lower(column).in_([sa.func.lower(name) for name in names])


def _unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """The same value, for where a planner would take this column's index over a far more selective one."""
    return column + 0 if isinstance(column.type, sa.Float) else column.concat("")


def _tools(tx: Transaction) -> list[str]:
    """Every name that was ever called, found with one step through the index for each."""
    first = sa.select(sa.func.min(calls.c.tool).label("name"))
    names = first.cte(recursive=True)
    following = first.where(calls.c.tool > names.c.name).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.name.is_not(None)))
    return list(tx.execute(sa.select(names.c.name).where(names.c.name.is_not(None))).scalars())
