"""The commands and their options. Each imports its own code when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from enum import StrEnum
from typing import Annotated

import typer

from sayso_cli import api_commands, playbook_commands, what_if_commands
from sayso_cli.options import AskedIn, Channel, Key, Supervisor, User, Wait, not_blank

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # It would print local variables, secrets among them.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(what_if_commands.app)
app.add_typer(playbook_commands.app)
app.add_typer(api_commands.app)


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def main() -> None:
    # Left alone, Python spends a quarter of a command's time searching the libraries' classes for garbage:
    # again and again while they are imported, and once more on the way out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Cron's locale is often plain ASCII.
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
def init(
    request_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Have Slack call this address, in place of Socket Mode.")
    ] = None,
) -> None:
    """Write a configuration, example tools and tests, and a Slack app manifest.

    A file that is already there is kept.
    """
    from sayso_cli.initialise import run

    run(request_url)


@app.command()
def check(strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False) -> None:
    """Check the configuration, and list each tool with its policy.

    It imports the plugins and lists the MCP servers' tools. It needs no Slack, database, Redis or model.
    """
    from sayso_cli.check import run

    raise typer.Exit(run(strict=strict))


@app.command()
def reload() -> None:
    """Check sayso.toml, and put its policy in force for every process.

    People, rules, limits, playbooks and schedules change at once. It names the settings that need a restart.
    """
    from sayso_cli.reload import run

    raise typer.Exit(run())


@app.command()
def freeze(glob: Annotated[str, typer.Argument(metavar="[GLOB]", help="The tools to hold.")] = "*") -> None:
    """Hold every write, or those of some tools, until `sayso thaw`.

    Nothing is refused or lost, and reads go on.
    """
    from sayso_cli.freeze import freeze

    raise typer.Exit(freeze(glob))


@app.command()
def thaw() -> None:
    """End every freeze. Held calls are judged again, and carry on."""
    from sayso_cli.freeze import thaw

    thaw()


@app.command()
def explain(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments, as one object.")],
    user: User,
    channel: AskedIn = None,
    caller: Annotated[str, typer.Option(metavar="NAME", help="The token or playbook that it comes by.")] = "",
) -> None:
    """Say what the gate would do with a call, and by which rule.

    Its facts are looked up. Nothing is written, stored or spent.
    """
    from sayso_cli.explain import run

    run(tool, arguments, user, channel or "", caller)


@app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The server, as in [mcp.NAME].")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Where the browser comes back to; 0 for any.")
    ] = 8976,
    paste: Annotated[bool, typer.Option("--paste", help="Use a browser on another machine.")] = False,
) -> None:
    """Sign in to an MCP server that uses OAuth, once for all workers."""
    from sayso_cli.login import run

    raise typer.Exit(run(name, port, paste=paste))


@app.command()
def doctor(
    cards: Annotated[
        str | None,
        typer.Option(metavar="USER", help="Instead, send this member id a sample list to decide in Slack."),
    ] = None,
) -> None:
    """Try Slack, SQL, Redis, the model, the tools and the sandbox.

    It sends the model two requests, runs no tool and, without --cards, posts nothing to Slack.
    """
    from sayso_cli.doctor import run

    raise typer.Exit(run(cards))


@app.command()
def up(
    playground: Annotated[
        bool, typer.Option("--playground", help="Use a local stand-in for Slack, with separate data.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The playground's port; 0 for any.")
    ] = 0,
) -> None:
    """Migrate, then run the bot, a worker and the sandbox."""
    if port and not playground:
        raise typer.BadParameter("it goes with --playground. Set PORT for the bot.", param_hint="--port")
    from sayso_cli.up import run

    raise typer.Exit(run(playground=playground, port=port))


@app.command("run")
def start(
    task: Annotated[str, typer.Argument(metavar="TASK", callback=not_blank, help="What to do, in words.")],
    user: User,
    channel: Channel,
    key: Key = None,
) -> None:
    """Start a run as a person, from cron or another system.

    It prints the run's id and returns. The answer comes in Slack.
    """
    from sayso_cli.start import run

    raise typer.Exit(run(task, user, channel, key))


@app.command()
def audit(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORDS]...", show_default=False)] = None,
    format: Annotated[Format, typer.Option(help="How to print the calls.")] = Format.TABLE,
    seal: Annotated[
        str | None, typer.Option("--seal", metavar="SEAL", help="With verify: a seal kept elsewhere.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="WHAT", help="With summary: rule (default), tool, user or channel.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="With tail: start after the event with this cursor.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="With tail: wait for new events.")] = False,
) -> None:
    """Search, summarise, export or verify the audit log.

    \b
    sayso audit tool:refund since:7d   the calls that match
    sayso audit show RUN               the whole story of one run
    sayso audit events                 refused clicks, configuration changes and the like
    sayso audit summary since:90d      counts, decisions, waiting times and tokens
    sayso audit tail --follow          every event as JSON Lines, for a SIEM
    sayso audit '"summary"'            the calls with one of these commands' words in them
    sayso audit verify                 whether anything was changed or removed
    """
    from sayso_cli.audit import run

    raise typer.Exit(run(words or [], format=format.value, seal=seal, by=by, after=after, follow=follow))


@app.command()
def migrate() -> None:
    """Create the database's tables, or bring them up to date."""
    from sayso_cli.processes import run_migrations

    run_migrations()


@app.command()
def bot(wait: Wait = 0, supervisor: Supervisor = None) -> None:
    """Run the process that talks to Slack."""
    from sayso_cli.processes import run_bot

    run_bot(wait, supervisor)


@app.command()
def worker(wait: Wait = 0, supervisor: Supervisor = None) -> None:
    """Run a process that works on runs, with the model and the tools."""
    from sayso_cli.processes import run_worker

    run_worker(wait, supervisor)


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
