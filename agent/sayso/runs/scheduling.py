"""The schedules that people ask for: the tool `schedule_task`, and stopping one.

`worker/schedules.py` starts their runs.
"""

import time
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from sayso.approvals import proposals
from sayso.audit.secrets import mask_of
from sayso.base.masking import Mask
from sayso.base.outcomes import Code, Outcome
from sayso.config.cron import Cron, check_expression
from sayso.gate.finish import finish, stored_outcome
from sayso.ledger.chain import global_chain
from sayso.ledger.lease import Lease
from sayso.requests import Cleared
from sayso.runs.core import Core
from sayso.runs.starting import lock_runs_of
from sayso.schemas.arguments import InvalidArguments
from sayso.store.ids import new_id
from sayso.store.states import CallState, EventKind
from sayso.store.tables import AskedSchedule, Call, Person, Run, asked_schedules
from sayso.store.transaction import Transaction
from sayso.tools.definition import Context, Preview, Tool, ToolError
from sayso.tools.own import SCHEDULE_TASK, outside_a_run
from sayso.tools.secret_arguments import secrets_typed_in

TIMES_SHOWN = 3
LEAST_MINUTES_APART = 15
MOST_PER_PERSON = 10

_work_of = attrgetter("task", "channel", "thread_ts", "cron", "next_at")


@dataclass(frozen=True)
class _Times:
    zone: str
    cron: Cron | None
    """None for a task that runs once."""
    coming: list[float]

    @property
    def in_words(self) -> list[str]:
        local = (datetime.fromtimestamp(each, ZoneInfo(self.zone)) for each in self.coming)
        return [f"{each:%a} {each.day} {each:%b %Y, %H:%M}" for each in local]


def may_schedule(run: Run) -> bool:
    """Only a run that a person started, so that nothing can keep itself going."""
    return not (run.schedule or run.trigger)


def schedule_tool(core: Core) -> Tool:
    """Its dry run is what the requester confirms. The zone is a fact, so a change to it is asked about."""

    def preview(arguments: dict[str, Any], context: Context) -> Preview:
        with core.db.read() as tx:
            times = _times(arguments, tx.get(Person, context.requester).time_zone)
            _new_schedule(core, tx, tx.get(Run, context.run_id), arguments["task"], times)
        if times.cron:
            when = "\n".join([f"{times.cron}, until you stop it.\n\nThe next times:", *times.in_words])
        else:
            when = f"Once, on {times.in_words[0]} ({times.zone})."
        terms = "It runs as you, answers here, and asks for approvals as usual. Stop it in /sayso schedules."
        return Preview(f"{when}\n\n{terms}", {"time_zone": times.zone})

    return Tool(SCHEDULE_TASK, outside_a_run, preview=preview, check=_check)


def store(core: Core, lease: Lease, cleared: Cleared) -> Outcome:
    """The schedule and the call's result are one commit, so a crash leaves both or neither."""
    with lease.ledger() as ledger:
        tx, run = ledger.tx, ledger.run
        if (call := tx.get(Call, cleared.call.id)).state == CallState.FINISHED:
            return stored_outcome(ledger, call)
        zone = (cleared.preview or {}).get("time_zone") or tx.get(Person, run.requester).time_zone
        tx.lock(f"schedules of {run.requester}")
        try:
            if run.personal and not run.is_in_dm:
                raise ToolError("This run is still moving to the requester's DM. Try again in a moment.")
            times = _times(cleared.arguments, zone)
            schedule = _new_schedule(core, tx, run, cleared.arguments["task"], times)
        except ToolError as error:
            return finish(ledger, call, Outcome.error(Code.TOOL_FAILED, str(error)))
        if shown := proposals.latest(tx, call.lineage):
            schedule.confirmed = any(vote.voter == run.requester for vote in proposals.approvals(tx, shown))
        tx.insert(schedule)
        result = {"schedule": schedule.id, "next": times.in_words, "time_zone": zone}
        return finish(ledger, call, Outcome.success(result))


def stop(core: Core, schedule: AskedSchedule, actor: str | None, reason: str) -> None:
    """No run of it starts after this returns. One that has started goes on."""
    with core.db.write() as tx:
        lock_runs_of(tx, schedule.user)
        if tx.execute(sa.delete(asked_schedules).where(asked_schedules.c.id == schedule.id)).rowcount:
            with global_chain(core.db, tx) as chain:
                facts = {"schedule": schedule.id, "user": schedule.user, "reason": reason}
                chain.append(EventKind.SCHEDULE_STOPPED, facts, actor=actor)


def _check(arguments: dict[str, Any]) -> None:
    if ("cron" in arguments) == ("at" in arguments):
        raise InvalidArguments("give either cron or at.")
    field = "cron" if "cron" in arguments else "at"
    try:
        (check_expression if field == "cron" else datetime.fromisoformat)(arguments[field])
    except ValueError as error:
        raise InvalidArguments(f"{field}: {error}.", field) from None
    if field == "cron" and _is_too_frequent(arguments[field]):
        raise InvalidArguments(f"cron: runs must be at least {LEAST_MINUTES_APART} minutes apart.", field)


def _is_too_frequent(expression: str) -> bool:
    # From a fixed midnight, so that the answer never changes. A day has room for only 96 runs.
    slots = islice(Cron(expression, "UTC").slots_after(-1), 100)
    return any(later - earlier < LEAST_MINUTES_APART * 60 for earlier, later in pairwise(slots))


def _new_schedule(core: Core, tx: Transaction, run: Run, task: str, times: _Times) -> AskedSchedule:
    """Not yet stored. Raises ToolError if it would show a secret, exists already, or has no room."""
    # The schedule's own runs mask only what their task calls a password.
    shown = Mask(secrets_typed_in(task)).over(task)
    if mask_of(tx, run.id).over(shown) != shown:
        raise ToolError("The task holds a secret, which would be posted each time it runs. Leave that out.")
    new = AskedSchedule(
        id=new_id("schedule"),
        user=run.requester,
        # Where its card was. If the run has moved to a DM, the task's words must stay there.
        channel=run.channel,
        # A task that runs once is a follow-up, so it is told what happened in this thread.
        thread_ts=None if times.cron else run.thread_ts,
        task=core.scrubber.text(task),
        cron=times.cron.expression if times.cron else None,
        time_zone=times.zone,
        next_at=times.coming[0],
    )
    theirs = tx.where(AskedSchedule, user=new.user)
    if twin := next((each for each in theirs if _work_of(each) == _work_of(new)), None):
        raise ToolError(f"That is already scheduled, as {twin.id}, so no second schedule was made.")
    if len(theirs) >= MOST_PER_PERSON:
        raise ToolError(f"A person may have {MOST_PER_PERSON} schedules. `/sayso schedules` can stop one.")
    return new


def _times(arguments: dict[str, Any], zone: str) -> _Times:
    """Raises ToolError if no time is still to come."""
    try:
        local = ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ToolError(f"Sayso does not know the requester's time zone, {zone!r}.") from None
    now = time.time()
    if "cron" in arguments:
        cron = Cron(arguments["cron"], zone)
        if not (coming := [*islice(cron.slots_after(now), TIMES_SHOWN)]):
            raise ToolError("That cron expression names no time that will come.")
        return _Times(zone, cron, coming)
    if (at := datetime.fromisoformat(arguments["at"]).replace(tzinfo=local).timestamp()) <= now:
        raise ToolError(f"{arguments['at']} has already passed in {zone}.")
    return _Times(zone, None, [at])
