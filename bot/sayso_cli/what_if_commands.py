"""The commands that try a change of rules. As in `main`, each imports its code when it runs."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command("test")
def policy_tests(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Default: policy-tests.toml, beside sayso.toml.")
    ] = None,
) -> None:
    """Check that calls get the verdicts that a file expects.

    It imports the plugins and calls no tool. It needs no Slack, database, Redis, model or MCP server.
    """
    from sayso_cli.policy_tests import run

    raise typer.Exit(run(file))


@app.command()
def replay(
    config: Annotated[Path, typer.Option(metavar="FILE", help="The configuration to try.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="[FILTER]...", show_default=False)] = None,
) -> None:
    """List the past calls that another configuration would decide differently.

    The filters are those of `sayso audit`. It calls no tool, and puts nothing in force.
    """
    from sayso_cli.replay import run

    run(words or [], config)
