"""`sayso run` and `sayso do`: start a task or a playbook from cron or another system."""

import sys
import uuid
from collections.abc import Callable

from sayso.base.refusals import Refused
from sayso.config import ConfigError
from sayso.service import Service
from sayso.service.runs import Started, Task
from sayso_bot.slack.directory import look_up
from sayso_cli.startup import configured, service_for_command


def run(text: str, user: str, channel: str, key: str | None) -> int:
    return _start(_task(text, user, channel, key), lambda service, task: service.runs.start(task))


def do(name: str, words: list[str], user: str, channel: str, key: str | None) -> int:
    inputs = dict(word.split("=", 1) for word in words if "=" in word)
    if len(inputs) < len(words):
        raise ConfigError("Write each input once, as KEY=VALUE, with quotes around a value that has spaces.")
    return _start(
        _task("", user, channel, key), lambda service, task: service.playbooks.start(task, name, inputs)
    )


def _task(text: str, user: str, channel: str, key: str | None) -> Task:
    return Task(f"cli:{key or uuid.uuid4()}", user, text, "cli", channel)


def _start(task: Task, start: Callable[[Service, Task], Started | Refused]) -> int:
    user = task.requester
    with configured(level="error") as settings, service_for_command(settings, use_redis=True) as service:
        if not look_up(service, service.core.db, user):
            print(
                f"Nothing was started: {user} could not be looked up in Slack. "
                "Check the id, and run `sayso doctor`.",
                file=sys.stderr,
            )
            return 1
        result = start(service, task)
    if isinstance(result, Refused):
        print(f"Nothing was started for {user}. {result.reason}", file=sys.stderr)
        return 1
    if not result.new:
        print("That key has started this run already, so nothing new was started.", file=sys.stderr)
    print(result.run_id)
    return 0
