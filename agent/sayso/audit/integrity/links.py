"""Checking that stored events follow from one another."""

from collections.abc import Sequence
from typing import Any

from sayso.audit.display import utc
from sayso.ledger.chain import link

Stored = dict[str, Any]
"""A row as it was found, which may hold anything."""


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
