"""Whether the database has room, for `/healthz`. Only a write can tell, since its disk may be elsewhere."""

import math
import secrets
import threading
import time
from contextlib import suppress

import sqlalchemy as sa

from sayso.store.database import Database, DatabaseUnavailable, DiskFull
from sayso.store.tables import snapshots

TRIAL_GAP = 5.0
"""Seconds between trial writes. Anyone may call `/healthz`, so the last answer is reused meanwhile."""
_TRIAL_BYTES = 64 * 1024
_PATIENCE = 0.5


class Room:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._trial: threading.Thread | None = None
        self._tried_at = -math.inf
        self._problem: str | None = None

    def problem(self) -> str | None:
        """A warning if the disk is full. If the database is slow or away, the last answer stands."""
        with self._lock:
            is_trying = self._trial and self._trial.is_alive()
            if not self._trial or (not is_trying and time.monotonic() - self._tried_at >= TRIAL_GAP):
                self._tried_at = time.monotonic()
                self._trial = threading.Thread(target=self._try, name="sayso-room", daemon=True)
                self._trial.start()
        self._trial.join(max(0, self._tried_at + _PATIENCE - time.monotonic()))
        return self._problem

    def _try(self) -> None:
        name, filler = secrets.token_hex(), secrets.token_hex(_TRIAL_BYTES // 2)
        with suppress(DatabaseUnavailable):
            try:
                with self._db.write() as tx:
                    tx.execute(
                        sa.insert(snapshots).values(digest=name, kind="trial", body=filler, stored_at=0)
                    )
                    tx.execute(sa.delete(snapshots).where(snapshots.c.digest == name))
                self._problem = None
            except DiskFull:
                self._problem = "The database's disk is full. Runs wait until it has room."
