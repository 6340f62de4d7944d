"""Erasing the payloads of old runs. Their digests stay, so the chain can still be verified."""

import time

import sqlalchemy as sa

from sayso.ledger.ledger import open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import Attachment, Payload, Run, payloads, runs
from sayso.store.transaction import Transaction


def erase_older_than(db: Database, seconds: float) -> int:
    """Returns how many runs it erased. A run that has not ended is never touched."""
    # The index holds only the runs that are not erased yet, so a pass costs no more as the record grows.
    old = sa.select(runs.c.id).where(runs.c.ended_at < time.time() - seconds, runs.c.erased_at.is_(None))
    erased = 0
    while True:
        with db.read() as tx:
            run_ids = tx.execute(old.order_by(runs.c.ended_at).limit(1000)).scalars().all()
        before = erased
        for run_id in run_ids:
            with skipping_on_error(run_id):
                erased += _erase(db, run_id)
        if erased == before:
            return erased


def _erase(db: Database, run_id: str) -> bool:
    """False if another worker has done it."""
    with open_ledger(db, run_id) as ledger:
        if ledger.run.erased_at is not None:
            return False
        _hand_on_files(ledger.tx, run_id)
        ledger.tx.execute(sa.delete(payloads).where(payloads.c.chain == run_id))
        with ledger.changing(ledger.run, EventKind.RUN_ERASED):
            ledger.run.erased_at = ledger.now
    return True


def _hand_on_files(tx: Transaction, run_id: str) -> None:
    """Copy this run's files to the later runs in its thread that share them, and are still kept."""
    for file in tx.where(Attachment, run_id=run_id):
        for later in tx.where(Attachment, same_as=file.id):
            if tx.get(Run, later.run_id, lock=True).erased_at is None:
                for digest, body in tx.payload_texts(
                    run_id, (file.content, file.sheets, file.document)
                ).items():
                    tx.insert_missing(Payload(chain=later.run_id, digest=digest, body=body))
