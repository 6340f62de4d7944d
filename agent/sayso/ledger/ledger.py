"""The only way to change a run or its rows: under the run's lock, and with an event for each change."""

import json
import secrets
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from sayso.ledger.blinding import blinded
from sayso.ledger.chain import Chain
from sayso.store import notices
from sayso.store.database import Database
from sayso.store.records import Record
from sayso.store.states import EventKind
from sayso.store.tables import RUN_BOOKKEEPING, OfRun, Run
from sayso.store.transaction import Signal, Transaction

_ROUTINE = (notices.Kind.RUN, notices.Kind.PROGRESS, notices.Kind.ANSWER)
"""Every run has these notices, so they do not end a quiet run's silence."""
_OUTCOMES = (notices.Kind.ANSWER, notices.Kind.UNKNOWN, notices.Kind.LATE)


class StaleChange(Exception):
    """A row was not in the state that a change expected. Under the run's lock, that is a bug."""


class Ledger(Chain):
    """One transaction on one run, under its lock.

    The columns in RUN_BOOKKEEPING need no event: set them on `run`, and they are saved at the end.
    """

    def __init__(self, db: Database, tx: Transaction, run: Run) -> None:
        super().__init__(tx, db.audit_key, run.id, run.chain_length, run.chain_head)
        self.run = run
        self._stored = run.columns()
        self._done: set[Hashable] = set()

    @classmethod
    def of_new_run(cls, db: Database, tx: Transaction, run: Run) -> Self:
        """Call `flush` before the transaction ends."""
        run.salt = secrets.token_hex(16)
        tx.insert(run)
        ledger = cls(db, tx, run)
        ledger._record(EventKind.RUN_REQUESTED, run, run.columns(), run.requester)
        return ledger

    def append(
        self, kind: EventKind, data: dict[str, Any], *, actor: str | None = None, subject: str | None = None
    ) -> None:
        table = (subject or "").partition(":")[0]
        super().append(kind, blinded(self.run.salt, table, data), actor=actor, subject=subject)

    def value(self, name: str | None) -> Any:
        """A payload of this run."""
        return json.loads(self.text(name) or "null")

    def insert(self, row: OfRun, kind: EventKind, *, actor: str | None = None) -> None:
        self.tx.insert(row)
        self._record(
            kind, row, {name: value for name, value in row.columns().items() if value is not None}, actor
        )

    @contextmanager
    def changing(self, row: Run | OfRun, kind: EventKind, *, actor: str | None = None) -> Iterator[None]:
        """Store what the block assigns to the row's fields, as one event."""
        before = row.columns()
        yield
        changes = _changes(before, row)
        if row is not self.run:
            self._update(row, {name: before[name] for name in ("id", "state") if name in before}, changes)
        self._record(kind, row, changes, actor)

    def first_time(self, effect: Hashable) -> bool:
        """True once in a transaction, for what many of its changes ask for and need happen only once."""
        first = effect not in self._done
        self._done.add(effect)
        return first

    def notify(self, kind: notices.Kind, subject: str) -> None:
        if self.run.held or kind not in _ROUTINE:
            self.run.quiet = None
        if not (self.run.silent or self.run.quiet) and self.first_time((kind, subject)):
            notices.post(self.tx, kind, subject, self.run.id)
        if self.run.undoes and kind in _OUTCOMES:  # The run that it undoes shows how that went.
            notices.post(self.tx, notices.Kind.UNDO, self.run.id, self.run.undoes)

    def wake(self) -> None:
        """Tell a worker that the run has something to act on. If that worker has died, the sweeper will."""
        if self.run.ended_at is None:
            self.run.wake_at = self.now
            self.tx.signal(Signal.WAKE if self.run.lease else Signal.RESUME, self.run.id)

    def flush(self) -> None:
        super().flush()
        run = self.run
        if self.length != run.chain_length:
            run.chain_length, run.chain_head = self.length, self.head
            run.unsealed_since = run.unsealed_since or self.now
        expected = {name: self._stored[name] for name in ("id", "state", "chain_head")}
        self._update(run, expected, _changes(self._stored, run))

    def _update(self, row: Record, expected: dict[str, Any], changes: dict[str, Any]) -> None:
        if changes and not self.tx.update(type(row), expected, changes):
            raise StaleChange(f"expected {expected}")

    def _record(self, kind: EventKind, row: Run | OfRun, columns: dict[str, Any], actor: str | None) -> None:
        if row is self.run:
            columns = {name: value for name, value in columns.items() if name not in RUN_BOOKKEEPING}
        self.append(kind, columns, actor=actor, subject=f"{row.__tablename__}:{row.id}")


def _changes(before: dict[str, Any], row: Record) -> dict[str, Any]:
    return {name: value for name, value in row.columns().items() if value != before[name]}


@contextmanager
def open_ledger(db: Database, run_id: str) -> Iterator[Ledger]:
    """One transaction on one run. Raises LookupError if there is no such run."""
    with db.write() as tx:
        ledger = Ledger(db, tx, tx.get(Run, run_id, lock=True))
        yield ledger
        ledger.flush()
