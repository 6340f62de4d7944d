"""The outbox. The core says what changed, in the transaction that changed it; the bot does the rest."""

import time
from enum import IntEnum, StrEnum

import sqlalchemy as sa

from sayso.store.tables import Notice, notices
from sayso.store.transaction import Signal, Transaction


class Kind(StrEnum):
    """A notice names a subject, and is rendered from that subject's state when it is delivered."""

    CARD = "card"
    """A card is new or has changed."""
    REMINDER = "reminder"
    """A card needs its approvers' attention again."""
    QUESTION = "question"
    RUN = "run"
    """A run's first message should exist and be up to date."""
    ANSWER = "answer"
    """A run has ended."""
    UNKNOWN = "unknown"
    """A call's outcome is unknown."""
    LATE = "late"
    """That call's result has come after all."""


class Priority(IntEnum):
    DECISION = 0
    MESSAGE = 1
    PROGRESS = 2


def post(tx: Transaction, kind: Kind, subject: str, run_id: str, priority: Priority) -> None:
    now = time.time()
    row = {"kind": kind, "subject": subject, "run_id": run_id, "created_at": now, "due_at": now}
    more_urgent = sa.case((notices.c.priority > int(priority), int(priority)), else_=notices.c.priority)
    tx.upsert(
        Notice, row | {"priority": int(priority)}, {"version": notices.c.version + 1, "priority": more_urgent}
    )
    if priority != Priority.PROGRESS:
        tx.signal(Signal.NOTICE)
