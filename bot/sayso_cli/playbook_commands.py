"""The commands for playbooks. As in `main`, each imports its code when it runs."""

import re
from typing import Annotated

import typer

from sayso_cli.options import Channel, Key, User

app = typer.Typer()


def _new_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", value):
        raise typer.BadParameter("give a name of letters, digits, _ and -, such as weekly-summary.")
    return value


@app.command()
def do(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The playbook's name.")],
    user: User,
    channel: Channel,
    inputs: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)] = None,
    key: Key = None,
) -> None:
    """Start a playbook as a person.

    It prints the run's id and returns. The answer comes in Slack.
    """
    from sayso_cli.start import do

    raise typer.Exit(do(name, inputs or [], user, channel, key))


@app.command()
def save(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    name: Annotated[
        str, typer.Option("--as", metavar="NAME", callback=_new_name, help="The playbook's name.")
    ],
) -> None:
    """Write a run's script as a playbook.

    It prints the section to add to sayso.toml, and says what to look over.
    """
    from sayso_cli.save import run

    raise typer.Exit(run(run_id, name))
