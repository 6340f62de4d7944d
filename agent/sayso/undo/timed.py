"""Writes that are undone by themselves. The gate notes each as it begins, and the sweeper sees it through."""

import time

import sqlalchemy as sa

from sayso.audit.known_outcomes import KNOWN_OUTCOME, MAY_HAVE_RUN, known_outcome, undoing
from sayso.audit.undos import Left, Reason
from sayso.base.outcomes import RAN, Code
from sayso.base.refusals import Cause, Refused
from sayso.config.units import describe_duration
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import skipping_on_error
from sayso.on_call import alerts
from sayso.runs import starting
from sayso.runs.core import Core
from sayso.runs.ending import end_run
from sayso.store.database import Database
from sayso.store.notices import Kind
from sayso.store.states import EventKind, RunState
from sayso.store.tables import Call, Run, TimedUndo, calls, timed_undos
from sayso.store.transaction import Signal, Transaction
from sayso.undo.starting import task_for

LOOK_AGAIN = 5.0
FIRST_RETRY = 60.0
LONGEST_RETRY = 3600.0
"""The wait between tries doubles up to this. Admins are reminded as often."""
LATE = 600.0
"""For how long a try may be under way before admins are told."""

_OVER = Refused(Cause.TOO_LATE, "That undo is no longer due.")
_CHANGED = (
    "ℹ️ A temporary change was due to be undone, but the same thing has been changed again since. "
    "Sayso left it alone, and will not try again. Check that it is as it should be."
)
_OPEN = sa.select(timed_undos).where(timed_undos.c.look_at.is_not(None)).order_by(timed_undos.c.due_at)


def outstanding(tx: Transaction, requester: str | None = None) -> list[TimedUndo]:
    """Everyone's, or one person's, whose write may still stand. The soonest first."""
    standing = _OPEN.where(
        sa.exists().where(calls.c.id == timed_undos.c.id, MAY_HAVE_RUN),
        ~sa.exists().where(calls.c.undoes == timed_undos.c.id, KNOWN_OUTCOME.in_(RAN)),
    )
    theirs = timed_undos.c.requester == requester if requester else sa.true()
    return tx.select(TimedUndo, standing.where(theirs))


def tend_due(core: Core) -> None:
    with core.db.read() as tx:
        due = tx.select(TimedUndo, _OPEN.where(timed_undos.c.look_at <= time.time()))
    for each in due:
        with skipping_on_error(each.run_id), core.db.write() as tx:
            end, now = tx.get(TimedUndo, each.id, lock=True), time.time()
            if end.look_at is not None and end.look_at <= now:
                look_at = now + LOOK_AGAIN if _tend(core, tx, end, now) else None
                tx.update(TimedUndo, {"id": end.id}, {"look_at": look_at})


def _tend(core: Core, tx: Transaction, end: TimedUndo, now: float) -> bool:
    """Start a try, or tell the admins why it has not happened. False if nothing more is needed."""
    grant, undo = tx.get(Call, end.id), undoing(tx, end.id)
    outcome = known_outcome(undo or grant)
    if outcome == Code.OUTCOME_UNKNOWN:
        which = "its undo" if undo else "the change itself"
        _remind(tx, end, now, f"Nobody knows whether {which} ran. Check, and say so on Sayso's Home tab.")
        return True
    if outcome == Code.PENDING:
        return True
    if undo or outcome not in RAN:
        return False
    last = tx.find(Run, end.undo_run) if end.undo_run else None
    if last and last.held and not last.ended_at:
        text = "❄️ A temporary change is due to be undone, and a freeze is holding that."
        alerts.post(tx, f"undo held {last.id} {_hours_late(end, now)}", text, timed_undo=end.id, held=True)
    elif last and not last.ended_at:
        if now - last.created_at > LATE:
            _remind(tx, end, now, "Sayso is still trying.")
    elif last and last.ended_at and now < last.ended_at + _backoff(end.tries):
        _remind(tx, end, now, "The last try failed. Sayso will go on trying.")
    else:
        _start(core, tx, end, grant)
    return True


