"""Erasing the payloads of old runs. Their digests stay, blinded, so the chain can still be verified."""

import time

import sqlalchemy as sa

from sayso.ledger.blinding import blinded
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import (
    CHAINED,
    Attachment,
    Run,
    calls,
    drafts,
    payloads,
    posts,
    runs,
    secrets,
    timed_undos,
)
from sayso.store.transaction import Transaction

_FACTS_LAST = 3600.0
"""The longest time between looking up a write's facts and making it."""


def erase_older_than(db: Database, seconds: float) -> int:
    """Returns how many runs it erased. It spares a run that has not ended, or that an undo still needs."""
    before = time.time() - seconds
    # The index holds only the runs that are not erased yet, so a pass costs no more as the record grows.
    old = sa.select(runs.c.id).where(runs.c.ended_at < before, runs.c.erased_at.is_(None))
    old = old.where(~_awaits_an_undo(runs), ~_may_cover_a_timed_grant(), ~_may_have_an_heir(before))
    erased = 0
    while True:
        with db.read() as tx:
            run_ids = tx.execute(old.order_by(runs.c.ended_at).limit(1000)).scalars().all()
        so_far = erased
        for run_id in run_ids:
            with skipping_on_error(run_id):
                erased += _erase(db, run_id)
        if erased == so_far:
            return erased


def _awaits_an_undo(run: sa.FromClause) -> sa.ColumnElement[bool]:
    ends, undo = timed_undos.alias(), runs.alias()
    due = sa.select(ends.c.run_id).where(ends.c.look_at.is_not(None))
    being_undone = sa.select(undo.c.undoes).where(undo.c.undoes.is_not(None), undo.c.ended_at.is_(None))
    return run.c.id.in_(due) | run.c.id.in_(being_undone)


def _may_have_an_heir(before: float) -> sa.Exists:
    """A grant that found the access already given is undone by the inverse of the grant that gave it.

    Only a later run that is kept for its own sake counts, or a busy tool's runs would never be erased.
    """
    undo, grant, later, its_run = runs.alias(), calls.alias(), calls.alias(), runs.alias()
    return sa.exists().where(
        undo.c.undoes == runs.c.id,
        grant.c.run_id == runs.c.id,
        grant.c.scope == "write",
        later.c.tool == grant.c.tool,
        later.c.executed_at.between(grant.c.executed_at, undo.c.ended_at + _FACTS_LAST),
        its_run.c.id == later.c.run_id,
        its_run.c.ended_at.is_(None) | (its_run.c.ended_at >= before) | _awaits_an_undo(its_run),
    )


def _may_cover_a_timed_grant() -> sa.Exists:
    """Whether a timed undo still needs the run, to see if a later call of its tool gave the same access."""
    grant, later = calls.alias(), calls.alias()
    return sa.exists().where(
        timed_undos.c.look_at.is_not(None),
        grant.c.id == timed_undos.c.id,
        later.c.run_id == runs.c.id,
        later.c.tool == grant.c.tool,
        later.c.executed_at >= grant.c.executed_at,
    )


def _erase(db: Database, run_id: str) -> bool:
    """False if another worker has done it."""
    with open_ledger(db, run_id) as ledger:
        if ledger.run.erased_at is not None:
            return False
        _hand_on_files(db, ledger.tx, run_id)
        ledger.tx.execute(sa.delete(payloads).where(payloads.c.chain == run_id))
        for table in (secrets, drafts):
            ledger.tx.execute(sa.delete(table).where(table.c.run_id == run_id))
        ledger.tx.execute(sa.update(posts).where(posts.c.run_id == run_id).values(rendering=""))
        _blind_rows(ledger)
        with ledger.changing(ledger.run, EventKind.RUN_ERASED):
            ledger.run.erased_at = ledger.now
    return True


def _blind_rows(ledger: Ledger) -> None:
    """Give the run's rows the digests that its events have, and forget the salt that made those."""
    tx, run = ledger.tx, ledger.run
    for table in (each for each in CHAINED if each is not runs):
        for row in tx.execute(sa.select(table).where(table.c.run_id == run.id)).mappings().all():
            columns = blinded(run.salt, table.name, dict(row))
            if changes := {name: value for name, value in columns.items() if value != row[name]}:
                tx.execute(sa.update(table).where(table.c.id == row["id"]).values(changes))
    for name, value in blinded(run.salt, runs.name, run.columns()).items():
        setattr(run, name, value)
    run.salt = None


def _hand_on_files(db: Database, tx: Transaction, run_id: str) -> None:
    """Give this run's files to the later runs in its thread that share them, and are still kept."""
    for file in tx.where(Attachment, run_id=run_id):
        for later in tx.where(Attachment, same_as=file.id):
            heir = Ledger(db, tx, tx.get(Run, later.run_id, lock=True))
            if heir.run.erased_at is None:
                for body in tx.payload_texts(run_id, (file.content, file.sheets, file.document)).values():
                    heir.put_text(body)
                with heir.changing(later, EventKind.ATTACHMENT_INHERITED):
                    later.content, later.sheets, later.document = file.content, file.sheets, file.document
                    later.encoding, later.same_as = file.encoding, None
                heir.flush()
