"""Messages for the admins about the installation itself. A bot sends each by DM."""

import time

import sqlalchemy as sa

from sayso.store.database import Database
from sayso.store.tables import Alert, alerts
from sayso.store.transaction import Transaction

RETRY_SECONDS = 60


def post(
    tx: Transaction, id: str, text: str, *, timed_undo: str | None = None, held: bool | None = None
) -> None:
    """An id that has been posted before changes nothing."""
    tx.insert_missing(Alert(id=id, text=text, due_at=0, timed_undo=timed_undo, held=held))


def claim_due(db: Database) -> list[Alert]:
    """The alerts that this bot should send. Each is due again later, unless it is marked as sent."""
    now = time.time()
    with db.read() as tx:
        due = tx.select(Alert, sa.select(alerts).where(alerts.c.due_at <= now))
    if not due:
        return []
    later = {"due_at": now + RETRY_SECONDS}
    with db.write() as tx:
        return [each for each in due if tx.update(Alert, {"id": each.id, "due_at": each.due_at}, later)]


def mark_sent(db: Database, id: str) -> None:
    with db.write() as tx:
        tx.update(Alert, {"id": id}, {"due_at": None})
