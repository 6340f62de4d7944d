"""Playbooks and schedules, as the policy in force has them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.base.refusals import Cause, Refused
from sayso.config.schema import Playbook, Schedule
from sayso.policy.people import said_to_them
from sayso.runs.drivers.playbooks import inputs, starting
from sayso.runs.drivers.playbooks.starting import task_of
from sayso.runs.starting import Started, Task
from sayso.service.service import Service
from sayso.store.tables import Run, runs

check_inputs = inputs.checked

__all__ = ["ScheduleView", "check_inputs", "find", "open_to", "schedules", "start", "task_of"]


@dataclass(frozen=True)
class ScheduleView:
    name: str
    schedule: Schedule
    task: str | None
    """What it starts. None where the reader is neither its person nor an auditor."""
    next_at: float | None
    last: Run | None


def find(service: Service, word: str) -> str | None:
    """The name of the playbook that a person means, whatever capitals their phone gave it."""
    with service.db.read() as tx:
        names = service.core.in_force.read(tx).config.playbooks
    return word if word in names else next((name for name in names if name.lower() == word.lower()), None)


def open_to(service: Service, user: str) -> dict[str, Playbook]:
    return starting.open_to(service.core, user)


def start(service: Service, task: Task, name: str, given: Mapping[str, Any]) -> Started | Refused:
    """`task` needs no text. `given` holds values, or the words that were typed for them."""
    return starting.start_playbook(service.core, task, name, given)


def schedules(service: Service, user: str) -> list[ScheduleView] | Refused:
    views, now = [], time.time()
    with service.db.read() as tx:
        people = service.core.people(tx)
        if (unfit := people.why_not_start(user)) and not people.may_audit(user):
            return Refused(Cause.NOT_ALLOWED, f"You cannot see the schedules: {said_to_them(unfit)}.")
        for name, each in service.core.in_force.read(tx).config.schedules.items():
            latest = sa.select(runs).where(runs.c.schedule == name).order_by(runs.c.slot.desc()).limit(1)
            shown = task_of(each) if user == each.user or people.may_audit(user) else None
            next_at, last = next(each.timing.slots_after(now), None), next(iter(tx.select(Run, latest)), None)
            views.append(ScheduleView(name, each, shown, next_at, last))
    return sorted(views, key=lambda view: view.next_at or float("inf"))
