"""Freezing writes and thawing them. The gate holds each frozen write as it is about to begin."""

from fnmatch import fnmatchcase

import sqlalchemy as sa

from sayso.base.refusals import Cause, Refused
from sayso.gate.run_state import set_frozen
from sayso.ledger.chain import global_chain
from sayso.ledger.ledger import open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.policy import catalogue, freezes
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import EventKind
from sayso.store.tables import Freeze, runs

EVERYTHING = "*"
LONGEST_GLOB = 100


def writes_matching(db: Database, glob: str) -> list[str]:
    """Among the tools as a worker last saw them."""
    with db.read() as tx:
        tools = catalogue.published(tx).values() if len(glob) <= LONGEST_GLOB and glob.isprintable() else ()
        return sorted(tool.name for tool in tools if tool.scope == "write" and fnmatchcase(tool.name, glob))


def freeze(db: Database, glob: str, actor: str) -> Refused | None:
    """Once this has returned, no matching write begins. Freezing twice changes nothing."""
    if glob != EVERYTHING and not writes_matching(db, glob):
        return Refused(Cause.NOT_FOUND, "That matches no tool that writes, so nothing was frozen.")
    with db.write() as tx:
        tx.lock(freezes.LOCK)  # Waits for the writes that are beginning at this moment.
        if all(each.tools != glob for each in freezes.in_force(tx)):
            with global_chain(db, tx) as chain:
                tx.insert(Freeze(id=new_id("freeze"), tools=glob, actor=actor, frozen_at=chain.now))
                chain.append(EventKind.WRITES_FROZEN, {"tools": glob}, actor=actor)
    return None


def thaw(db: Database, actor: str) -> list[Freeze]:
    """End every freeze, and return them."""
    with db.write() as tx:
        tx.lock(freezes.LOCK)  # So that every run that is being held is on record as held.
        if ended := freezes.in_force(tx):
            with global_chain(db, tx) as chain:
                for each in ended:
                    tx.update(Freeze, {"id": each.id}, {"thawed_at": chain.now})
                chain.append(EventKind.WRITES_THAWED, {"tools": [each.tools for each in ended]}, actor=actor)
    release_held(db)
    return ended


def release_held(db: Database) -> None:
    """Wake the runs that no freeze holds any longer. The sweeper does too, in case a thaw was cut short."""
    with db.read() as tx:
        held = tx.execute(sa.select(runs.c.id, runs.c.held).where(runs.c.held.is_not(None))).all()
        free = {tool for tool in {run.held for run in held} if not freezes.covering(tx, tool)}
    for run in (run for run in held if run.held in free):
        with skipping_on_error(run.id), open_ledger(db, run.id) as ledger:
            set_frozen(ledger, None)
            ledger.wake()
