"""`sayso run`: start a run from cron or another system."""

import sys
import uuid

from redis import Redis

from sayso.service import Refused, Service, Signal, Task, Wakeups
from sayso_bot.slack.directory import look_up
from sayso_cli.startup import configured, require_audit_key
from sayso_migrations import require_current


class _LeftToTheSweeper(Wakeups):
    """Under `sayso up`, Redis is private. The worker finds the run in SQL within seconds."""

    def __init__(self) -> None:
        super().__init__(Redis)  # Never used, so it never connects.

    def check(self) -> None:
        pass

    def ring(self, signal: Signal, subject: str) -> None:
        pass


def run(text: str, user: str, channel: str, key: str | None) -> int:
    with configured(level="error") as settings:
        service = Service.open(settings, None if settings.get("REDIS_URL") else _LeftToTheSweeper())
        require_current(service.db)
        require_audit_key(service.db)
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
