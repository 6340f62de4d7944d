"""What whoever is on call can do: freeze writes, list everyone's runs, and close unknown outcomes."""

import math
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.approvals import proposals, twins, voting
from sayso.base.canonical import fingerprint
from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import open_ledger
from sayso.on_call import alerts, freezes, resolving, restores
from sayso.on_call.freezes import EVERYTHING
from sayso.on_call.resolving import FINDINGS
from sayso.on_call.restores import RESTORE
from sayso.policy import seats
from sayso.policy.people import People
from sayso.runs.core import Core
from sayso.store.notices import Kind
from sayso.store.states import UNFINISHED, EventKind, Resolution
from sayso.store.tables import Alert, Call, Freeze, calls, runs
from sayso.store.transaction import Transaction

__all__ = ["EVERYTHING", "FINDINGS", "RESTORE", "FreezeState", "OnCall"]


@dataclass(frozen=True)
class FreezeState:
    freezes: list[Freeze]
    """Those in force, the oldest first."""
    frozen_runs: int


class OnCall:
    """`freeze` and `thaw` trust their `actor`. For someone in Slack, call `admit` first."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def is_admin(self, user: str) -> bool:
        with self._db.read() as tx:
            return self._core.people(tx).is_admin(user)

    def admins(self) -> list[str]:
        with self._db.read() as tx:
            people, listed = self._core.people(tx), self._core.in_force.read(tx).config.admins
            return [*filter(people.is_admin, dict.fromkeys(people.users(listed)))]

    def claim_alerts(self) -> list[Alert]:
        """Claim the alerts that are due. Returns none while there is no admin to tell."""
        claimed = alerts.claim_due(self._db)
        return claimed if claimed and self.admins() else []

    def mark_alert_sent(self, id: str) -> None:
        alerts.mark_sent(self._db, id)

    def look_for_restore(self) -> None:
        """Freeze, if the database has been restored from a back-up. Call it before serving anyone."""
        restores.look(self._db, self._core.wakeups)

    def admit(self, user: str) -> Refused | None:
        """Refuse, and audit that, unless the person may freeze and thaw."""
        if self.is_admin(user):
            return None
        refused = Refused(Cause.NOT_ALLOWED, "Only an admin can freeze or thaw writes. Nothing has changed.")
        record_global(self._db, EventKind.FREEZE_REFUSED, {"reason": refused.reason}, actor=user)
        return refused

    def writes_matching(self, glob: str) -> list[str]:
        return freezes.writes_matching(self._db, glob)

    def freeze(self, glob: str, actor: str, key: str | None = None) -> Refused | None:
        """Hold the writes of the tools that match. A repeat with the same `key` changes nothing."""
        return freezes.freeze(self._db, glob, actor, key and _freeze_id(key))

    def freeze_if_known_admin(self, glob: str, user: str, key: str) -> bool:
        """Freeze by what Slack last said of the person. If it now says otherwise, call `withdraw_freeze`."""
        with self._db.read() as tx:
            people, admins = self._core.people(tx), self._core.in_force.read(tx).config.admins
            # Someone who is named, and has just typed a command, need never have been looked up.
            is_admin = people.is_admin(user) or (user in people.ids(admins) and not people.person(user))
        return is_admin and not self.freeze(glob, user, key)

    def withdraw_freeze(self, key: str) -> bool:
        """End the freeze with this key alone. False if it is not in force."""
        return bool(freezes.thaw(self._db, None, only=lambda each: each.id == _freeze_id(key)))

    def thaw(self, actor: str, asked_at: float = math.inf) -> list[Freeze]:
        """End the freezes that began by `asked_at`, and return them."""
        return freezes.thaw(self._db, actor, only=lambda each: each.frozen_at <= asked_at)

    def freeze_state(self) -> FreezeState:
        with self._db.read() as tx:
            return FreezeState(freezes.in_force(tx), freezes.count_frozen_runs(tx))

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
        """The ids of the calls whose outcome this person may settle, the latest first."""
        unknown = sa.select(calls).where(resolving.STILL_UNKNOWN).order_by(calls.c.requested_at.desc())
        with self._db.read() as tx:
            people = self._core.people(tx)
            return [call.id for call in tx.select(Call, unknown) if not _why_not(tx, people, call, user)]

    def resolve(self, call_id: str, user: str, found: Resolution) -> Refused | None:
        with self._db.read() as tx:
            known = tx.find(Call, call_id) if call_id.isprintable() else None
        if not known or known.outcome != Code.OUTCOME_UNKNOWN:
            return voting.refuse_click(self._db, "", user, voting.UNKNOWN_CARD)
        with open_ledger(self._db, known.run_id) as ledger:
            call = ledger.tx.get(Call, call_id)
            if (call.resolved_by, call.resolution) == (user, found):
                return None  # The same click, twice.
            people = self._core.people(ledger.tx)
            if refused := _why_not(ledger.tx, people, call, user) or resolving.already_known(people, call):
                ledger.append(
                    EventKind.CLICK_REFUSED, {"call": call.id, "reason": refused.reason}, actor=user
                )
                return refused
            resolving.resolve(ledger, call, user, found)
            twins.redraw(ledger, call)
            if proposal := proposals.latest(ledger.tx, call.lineage):
                ledger.notify(Kind.CARD, proposal.card_id)
        return None


def _freeze_id(key: str) -> str:
    return f"freeze_{fingerprint(key)[:32]}"


def _why_not(tx: Transaction, people: People, call: Call, user: str) -> Refused | None:
    if people.is_admin(user):
        return None
    proposal = proposals.latest(tx, call.lineage)
    if proposal and not seats.why_no_seat(people, proposals.requirements(proposal), user, call.requester):
        return None
    return Refused(Cause.NOT_ALLOWED, "Only this call's approvers, or an admin, can say how it ended.")
