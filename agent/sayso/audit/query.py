"""The calls that match a filter: all of them as a stream, or one page."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

import sqlalchemy as sa

from sayso import cpu
from sayso.audit.filters import Filter
from sayso.audit.reading import pages
from sayso.audit.records import CALLS, Record, records_of
from sayso.audit.words import has_all
from sayso.store.database import Database
from sayso.store.tables import calls, votes
from sayso.store.transaction import Transaction

SCAN_LIMIT = 50_000
"""How many calls one page searches for words before it reports how far it got."""
SCAN_SECONDS = 10
"""And how much processor time it takes at most, since one call's result may be megabytes long."""

_BATCH = 500
_FEW_VOTES = 500

Position = tuple[float, str]
"""A call's place in the order: when it was requested, and its id."""


@dataclass(frozen=True)
class Page:
    found: list[tuple[Position, Record]]
    """In the order of the search."""
    more: Position | None
    """Where to carry on from, unless the search reached the end."""


def matching(
    db: Database, wanted: Filter, progress: Callable[[int], object] = lambda searched: None
) -> Iterator[Record]:
    """Oldest first. Inside a `cpu.limit`, it may raise Overrun."""
    for searched, (_, record) in enumerate(_candidates(db, wanted, _BATCH, None, descending=False), 1):
        cpu.check()
        if searched % _BATCH == 0:
            progress(searched)
        if _has_words(record, wanted):
            yield record


def page(
    db: Database,
    wanted: Filter,
    size: int,
    *,
    after: Position | None = None,
    newest_first: bool = True,
    scan_limit: int = SCAN_LIMIT,
) -> Page:
    found: list[tuple[Position, Record]] = []
    candidates = _candidates(db, wanted, _BATCH if wanted.words else size + 1, after, descending=newest_first)
    with suppress(cpu.Overrun), cpu.limit(SCAN_SECONDS):
        for searched, (position, record) in enumerate(candidates):
            matches = _has_words(record, wanted)
            if searched == scan_limit or (matches and len(found) == size):
                break
            if matches:
                found.append((position, record))
            after = position
            cpu.check()
        else:
            return Page(found, None)
    return Page(found, after)


def _candidates(
    db: Database, wanted: Filter, size: int, after: Position | None, *, descending: bool
) -> Iterator[tuple[Position, Record]]:
    with db.read() as tx:
        selection = CALLS.where(*_conditions(tx, wanted))
    keys = (calls.c.requested_at, calls.c.id)
    for rows in pages(db, selection, keys, size=size, after=after, descending=descending):
        yield from zip(((row.requested_at, row.id) for row in rows), records_of(db, rows), strict=True)


def _has_words(record: Record, wanted: Filter) -> bool:
    if not wanted.words:
        return True
    values = [record["arguments"], record["executed_arguments"], record["task"]]
    for envelope in (record["result"], record["late_result"]):
        # The envelope's own keys are in every result, so they are no evidence.
        if isinstance(envelope, dict):
            values += [envelope.get("result"), envelope.get("text"), *envelope.get("error", {}).values()]
    return has_all(wanted.words, values)


def _conditions(tx: Transaction, wanted: Filter) -> Iterator[sa.ColumnElement[bool]]:
    narrowed = bool(wanted.runs)
    if wanted.runs:
        yield calls.c.run_id.in_(wanted.runs)
    if wanted.approvers or wanted.decisions:
        # Few votes lead straight to their calls. With many, the newest calls soon fill a page.
        lineages = tx.execute(_votes(wanted, votes.c.voter).limit(_FEW_VOTES)).scalars().all()
        if len(lineages) < _FEW_VOTES:
            narrowed = True
            yield calls.c.lineage.in_(lineages)
        else:
            # Not EXISTS, which PostgreSQL would turn into a join that starts from all of those votes.
            on_this_call = _votes(wanted, _unindexed(votes.c.voter)).where(votes.c.lineage == calls.c.lineage)
            yield calls.c.lineage.is_not(None)
            yield on_this_call.limit(1).scalar_subquery().is_not(None)

    def among(column: sa.Column[str], values: list[str]) -> sa.ColumnElement[bool]:
        return (_unindexed(column) if narrowed else column).in_(values)

    if wanted.owner:
        yield among(calls.c.requester, [wanted.owner])
    if wanted.users:
        yield among(calls.c.requester, list(wanted.users))
    if wanted.tools:
        fits = [name for name in _tools(tx) if any(fnmatchcase(name.lower(), glob) for glob in wanted.tools)]
        yield among(calls.c.tool, fits)
    if wanted.outcomes:
        yield among(calls.c.outcome, wanted.outcomes)
    if wanted.since is not None:
        yield calls.c.requested_at >= wanted.since
    if wanted.until is not None:
        yield calls.c.requested_at < wanted.until
    if not wanted.rehearsal:
        yield ~calls.c.rehearsal


def _votes(wanted: Filter, voter: sa.ColumnElement[str]) -> sa.Select[str]:
    found = sa.select(votes.c.lineage)
    found = found.where(voter.in_(wanted.approvers)) if wanted.approvers else found
    return found.where(votes.c.decision.in_(wanted.decisions)) if wanted.decisions else found


def _unindexed(column: sa.Column[str]) -> sa.ColumnElement[str]:
    """SQLite keeps no statistics here, and would take this column's index over a far more selective one."""
    return column.concat("")


def _tools(tx: Transaction) -> list[str]:
    """Every name that was ever called, found with one step through the index for each."""
    first = sa.select(sa.func.min(calls.c.tool).label("name"))
    names = first.cte(recursive=True)
    following = first.where(calls.c.tool > names.c.name).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.name.is_not(None)))
    return list(tx.execute(sa.select(names.c.name).where(names.c.name.is_not(None))).scalars())
