"""The calls that match a filter: as a stream or one page, and what to try if there are none."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa

from sayso.audit.reading import Found, Selection, past
from sayso.audit.records import Record, as_on_card, records_of, rows_by_id
from sayso.audit.search import dates
from sayso.audit.search.conditions import SOURCES, Route, Source, conditions, routes, routes_outside_range
from sayso.audit.search.filters import BadFilter, Filter, has_all
from sayso.base import cpu
from sayso.store.database import Database
from sayso.store.transaction import Transaction

SCAN_LIMIT = 50_000
"""How many calls one page reads, for words or a filter with no index, before it reports how far it got."""
SCAN_SECONDS = 10
"""The most processor time that one page may take, since one call's result may be megabytes long."""

_BATCH = 500
_LONGEST_STEP = 2000

Position = tuple[float, str]
"""A call's place in the order: when it was requested, and its id."""

_MOST_GUESSES = 4
_GUESS_SCAN_LIMIT = 5000
_BARE_WORD = re.compile(r"""(?<!\S)(?<!: )[^\s:"'“”‘’]+(?!\S)""")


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
    for searched, (_, record) in enumerate(_search(db, wanted, routes, _BATCH, None, descending=False), 1):
        cpu.check()
        if searched % _BATCH == 0:
            progress(searched)
        if record:
            yield record


def left_out(db: Database, wanted: Filter) -> int:
    """How many more calls would match with `time:any` than match by their time of request."""
    found = _search(db, replace(wanted, time="any"), routes_outside_range, _BATCH, None, descending=False)
    return sum(record is not None for _, record in found)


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
    search = _search(db, wanted, routes, _BATCH if wanted.words else size + 1, after, descending=newest_first)
    with suppress(cpu.Overrun), cpu.limit(SCAN_SECONDS):
        for searched, (position, record) in enumerate(search):
            if searched == scan_limit or (record and len(found) == size):
                break
            if record:
                found.append((position, record))
            after = position
            cpu.check()
        else:
            return Page(found, None)
    return Page(found, after)


def _search(
    db: Database,
    wanted: Filter,
    routes_to: Callable[[Transaction, Filter], list[list[Route]]],
    size: int,
    after: Position | None,
    *,
    descending: bool,
) -> Iterator[tuple[Position, Record | None]]:
    """Each call that the indexes lead to. One that does not match has no record, but counts as read."""
    with db.read() as tx:
        passes = {source: sa.and_(sa.true(), *conditions(tx, wanted, source)) for source in SOURCES}
        groups = routes_to(tx, wanted)[:: -1 if descending else 1]
    reached = (row for group in groups for row in _follow(db, group, passes, size, after, descending))
    while batch := list(islice(reached, size)):
        with db.read() as tx:
            rows = rows_by_id(tx, [id for _, id, passed in batch if passed])
        records, found = records_of(db, rows), {row.id for row in rows}
        for at, id, _ in batch:
            record = _as_shown(next(records), wanted.reader) if id in found else None
            yield (at, id), record if record and has_words(record, wanted) else None


def _follow(
    db: Database,
    group: list[Route],
    passes: dict[Source, sa.ColumnElement[bool]],
    size: int,
    after: Position | None,
    descending: bool,
) -> Iterator[Found]:
    """The position of each call on these routes, once and in order, and whether it meets the conditions."""
    direction = sa.desc if descending else sa.asc

    def next_on(route: Route) -> Selection:
        columns = route.source.c
        keys = _order(columns.requested_at if route.requested_at is None else route.requested_at, columns.id)
        beyond = past(keys, (after[0], len(after[1]), after[1]), descending) if after else ()
        passed = sa.case((passes[route.source], True), else_=False).label("passes")
        found = sa.select(columns.requested_at, columns.id, passed).where(*route.where, *beyond)
        return found.order_by(*map(direction, keys)).limit(size).subquery().select()

    while True:
        merged = sa.union(*map(next_on, group)).subquery()
        ordered = merged.select().order_by(*map(direction, _order(merged.c.requested_at, merged.c.id)))
        with db.read() as tx:
            rows = tx.execute(ordered.limit(size)).all()
        yield from rows
        if len(rows) < size:
            return
        after, size = (rows[-1].requested_at, rows[-1].id), min(size * 4, _LONGEST_STEP)


def _order(requested_at: sa.ColumnElement[float], id: sa.ColumnElement[str]) -> list[sa.ColumnElement[Any]]:
    """The ids of calls that began together differ in their last number, so `.9` is shorter than `.10`."""
    return [requested_at, sa.func.length(id), id]


def _as_shown(record: Record, reader: str | None) -> Record:
    """Without what someone who is no auditor may not read."""
    if not reader:
        return record
    decided = any(vote["user"] == reader for vote in record["decisions"])
    record = record | {"facts": as_on_card(record["facts"]) if decided else None}
    # Deciding a call opens that call. Its run's task may be private, and so may the place it came from.
    return record if record["requester"] == reader else record | {"task": None, "channel": None}


def has_words(record: Record, wanted: Filter) -> bool:
    if not wanted.words:
        return True
    values = [record["arguments"], record["executed_arguments"], record["task"]]
    for envelope in (record["result"], record["late_result"]):
        # The envelope's own keys are in every result, so they are no evidence.
        if isinstance(envelope, dict):
            values += [envelope.get("result"), envelope.get("text"), *envelope.get("error", {}).values()]
    return has_all(wanted.words, values)


def better_query(db: Database, text: str, parse: Callable[[str], Filter]) -> str | None:
    """A query that does find a call, made by reading a word of `text` as a filter.

    `parse` must apply the reader's own limits.
    """
    for guess in islice(_guesses(text, parse), _MOST_GUESSES):
        if page(db, parse(guess), 1, scan_limit=_GUESS_SCAN_LIMIT).found:
            return guess
    return None


def _guesses(text: str, parse: Callable[[str], Filter]) -> Iterator[str]:
    """First with a date as the range, and then also with one other word as a filter."""
    words = parse(text).words

    def rewritten(text: str, word: re.Match[str], name: str) -> Iterator[str]:
        guess = f"{text[: word.start()]}{name}:{text[word.start() :]}"
        with suppress(BadFilter):
            if word[0].casefold() in words and parse(guess):
                yield guess

    dated = (word for word in _BARE_WORD.finditer(text) if dates.is_date(word[0]))
    if guess := next((each for word in dated for each in rewritten(text, word, "since")), None):
        text = guess if parse(guess).time != "requested" or "time:" in guess.lower() else f"{guess} time:any"
        yield text
    for name in ("decision", "outcome", "user", "tool"):
        for word in _BARE_WORD.finditer(text):
            yield from rewritten(text, word, name)
