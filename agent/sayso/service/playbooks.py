"""The door to playbooks, schedules and triggers, as the policy in force has them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.audit.jobs import Ending, job_of
from sayso.base.refusals import Cause, Refused
from sayso.config.schema import Playbook, Schedule
from sayso.policy.people import said_to_them
from sayso.runs import triggers
from sayso.runs.core import Core
from sayso.runs.drivers.playbooks import starting
from sayso.runs.drivers.playbooks.starting import task_of
from sayso.runs.starting import Started, Task
from sayso.runs.triggers import Verified, Webhook, secret_problems
from sayso.store.tables import Run, runs

__all__ = ["Playbooks", "ScheduleView", "Webhook", "secret_problems", "task_of"]


@dataclass(frozen=True)
class ScheduleView:
    name: str
    schedule: Schedule
    task: str | None
    """What it starts. None where the reader is neither its person nor an auditor."""
    next_at: float | None
    last: Run | None
    ending: Ending | None
    """How its last run ended."""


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
        return starting.open_to(self._core, user)

    def start(self, task: Task, name: str, given: Mapping[str, Any]) -> Started | Refused:
        """`task` needs no text. `given` holds values, or the words that were typed for them."""
        return starting.start_playbook(self._core, task, name, given)

    def verify_webhook(self, webhook: Webhook) -> Verified | Refused:
        return triggers.verify(self._core, webhook)

    def fire_trigger(self, verified: Verified) -> Started | Refused | None:
        """None if the trigger is not meant for that body."""
        return triggers.fire(self._core, verified)

    def schedules(self, user: str) -> list[ScheduleView] | Refused:
        views, now = [], time.time()
        with self._db.read() as tx:
            people = self._core.people(tx)
            if (unfit := people.why_not_start(user)) and not people.may_audit(user):
                return Refused(Cause.NOT_ALLOWED, f"You cannot see the schedules: {said_to_them(unfit)}.")
            for name, each in self._core.in_force.read(tx).config.schedules.items():
                latest = sa.select(runs).where(runs.c.schedule == name).order_by(runs.c.slot.desc()).limit(1)
                shown = task_of(each) if user == each.user or people.may_audit(user) else None
                next_at = next(each.timing.slots_after(now), None)
                last = next(iter(tx.select(Run, latest)), None)
                ending = job_of(tx, last.id).ending if last and last.ended_at else None
                views.append(ScheduleView(name, each, shown, next_at, last, ending))
        return sorted(views, key=lambda view: view.next_at or float("inf"))
