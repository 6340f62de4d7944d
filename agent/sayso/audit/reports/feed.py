"""Every event in one order, from any point in it.

The order is the global chain's, with each seal preceded by the events of runs that it was the first to cover.
That chain grows only at its end, under one lock, and a seal names only what has been committed. So no commit,
however slow, puts an event behind a reader.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import sqlalchemy as sa

from sayso.audit.display import utc
from sayso.audit.integrity.links import Stored
from sayso.audit.integrity.verify import Seal, sealed_heads
from sayso.audit.reading import Selection, decoded
from sayso.audit.records import Record
from sayso.base.canonical import digest
from sayso.ledger.chain import GLOBAL
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import calls, events, people, proposals, runs, sealed_lengths, votes
from sayso.store.transaction import Transaction

PAGE_SIZE = 1000

_GLOBAL_EVENTS_PER_READ = 20
"""Kept small, because one seal can be 50 KB."""
_CURSOR = re.compile(r"([0-9]{1,15})-([0-9]{1,15})-([0-9]{1,15})-([0-9a-f]{16})")

_OF_CHAIN = sa.select(events).where(events.c.chain == sa.bindparam("chain")).order_by(events.c.seq)
_BETWEEN = _OF_CHAIN.where(events.c.seq > sa.bindparam("after"), events.c.seq <= sa.bindparam("last"))
_SEALED_BEFORE = sa.select(sa.func.max(sealed_lengths.c.length)).where(
    sealed_lengths.c.run_id == sa.bindparam("chain"), sealed_lengths.c.length < sa.bindparam("last")
)
# `fetch` takes only named parameters, so the limit is a literal. So is the offset that SQLite's dialect adds.
_NEWLY_SEALED = (
    _BETWEEN.where(events.c.seq > sa.func.coalesce(_SEALED_BEFORE.scalar_subquery(), sa.literal_column("0")))
    .limit(sa.literal_column(str(PAGE_SIZE)))
    .offset(sa.literal_column("0"))
)

# Not `in_(ids)` for each page: that holds the ids in a reference cycle, and the collector seldom runs.
_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_RUNS = sa.select(runs.c.id, runs.c.requester, runs.c.caller, runs.c.origin_channel).where(
    runs.c.id.in_(_IDS)
)
_NAMES = sa.select(people.c.id, people.c.name).where(people.c.id.in_(_IDS))
_CALLS = sa.select(calls.c.id, calls.c.tool, calls.c.rule).where(calls.c.id.in_(_IDS))
_PROPOSED = (proposals.c.call_id, proposals.c.tool, sa.cast(proposals.c.requirements, sa.Text))
_PROPOSALS = sa.select(proposals.c.id, *_PROPOSED).where(proposals.c.id.in_(_IDS))
_VOTES = sa.select(votes.c.id, *_PROPOSED).join_from(votes, proposals).where(votes.c.id.in_(_IDS))


class BadCursor(Exception):
    """The message names the cause and the fix."""


@dataclass(frozen=True)
class Cursor:
    """The place of one event. Other systems store these, so their form never changes."""

    global_seq: int
    """The number of the global event that sealed this event, or its own if it is global."""
    part: int
    """Which of that seal's runs it belongs to. The global event itself is the last part."""
    seq: int
    check: str
    """Ties the numbers to that global event's hash, and so to one history of one database."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _CURSOR.fullmatch(text.strip())):
            raise BadCursor(
                f"{text[:80]!r} is not a cursor. Give the `cursor` of the last event that you have, whole, "
                "or leave out --after to start from the first event."
            )
        return cls(int(parts[1]), int(parts[2]), int(parts[3]), parts[4])


def page(db: Database, after: Cursor | None, size: int = PAGE_SIZE) -> list[Record]:
    """The next events; fewer than `size` only at the end. Raises BadCursor."""
    with db.read() as tx:
        return _records(tx, list(islice(_in_order(tx, after), size)))


def all_after(db: Database, after: Cursor | None) -> Iterator[Record]:
    """Up to the present end. Raises BadCursor."""
    while True:
        found = page(db, after)
        yield from found
        if len(found) < PAGE_SIZE:
            return
        after = Cursor.parse(found[-1]["cursor"])


def _in_order(tx: Transaction, after: Cursor | None) -> Iterator[tuple[str, Stored]]:
    """Each event with its cursor."""
    if after:
        yield from _up_to(tx, _global_event_of(tx, after), after.part, after.seq)
    seq = after.global_seq if after else 0
    later = _OF_CHAIN.where(events.c.seq > sa.bindparam("after")).limit(_GLOBAL_EVENTS_PER_READ)
    while found := tx.execute(later, {"chain": GLOBAL, "after": seq}).all():
        for event in found:
            yield from _up_to(tx, event._asdict(), 0, 0)
        seq = found[-1].seq


def _up_to(tx: Transaction, end: Stored, from_part: int, after: int) -> Iterator[tuple[str, Stored]]:
    """The events of runs that this global event is the first to seal, and then the event itself."""
    heads = list(sealed_heads([end]))
    for part, (_, run_id, length, _) in islice(enumerate(heads), from_part, None):
        span = {"chain": run_id, "after": after, "last": length}
        while found := tx.fetch(_NEWLY_SEALED, span):
            yield from ((_cursor(end, part, event["seq"]), event) for event in found)
            if found[-1]["seq"] == length:
                break
            span["after"] = found[-1]["seq"]
        after = 0
    if after < end["seq"]:
        yield _cursor(end, len(heads), end["seq"]), end


def _cursor(end: Stored, part: int, seq: int) -> str:
    place = f"{end['seq']}-{part}-{seq}"
    return f"{place}-{digest(place + end['hash'])[:16]}"


def _global_event_of(tx: Transaction, cursor: Cursor) -> Stored:
    found = tx.fetch(_BETWEEN, {"chain": GLOBAL, "after": cursor.global_seq - 1, "last": cursor.global_seq})
    if found and _cursor(found[0], cursor.part, cursor.seq).endswith(cursor.check):
        return found[0]
    raise BadCursor(
        f"That cursor {'does not fit' if found else 'is past the end of'} this database's record. It was "
        "mistyped or comes from another database, or this one was restored from a back-up or altered. "
        "Check DATABASE_URL. After a restore, give a cursor from before the back-up, or leave out --after."
    )


def _records(tx: Transaction, found: Sequence[tuple[str, Stored]]) -> list[Record]:
    """Each event, with what a reader would otherwise have to find in earlier ones."""
    datas = [_data(event) for _, event in found]
    rows = [_row_of(event, data) for (_, event), data in zip(found, datas, strict=True)]
    call_of = _calls_of(tx, rows)
    run_of = _by_id(tx, _RUNS, {event["chain"] for _, event in found})
    everyone = {event["actor"] for _, event in found if event["actor"]} | {run[0] for run in run_of.values()}
    names = {id: name for id, (name,) in _by_id(tx, _NAMES, everyone).items()}
    records = []
    for (cursor, event), data, row in zip(found, datas, rows, strict=True):
        requester, caller, channel = run_of.get(event["chain"], (None, None, None))
        call_id, tool, rule = call_of.get(row, (None, data.get("tool"), None))
        records.append(
            {
                "cursor": cursor,
                "at": utc(event["at"]),
                "kind": event["kind"],
                "actor": event["actor"],
                "actor_name": names.get(event["actor"]),
                "run_id": None if event["chain"] == GLOBAL else event["chain"],
                "requester": requester,
                "requester_name": names.get(requester or ""),
                "caller": caller,
                "channel": channel or None,
                "call_id": call_id,
                "tool": tool,
                "rule": data.get("rule", rule),
                "outcome": data.get("outcome") or data.get("late_outcome") or data.get("refusal_code"),
                "subject": event["subject"],
                "data": data,
                "seq": event["seq"],
                "hash": event["hash"],
            }
        )
    return records


def _data(event: Stored) -> Record:
    if not isinstance(data := decoded(event["data"]), dict):
        return {"unreadable": event["data"]}
    if event["kind"] == EventKind.SEAL:
        # Its list of heads can be longer than a collector's longest line.
        return {"runs": len(data), "seal": str(Seal(event["seq"], event["hash"]))}
    return data


def _row_of(event: Stored, data: Record) -> tuple[str, str]:
    """The table and the id of the row that an event is about. Both are empty if there is none."""
    if "proposal" in data:
        return "proposals", str(data["proposal"])
    if "call" in data:
        return "calls", str(data["call"])
    table, _, id = (event["subject"] or "").partition(":")
    return table, id


def _calls_of(tx: Transaction, rows: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Sequence[Any]]:
    """By row, the id, the tool and the rule of the call that it is about."""

    def of(table: str, selection: Selection) -> Iterable[tuple[str, Sequence[Any]]]:
        return _by_id(tx, selection, {id for name, id in rows if name == table}).items()

    found: dict[tuple[str, str], Sequence[Any]] = {}
    for id, (tool, rule) in of("calls", _CALLS):
        found["calls", id] = id, tool, rule
    for table, selection in (("proposals", _PROPOSALS), ("votes", _VOTES)):
        for id, (call_id, tool, requirements) in of(table, selection):
            match decoded(requirements):
                case [*_, {"rule": rule}]:
                    found[table, id] = call_id, tool, rule
    return found


def _by_id(tx: Transaction, selection: Selection, ids: set[str]) -> dict[str, Sequence[Any]]:
    """The first column is the id."""
    rows = tx.execute(selection, {"ids": list(ids)}).all() if ids else ()
    return {id: rest for id, *rest in rows}
