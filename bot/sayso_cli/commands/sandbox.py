"""`sayso sandbox`: the sidecar, in a process that has loaded nothing of the core."""

import os
import sys
from typing import Annotated

import typer

from sayso_sandbox import Unconfined
from sayso_sandbox.server import DEFAULT_MAX_WAITING, DEFAULT_SLOT_WAIT, serve

app = typer.Typer()


@app.command()
def sandbox(
    listen: Annotated[
        str,
        typer.Option(
            envvar="SAYSO_SANDBOX_URL",
            metavar="URL",
            help="unix:///path (open to its user and group) or http://host:port.",
        ),
    ],
    slots: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Scripts that may execute at once. Default: twice the cores, at least 4."
        ),
    ] = None,
    max_waiting: Annotated[
        int, typer.Option(metavar="N", help="Scripts that may wait for an answer.")
    ] = DEFAULT_MAX_WAITING,
    slot_wait: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a new script waits for a slot.")
    ] = DEFAULT_SLOT_WAIT,
    allow_unencrypted: Annotated[
        bool,
        typer.Option("--allow-unencrypted", help="Take plain TCP from other hosts, on a trusted network."),
    ] = False,
) -> None:
    """Run the sidecar that confines scripts.

    It reads neither sayso.toml nor .env. Over TCP, workers must present SAYSO_SANDBOX_TOKEN.
    """
    token = os.environ.get("SAYSO_SANDBOX_TOKEN", "").strip() or None
    try:
        serve(listen, token, slots, max_waiting, slot_wait=slot_wait, allow_unencrypted=allow_unencrypted)
    except (Unconfined, ValueError) as error:
        print(error, file=sys.stderr)
        raise typer.Exit(1 if isinstance(error, Unconfined) else 2) from None
