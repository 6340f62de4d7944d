"""Deciding, for each write of a run, whether an undo takes it back or leaves it alone."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sayso.approvals.audience import Audience, Viewer
from sayso.audit.known_outcomes import changes_of, known_outcome, may_have_run, undoing
from sayso.audit.undos import Left, Reason, UndoPlan, UndoStep
from sayso.base.outcomes import RAN, Code
from sayso.gate.check import new_case
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.gate import Gate
from sayso.gate.sign_ins import may_be_another_account
from sayso.plans import private_results
from sayso.policy.accounts import NoAccount
from sayso.policy.cases import Identity
from sayso.policy.people import People
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.tables import Call, Run, TimedUndo
from sayso.store.transaction import Transaction
from sayso.tools.inverses import CannotUndo, Inverse
from sayso.undo.grants import (
    check_no_grant_is_erased,
    cover,
    end_of_later_changes,
    inherited,
    made_as,
    other_grants,
    taken_over,
)
from sayso.undo.inverses import ToolGone, reversal_of


def writes_for(tx: Transaction, undo: Run) -> list[Call]:
    """Those that this run may take back, the latest first. A timed undo is for one."""
    if not undo.is_timed_undo:
        return changes_of(tx, undo.undoes or "")
    due = (tx.get(Call, end.id) for end in tx.where(TimedUndo, run_id=undo.undoes, undo_run=undo.id))
    return list(filter(may_have_run, due))


def make_plan(gate: Gate, writes: list[Call], checkpoint: Callable[[], None]) -> UndoPlan:
    run, judge = gate.lease.claimed, Judge(gate)
    with gate.lease.db.read() as tx:
        original = tx.get(Run, run.undoes or "")
        audience = Audience(tx, original)
        person = Viewer.person(People.stored(tx, gate.toolbox.in_force.last_seen.config), run.requester)
        theirs = {call.id for call in writes if audience.includes(person, call.lineage)}
        thread = Viewer(frozenset({run.channel})) if run.channel == original.channel else person
        private = private_results.mask_for(tx, original, thread)
        told = {
            call.id: private.over(tx.payload(original.id, call.executed_arguments) or {})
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
                self._check_account(tx, call)
                is_timed = self._lease.claimed.is_timed_undo
                others = other_grants(tx, self._toolbox, call, reversal) if is_timed else []
                inverse = reversal.inverse() or taken_over(tx, self._toolbox, call, reversal)
                if not (inverse := inverse or inherited(call, reversal, others)):
                    check_no_grant_is_erased(tx, call, reversal)
                    return left(Reason.NOT_NEEDED)
            if covered := cover(call, others):
                return covered
        except CannotUndo as why:
            return left(Reason.NO_TOOL if isinstance(why, ToolGone) else Reason.CANNOT, why)
        try:
            reads = self._read, partial(self._read, optional=True)
            if not inverse.things.isdisjoint(touched) or reversal.is_unchanged(*reads):
                return inverse
        except CannotUndo as why:
            return left(Reason.UNCHECKED, why)
        if not is_timed:
            return left(Reason.CHANGED)
        with self._lease.db.read() as tx:
            return left(Reason.CHANGED, until=end_of_later_changes(tx, self._toolbox, call, inverse))

    def _check_account(self, tx: Transaction, call: Call) -> None:
        """An undo acts as whoever asks for it. As anyone else, it could change the wrong things."""
        if not (account := made_as(tx, call)):
            return
        if call.requester != self._lease.requester:
            raise CannotUndo("only the person whose account made it can undo it")
        tool = self._toolbox.spec(call.tool)
        if tool and may_be_another_account(tx, call.requester, [tool], call.executed_at or 0):
            raise CannotUndo("the requester has signed in again since, perhaps as another account")
        with suppress(NoAccount):
            if tool and self._toolbox.account(self._lease, tool).name == account:
                return
        raise CannotUndo("it was made as an account that is no longer the requester's")

    def _read(self, name: str, arguments: dict[str, Any], *, optional: bool = False) -> Any:
        if not (tool := self._toolbox.spec(name)) or tool.scope != "read" or tool.is_own:
            raise CannotUndo(f"no read tool named {name} is available")
        try:
            pins = self._toolbox.account(self._lease, tool).pins
            read = Identity(tool, validate(tool.schema, arguments | pins))
        except (InvalidArguments, NoAccount) as error:
            raise CannotUndo(str(error)) from None
        case = new_case(self._lease, self._toolbox, read)
        outcome = self._lookups.read(case, "current", read, optional=optional)
        if outcome.code != Code.OK:
            raise CannotUndo(outcome.message)
        return outcome.result
