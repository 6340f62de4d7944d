"""The commands and their options. Each imports its own code when it runs, so that `--help` is quick."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # It would print local variables, secrets among them.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Supervisor = Annotated[int | None, typer.Option(hidden=True)]
"""The descriptor of a socket whose other end `sayso up` holds."""


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def main() -> None:
    try:
        app(prog_name="sayso")
    except Exception as error:
        from sayso_cli.failures import report

        sys.exit(report(error))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sayso {version('sayso')}")
        raise typer.Exit


@app.callback(epilog="Exit status: 0 success, 1 a check failed, 2 bad usage or configuration.")
def sayso(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """An AI agent for Slack that changes nothing without a named person's say-so.

    New here? Try `sayso demo`, then `sayso init`. Settings come from ./sayso.toml (or the file that
    SAYSO_CONFIG names), the environment, and the .env beside that file.
    """


@app.command()
def demo(
    auto: Annotated[bool, typer.Option("--auto", help="Play one task through in the terminal.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The page's port; 0 for any.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Use the scripted model even if a model key is set.")
    ] = False,
) -> None:
    """Try Sayso in a browser, with no Slack app or model key."""
    from sayso_cli.demo import run

    raise typer.Exit(run(auto=auto, port=port, browser=not no_browser, scripted=scripted))


@app.command()
def audit(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORDS]...", show_default=False)] = None,
    format: Annotated[Format, typer.Option(help="How to print the calls.")] = Format.TABLE,
    seal: Annotated[
        str | None, typer.Option("--seal", metavar="SEAL", help="With verify: a seal kept elsewhere.")
    ] = None,
) -> None:
    """Search, export or verify the audit log.

    \b
    sayso audit tool:refund since:7d   the calls that match
    sayso audit show RUN               the whole story of one run
    sayso audit events                 refused clicks, configuration changes and the like
    sayso audit verify                 whether anything was changed or removed
    """
    from sayso_cli.audit import run

    raise typer.Exit(run(words or [], format=format.value, seal=seal))


@app.command()
def migrate() -> None:
    """Create the database's tables, or bring them up to date."""
    from sayso_cli.processes import run_migrations

    run_migrations()


@app.command()
def bot(supervisor: Supervisor = None) -> None:
    """Run the process that talks to Slack."""
    from sayso_cli.processes import run_bot

    run_bot(supervisor)


@app.command()
def worker(supervisor: Supervisor = None) -> None:
    """Run a process that works on runs, with the model and the tools."""
    from sayso_cli.processes import run_worker

    run_worker(supervisor)


@app.command()
def sandbox(
    listen: Annotated[
        str,
        typer.Option(envvar="SAYSO_SANDBOX_URL", metavar="URL", help="unix:///path or http://host:port."),
    ],
    slots: Annotated[int | None, typer.Option(metavar="N", help="Scripts that may execute at once.")] = None,
    max_waiting: Annotated[
        int | None, typer.Option(metavar="N", help="Scripts that may wait for an answer.")
    ] = None,
    slot_wait: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long a new script waits for a slot.")
    ] = None,
) -> None:
    """Run the sidecar that confines scripts.

    It reads neither sayso.toml nor .env. Over TCP, workers must present SAYSO_SANDBOX_TOKEN.
    """
    from sayso_cli.sandbox import run

    raise typer.Exit(run(listen, slots, max_waiting, slot_wait))
