"""The secret arguments that each run has met, so that whatever shows the run can mask them."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from sayso.audit.reading import decoded
from sayso.base.canonical import digest, encode
from sayso.base.masking import Mask
from sayso.store.tables import Secret, secrets
from sayso.store.transaction import Transaction


def note(tx: Transaction, run_id: str, found: Collection[tuple[str, str]]) -> None:
    """`found` has (name, value) pairs. Note them before anything that holds them can be shown."""
    if bodies := [encode(pair) for pair in found]:
        tx.insert_missing(*(Secret(run_id=run_id, digest=digest(body), body=body) for body in bodies))


def inherit(tx: Transaction, run_id: str, source: str) -> None:
    """For a run that repeats the text of another."""
    note(tx, run_id, [decoded(each.body) for each in tx.where(Secret, run_id=source)])


def mask_of(tx: Transaction, run_id: str) -> Mask:
    return Mask(decoded(each.body) for each in tx.where(Secret, run_id=run_id))


def masks_of(tx: Transaction, run_ids: Iterable[str]) -> dict[str, Mask]:
    """By id, for those of the runs that have a secret."""
    having = sa.select(secrets.c.run_id).where(secrets.c.run_id.in_(list(run_ids))).distinct()
    return {run_id: mask_of(tx, run_id) for run_id in tx.execute(having).scalars().all()}