def _backoff(tries: int) -> float:
    return min(FIRST_RETRY * 2.0 ** min(tries - 1, 20), LONGEST_RETRY)


def _start(core: Core, tx: Transaction, end: TimedUndo, grant: Call) -> None:
    period = describe_duration(grant.undo_after or 0)
    text = f"Undo {end.tool.replace('_', ' ')}, which was for {period} ({end.run_id})"
    task = task_for(tx.get(Run, end.run_id), end.requester, f"end {end.id} {end.runs}", "timer", text)
    run_id = starting.store_run(core, tx, task, [])
    tx.update(TimedUndo, {"id": end.id}, {"undo_run": run_id, "runs": end.runs + 1, "tries": end.tries + 1})


def _hours_late(end: TimedUndo, now: float) -> int:
    """As part of an alert's id, it makes the alert repeat every hour."""
    return int((now - end.due_at) // LONGEST_RETRY)


def _remind(tx: Transaction, end: TimedUndo, now: float, why: str) -> None:
    text = f"⚠️ A temporary change should have been undone by now, and may still be in place. {why}"
    alerts.post(tx, f"undo late {end.id} {_hours_late(end, now)}", text, timed_undo=end.id, held=False)


def settle(ledger: Ledger, left: list[Left]) -> None:
    """At the end of a try. Unless the write was undone or rightly left alone, the sweeper tries again."""
    tx, run = ledger.tx, ledger.run
    for found in tx.where(TimedUndo, run_id=run.undoes, undo_run=run.id):
        end, undo = tx.get(TimedUndo, found.id, lock=True), undoing(tx, found.id)
        reason, until = (left[0].reason, left[0].until) if left else (None, None)
        changes: dict[str, float | None] = {"look_at": ledger.now}
        if until:
            changes = {"due_at": until, "look_at": until, "undo_run": None, "tries": 0}
        elif reason == Reason.CHANGED:
            alerts.post(tx, f"undo changed {end.id}", _CHANGED, timed_undo=end.id)
            changes = {"look_at": None}
        elif (reason and not reason.falls_short) or (undo and known_outcome(undo) in RAN):
            changes = {"look_at": None}
        if end.look_at is not None:
            tx.update(TimedUndo, {"id": end.id}, changes)


def let_through(db: Database, call_id: str, admin: str) -> Refused | None:
    """Let the one try that a freeze is holding go ahead. The freeze stays for everything else."""
    if not (end := _find(db, call_id)) or not end.undo_run:
        return _OVER
    with open_ledger(db, end.undo_run) as ledger:
        if ledger.run.ended_at or not ledger.run.held:
            return Refused(Cause.TOO_LATE, "No freeze is holding that undo now.")
        with ledger.changing(ledger.run, EventKind.RUN_LET_THROUGH, actor=admin):
            ledger.run.let_through_by = admin
        ledger.wake()
    return None


def give_up(db: Database, call_id: str, admin: str) -> Refused | None:
    """An admin has dealt with it by hand, so Sayso stops trying."""
    if not (end := _find(db, call_id)):
        return _OVER
    with open_ledger(db, end.run_id) as ledger:
        end = ledger.tx.get(TimedUndo, call_id, lock=True)
        ledger.tx.update(TimedUndo, {"id": call_id}, {"look_at": None})
        ledger.append(EventKind.UNDO_GIVEN_UP, {"call": call_id}, actor=admin)
        ledger.notify(Kind.UNDO, end.run_id)
    if end.undo_run:
        with open_ledger(db, end.undo_run) as ledger:
            if not ledger.run.ended_at:
                end_run(ledger, RunState.CANCELLED, reason="An admin has dealt with it by hand.", by=admin)
                ledger.tx.signal(Signal.STOP, end.undo_run)
    return None


def _find(db: Database, call_id: str) -> TimedUndo | None:
    with db.read() as tx:
        end = tx.find(TimedUndo, call_id) if call_id.isprintable() else None
    return end if end and end.look_at is not None else None
