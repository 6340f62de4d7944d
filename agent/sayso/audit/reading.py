"""Reading a record of any size in short transactions and little memory."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.store.database import Database
from sayso.store.tables import Run, payloads, runs
from sayso.store.transaction import Transaction

INLINE = 8192
"""A payload of this many characters or more is read by itself, since one may be megabytes long."""
EARLIER_RUNS = 10
"""How many of a thread's earlier runs a model is told of, and a run's story links to."""

Found = sa.Row[*tuple[Any, ...]]
Selection = sa.Select[*tuple[Any, ...]]


def pages(
    db: Database, selection: Selection, keys: Sequence[sa.Column[Any]], *, size: int = 500
) -> Iterator[Sequence[Found]]:
    """The selection in the order of `keys`, which it must include and which must be unique together."""
    ordered = remaining = selection.order_by(*keys).limit(size)
    while True:
        with db.read() as tx:
            rows = tx.execute(remaining).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        last = [getattr(rows[-1], key.name) for key in keys]
        remaining = ordered.where(*past(keys, last, descending=False))


def past(
    keys: Sequence[sa.ColumnElement[Any]], values: Sequence[Any], descending: bool
) -> tuple[sa.ColumnElement[bool], ...]:
    """The conditions for the rows that follow the one with these values."""
    # The bound on the first key repeats the other, for the sake of indexes that hold only that key.
    if descending:
        return keys[0] <= values[0], sa.tuple_(*keys) < tuple(values)
    return keys[0] >= values[0], sa.tuple_(*keys) > tuple(values)


def start_of_payload() -> sa.ColumnElement[str]:
    """A payload's first INLINE characters, as a column. `whole` fetches the rest of a longer one."""
    return sa.func.substr(payloads.c.body, 1, INLINE)


def whole(db: Database, chain: str, digest: str | None, start: str | None) -> str | None:
    if start is None or len(start) < INLINE:
        return start
    with db.read() as tx:
        return tx.payload_text(chain, digest)


def decoded(text: str | None) -> Any:
    """A stored payload as a value. A damaged one is returned as text, and `verify` reports it."""
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text


def runs_before(tx: Transaction, run: Run, most: int, as_of: float) -> list[Run]:
    """Earlier runs in its thread, the latest first, without those that retention had erased by `as_of`."""
    if not run.thread_ts:
        return []
    before = sa.select(runs).where(
        runs.c.channel == run.channel,
        runs.c.thread_ts == run.thread_ts,
        runs.c.created_at < run.created_at,
        runs.c.erased_at.is_(None) | (runs.c.erased_at > as_of),
    )
    if not run.is_in_dm:  # Such a run is about to move to its requester's DM.
        before = before.where(runs.c.personal.is_(None))
    return tx.select(Run, before.order_by(runs.c.created_at.desc()).limit(most))
