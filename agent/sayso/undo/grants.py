"""What other grants of the same access mean for the end of a timed one."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from sayso.audit.known_outcomes import known_outcome, may_have_run, undoing
from sayso.audit.undos import Left, Reason
from sayso.base.canonical import encode, fingerprint
from sayso.base.outcomes import RAN, Code
from sayso.gate.toolbox import Toolbox
from sayso.policy.evidence import Evidence
from sayso.store.states import CallState
from sayso.store.tables import Call, TimedUndo, calls, runs, timed_undos
from sayso.store.transaction import Transaction
from sayso.tools.inverses import CannotUndo, Inverse
from sayso.undo.inverses import Reversal, reversal_of

_MOMENT = 5.0
"""For how long an end waits for a call that is under way."""
_LONGEST_CALL = 3600.0


@dataclass(frozen=True)
class Grant:
    """Another write of the same tool, under its present name or an earlier one."""

    call: Call
    reversal: Reversal
    end: TimedUndo | None
    undo: Call | None

    @property
    def ends_at(self) -> float | None:
        """None unless its end is still to come."""
        return self.end.due_at if self.end and self.end.look_at is not None and not self.undo else None


def other_grants(tx: Transaction, toolbox: Toolbox, call: Call, reversal: Reversal) -> list[Grant]:
    """Those that were made or undone since the call, and those whose own end is still to come."""
    began, undos = _began(call), calls.alias()
    waiting = sa.select(timed_undos.c.id).where(timed_undos.c.look_at.is_not(None))
    ended = undos.c.executed_at + undos.c.duration_ms / 1000.0
    undone = sa.select(undos.c.undoes).where(
        undos.c.undoes.is_not(None),
        undos.c.executed_at >= began - _LONGEST_CALL,
        (undos.c.state != CallState.FINISHED) | ended.is_(None) | (ended >= min(began, reversal.looked_at)),
    )
    relevant = (calls.c.executed_at >= began) | calls.c.id.in_(waiting) | calls.c.id.in_(undone)
    return _grants(tx, toolbox, call, relevant)


def taken_over(tx: Transaction, toolbox: Toolbox, call: Call, reversal: Reversal) -> Inverse | None:
    """The inverse of a timed grant that this call made permanent. The call then did change something."""
    if call.undo_after:
        return None
    began = _began(call)
    open_then = (
        sa.select(timed_undos.c.id)
        .outerjoin(runs, runs.c.id == timed_undos.c.undo_run)
        .where(timed_undos.c.look_at.is_not(None) | (runs.c.ended_at >= began))
    )
    earlier = _grants(tx, toolbox, call, calls.c.id.in_(open_then) & (calls.c.executed_at < began))
    for other in _alike(call, reversal, sorted(earlier, key=lambda each: _began(each.call), reverse=True)):
        if not other.undo and (inverse := other.reversal.inverse()):
            return inverse
    return None


def _grants(tx: Transaction, toolbox: Toolbox, call: Call, relevant: sa.ColumnElement[bool]) -> list[Grant]:
    names = _names_of(tx, toolbox, call.tool)
    wanted = sa.select(calls).where(calls.c.tool.in_(names), calls.c.id != call.id, relevant)
    found = []
    for other in filter(may_have_run, tx.select(Call, wanted)):
        if not _same_account(tx, other, call):
            continue
        with suppress(CannotUndo):
            reversal = reversal_of(tx, toolbox, other)
            found.append(Grant(other, reversal, tx.find(TimedUndo, other.id), undoing(tx, other.id)))
    return found


def _names_of(tx: Transaction, toolbox: Toolbox, tool: str) -> set[str]:
    """The names that the tool may have had or been given: two have one inverse, and one of them is gone."""
    policy, present = toolbox.in_force.last_seen, toolbox.registry.tools().keys()
    if not (undo := policy.undo_for(tool)):
        return {tool}
    timed = set(tx.execute(sa.select(timed_undos.c.tool).distinct()).scalars())
    others = timed - present if tool in present else timed | present
    return {tool, *(name for name in others if (its := policy.undo_for(name)) and its.tool == undo.tool)}


def made_as(tx: Transaction, call: Call) -> str:
    """The person's own account that made the call, if it was made as one."""
    return Evidence.of(tx.payload(call.run_id, call.facts)).account


