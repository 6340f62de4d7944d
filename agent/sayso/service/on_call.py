"""For whoever is on call: freezes, everyone's runs, and outcomes that are unknown."""

from dataclasses import dataclass

import sqlalchemy as sa

from sayso.approvals import resolving
from sayso.approvals.resolving import FINDINGS
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.policy import freezes
from sayso.runs import freezing
from sayso.runs.core import Core
from sayso.runs.freezing import EVERYTHING
from sayso.store.states import UNFINISHED, EventKind, Resolution
from sayso.store.tables import Freeze, runs

__all__ = ["EVERYTHING", "FINDINGS", "FreezeState", "OnCall"]

HELD_RUNS = sa.select(sa.func.count()).where(runs.c.held.is_not(None), runs.c.ended_at.is_(None))


@dataclass(frozen=True)
class FreezeState:
    freezes: list[Freeze]
    """Those in force, the oldest first."""
    held_runs: int


class OnCall:
    """An `actor` is taken on trust, as the command line's operator is. For a person, ask `admit` first."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def is_admin(self, user: str) -> bool:
        with self._db.read() as tx:
            return self._core.people(tx).is_admin(user)

    def admit(self, user: str) -> Refused | None:
        """Whether the person may freeze and thaw. A refusal is audited."""
        if self.is_admin(user):
            return None
        refused = Refused(Cause.NOT_ALLOWED, "Only an admin can freeze or thaw writes. Nothing has changed.")
        record_global(self._db, EventKind.FREEZE_REFUSED, {"reason": refused.reason}, actor=user)
        return refused

    def writes_matching(self, glob: str) -> list[str]:
        return freezing.writes_matching(self._db, glob)

    def freeze(self, glob: str, actor: str) -> Refused | None:
        return freezing.freeze(self._db, glob, actor)

    def thaw(self, actor: str) -> list[Freeze]:
        """Returns the freezes that it ended."""
        return freezing.thaw(self._db, actor)

    def freeze_state(self) -> FreezeState:
        with self._db.read() as tx:
            return FreezeState(freezes.in_force(tx), tx.execute(HELD_RUNS).scalar_one())

    def everyones_runs(self, user: str) -> list[str] | Refused:
        """The ids of all the runs that have not ended, the latest first."""
        if not self.is_admin(user):
            return Refused(
                Cause.NOT_ALLOWED, "Only an admin can list everyone's runs. `/sayso status` lists yours."
            )
        unfinished = sa.select(runs.c.id).where(runs.c.state.in_(UNFINISHED))
        with self._db.read() as tx:
            return [*tx.execute(unfinished.order_by(runs.c.created_at.desc())).scalars()]

    def unknown_outcomes(self, user: str) -> list[str]:
        return resolving.open_for(self._db, self._core.in_force, user)

    def resolve(self, call_id: str, user: str, found: Resolution) -> Refused | None:
        return resolving.resolve(self._db, self._core.in_force, call_id, user, found)
