"""Listing and starting playbooks, listing and stopping schedules, and taking triggers' webhooks."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.audit.jobs import Ending, job_of
from sayso.base.masking import Mask
from sayso.base.refusals import Cause, Refused
from sayso.config.cron import Cron
from sayso.config.schema import Playbook
from sayso.policy.people import People, said_to_them
from sayso.runs import scheduling, triggers
from sayso.runs.core import Core
from sayso.runs.drivers.playbooks import starting
from sayso.runs.drivers.playbooks.starting import task_of
from sayso.runs.starting import Started, Task
from sayso.runs.triggers import Verified, Webhook, secret_problems
from sayso.store.tables import AskedSchedule, Run, asked_schedules, runs
from sayso.store.transaction import Transaction
from sayso.tools.secret_arguments import secrets_typed_in

__all__ = ["Playbooks", "ScheduleView", "Webhook", "secret_problems", "task_of"]


@dataclass(frozen=True)
class ScheduleView:
    name: str
    timing: str
    """When it runs, in words."""
    user: str
    channel: str
    task: str | None
    """What it starts. None where the reader is neither its person nor an auditor."""
    next_at: float | None
    last: Run | None
    ending: Ending | None
    """How its last run ended."""
    may_stop: bool = False


class Playbooks:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._db = core.db

    def find(self, word: str) -> str | None:
        """The name of the playbook that a person means, whatever capitals their phone gave it."""
        with self._db.read() as tx:
            names = self._core.in_force.read(tx).config.playbooks
        return word if word in names else next((name for name in names if name.lower() == word.lower()), None)

    def open_to(self, user: str) -> dict[str, Playbook]:
        with self._db.read() as tx:
            return starting.open_to(self._core.in_force.read(tx).config, self._core.people(tx), user)

    def start(self, task: Task, name: str, given: Mapping[str, Any]) -> Started | Refused:
        """`task` needs no text. `given` holds values, or the words that were typed for them."""
        return starting.start_playbook(self._core, task, name, given)

    def verify_webhook(self, webhook: Webhook) -> Verified | Refused:
        return triggers.verify(self._core, webhook)

    def fire_trigger(self, verified: Verified) -> Started | Refused | None:
        """Start the trigger's run. None if the webhook's body does not meet its `when`."""
        return triggers.fire(self._core, verified)

    def schedules(self, user: str) -> list[ScheduleView] | Refused:
        """The schedules in sayso.toml, and those that the person asked for (for an auditor, everyone's)."""
        with self._db.read() as tx:
            people = self._core.people(tx)
            if (unfit := people.why_not_start(user)) and not people.may_audit(user):
                return Refused(Cause.NOT_ALLOWED, f"You cannot see the schedules: {said_to_them(unfit)}.")
            views = _asked_for(tx, people, user)
            for name, each in self._core.in_force.read(tx).config.schedules.items():
                task = task_of(each) if user == each.user or people.may_audit(user) else None
                next_at = next(each.timing.slots_after(time.time()), None)
                views.append(
                    ScheduleView(
                        name, str(each.timing), each.user, each.channel, task, next_at, *_last(tx, name)
                    )
                )
        return sorted(views, key=lambda view: view.next_at or float("inf"))

    def stoppable_schedules(self, user: str) -> list[ScheduleView]:
        with self._db.read() as tx:
            return [view for view in _asked_for(tx, self._core.people(tx), user) if view.may_stop]

    def stop_schedule(self, id: str, user: str) -> Refused | None:
        with self._db.read() as tx:
            if not (schedule := tx.find(AskedSchedule, id)):
                return Refused(Cause.NOT_FOUND, "That schedule has already been stopped, or has run.")
            if not _may_stop(self._core.people(tx), schedule, user):
                return Refused(Cause.NOT_ALLOWED, "Only a schedule's own person, or an admin, can stop it.")
        scheduling.stop(self._core, schedule, user, "stopped by hand")
        return None


def _asked_for(tx: Transaction, people: People, reader: str) -> list[ScheduleView]:
    query = sa.select(asked_schedules).order_by(asked_schedules.c.next_at)
    if not people.may_audit(reader):
        query = query.where(asked_schedules.c.user == reader)
    return [
        ScheduleView(
            each.id,
            str(Cron(each.cron, each.time_zone)) if each.cron else "Once",
            each.user,
            each.channel,
            Mask(secrets_typed_in(each.task)).over(each.task),
            each.next_at,
            *_last(tx, each.id),
            may_stop=_may_stop(people, each, reader),
        )
        for each in tx.select(AskedSchedule, query)
    ]


def _may_stop(people: People, schedule: AskedSchedule, user: str) -> bool:
    return user == schedule.user or people.is_admin(user)


def _last(tx: Transaction, schedule: str) -> tuple[Run | None, Ending | None]:
    latest = sa.select(runs).where(runs.c.schedule == schedule).order_by(runs.c.slot.desc()).limit(1)
    last = next(iter(tx.select(Run, latest)), None)
    return last, job_of(tx, last.id).ending if last and last.ended_at else None
