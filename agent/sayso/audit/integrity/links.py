"""Checking that stored events follow from one another, and that SAYSO_AUDIT_KEY is their key."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from sayso.audit.display import utc
from sayso.ledger.chain import link
from sayso.store.database import Database
from sayso.store.tables import events

Stored = dict[str, Any]
"""A row as it was found, which may hold anything."""

_SAMPLE = 20


def fits(key: str | None, previous: str, event: Stored) -> bool:
    try:
        return bool(link(key, previous, event) == event["hash"])
    except (TypeError, ValueError):  # SQLite lets any column hold any type.
        return False


def first_break(key: str | None, events: Sequence[Stored], length: int = 0, head: str = "") -> str | None:
    """What is wrong with the first event that does not continue a chain of this length and head."""
    for index, event in enumerate(events):
        length += 1
        if event["seq"] != length or not fits(key, head, event):
            return _explain(key, events[index:], length, head)
        head = event["hash"]
    return None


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
            "run without one, unset it. If Sayso ran with it, someone has rewritten the record."
        )
    return (
        "SAYSO_AUDIT_KEY is not the key that the audit record was written with. "
        "Set it to the key that the bot and the workers use. If it is that key, the record was rewritten."
    )


def _sample(db: Database) -> Iterator[tuple[str, Stored]]:
    """Events from both ends of the table, each with the hash before it."""
    first = sa.select(events).order_by(events.c.chain, events.c.seq).limit(_SAMPLE)
    last = sa.select(events).order_by(events.c.chain.desc(), events.c.seq.desc()).limit(_SAMPLE)
    with db.read() as tx:
        found = {(row.chain, row.seq): row._asdict() for end in (first, last) for row in tx.execute(end)}
    for (chain, seq), event in found.items():
        if seq == 1:
            yield "", event
        elif before := found.get((chain, seq - 1)):
            yield before["hash"], event
