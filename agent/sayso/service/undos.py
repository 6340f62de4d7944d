"""Starting an undo, and listing and managing the undos that are due at a set time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sayso.audit.jobs import job_of
from sayso.audit.secrets import mask_of
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.policy.evidence import Evidence
from sayso.runs.core import Core
from sayso.runs.starting import Origin, Started
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import Call, TimedUndo
from sayso.store.transaction import Transaction
from sayso.undo import timed
from sayso.undo.starting import start_undo
from sayso.undo.status import UndoStatus

__all__ = ["TimedUndoView", "UndoStatus", "Undos"]


@dataclass(frozen=True)
class TimedUndoView:
    """A timed undo, to be shown in private to its write's requester or to an admin."""

    undo: TimedUndo
    title: str
    arguments: dict[str, Any]
    """The title and the arguments are those of the write that is to be undone."""
    trouble: str = ""
    """Why its latest try did not undo it. It may quote a tool."""


class Undos:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def start(self, run_id: str, user: str, key: str, origin: Origin = "button") -> Started | Refused:
        return start_undo(self._core, run_id, user, key, origin)

    def due(self, user: str) -> list[TimedUndo]:
        """The timed undos still to come: the person's own or, for an admin, all. The soonest first."""
        with self._db.read() as tx:
            return timed.outstanding(tx, None if self._core.people(tx).is_admin(user) else user)

    def view(self, call_id: str) -> TimedUndoView:
        with self._db.read() as tx:
            undo, call = tx.get(TimedUndo, call_id), tx.get(Call, call_id)
            title = Evidence.of(tx.payload(undo.run_id, call.facts)).title
            arguments = tx.payload(undo.run_id, call.executed_arguments) or {}
            trouble = _trouble(tx, undo.undo_run) if undo.undo_run else ""
            return mask_of(tx, undo.run_id).over(TimedUndoView(undo, title, arguments, trouble))

    def let_through(self, call_id: str, user: str) -> Refused | None:
        return self._as_admin(timed.let_through, call_id, user)

    def give_up(self, call_id: str, user: str) -> Refused | None:
        return self._as_admin(timed.give_up, call_id, user)

    def _as_admin(
        self, act: Callable[[Database, str, str], Refused | None], call_id: str, user: str
    ) -> Refused | None:
        with self._db.read() as tx:
            is_admin = self._core.people(tx).is_admin(user)
        if is_admin:
            return act(self._db, call_id, user)
        refused = Refused(Cause.NOT_ALLOWED, "Only an admin can do that. Nothing has changed.")
        record_global(self._db, EventKind.CLICK_REFUSED, {"reason": refused.reason}, actor=user)
        return refused


def _trouble(tx: Transaction, undo_run: str) -> str:
    job = job_of(tx, undo_run)
    left = (": ".join(filter(None, (each.reason.in_words, each.why))) for each in job.left)
    return mask_of(tx, undo_run).over(next((each.why for each in job.not_run), next(left, "")))
