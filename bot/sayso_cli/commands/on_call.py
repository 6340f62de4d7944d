"""`sayso freeze` and `thaw`. They need only the database, so they work while Slack or Redis is down."""

from typing import Annotated

import typer

from sayso.service.on_call import EVERYTHING
from sayso_cli.startup import configured, fail, operator, service_for_command

app = typer.Typer()


@app.command()
def freeze(glob: Annotated[str, typer.Argument(metavar="GLOB", help="The tools to hold.")] = "*") -> None:
    """Hold every write, or those of some tools, until `sayso thaw`.

    Nothing is refused or lost, and reads go on. It needs only the database.
    """
    with configured(level="error") as settings, service_for_command(settings) as service:
        on_call = service.on_call
        if refused := on_call.freeze(glob, operator()):
            fail(f"{refused.reason} `sayso check` lists the tools.")
        what = "any tool" if glob == EVERYTHING else ", ".join(on_call.writes_matching(glob))
    print(f"Frozen. No write of {what} begins until `sayso thaw`. One that has begun will finish.")


@app.command()
def thaw() -> None:
    """End every freeze. Held calls are judged again, and carry on."""
    with configured(level="error") as settings, service_for_command(settings) as service:
        ended = service.on_call.thaw(operator())
    print("Thawed. Held calls are judged again, and carry on." if ended else "Nothing was frozen.")
