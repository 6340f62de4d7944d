"""Which writes are frozen, and for how long they have been."""

import json
from fnmatch import fnmatchcase

import sqlalchemy as sa

from sayso.store.states import EventKind
from sayso.store.tables import Event, Freeze, Proposal, freezes
from sayso.store.transaction import Transaction

LOCK = "freezes"
"""Shared by each write that begins, and held alone by whoever freezes or thaws."""

_IN_ORDER = sa.select(freezes).order_by(freezes.c.frozen_at)
_IN_FORCE = _IN_ORDER.where(freezes.c.thawed_at.is_(None))
_SINCE = _IN_ORDER.where(freezes.c.thawed_at.is_(None) | (freezes.c.thawed_at > sa.bindparam("since")))


def in_force(tx: Transaction) -> list[Freeze]:
    """The oldest first."""
    return tx.select(Freeze, _IN_FORCE)


def covering(tx: Transaction, tool: str) -> Freeze | None:
    return next((each for each in in_force(tx) if fnmatchcase(tool, each.tools)), None)


def seconds_frozen(tx: Transaction, proposal: Proposal, since: float, until: float) -> float:
    """How much of that time a freeze covered the proposal's tool, or one for which its run has been held."""
    if not (found := tx.select(Freeze, _SINCE, {"since": since})):
        return 0
    holds = tx.where(Event, chain=proposal.run_id, kind=EventKind.RUN_HELD)
    tools = {proposal.tool, *(json.loads(event.data)["held"] for event in holds)}
    total, counted_to = 0.0, since
    for each in found:
        start, end = max(each.frozen_at, counted_to), min(each.thawed_at or until, until)
        if end > start and any(fnmatchcase(tool, each.tools) for tool in tools):
            total, counted_to = total + end - start, end
    return total
