"""The commands for outside callers and their tokens. As in `main`, each imports its code when it runs."""

import json
import sys
import uuid
from typing import Annotated

import typer

from sayso_cli.options import Key, Supervisor, User, Wait, not_blank

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Create, list and revoke the tokens of outside callers.")
app.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What cards and the audit log call it.")]
Timeout = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Then cancel the call, and fail.")]


@app.command()
def api(
    wait: Wait = 0,
    or_idle: Annotated[
        bool, typer.Option("--or-idle", help="Without [api], idle instead of failing.")
    ] = False,
    supervisor: Supervisor = None,
) -> None:
    """Run the process that serves outside callers, over MCP and HTTP."""
    from sayso_cli.processes import run_api

    run_api(wait, supervisor, or_idle=or_idle)


@app.command()
def call(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments; - reads stdin.")] = "{}",
    key: Key = None,
    timeout: Timeout = 3600,
) -> None:
    """Call a tool through the API, and wait for the outcome.

    It needs only SAYSO_URL and SAYSO_TOKEN. It prints the outcome as JSON, and exits 0 only if that is ok.
    """
    try:
        parsed = json.loads(sys.stdin.read() if arguments == "-" else arguments)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"it is not valid JSON: {error}.", param_hint="JSON") from None
    from sayso_cli.api_client import run

    raise typer.Exit(run(tool, parsed, key, timeout))


@app.command()
def ask(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", callback=not_blank, help="What you are about to do.")
    ],
    key: Key = None,
    timeout: Timeout = 3600,
) -> None:
    """Ask for approval through the API, and exit 0 only if it is given.

    It needs only SAYSO_URL and SAYSO_TOKEN.
    """
    from sayso_cli.api_client import run

    # The caller acts on each answer, so a second job must not be handed the first one's approval.
    raise typer.Exit(run("request_approval", {"text": text}, key or uuid.uuid4().hex, timeout))


@token.command()
def create(
    name: Name,
    user: User,
    tools: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these tools. It may be given again.")
    ] = None,
    expires: Annotated[str | None, typer.Option(metavar="90d", help="How long it is good for.")] = None,
) -> None:
    """Make a token that acts for a person, and print it, once."""
    from sayso_cli import tokens

    raise typer.Exit(tokens.create(name, user, tools or [], expires))


@token.command("list")
def list_tokens() -> None:
    """List the tokens that have not been revoked."""
    from sayso_cli import tokens

    raise typer.Exit(tokens.show_all())


@token.command()
def revoke(name: Name) -> None:
    """Stop a token at once, and cancel its waiting calls."""
    from sayso_cli import tokens

    raise typer.Exit(tokens.revoke(name))
