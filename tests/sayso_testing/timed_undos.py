"""Bringing the end of a timed write forward, so that no test waits for it."""

import time

from sayso.store.tables import Run, TimedUndo
from sayso.undo import timed
from sayso_testing.team import RunHandle
from sayso_testing.waiting import until


def end_of(team, run):
    with team.db.read() as tx:
        return tx.first(TimedUndo, run_id=run.id)


def look(team, run, **changes):
    """Have the sweeper look at the run's end now, and return the latest try."""
    with team.db.write() as tx:
        if (end := tx.first(TimedUndo, run_id=run.id)).look_at is not None:
            tx.update(TimedUndo, {"id": end.id}, {"look_at": time.time(), **changes})
    timed.tend_due(team.core)
    return RunHandle(team, end_of(team, run).undo_run)


def time_is_up(team, run):
    """Returns the run that it starts, once that is at rest."""
    look(team, run, due_at=time.time())
    with team.db.read() as tx:
        back = RunHandle(team, max(tx.where(Run, undoes=run.id), key=lambda each: each.created_at).id)
    until(lambda: back.at_rest, "the undo to end, or to wait")
    return back
