"""The list of commands. Only the one that is asked for is imported, so that `sayso --help` is quick."""

import atexit
import gc
import io
import sys
from importlib import import_module
from itertools import dropwhile
from typing import TYPE_CHECKING, Annotated

if TYPE_CHECKING:
    import typer

# In the order of `sayso --help`: the module that declares each command, and the first line of its help.
COMMANDS = {
    # Getting started
    "demo": ("demo.command", "Try Sayso in a browser, with no Slack app or model key."),
    "init": ("commands.init", "Write a configuration, example tools and tests, and a Slack app manifest."),
    "up": ("commands.serving", "Migrate, then run the bot, a worker and the sandbox."),
    "doctor": ("doctor.command", "Try Slack, SQL, Redis, the model, the tools and the sandbox."),
    "login": ("commands.login", "Sign in to an MCP server that uses OAuth, once for all workers."),
    # Changing the policy
    "check": ("commands.policy", "Check the configuration, and list each tool with its policy."),
    "explain": ("commands.what_if", "Say what the gate would do with a call, and by which rule."),
    "test": ("commands.what_if", "Check that calls get the verdicts that a file expects."),
    "replay": (
        "commands.what_if",
        "List the past calls that another configuration would decide differently.",
    ),
    "reload": ("commands.policy", "Check sayso.toml, and put its policy in force for every process."),
    "freeze": ("commands.on_call", "Hold every write, or those of some tools, until `sayso thaw`."),
    "thaw": ("commands.on_call", "End every freeze. Held calls are judged again, and carry on."),
    # Starting work
    "run": ("commands.runs", "Start a run as a person, from cron or another system."),
    "do": ("commands.runs", "Start a playbook as a person."),
    "undo": ("commands.runs", "Start the undo of a run, as a person."),
    "save": ("commands.runs", "Write a run's script as a playbook."),
    # Outside callers
    "token": ("commands.tokens", "Create, list and revoke the tokens of outside callers."),
    "call": ("client", "Call a tool through the API, and wait for the outcome."),
    "ask": ("client", "Ask for approval through the API, and exit 0 only if it is given."),
    "hook": ("client", "Put a coding agent's actions through Sayso's rules."),
    "client": ("client", "Print one file that has call, ask and hook, and needs only Python."),
    # The record
    "audit": ("commands.audit", "Search, summarise, export or verify the audit log."),
    # Single processes
    "migrate": ("commands.serving", "Create the database's tables, or bring them up to date."),
    "bot": ("commands.serving", "Run the process that talks to Slack."),
    "worker": ("commands.serving", "Run a process that works on runs, with the model and the tools."),
    "api": ("commands.serving", "Run the process that serves outside callers, over MCP and HTTP."),
    "sandbox": ("commands.sandbox", "Run the sidecar that confines scripts."),
}


def main() -> None:
    # Left alone, Python spends a quarter of a command's time searching the libraries' classes for garbage:
    # again and again while they are imported, and once more on the way out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Cron's locale is often plain ASCII.
    words = list(dropwhile(lambda word: word == "--", sys.argv[1:]))
    first_word = words[0] if words else ""
    if first_word in COMMANDS and COMMANDS[first_word][0] == "client":
        from sayso_cli import client  # It stands alone, so it parses its own arguments.

        sys.exit(client.main(words))
    try:
        app_for(first_word)(prog_name="sayso")
    except Exception as error:
        from sayso_cli.startup import report_failure

        sys.exit(report_failure(error))


def app_for(first_word: str) -> "typer.Typer":
    """An app with the command that is named. If none is, it has only names and summaries, for the help."""
    import typer  # Not at the top: `call`, `ask` and `hook` do without it.

    def sayso(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        """An AI agent for Slack that changes nothing without a named person's say-so.

        New here? Try `sayso demo`, then `sayso init`. Settings come from ./sayso.toml (or the file that
        SAYSO_CONFIG names), the environment, and the .env beside that file.
        """

    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # It would print local variables, secrets among them.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog="Exit status: 0 success, 1 a check failed, 2 bad usage or configuration.")(sayso)
    if first_word in COMMANDS:
        module, _ = COMMANDS[first_word]
        app.add_typer(import_module(f"sayso_cli.{module}").app)
    else:
        for name, (_, summary) in COMMANDS.items():
            app.command(name, help=summary)(lambda: None)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sayso {version('sayso')}")
        sys.exit(0)