def _same_account(tx: Transaction, one: Call, other: Call) -> bool:
    """Everyone's own sign-in at a service has the same name, so the requesters are compared too."""
    account = made_as(tx, one)
    return account == made_as(tx, other) and (not account or one.requester == other.requester)


def cover(call: Call, reversal: Reversal, others: list[Grant]) -> Left | None:
    """Whether the access is no longer this grant's to take away, or not yet."""
    now, waits = time.time(), []
    for other in _alike(call, reversal, others):
        outcome = known_outcome(other.undo or other.call)
        if outcome == Code.PENDING:
            waits.append(now + _MOMENT)
        elif outcome not in RAN:
            continue
        elif other.undo:
            if _began(other.undo) > _ended(call):
                return Left(call.id, call.tool, Reason.ALREADY)
        elif not other.end and not other.call.undoes:  # An undo that puts access back is no new grant.
            return Left(call.id, call.tool, Reason.COVERED)
        elif other.ends_at:
            # Not a time to which its end was put off, or two grants could wait for each other for ever.
            own_end = min(other.ends_at, _began(other.call) + (other.call.undo_after or 0))
            waits += [own_end] if own_end > now else []
    return Left(call.id, call.tool, Reason.COVERED, until=max(waits)) if waits else None


def inherited(call: Call, reversal: Reversal, others: list[Grant]) -> Inverse | None:
    """The inverse of a grant that ended just as this call was made. The call then did change something."""
    for other in _alike(call, reversal, others):
        undo = other.undo
        if undo and _began(undo) <= _ended(call) and _ended(undo) >= reversal.looked_at:
            if inverse := other.reversal.inverse():
                return inverse
            raise CannotUndo("Sayso cannot tell how things stood before it")
    return None


def check_no_grant_is_erased(tx: Transaction, call: Call, reversal: Reversal) -> None:
    """For a call that seems to have changed nothing. Raises CannotUndo if an erased grant may be why."""
    undo = runs.alias()
    erased = sa.exists().where(
        undo.c.ended_at >= reversal.looked_at,
        runs.c.id == undo.c.undoes,
        runs.c.erased_at.is_not(None),
        calls.c.run_id == runs.c.id,
        calls.c.tool == call.tool,
        calls.c.executed_at < _began(call),
    )
    if tx.execute(sa.select(erased)).scalar():
        raise CannotUndo("the record of an earlier grant has been erased")


def end_of_later_changes(call: Call, inverse: Inverse, others: list[Grant]) -> float | None:
    """When later timed writes to the same thing will have been undone, and so have put this one back."""
    ends = []
    for other in others:
        with suppress(CannotUndo):
            its = other.reversal.inverse() if _began(other.call) > _began(call) else None
            if other.ends_at and its and its.things & inverse.things:
                ends.append(max(other.ends_at, time.time()) + _MOMENT)
    return max(ends, default=None)


def _alike(call: Call, reversal: Reversal, others: list[Grant]) -> Iterator[Grant]:
    """Those that give the same access.

    Only the system knows whether "Eve" is "eve", or one tool another. So two grants that differ in such a way
    are alike if the later one found the access already given.
    """
    for other in others:
        with suppress(CannotUndo):
            its, own = other.reversal.grant(), reversal.grant()
            later = other.reversal if _began(other.call) > _began(call) else reversal
            is_same = other.call.tool == call.tool and fingerprint(its) == fingerprint(own)
            if is_same or (_in_any_case(its) == _in_any_case(own) and not later.inverse()):
                yield other


def _in_any_case(grant: object) -> str:
    return fingerprint(json.loads(encode(grant).lower()))


def _began(call: Call) -> float:
    return call.executed_at or 0


def _ended(call: Call) -> float:
    return _began(call) + (call.duration_ms or 0) / 1000
