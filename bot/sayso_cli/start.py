"""`sayso run`: start a run from cron or another system."""

import sys
import uuid

from sayso.service import Refused, Task
from sayso_bot.slack.directory import look_up
from sayso_cli.startup import configured, service_for_command


def run(text: str, user: str, channel: str, key: str | None) -> int:
    with configured(level="error") as settings, service_for_command(settings) as service:
        if not look_up(service, user):
            print(
                f"Nothing was started: {user} could not be looked up in Slack. "
                "Check the id, and run `sayso doctor`.",
                file=sys.stderr,
            )
            return 1
        result = service.start_run(Task(f"cli:{key or uuid.uuid4()}", user, text, "cli", channel))
    if isinstance(result, Refused):
        print(f"Nothing was started for {user}. {result.reason}", file=sys.stderr)
        return 1
    if not result.new:
        print("That key has started this run already, so nothing new was started.", file=sys.stderr)
    print(result.run_id)
    return 0
