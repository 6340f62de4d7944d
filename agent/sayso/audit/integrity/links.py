"""Checking that stored events follow from one another, and that SAYSO_AUDIT_KEY is their key."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.audit.display import utc
from sayso.ledger.chain import GLOBAL, link
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import STANDALONE_EVENT, events

Stored = dict[str, Any]
"""A row as it was found, which may hold anything."""

_SAMPLE = 20


def fits(key: str | None, previous: str, event: Stored) -> bool:
    try:
        return bool(link(key, previous, event) == event["hash"])
    except (TypeError, ValueError):  # SQLite lets any column hold any type.
        return False


def first_break(
    key: str | None, events: Sequence[Stored], length: int = 0, head: str = "", *, unkeyed: int = 0
) -> str | None:
    """What is wrong with the first event that does not continue a chain of this length and head.

    The chain's first `unkeyed` events were written before the key was added.
    """
    for index, event in enumerate(events):
        length += 1
        its_key = key if length > unkeyed else None
        if event["seq"] != length or not fits(its_key, head, event):
            return _explain(its_key, events[index:], length, head)
        head = event["hash"]
    return None


def key_added_at(db: Database) -> int:
    """The number of the global event that added the key, or 0 if there is none."""
    added = sa.select(sa.func.min(events.c.seq)).where(
        STANDALONE_EVENT, events.c.chain == GLOBAL, events.c.kind == EventKind.AUDIT_KEY_ADDED
    )
    with db.read() as tx:
        return tx.execute(added).scalar() or 0


def named(event: Stored) -> str:
    at = f", {utc(event['at'])}" if isinstance(event["at"], float) and 0 < event["at"] < 1e11 else ""
    return f"event {event['seq']} ({event['kind']}{at})"


def _explain(key: str | None, rest: Sequence[Stored], seq: int, head: str) -> str:
    for event in rest:
        if fits(key, head, event | {"seq": seq}):
            return f"events were reordered: what was event {seq} is now {named(event)}"
    event = rest[0]
    if event["seq"] != seq:
        added = isinstance(event["seq"], int) and event["seq"] < seq
        return f"{named(event)} was added" if added else f"event {seq} was removed, before {named(event)}"
    if key and fits(None, head, event):
        return f"{named(event)} was hashed without the key: it was forged, or a process lacks SAYSO_AUDIT_KEY"
    return f"{named(event)} was changed"


def why_key_is_wrong(db: Database) -> str | None:
    """Tells a wrong or missing key from tampering: the key is wrong if it fits no event of a sample."""
    sample = list(_sample(db))
    if not sample or any(fits(db.audit_key, previous, event) for previous, event in sample):
        return None
    if not db.audit_key:
        return (
            "SAYSO_AUDIT_KEY is not set, and the audit record seems to have been written with a key. "
            "Set it to the key that the bot and the workers use."
        )
    if any(fits(None, previous, event) for previous, event in sample):
        return (
            "SAYSO_AUDIT_KEY is set, but the audit record was written without a key. If Sayso has always "
            "run without one, stop it and run `sayso audit add-key`. If Sayso ran with it, someone has "
            "rewritten the record."
        )
    return (
        "SAYSO_AUDIT_KEY is not the key that the audit record was written with. "
        "Set it to the key that the bot and the workers use. If it is that key, the record was rewritten."
    )


def _sample(db: Database) -> Iterator[tuple[str, Stored]]:
    """The event that added the key, or else some from both ends of the table. Each has the hash before it."""
    if added_at := key_added_at(db):
        pair = sa.select(events).where(events.c.chain == GLOBAL, events.c.seq.in_([added_at - 1, added_at]))
        with db.read() as tx:
            *before_it, added = tx.execute(pair.order_by(events.c.seq)).all()
        yield before_it[0].hash if before_it else "", added._asdict()
        return
    first = sa.select(events).order_by(events.c.chain, events.c.seq).limit(_SAMPLE)
    last = sa.select(events).order_by(events.c.chain.desc(), events.c.seq.desc()).limit(_SAMPLE)
    with db.read() as tx:
        found = {(row.chain, row.seq): row._asdict() for end in (first, last) for row in tx.execute(end)}
    for (chain, seq), event in found.items():
        if seq == 1:
            yield "", event
        elif before := found.get((chain, seq - 1)):
            yield before["hash"], event
