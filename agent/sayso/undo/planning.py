"""Deciding, for each write of a run, whether an undo takes it back or leaves it alone."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sayso.approvals.audience import Audience, Viewer
from sayso.audit.jobs import changes_of, known_outcome, may_have_run, undoing
from sayso.audit.undos import Left, Reason, UndoPlan, UndoStep
from sayso.base.outcomes import RAN, Code
from sayso.gate.check import new_case
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.gate import Gate
from sayso.policy.accounts import NoAccount
from sayso.policy.cases import Identity
from sayso.policy.evidence import Evidence
from sayso.policy.people import People
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.tables import Call, Run, TimedUndo, calls, timed_undos
from sayso.store.transaction import Transaction
from sayso.tools.inverses import CannotUndo, Inverse
from sayso.undo.inverses import Reversal, reversal_of

_UNDER_WAY = 5.0
"""For how long a timed undo waits for a grant that is being made at this moment."""


def make_plan(gate: Gate, checkpoint: Callable[[], None]) -> UndoPlan:
    run, judge = gate.lease.claimed, Judge(gate)
    with gate.lease.db.read() as tx:
        original = tx.get(Run, run.undoes or "")
        writes = changes_of(tx, original.id)
        if run.is_timed_undo:
            due = {each.id for each in tx.where(TimedUndo, run_id=original.id, undo_run=run.id)}
            writes = [call for call in writes if call.id in due]
        audience = Audience(tx, original)
        person = Viewer.person(People.stored(tx, gate.toolbox.in_force.last_seen.config), run.requester)
        theirs = {call.id for call in writes if audience.includes(person, call.lineage)}
        thread = Viewer(frozenset({run.channel})) if run.channel == original.channel else person
        told = {
            call.id: tx.payload(original.id, call.executed_arguments) or {}
            for call in writes
            if audience.includes(thread, call.lineage)
        }
    plan, touched = UndoPlan([], []), set[str]()
    for call in writes:
        checkpoint()
        found = judge.of(call, touched) if call.id in theirs else Left(call.id, call.tool, Reason.NOT_THEIRS)
        if isinstance(found, Inverse):
            plan.steps.append(UndoStep(call.id, found.tool, found.arguments))
            touched |= found.things
        else:
            plan.left.append(
                replace(found, arguments=told[call.id]) if call.id in told else replace(found, why="")
            )
    return plan


class Judge:
    """It makes each distinct read once, so use a new one whenever things may have changed."""

    def __init__(self, gate: Gate) -> None:
        self._lease, self._toolbox = gate.lease, gate.toolbox
        self._lookups = Lookups(gate.lease, gate.toolbox)

    def of(self, call: Call, touched: Collection[str] = ()) -> Inverse | Left:
        """`touched` has the things that earlier steps will change. Those are compared only in their turn."""

        def left(reason: Reason, why: object = "", until: float | None = None) -> Left:
            return Left(call.id, call.tool, reason, str(why), until=until)

        if known_outcome(call) not in RAN:
            return left(Reason.UNKNOWN)
        try:
            with self._lease.db.read() as tx:
                earlier = undoing(tx, call.id)
                if earlier and earlier.run_id != self._lease.run_id:
                    return left(Reason.ALREADY if known_outcome(earlier) in RAN else Reason.UNKNOWN)
                reversal = reversal_of(tx, self._toolbox, call)
                self._check_account(call, _made_as(tx, call))
            if not (inverse := reversal.inverse()):
                return left(Reason.NOT_NEEDED)
        except CannotUndo as why:
            return left(Reason.CANNOT, why)
        try:
            is_timed = self._lease.claimed.is_timed_undo
            others = [*self._other_grants(call)] if is_timed else []
            if covered := _cover(call, reversal, others):
                return covered
            if not inverse.things.isdisjoint(touched) or reversal.is_unchanged(self._read):
                return inverse
        except CannotUndo as why:
            return left(Reason.UNCHECKED, why)
        return left(Reason.CHANGED, until=_end_of_changes(call, inverse, others))

    def _check_account(self, call: Call, made_as: str) -> None:
        """An undo acts as whoever asks for it. As anyone else, it could change the wrong things."""
        if not made_as:
            return
        if call.requester != self._lease.requester:
            raise CannotUndo("only the person whose account made it can undo it")
        with suppress(NoAccount):
            tool = self._toolbox.spec(call.tool)
            if tool and self._toolbox.account(self._lease, tool).name == made_as:
                return
        raise CannotUndo("it was made as an account that is no longer the requester's")

    def _read(self, name: str, arguments: dict[str, Any]) -> Any:
        if not (tool := self._toolbox.spec(name)) or tool.scope != "read" or tool.is_own:
            raise CannotUndo(f"no read tool named {name} is available")
        try:
            pins = self._toolbox.account(self._lease, tool).pins
            read = Identity(tool, validate(tool.schema, arguments | pins))
        except (InvalidArguments, NoAccount) as error:
            raise CannotUndo(str(error)) from None
        outcome = self._lookups.read(new_case(self._lease, self._toolbox, read), "current", read)
        if outcome.code != Code.OK:
            raise CannotUndo(outcome.message)
        return outcome.result

    def _other_grants(self, call: Call) -> Iterator["_Grant"]:
        """The same tool's writes that stand: those made since, and those whose own end is still to come."""
        waiting = sa.select(timed_undos.c.id).where(timed_undos.c.look_at.is_not(None))
        wanted = sa.select(calls).where(
            calls.c.tool == call.tool,
            calls.c.id != call.id,
            (calls.c.executed_at >= call.executed_at) | calls.c.id.in_(waiting),
        )
        with self._lease.db.read() as tx:
            for other in filter(may_have_run, tx.select(Call, wanted)):
                end = tx.find(TimedUndo, other.id)
                # An undo that puts access back is no new decision to give it.
                stands = end.look_at is not None if end else not other.undoes
                if stands and not undoing(tx, other.id) and _made_as(tx, other) == _made_as(tx, call):
                    with suppress(CannotUndo):
                        yield other, reversal_of(tx, self._toolbox, other), end


_Grant = tuple[Call, Reversal, TimedUndo | None]


def _made_as(tx: Transaction, call: Call) -> str:
    return Evidence.of(tx.payload(call.run_id, call.facts)).account


def _cover(call: Call, reversal: Reversal, others: list[_Grant]) -> Left | None:
    """Whether another grant of the same access outlasts this one, and until when this one's end must wait."""
    now, waits = time.time(), []
    for other, its_reversal, end in others:
        with suppress(CannotUndo):
            if its_reversal.grant() != reversal.grant():
                continue
            outcome = known_outcome(other)
            if outcome == Code.PENDING:
                waits.append(now + _UNDER_WAY)
            elif outcome in RAN and (not end or (end.due_at > now and its_reversal.inverse())):
                return Left(call.id, call.tool, Reason.COVERED)  # For good, or until that grant's own undo.
            elif outcome in RAN and end and end.due_at > now:
                waits.append(end.due_at)  # That grant found the access given, so it will take nothing away.
    return Left(call.id, call.tool, Reason.COVERED, until=max(waits)) if waits else None


def _end_of_changes(call: Call, inverse: Inverse, others: list[_Grant]) -> float | None:
    """When later timed writes to the same thing will have been undone, and so have put this one back."""
    ends = []
    for other, reversal, end in others:
        with suppress(CannotUndo):
            is_later = (other.executed_at or 0) > (call.executed_at or 0)
            if end and is_later and (its := reversal.inverse()) and its.things & inverse.things:
                ends.append(max(end.due_at, time.time()) + _UNDER_WAY)
    return max(ends, default=None)
