"""Freezing writes and thawing them. The gate looks for a freeze as each write is about to begin."""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase

import sqlalchemy as sa

from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import global_chain
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.policy import catalogue
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.notices import Kind
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Event, Freeze, Proposal, freezes, runs
from sayso.store.transaction import Transaction

EVERYTHING = "*"
LONGEST_GLOB = 100
LOCK = "freezes"
"""Each write takes this lock in shared mode as it begins. Freezing and thawing take it exclusively."""

_IN_ORDER = sa.select(freezes).order_by(freezes.c.frozen_at)
_IN_FORCE = _IN_ORDER.where(freezes.c.thawed_at.is_(None))
_SINCE = _IN_ORDER.where(freezes.c.thawed_at.is_(None) | (freezes.c.thawed_at > sa.bindparam("since")))


def in_force(tx: Transaction) -> list[Freeze]:
    """The oldest first."""
    return [Freeze(**row) for row in tx.fetch(_IN_FORCE, {})]


def covering(tx: Transaction, tool: str) -> Freeze | None:
    return next((each for each in in_force(tx) if fnmatchcase(tool, each.tools)), None)


def seconds_frozen(tx: Transaction, proposal: Proposal, since: float, until: float) -> float:
    """How long, in that span, a freeze covered the proposal's tool or a tool at which its run was frozen."""
    if not (found := tx.select(Freeze, _SINCE, {"since": since})):
        return 0
    stops = tx.where(Event, chain=proposal.run_id, kind=EventKind.RUN_HELD)
    tools = {proposal.tool, *(json.loads(event.data)["held"] for event in stops)}
    total, counted_to = 0.0, since
    for each in found:
        start, end = max(each.frozen_at, counted_to), min(each.thawed_at or until, until)
        if end > start and any(fnmatchcase(tool, each.tools) for tool in tools):
            total, counted_to = total + end - start, end
    return total


def count_frozen_runs(tx: Transaction) -> int:
    waiting = sa.select(sa.func.count()).where(runs.c.held.is_not(None), runs.c.ended_at.is_(None))
    return int(tx.execute(waiting).scalar_one())


def writes_matching(db: Database, glob: str) -> list[str]:
    """The names of the writing tools that the glob matches, among those that a worker last loaded."""
    with db.read() as tx:
        tools = catalogue.published(tx).values() if len(glob) <= LONGEST_GLOB and glob.isprintable() else ()
        return sorted(tool.name for tool in tools if tool.scope == "write" and fnmatchcase(tool.name, glob))


def freeze(db: Database, glob: str, actor: str, id: str | None = None) -> Refused | None:
    """Once this has returned, no matching write begins. Freezing twice changes nothing.

    An `id` is frozen only once, even after a thaw. Each person's freeze has its own row, so that it stays
    if someone else's is withdrawn.
    """
    if glob != EVERYTHING and not writes_matching(db, glob):
        return Refused(Cause.NOT_FOUND, "That matches no tool that writes, so nothing was frozen.")
    with db.write() as tx:
        tx.lock(LOCK)  # Waits for the writes that are beginning at this moment.
        alike = (each for each in in_force(tx) if (each.tools, each.actor) == (glob, actor))
        is_repeat = tx.exists(Freeze, id=id) if id else any(alike)
        if not is_repeat:
            with global_chain(db, tx) as chain:
                tx.insert(Freeze(id=id or new_id("freeze"), tools=glob, actor=actor, frozen_at=chain.now))
                chain.append(EventKind.WRITES_FROZEN, {"tools": glob}, actor=actor)
    return None


def thaw(db: Database, actor: str | None, only: Callable[[Freeze], bool] | None = None) -> list[Freeze]:
    """End every freeze, or only some, and return them."""
    with db.write() as tx:
        tx.lock(LOCK)  # Waits until each run that has just met the freeze is recorded as frozen.
        if ended := [each for each in in_force(tx) if not only or only(each)]:
            with global_chain(db, tx) as chain:
                for each in ended:
                    tx.update(Freeze, {"id": each.id}, {"thawed_at": chain.now})
                chain.append(EventKind.WRITES_THAWED, {"tools": [each.tools for each in ended]}, actor=actor)
    wake_thawed_runs(db)
    return ended


def wake_thawed_runs(db: Database) -> None:
    """Wake the runs whose tool is no longer frozen. The sweeper does too, in case a thaw was cut short."""
    with db.read() as tx:
        frozen = tx.execute(sa.select(runs.c.id, runs.c.held).where(runs.c.held.is_not(None))).all()
        free = {tool for tool in {run.held for run in frozen} if not covering(tx, tool)}
    for run in (run for run in frozen if run.held in free):
        with skipping_on_error(run.id), open_ledger(db, run.id) as ledger:
            set_frozen(ledger, None)
            ledger.wake()


def set_frozen(ledger: Ledger, tool: str | None) -> None:
    """Record which tool's freeze the run is waiting out, if any, and have Slack say so."""
    run = ledger.run
    if run.held == tool:
        return
    with ledger.changing(run, EventKind.RUN_HELD if tool else EventKind.RUN_RELEASED):
        run.held = tool
    ledger.notify(Kind.RUN, run.id)
    for approved in ledger.tx.where(Proposal, run_id=run.id, state=ProposalState.APPROVED):
        ledger.notify(Kind.CARD, approved.card_id)
