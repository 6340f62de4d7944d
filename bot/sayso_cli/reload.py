"""`sayso reload`: check sayso.toml, and put its policy in force for every process."""

import sys

from sayso.config.values import USER_GROUP_ID
from sayso.service import Service
from sayso_bot.slack.directory import look_up_groups
from sayso_cli.check import examine
from sayso_cli.startup import configured, operator, service_for_command


def run() -> int:
    with configured(level="error") as settings:
        report = examine(settings)
        report.print_findings()
        if report.errors:
            print("Nothing was reloaded, and the earlier policy stays in force.", file=sys.stderr)
            return 1
        with service_for_command(settings) as service:
            _read_new_groups(service)
            restart = service.reload(operator())
    print("The policy is in force for every bot and worker.")
    if restart:
        print(f"Restart them for the changes to: {', '.join(restart)}.")
    return 0


def _read_new_groups(service: Service) -> None:
    """Before the policy is published, since a rule for a group of unknown members refuses calls."""
    new = service.settings.config.named_ids(USER_GROUP_ID) - service.people.named_groups()
    unread = (
        look_up_groups(service, service.core.db, new)
        if new and service.settings.get("SLACK_BOT_TOKEN")
        else new
    )
    for group in sorted(unread):
        print(f"warning: The members of {group} could not be read. A running bot tries within a minute.")
