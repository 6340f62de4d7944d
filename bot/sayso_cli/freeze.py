"""`sayso freeze` and `sayso thaw`. They need only the database, so they work while Slack or Redis is down."""

import sys

from sayso.service.on_call import EVERYTHING
from sayso_cli.startup import configured, operator, service_for_command


def freeze(glob: str) -> int:
    with configured(level="error") as settings, service_for_command(settings) as service:
        on_call = service.on_call
        if refused := on_call.freeze(glob, operator()):
            print(f"{refused.reason} `sayso check` lists the tools.", file=sys.stderr)
            return 1
        what = "any tool" if glob == EVERYTHING else ", ".join(on_call.writes_matching(glob))
    print(f"Frozen. No write of {what} begins until `sayso thaw`. One that has begun will finish.")
    return 0


def thaw() -> None:
    with configured(level="error") as settings, service_for_command(settings) as service:
        ended = service.on_call.thaw(operator())
    print("Thawed. Held calls are judged again, and carry on." if ended else "Nothing was frozen.")
