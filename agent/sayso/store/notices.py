"""The outbox. The core says what changed, in the transaction that changed it; the bot does the rest."""

import time
from enum import StrEnum

from sayso.store.tables import Notice
from sayso.store.transaction import Signal, Transaction


class Kind(StrEnum):
    """A notice names a subject, and is rendered from that subject's state when it is delivered."""

    CARD = "card"
    """A card is new or has changed."""
    CARD_PROGRESS = "card_progress"
    """One of a card's calls has ended, well or not, and more are about to."""
    TWIN = "twin"
    """A call on one of the run's cards was also asked about, decided or made in another run."""
    EDIT_FAILED = "edit_failed"
    """A proposal that someone made by editing was discarded, because its dry run failed."""
    REMINDER = "reminder"
    """A card needs its approvers' attention again."""
    QUESTION = "question"
    SIGN_IN = "sign_in"
    """A run has begun or ceased to wait for a sign-in. The subject is its id and the service's key."""
    RUN = "run"
    """A run has been asked for, has begun or ceased to wait for people, or has ended."""
    PROGRESS = "progress"
    """A run has got further."""
    ANSWER = "answer"
    """A run has ended."""
    UNKNOWN = "unknown"
    """A call's outcome is unknown."""
    LATE = "late"
    """The result of a call whose outcome was unknown has come after all."""
    UNDO = "undo"
    """Some of a run's writes may have been undone. The subject is the run that did it, or gave it up."""


_UNHURRIED = (Kind.PROGRESS, Kind.CARD_PROGRESS)
"""These notices come with every call, so they do not wake the bot. It finds them when it next polls."""


def post(tx: Transaction, kind: Kind, subject: str, run_id: str) -> None:
    now = time.time()
    notice = Notice(kind=kind, subject=subject, run_id=run_id, created_at=now, due_at=now)
    tx.insert_or_count(notice, "version")
    if kind not in _UNHURRIED:
        tx.signal(Signal.NOTICE)
