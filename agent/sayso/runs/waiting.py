"""Waiting: warm, with the script alive on its thread, or parked, with no thread and no lease."""

import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TypeVar

from sayso.base.outcomes import Outcome
from sayso.gate.toolbox import Offer
from sayso.ledger.lease import Lease, LeaseLost
from sayso.requests import Cleared, Frozen, Pending, Postponed, Wait
from sayso.runs.runtime import Runtime
from sayso.store.states import CallState, ProposalState
from sayso.store.tables import Call, Proposal

T = TypeVar("T")

LONGEST_WARM_WAIT = 5.0
"""A run that must wait for longer than this, as for a rate or a sleep, parks."""
LONGEST_BACKOFF = 30.0
TOOL_SERVER_PATIENCE = 600.0


class Park(Exception):
    """Give the thread back. Everything needed to carry on is in SQL."""

    def __init__(self, until: float | None = None) -> None:
        self.until = until


def checkpoint(runtime: Runtime, lease: Lease) -> None:
    if lease.lost:
        raise LeaseLost
    if runtime.threads.stopping.is_set():
        raise Park


def wait_warm(
    runtime: Runtime, lease: Lease, present: Callable[[], Outcome | Cleared | Pending]
) -> Outcome | Cleared:
    """Present the call each time the run is woken, until people have decided. May raise Park."""
    lease.bell.clear()
    if not isinstance(passed := present(), Pending):
        return passed
    deadline = time.monotonic() + runtime.config.limits.warm_wait
    with runtime.threads.warm_place(lease) as kept:
        # A freeze may last for hours, and a replay costs little.
        while kept and not isinstance(passed, Frozen) and not runtime.threads.crowded:
            if (left := deadline - time.monotonic()) <= 0:
                break
            checkpoint(runtime, lease)
            lease.bell.wait(min(left, runtime.tick))
            lease.bell.clear()
            if not isinstance(passed := present(), Pending):
                return passed
    raise Park


def wait_until(runtime: Runtime, lease: Lease, wait: Wait) -> None:
    """Raises Park if the wait is long, or other runs need the room."""
    pacer, warm = runtime.pacer(lease), min(LONGEST_WARM_WAIT, runtime.config.limits.warm_wait)
    try:
        pacer.stay(wait, min(warm, 1.0) if runtime.threads.crowded else warm)
    except Postponed:
        pacer.announce(wait)
        raise Park(wait.until) from None


def waiting_out(runtime: Runtime, lease: Lease, work: Callable[[], T]) -> T:
    """Do the work, and begin it again after each time that a call is postponed. May raise Park."""
    while True:
        try:
            return work()
        except Postponed as postponed:
            wait_until(runtime, lease, postponed.wait)
            checkpoint(runtime, lease)


def wait_for_tool_servers(runtime: Runtime, lease: Lease, offer: Offer) -> None:
    """After a deploy, an MCP server may be slower to return than a call that needs it, or its facts."""
    is_away = runtime.registry.is_waiting_for
    unread = (glob for fact in runtime.config.facts.values() if is_away(fact.read) for glob in fact.tools)
    if away := {*filter(is_away, offer.names), *unread}:
        with lease.db.read() as tx:
            pending = tx.where(Call, run_id=lease.run_id, state=CallState.PENDING)
            # A script that wakes from a sleep has not made its next call yet.
            approved = tx.where(Proposal, run_id=lease.run_id, state=ProposalState.APPROVED)
        needed = {call.tool for call in pending} | {proposal.tool for proposal in approved}
        if any(fnmatchcase(tool, glob) for tool in needed for glob in away):
            retry_later(lease, TOOL_SERVER_PATIENCE)


def retry_later(lease: Lease, patience: float, after: float | None = None) -> None:
    """Park until it is time to try a service again. Returns only once patience has run out."""
    with lease.ledger() as ledger:
        since = ledger.run.stalled_since or ledger.now
        left = since + patience - ledger.now
        giving_up = left <= (after or 0)
        ledger.run.stalled_since = None if giving_up else since
    if not giving_up:
        backoff = min(max(ledger.now - since, 0.5), LONGEST_BACKOFF, left)
        raise Park(ledger.now + max(backoff, after or 0))
