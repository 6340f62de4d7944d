"""Telling a wrong or missing SAYSO_AUDIT_KEY from a record that was tampered with."""

from collections.abc import Iterator

import sqlalchemy as sa

from sayso.audit.integrity.links import Stored, fits
from sayso.store.database import Database
from sayso.store.tables import events

_SAMPLE = 20


def why_key_is_wrong(db: Database) -> str | None:
    """None unless the key fits no event of a sample. Appending with such a key would break the chain."""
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
