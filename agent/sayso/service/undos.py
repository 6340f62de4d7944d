"""The door to undos: starting one, and the timed ones that are due."""

from collections.abc import Callable

from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.runs.core import Core
from sayso.runs.starting import Origin, Started
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import TimedUndo
from sayso.undo import timed
from sayso.undo.starting import start_undo


class Undos:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def start(self, run_id: str, user: str, key: str, origin: Origin = "button") -> Started | Refused:
        return start_undo(self._core, run_id, user, key, origin)

    def due(self, user: str) -> list[TimedUndo]:
        """The person's own or, for an admin, everyone's. The soonest first."""
        with self._db.read() as tx:
            return timed.outstanding(tx, None if self._core.people(tx).is_admin(user) else user)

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
