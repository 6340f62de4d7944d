"""Values that many runs share, stored once by digest."""

import json
import time
from typing import Any

import sqlalchemy as sa

from sayso.canonical import digest, encode
from sayso.store.tables import Snapshot, snapshots
from sayso.store.transaction import Transaction

_LATEST = (
    sa.select(snapshots.c.body)
    .where(snapshots.c.kind == sa.bindparam("kind"))
    .order_by(snapshots.c.stored_at.desc())
    .limit(1)
)


def keep(tx: Transaction, kind: str, value: Any) -> str:
    """Return the digest by which the value can be loaded."""
    body = encode(value)
    name = digest(body)
    tx.insert_missing(Snapshot, [{"digest": name, "kind": kind, "body": body, "stored_at": time.time()}])
    return name


def load(tx: Transaction, name: str) -> Any:
    return json.loads(tx.where(Snapshot, digest=name)[0].body)


def set_latest(tx: Transaction, kind: str, value: Any) -> None:
    """No two kinds may hold the same value, since a snapshot is named by its value alone."""
    tx.update(Snapshot, {"digest": keep(tx, kind, value)}, {"stored_at": time.time()})


def latest(tx: Transaction, kind: str) -> Any:
    """None if nothing of the kind has been stored."""
    return json.loads(tx.execute(_LATEST, {"kind": kind}).scalar() or "null")
