"""What other grants of the same access mean for the end of a timed one."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa

from sayso.audit.known_outcomes import KNOWN_OUTCOME, MAY_HAVE_RUN, known_outcome, undoing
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
_LONGEST_TURN = 600.0
"""The most that an end is put off, for later changes to the same thing that are due already."""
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


class _Reach(NamedTuple):
    """Enough of a write to tell whether it can bear on another."""

    account: tuple[str, str] | None
    access: str | None
    things: frozenset[str]


def other_grants(tx: Transaction, toolbox: Toolbox, call: Call, reversal: Reversal) -> list[Grant]:
    """Those of the same access that were made or undone since the call, or whose own end is still to come."""
    began, undos = _began(call), calls.alias()
    waiting = sa.select(timed_undos.c.id).where(timed_undos.c.look_at.is_not(None))
    ended = undos.c.executed_at + undos.c.duration_ms / 1000.0
    undone = sa.select(undos.c.undoes).where(
        undos.c.undoes.is_not(None),
        undos.c.executed_at >= began - _LONGEST_CALL,
        (undos.c.state != CallState.FINISHED) | ended.is_(None) | (ended >= min(began, reversal.looked_at)),
    )
    relevant = (calls.c.executed_at >= began) | calls.c.id.in_(waiting) | calls.c.id.in_(undone)
    return _alike(tx, toolbox, call, reversal, relevant)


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
    earlier = _alike(tx, toolbox, call, reversal, calls.c.id.in_(open_then) & (calls.c.executed_at < began))
    for other in sorted(earlier, key=lambda each: _began(each.call), reverse=True):
        if not other.undo and (inverse := other.reversal.inverse()):
            return inverse
    return None


def _alike(
    tx: Transaction, toolbox: Toolbox, call: Call, reversal: Reversal, relevant: sa.ColumnElement[bool]
) -> list[Grant]:
    """Those that give the same access.

    Only the system knows whether "Eve" is "eve", or one tool another. So two grants that differ in such a way
    are alike if the later one found the access already given.
    """
    try:
        own = reversal.grant()
    except CannotUndo:
        return []
    access, found = _in_any_case(own), []
    for call_id in (id for id, reach in _others(tx, toolbox, call, relevant) if reach.access == access):
        with suppress(CannotUndo):
            its = reversal_of(tx, toolbox, other := tx.get(Call, call_id))
            later = its if _began(other) > _began(call) else reversal
            is_same = other.tool == call.tool and fingerprint(its.grant()) == fingerprint(own)
            if is_same or not later.inverse():
                found.append(Grant(other, its, tx.find(TimedUndo, call_id), undoing(tx, call_id)))
    return found


def _others(
    tx: Transaction, toolbox: Toolbox, call: Call, relevant: sa.ColumnElement[bool]
) -> Iterator[tuple[str, _Reach]]:
    """By id, the same account's other writes of the tool that may have run."""
    wanted = sa.select(calls.c.id, calls.c.executed_at, KNOWN_OUTCOME).where(
        calls.c.tool.in_(_names_of(tx, toolbox, call.tool)), calls.c.id != call.id, MAY_HAVE_RUN, relevant
    )
    account = _account_of(tx, call)
    known = _reaches(toolbox.in_force.last_seen.digest, minute=int(time.time() // 60))
    for id, began, outcome in tx.execute(wanted).all():
        if reach := known.get((id, began, outcome)) or _reach_of(tx, toolbox, tx.get(Call, id)):
            known[id, began, outcome] = reach
            if reach.account == account:
                yield id, reach


@lru_cache(maxsize=1)
def _reaches(policy: str | None, minute: int) -> dict[tuple[str, float | None, str], _Reach]:
    """A short memory. Without it, each end of a long list would work out the undo of all the others."""
    return {}


def _reach_of(tx: Transaction, toolbox: Toolbox, call: Call) -> _Reach | None:
    access = inverse = None
    with suppress(CannotUndo):
        reversal = reversal_of(tx, toolbox, call)
        with suppress(CannotUndo):
            access = _in_any_case(reversal.grant())
        with suppress(CannotUndo):
            inverse = reversal.inverse()
        return _Reach(_account_of(tx, call), access, inverse.things if inverse else frozenset())
    return None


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


def _account_of(tx: Transaction, call: Call) -> tuple[str, str] | None:
    """Everyone's own sign-in at a service has the same name, so the requester is part of it."""
    return (account, call.requester) if (account := made_as(tx, call)) else None


def cover(call: Call, others: list[Grant]) -> Left | None:
    """Whether the access is no longer this grant's to take away, or not yet."""
    now, waits = time.time(), []
    for other in others:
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
    for other in others:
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


def end_of_later_changes(tx: Transaction, toolbox: Toolbox, call: Call, inverse: Inverse) -> float | None:
    """When later timed writes to the same thing will have been undone, and so have put this one back."""
    undone = sa.exists().where(calls.c.undoes == timed_undos.c.id, MAY_HAVE_RUN).correlate(timed_undos)
    to_come = sa.select(timed_undos.c.id, timed_undos.c.due_at).where(
        timed_undos.c.look_at.is_not(None), ~undone
    )
    due_at = dict(tx.execute(to_come).all())
    later = calls.c.id.in_(to_come.with_only_columns(timed_undos.c.id)) & (calls.c.executed_at > _began(call))
    others = _others(tx, toolbox, call, later)
    ends = [due_at[id] for id, reach in others if id in due_at and reach.things & inverse.things]
    # They end one after another, the latest first, so each of them takes its moment.
    turn = time.time() + min(_MOMENT * len(ends), _LONGEST_TURN)
    return max(max(ends) + _MOMENT, turn) if ends else None


def _in_any_case(grant: object) -> str:
    return fingerprint(json.loads(encode(grant).lower()))


def _began(call: Call) -> float:
    return call.executed_at or 0


def _ended(call: Call) -> float:
    return _began(call) + (call.duration_ms or 0) / 1000
