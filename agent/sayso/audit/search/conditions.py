"""A filter as SQL: the conditions that a call must meet, and the indexes that lead to such calls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import sqlalchemy as sa

from sayso.audit.known_outcomes import FOUND
from sayso.audit.records import NEVER_MADE
from sayso.audit.search.filters import Filter
from sayso.base.outcomes import Code
from sayso.store.tables import calls, runs, votes
from sayso.store.transaction import Transaction

Condition = sa.ColumnElement[bool]
Source = sa.FromClause
SOURCES: tuple[Source, ...] = (calls, NEVER_MADE)

_FEW_VOTES = 500

# Aliases, so that a query may also join these tables.
_votes = votes.alias("its_votes")
_runs = runs.alias("its_run")


def conditions(tx: Transaction, wanted: Filter, source: Source = calls) -> list[Condition]:
    """For a selection from the source: all of the filter but its words."""
    found = [*_visible(source, wanted), *_who_and_what(tx, source, wanted), *_in_range(source, wanted)]
    if wanted.runs:
        found.append(source.c.run_id.in_(wanted.runs))
    if wanted.outcomes:
        found.append(sa.or_(source.c.outcome.in_(wanted.outcomes), *_learnt_later(source, wanted)))
    if of_a_vote := _of_a_vote(wanted, _unindexed(_votes.c.voter), _unindexed(_votes.c.at)):
        found.append(_has_vote(source, *of_a_vote))
    if wanted.rules:
        found.append(_in_any_case(source.c.rule, wanted.rules))
    if wanted.scopes:
        found.append(source.c.scope.in_(wanted.scopes))
    if wanted.callers:
        found.append(_in_any_case(_of_its_run(source, _runs.c.caller), wanted.callers))
    if wanted.channels:
        found.append(_of_its_run(source, _runs.c.origin_channel).in_(wanted.channels))
        if wanted.reader:  # Where someone else asked is not theirs to find out.
            found.append(source.c.requester == wanted.reader)
    if not wanted.rehearsal:
        found.append(~source.c.rehearsal)
    return found


@dataclass(frozen=True)
class Route:
    """Calls that an index finds. They may not match, but the reader may see every one of them."""

    source: Source
    where: list[Condition]
    requested_at: sa.ColumnElement[float] | None = None
    """What to order them by, if not the source's own column."""


def routes(tx: Transaction, wanted: Filter) -> list[list[Route]]:
    """Routes that between them reach every matching call, grouped by time of request, the oldest first."""
    return _grouped(_routes(tx, source, wanted) for source in SOURCES)


def routes_outside_range(_: Transaction, wanted: Filter) -> list[list[Route]]:
    """Of those routes, the ones to calls that were not requested in the range."""
    return _grouped(_outside_range(source, wanted) for source in SOURCES)


def _grouped(by_source: Iterable[tuple[list[Route], ...]]) -> list[list[Route]]:
    return [group for parts in zip(*by_source, strict=True) if (group := [*chain(*parts)])]


def _routes(tx: Transaction, source: Source, wanted: Filter) -> tuple[list[Route], ...]:
    """Routes to the calls that were requested before the range, within it, and after it."""
    if wanted.runs:
        return [], [Route(source, [source.c.run_id.in_(wanted.runs), *_visible(source, wanted)])], []
    of_a_vote = _of_a_vote(wanted, _votes.c.voter, _votes.c.at)
    if of_a_vote and (few := _if_few_votes(tx, source, *of_a_vote)) is not None:
        return [], [Route(source, [few, *_visible(source, wanted)])], []
    in_range = between(source.c.requested_at, wanted)
    indexed = [*_who_and_what(tx, source, wanted), *in_range]
    if wanted.outcomes:
        indexed.append(source.c.outcome.in_(wanted.outcomes))
    if of_a_vote:
        indexed.append(source.c.lineage.is_not(None))
    within = [Route(source, [*indexed, source.c.requester == wanted.reader] if wanted.reader else indexed)]
    if wanted.reader:
        few = _if_few_votes(tx, source, _votes.c.voter == wanted.reader)
        within.append(
            Route(source, [*indexed, _decided_by(source, wanted.reader)] if few is None else [few, *in_range])
        )
    for learnt in _learnt_later(source, wanted):
        within.append(Route(source, [learnt, *in_range, *_visible(source, wanted)]))
    earlier, later = _outside_range(source, wanted)
    return earlier, within, later


def _learnt_later(source: Source, wanted: Filter) -> Iterator[Condition]:
    """The calls for which a wanted outcome came late, or was found by a person."""
    if not wanted.outcomes or source is NEVER_MADE:
        return
    yield source.c.late_outcome.in_(wanted.outcomes)
    if findings := [finding for finding, outcome in FOUND.items() if outcome in wanted.outcomes]:
        was_unknown = source.c.outcome == Code.OUTCOME_UNKNOWN
        yield was_unknown & source.c.resolution.in_(findings) & source.c.late_outcome.is_(None)


