"""The calls that one script or one reply has already made, so that a replay makes none of them twice."""

from typing import Self

from sayso.base.canonical import digest
from sayso.base.outcomes import Outcome
from sayso.plans.following import Plan
from sayso.requests import Request
from sayso.store.database import Database
from sayso.store.states import CallState
from sayso.store.tables import Call


class Diverged(Exception):
    """A replay made another call than the one in the journal."""


class Journal:
    def __init__(self, db: Database, run_id: str) -> None:
        self._db = db
        self.plan = Plan(run_id)
        self._calls: dict[str, Call] = {}
        self.has_asked = False
        """Whether a call has needed approval, and so later ones may be listed."""

    @classmethod
    def load(cls, db: Database, run_id: str, batch: str) -> Self:
        journal = cls(db, run_id)
        with db.read() as tx:
            for call in tx.where(Call, run_id=run_id, batch=batch, rehearsal=False):
                journal.add(call)
        return journal

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, call: Call) -> None:
        self._calls[call.id] = call
        self.has_asked |= call.lineage is not None
        self.plan.note(call)

    def refresh(self, request: Request) -> None:
        """Read the request's call again, now that it has been postponed."""
        with self._db.read() as tx:
            if call := tx.find(Call, request.id):
                self.add(call)

    def get(self, request: Request) -> Call | None:
        """The request's call, as it was when it was last seen."""
        call = self._calls.get(request.id)
        if call and (call.tool, call.arguments) != (request.tool, digest(request.payload)):
            raise Diverged(f"call {request.position} is not the call of {call.tool} that it made before")
        return call

    def previous(self, request: Request) -> Call | None:
        """The call just before it in its batch."""
        return self._calls.get(request.batch.child(request.id.order[-1] - 1))

    def is_unfinished(self, request: Request) -> bool:
        call = self.get(request)
        return call is not None and call.state != CallState.FINISHED

    def was_asked(self, request: Request) -> bool:
        call = self.get(request)
        return call is not None and call.lineage is not None

    def outcome(self, request: Request) -> Outcome | None:
        """What the caller was told, if the call had finished when it was last seen."""
        if not (call := self.get(request)) or call.state != CallState.FINISHED:
            return None
        with self._db.read() as tx:
            return Outcome(call.outcome, tx.payload_text(call.run_id, call.result) or "")
