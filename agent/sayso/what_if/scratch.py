"""What a replay must remember, in a temporary file, so that no budget's window can fill memory."""

import math
import sqlite3
from decimal import Decimal

from sayso.policy.budgets import Charge

_TABLES = """
CREATE TABLE changes (at REAL, account TEXT, amount TEXT);
CREATE INDEX changes_at ON changes (at);
CREATE TABLE totals (name TEXT PRIMARY KEY, total TEXT) WITHOUT ROWID;
CREATE TABLE marks (name TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class Scratch:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # SQLite deletes a database with no name when it is closed.
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def mark(self, *name: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO marks VALUES (?)", [" ".join(name)])

    def is_marked(self, *name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM marks WHERE name = ?", [" ".join(name)]).fetchone())

    def total(self, name: str) -> Decimal:
        """A decimal, since a float would drift as a million amounts came and went."""
        row = self._db.execute("SELECT total FROM totals WHERE name = ?", [name]).fetchone()
        return Decimal(row[0] if row else 0)

    def add(self, name: str, amount: Decimal | int) -> None:
        self._db.execute("REPLACE INTO totals VALUES (?, ?)", [name, str(self.total(name) + amount)])

    def spend(self, account: str, amount: float, start: float, end: float) -> None:
        """Count the amount against a budget between these two times."""
        changes = [(start, account, repr(amount))]
        if end < math.inf:
            changes.append((end, account, repr(-amount)))
        self._db.executemany("INSERT INTO changes VALUES (?, ?, ?)", changes)

    def spent(self, charge: Charge, now: float) -> float:
        """What has been taken from the charge's account. `now` may never go back."""
        for account, amount in self._db.execute("SELECT account, amount FROM changes WHERE at <= ?", [now]):
            self.add(account, Decimal(amount))
        self._db.execute("DELETE FROM changes WHERE at <= ?", [now])
        return float(self.total(charge.account))
