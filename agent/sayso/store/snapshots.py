"""Values that many runs share, stored once by digest."""

import json
import time
from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import encode, keyed
from sayso.store.tables import Salt, Snapshot, snapshots
from sayso.store.transaction import Transaction

_OF_KIND = snapshots.c.kind == sa.bindparam("kind")
_NEWEST = sa.select(sa.func.max(snapshots.c.stored_at)).where(_OF_KIND).correlate(None).scalar_subquery()
_LATEST = sa.select(snapshots.c.digest, snapshots.c.stored_at).where(
    _OF_KIND, snapshots.c.stored_at == _NEWEST
)


def salt(tx: Transaction) -> str:
    return tx.get(Salt, "snapshots").value


def salted(tx: Transaction, text: str) -> str:
    """A digest that may leave the database, since it confirms no guess at a setting or a prompt."""
    return keyed(salt(tx), text)


def keep(tx: Transaction, kind: str, value: Any) -> str:
    """Return the digest by which the value can be loaded."""
    body = encode(value)
    tx.insert_missing(
        Snapshot(digest=(name := salted(tx, body)), kind=kind, body=body, stored_at=time.time())
    )
    return name


def load(tx: Transaction, name: str) -> Any:
    return json.loads(tx.where(Snapshot, digest=name)[0].body)


def set_latest(tx: Transaction, kind: str, value: Any) -> None:
    """No two kinds may hold the same value, since a snapshot is named by its value alone."""
    # Later than the one before it, even if that came from a host whose clock is ahead.
    stored_at = max([time.time(), *(row["stored_at"] + 0.001 for row in tx.fetch(_LATEST, {"kind": kind}))])
    tx.update(Snapshot, {"digest": keep(tx, kind, value)}, {"stored_at": stored_at})


def latest_digest(tx: Transaction, kind: str) -> str | None:
    return next((row["digest"] for row in tx.fetch(_LATEST, {"kind": kind})), None)


def latest(tx: Transaction, kind: str) -> Any:
    """None if nothing of the kind has been stored."""
    return load(tx, name) if (name := latest_digest(tx, kind)) else None
