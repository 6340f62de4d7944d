"""Starting what is due. Every slot that is dealt with becomes a run, even one that is skipped or refused.

So the runs are the only record of slots, and a run's key keeps two workers from starting one twice.
"""

import time
from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa
import structlog

from sayso.base.refusals import Cause, Refused
from sayso.config.cron import Cron
from sayso.config.schema import Schedule
from sayso.ledger.outages import skipping_on_error
from sayso.on_call import restores
from sayso.runs import scheduling
from sayso.runs.core import Core
from sayso.runs.drivers.playbooks.starting import start_playbook, task_of
from sayso.runs.starting import LATE_AFTER, Slot, Task, record_failed, start_run
from sayso.store.states import RunKind, Standing
from sayso.store.tables import AskedSchedule, Person, Timing, asked_schedules, runs, timings
from sayso.store.transaction import Transaction

CLOCK_SKEW = 3600.0
"""A stored time that is further ahead than this came from a clock that was wrong, and holds nothing back."""
PERSON_TRUSTED_FOR = 1800.0
"""A running bot looks up a schedule's person twice in this time."""

log = structlog.get_logger()


def start_due(core: Core) -> None:
    now = time.time()
    with core.db.read() as tx:
        policy = core.in_force.read(tx)
        stored = {timing.id: timing for timing in tx.select(Timing, sa.select(timings))}
        asked = tx.select(AskedSchedule, sa.select(asked_schedules).where(asked_schedules.c.next_at <= now))
        if asked and restores.is_unreviewed(tx):
            asked = []  # The back-up may be from before one was stopped.
    if policy.fault:
        return
    schedules = policy.config.schedules
    if stored.keys() != schedules.keys() or not all(
        _is_current(stored[name], schedules[name], now) for name in stored
    ):
        stored = _store_timings(core, schedules, stored, now)
    due = [
        Slot(name, at)
        for name, schedule in schedules.items()
        if (at := schedule.timing.latest_slot(stored[name].since, now))
    ]
    for slot in sorted(due, key=lambda slot: slot.at):
        with skipping_on_error(slot.schedule):
            _start_slot(core, schedules[slot.schedule], slot, stored[slot.schedule].since, now)
    for each in asked:
        with skipping_on_error(each.id):
            _start_asked(core, each, now)


def _is_current(timing: Timing, schedule: Schedule, now: float) -> bool:
    same = (timing.cron, timing.time_zone) == (schedule.cron, schedule.time_zone)
    return same and timing.since <= now + CLOCK_SKEW


def _store_timings(
    core: Core, schedules: Mapping[str, Schedule], stored: Mapping[str, Timing], now: float
) -> dict[str, Timing]:
    """A schedule that is new, or has new times, has missed nothing."""
    current = dict(stored)
    with core.db.write() as tx:
        tx.lock("timings")
        tx.execute(sa.delete(timings).where(timings.c.id.not_in(schedules)))
        for name, schedule in schedules.items():
            if name not in stored or not _is_current(stored[name], schedule, now):
                current[name] = Timing(id=name, cron=schedule.cron, time_zone=schedule.time_zone, since=now)
                tx.upsert(current[name])
    return current


def _start_slot(core: Core, schedule: Schedule, slot: Slot, since: float, now: float) -> None:
    name = slot.schedule
    own = sa.select(runs.c.id).where(runs.c.schedule == name).limit(1)
    with core.db.read() as tx:
        # A worker whose clock is ahead may have dealt with a later slot already.
        if tx.execute(own.where(runs.c.slot.between(slot.at, now + CLOCK_SKEW))).first():
            return
        if not _is_person_known(tx, schedule.user, since, now):
            log.warning("schedule_waits_for_a_bot", schedule=name, user=schedule.user)
            return
        person = core.people(tx).name(schedule.user)
    task = Task(_key(slot), schedule.user, task_of(schedule), "schedule", schedule.channel, slot=slot)
    if playbook := schedule.playbook:
        task = replace(task, kind=RunKind.PLAYBOOK, caller=playbook)
    started = start_playbook(core, task, playbook, schedule.inputs) if playbook else start_run(core, task)
    if isinstance(started, Refused):
        log.warning("schedule_refused", schedule=name, why=started.reason)
        advice = f"An admin can change [schedules.{name}] in sayso.toml."
        reason = f"The schedule runs as {person}, who was refused: “{started.reason}” {advice}"
        record_failed(core, task, reason)


def _start_asked(core: Core, schedule: AskedSchedule, now: float) -> None:
    """The schedule moves on only after its slot has a run, so a crash in between loses nothing."""
    with core.db.read() as tx:
        if not _is_person_known(tx, schedule.user, schedule.next_at, now):
            log.warning("schedule_waits_for_a_bot", schedule=schedule.id, user=schedule.user)
            return
        person = tx.get(Person, schedule.user)
    cron = Cron(schedule.cron, schedule.time_zone) if schedule.cron else None
    at = (cron and cron.latest_slot(schedule.next_at, now)) or schedule.next_at
    slot = Slot(schedule.id, at, was_asked_for=True, confirmed=schedule.confirmed)
    task = Task(
        _key(slot), schedule.user, schedule.task, "schedule", schedule.channel, schedule.thread_ts, slot=slot
    )
    if person.standing == Standing.DEACTIVATED:
        record_failed(core, task, f"{person.name} has left, so their schedule has been stopped.")
        scheduling.stop(core, schedule, None, "its person has left")
        return
    started = start_run(core, task)
    if isinstance(started, Refused) and started.code != Cause.NOT_FOUND:
        record_failed(core, task, f"The schedule runs as {person.name}, who was refused: “{started.reason}”")
    same = asked_schedules.c.id == schedule.id, asked_schedules.c.next_at == schedule.next_at
    with core.db.write() as tx:
        if next_at := cron and next(cron.slots_after(at), None):
            tx.execute(sa.update(asked_schedules).where(*same).values(next_at=next_at))
        else:
            tx.execute(sa.delete(asked_schedules).where(*same))


def _key(slot: Slot) -> str:
    return f"schedule {slot.schedule} {slot.at:.0f}"


def _is_person_known(tx: Transaction, user: str, since: float, now: float) -> bool:
    """After an outage, a worker may be back before a bot has learnt who has left."""
    if person := tx.find(Person, user):
        return now - person.refreshed_at <= PERSON_TRUSTED_FOR
    return now - since > LATE_AFTER  # The schedule is old enough for a bot to have tried. It is refused.
