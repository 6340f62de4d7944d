"""Hash chains of events: one for each run, and a global one."""

import hashlib
import hmac
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from sayso.base.canonical import digest, encode
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import Event, Payload, events
from sayso.store.transaction import Transaction

GLOBAL = "global"

_HASHED = ("chain", "seq", "at", "kind", "actor", "subject", "data")


def link(key: str | None, previous: str, event: Mapping[str, Any]) -> str:
    """The hash of an event, given the hash of the one before it (empty for the first)."""
    message = (previous + encode([event[name] for name in _HASHED])).encode()
    return hmac.digest(key.encode(), message, "sha256").hex() if key else hashlib.sha256(message).hexdigest()


class Chain:
    """The end of one chain, inside a transaction that holds its lock."""

    def __init__(self, tx: Transaction, key: str | None, name: str, length: int, head: str) -> None:
        self.tx = tx
        self.now = time.time()
        self.length = length
        self.head = head
        self._key = key
        self._name = name
        self._events: list[Event] = []
        self._payloads: dict[str, str] = {}

    def append(
        self, kind: EventKind, data: dict[str, Any], *, actor: str | None = None, subject: str | None = None
    ) -> None:
        self.length += 1
        event = {
            "chain": self._name,
            "seq": self.length,
            "at": self.now,
            "kind": kind,
            "actor": actor,
            "subject": subject,
            "data": encode(data),
        }
        event["hash"] = self.head = link(self._key, self.head, event)
        self._events.append(Event.loaded(event))

    def put(self, value: Any) -> str:
        """Store a payload, and return its digest."""
        return self.put_text(encode(value))

    def put_text(self, body: str) -> str:
        name = digest(body)
        self._payloads[name] = body
        return name

    def text(self, name: str | None) -> str | None:
        return self._payloads.get(name or "") or self.tx.payload_text(self._name, name)

    def flush(self) -> None:
        if self._payloads:
            rows = (
                {"chain": self._name, "digest": name, "body": body} for name, body in self._payloads.items()
            )
            self.tx.insert_missing(*map(Payload.loaded, rows))
        if self._events:
            self.tx.insert(*self._events)


@contextmanager
def global_chain(db: Database, tx: Transaction) -> Iterator[Chain]:
    """Locks the global chain until the transaction ends, and stores what the block appends."""
    tx.lock("global chain")
    newest = sa.select(events).where(events.c.chain == GLOBAL).order_by(events.c.seq.desc()).limit(1)
    last = next(iter(tx.select(Event, newest)), None)
    chain = Chain(tx, db.audit_key, GLOBAL, last.seq if last else 0, last.hash if last else "")
    yield chain
    chain.flush()


def record_global(db: Database, kind: EventKind, data: dict[str, Any], *, actor: str | None = None) -> None:
    """Record something that belongs to no run."""
    with db.write() as tx, global_chain(db, tx) as chain:
        chain.append(kind, data, actor=actor)