def _outside_range(source: Source, wanted: Filter) -> tuple[list[Route], list[Route]]:
    """Routes to calls that were decided or ran in the range: those requested before it, and those after.

    A call can be requested after its vote, because a card lists calls that are still to be made.
    """
    at = _unindexed(source.c.requested_at)
    voted_on = sa.select(_votes.c.lineage).where(*between(_votes.c.at, wanted))
    decided = [source.c.lineage.is_not(None), source.c.lineage.in_(voted_on), *_visible(source, wanted)]
    ran = [
        source.c.executed_at > source.c.requested_at,
        *between(source.c.executed_at, wanted),
        *_visible(source, wanted),
    ]
    earlier, later = [], []
    if wanted.since is not None and wanted.time in ("ran", "any") and source is calls:
        earlier.append(Route(source, [*ran, at < wanted.since], at))
    if wanted.since is not None and wanted.time in ("decided", "any"):
        earlier.append(Route(source, [*decided, at < wanted.since], at))
    if wanted.until is not None and wanted.time in ("decided", "any"):
        later.append(Route(source, [*decided, at >= wanted.until], at))
    return earlier, later


def _visible(source: Source, wanted: Filter) -> list[Condition]:
    if not wanted.reader:
        return []
    return [(_unindexed(source.c.requester) == wanted.reader) | _decided_by(source, wanted.reader)]


def _who_and_what(tx: Transaction, source: Source, wanted: Filter) -> Iterator[Condition]:
    if wanted.users:
        yield source.c.requester.in_(list(wanted.users))
    if wanted.tools:
        fits = [
            name
            for name in _tools(tx, source)
            if any(fnmatchcase(name.lower(), glob) for glob in wanted.tools)
        ]
        yield source.c.tool.in_(fits)


def _in_range(source: Source, wanted: Filter) -> list[Condition]:
    """With `time:decided` the range is one of the conditions on a vote."""
    if wanted.range == (None, None) or wanted.time == "decided":
        return []
    requested, ran = (between(at, wanted) for at in (source.c.requested_at, source.c.executed_at))
    if wanted.time == "any":
        decided = _has_vote(source, *between(_unindexed(_votes.c.at), wanted))
        return [sa.and_(*requested) | sa.and_(*ran) | decided]
    return ran if wanted.time == "ran" else requested


def between(at: sa.ColumnElement[float], wanted: Filter) -> list[Condition]:
    found = [] if wanted.since is None else [at >= wanted.since]
    return found if wanted.until is None else [*found, at < wanted.until]


def _of_a_vote(wanted: Filter, voter: sa.ColumnElement[str], at: sa.ColumnElement[float]) -> list[Condition]:
    """The filter's conditions on a vote. A single vote must meet them all."""
    found = between(at, wanted) if wanted.time == "decided" else []
    if wanted.approvers:
        found.append(voter.in_(list(wanted.approvers)))
    if wanted.decisions:
        found.append(_votes.c.decision.in_(wanted.decisions))
    return found


def _if_few_votes(tx: Transaction, source: Source, *of_a_vote: Condition) -> Condition | None:
    """Picks the calls of the matching votes. None if there are many: a scan then soon fills a page."""
    lineages = tx.execute(sa.select(_votes.c.lineage).where(*of_a_vote).limit(_FEW_VOTES)).scalars().all()
    return source.c.lineage.in_(lineages) if len(lineages) < _FEW_VOTES else None


def _decided_by(source: Source, user: str) -> Condition:
    return _has_vote(source, _unindexed(_votes.c.voter) == user)


def _has_vote(source: Source, *of_a_vote: Condition) -> Condition:
    # Not EXISTS, which PostgreSQL would turn into a join that starts from all of those votes.
    vote = sa.select(_votes.c.lineage).where(_votes.c.lineage == source.c.lineage, *of_a_vote)
    return source.c.lineage.is_not(None) & vote.correlate(source).limit(1).scalar_subquery().is_not(None)


def _of_its_run(source: Source, column: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
    return sa.select(column).where(_runs.c.id == source.c.run_id).correlate(source).scalar_subquery()


def _in_any_case(column: sa.ColumnElement[str], names: Iterable[str]) -> Condition:
    return sa.func.lower(column).in_([sa.func.lower(name) for name in names])


def _unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """The same value, for where a planner would take this column's index over a far more selective one."""
    return column + 0 if isinstance(column.type, sa.Float) else column.concat("")


def _tools(tx: Transaction, source: Source) -> list[str]:
    """Every tool's name in the source. In `calls`, each takes one step through the index."""
    if source is not calls:
        return list(tx.execute(sa.select(source.c.tool).distinct()).scalars())
    first = sa.select(sa.func.min(calls.c.tool).label("name"))
    names = first.cte(recursive=True)
    following = first.where(calls.c.tool > names.c.name).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.name.is_not(None)))
    return list(tx.execute(sa.select(names.c.name).where(names.c.name.is_not(None))).scalars())
