"""A worker's claim on one run. A worker that has lost it can record results, but can begin nothing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from sayso.ledger.ledger import Ledger, open_ledger
from sayso.store.database import Database
from sayso.store.tables import Person, Run


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


class Lease:
    def __init__(self, db: Database, run: Run) -> None:
        """`run` has just been claimed."""
        assert run.lease
        self.db = db
        self.token = run.lease
        self.run_id = run.id
        self.claimed = run
        """The run as it was then. Who asked for it, where and how never change."""
        self.bell = threading.Event()
        """Rung when the run may have something to act on."""
        self.lost = False
        self._on_loss: list[Callable[[], object]] = []

    @property
    def requester(self) -> str:
        return self.claimed.requester

    @cached_property
    def person(self) -> Person | None:
        """The requester, as the bot had stored them when this job first needed to know."""
        with self.db.read() as tx:
            return tx.find(Person, self.requester)

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with open_ledger(self.db, self.run_id) as ledger:
            if ledger.run.lease != self.token:
                raise LeaseLost
            yield ledger

    def record(self, audit: Callable[[Ledger], object]) -> None:
        """Put on record what has already happened. Only after that is LeaseLost raised, if it applies."""
        with open_ledger(self.db, self.run_id) as ledger:
            audit(ledger)
        if ledger.run.lease != self.token:
            raise LeaseLost

    def lose(self) -> None:
        """Stop the holder sooner than its next transaction would."""
        self.lost = True
        self.bell.set()
        for stop in self._on_loss.copy():
            stop()

    @contextmanager
    def stopping_on_loss(self, stop: Callable[[], object]) -> Iterator[None]:
        self._on_loss.append(stop)
        try:
            if self.lost:
                stop()
            yield
        finally:
            self._on_loss.remove(stop)
