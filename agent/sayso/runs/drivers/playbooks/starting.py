"""Who may start a playbook, and starting one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sayso.base.canonical import encode
from sayso.base.refusals import Cause, Refused
from sayso.config.schema import Config, Playbook, Schedule
from sayso.policy.people import People, said_to_them
from sayso.runs.core import Core
from sayso.runs.drivers.playbooks import inputs
from sayso.runs.starting import Pinned, Started, Task, record_refusal, start_run
from sayso.schemas.arguments import InvalidArguments
from sayso.store.states import RunKind


def open_to(config: Config, people: People, user: str) -> dict[str, Playbook]:
    return {name: each for name, each in sorted(config.playbooks.items()) if not _why_not(people, each, user)}


def start_playbook(core: Core, task: Task, name: str, given: Mapping[str, Any]) -> Started | Refused:
    """`task` says who asks, and where. Its text is replaced by the playbook's name and inputs."""
    with core.db.read() as tx:
        if not (playbook := core.in_force.read(tx).config.playbooks.get(name)):
            return Refused(Cause.NOT_FOUND, f"There is no playbook named {name[:64]!r}.")
        unfit = _why_not(core.people(tx), playbook, task.requester)
    if unfit:
        reason = f"You cannot run the playbook {name}: {said_to_them(unfit)}."
        record_refusal(core.db, task.requester, task.channel, reason)
        return Refused(Cause.NOT_ALLOWED, reason)
    try:
        values = core.scrubber.data(inputs.checked(playbook, given))
    except InvalidArguments as error:
        reason = f"The playbook {name} was not started. {error.in_plain_words}"
        return Refused(Cause.INVALID, reason, error.field)
    limits = playbook.limits.model_dump(exclude_unset=True)
    pinned = Pinned(playbook.script.text, values, limits, playbook.inputs_schema)
    text = _describe(name, values)
    return start_run(core, replace(task, kind=RunKind.PLAYBOOK, caller=name, text=text, playbook=pinned))


def task_of(schedule: Schedule) -> str:
    return _describe(schedule.playbook, schedule.inputs) if schedule.playbook else schedule.task or ""


def _describe(name: str, values: Mapping[str, Any]) -> str:
    """The task of a playbook's run, as it would be typed."""
    return " ".join(["do", name, *(f"{key}={encode(value)}" for key, value in values.items())])


def _why_not(people: People, playbook: Playbook, user: str) -> str | None:
    is_listed = not playbook.users or people.lists(playbook.users, user)
    return people.why_not_start(user) or (None if is_listed else "is not among its users")
