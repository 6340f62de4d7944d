"""The only way to change a run or its rows: under the run's lock, and with an event for each change."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from sayso.ledger.chain import Chain
from sayso.store.database import Database
from sayso.store.tables import RUN_BOOKKEEPING, OfRun, Run
from sayso.store.transaction import Row, Signal, Transaction


class StaleChange(Exception):
    """A row was not in the state that a change expected. Under the run's lock, that is a bug."""


class Ledger(Chain):
    def __init__(self, db: Database, tx: Transaction, run: Run) -> None:
        super().__init__(tx, db.audit_key, run.id, run.chain_length, run.chain_head)
        self.run = run
        self._expected = {"id": run.id, "state": run.state, "chain_head": run.chain_head}
        self._run_changes: dict[str, Any] = {}

    @classmethod
    def of_new_run(cls, db: Database, tx: Transaction, **columns: Any) -> Self:
        """Call `flush` before the transaction ends."""
        ledger = cls(db, tx, tx.insert(Run, **columns))
        chained = {name: value for name, value in vars(ledger.run).items() if name not in RUN_BOOKKEEPING}
        ledger.append("run.requested", chained, actor=ledger.run.requester, subject=f"runs:{ledger.run.id}")
        return ledger

    def value(self, name: str | None) -> Any:
        """A payload of this run."""
        return json.loads(self.text(name) or "null")

    def insert(self, model: type[Row], kind: str, *, actor: str | None = None, **columns: Any) -> Row:
        row = self.tx.insert(model, run_id=self.run.id, **columns)
        present = {name: value for name, value in vars(row).items() if value is not None}
        self.append(kind, present, actor=actor, subject=f"{model.__tablename__}:{columns['id']}")
        return row

    def update(
        self, model: type[OfRun], row: OfRun, kind: str, *, actor: str | None = None, **changes: Any
    ) -> None:
        """Change the stored row, and `row` with it."""
        expected = {name: value for name, value in vars(row).items() if name in ("id", "state")}
        if not self.tx.update(model, expected, changes):
            raise StaleChange(f"{kind}: expected {expected}")
        vars(row).update(changes)
        self.append(kind, changes, actor=actor, subject=f"{model.__tablename__}:{row.id}")

    def change_run(self, kind: str, *, actor: str | None = None, **changes: Any) -> None:
        self.keep(**changes)
        chained = {name: value for name, value in changes.items() if name not in RUN_BOOKKEEPING}
        self.append(kind, chained, actor=actor, subject=f"runs:{self.run.id}")

    def keep(self, **bookkeeping: Any) -> None:
        """Set columns of the run that need no event."""
        for name, value in bookkeeping.items():
            if getattr(self.run, name) != value:
                setattr(self.run, name, value)
                self._run_changes[name] = value

    def wake(self) -> None:
        """The run has something to act on. A lease holder that has died is the sweeper's business."""
        if self.run.ended_at is None:
            self.keep(wake_at=self.now)
            self.tx.signal(Signal.WAKE if self.run.lease else Signal.RESUME, self.run.id)

    def flush(self) -> None:
        super().flush()
        if self.length != self.run.chain_length:
            unsealed_since = self.run.unsealed_since or self.now
            self.keep(chain_length=self.length, chain_head=self.head, unsealed_since=unsealed_since)
        if self._run_changes and not self.tx.update(Run, self._expected, self._run_changes):
            raise StaleChange(f"expected {self._expected}")


@contextmanager
def open_ledger(db: Database, run_id: str) -> Iterator[Ledger]:
    """One transaction on one run. Raises LookupError if there is no such run."""
    with db.write() as tx:
        ledger = Ledger(db, tx, tx.get(Run, run_id, lock=True))
        yield ledger
        ledger.flush()
