"""The `sayso demo` command: its options, what it prints, opening the browser, and Ctrl-C."""

import logging
import os
import signal
import threading
import webbrowser
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from sayso.base import logs
from sayso.base.scrubbing import Scrubber

INTERRUPTED = 130

_WELCOME = """
Open {url}

You are Cat, in #support. Click a suggested task, and decide on its card.
On the first task's card, press Ask for changes and write "Leave out Finn's tickets" to see a revision.
The second task's card shows rows before and after. Approve it, and press Undo to take it back.
Ticket 1025 holds an injection: ask what it says, and the card warns of the address that it planted.
Switch to Dan to see that a bystander cannot decide, and to Ann to approve a deletion in #approvals.
As Cat, type /sayso-audit to see what happened and who allowed it.

The policy, the plugin and a playbook are sayso.toml, tools.py and playbooks/weekly.py, in {folder}.
Press Ctrl-C to stop. That folder is then removed."""

app = typer.Typer()


@app.command("demo")
def run_demo(
    auto: Annotated[bool, typer.Option("--auto", help="Play one task through in the terminal.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The page's port; 0 for any.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="Use the scripted model even if a model key is set.")
    ] = False,
) -> None:
    """Try Sayso in a browser, with no Slack app or model key.

    Its data is temporary. It starts a private Redis if one is on PATH. Failing that, it takes a REDIS_URL
    that no Sayso is using, or else an in-memory stand-in.
    """
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        print("Starting the demo. Its people, customers and tickets are example data.", flush=True)
        # These take seconds to import, so they wait until the user has been told.
        from sayso_cli.demo.autoplay import play
        from sayso_cli.demo.setup import running_demo

        logs.configure(Scrubber.of_environment(os.environ), level="warning")
        with ExitStack() as stack:
            demo = stack.enter_context(running_demo(os.environ, port=port, scripted=scripted))
            stack.callback(logging.disable, logging.WARNING)  # As the parts stop, each may miss another.
            print(*demo.remarks, sep="\n", flush=True)
            if auto:
                raise typer.Exit(0 if play(demo) else 1)
            with suppress(KeyboardInterrupt):
                print(_WELCOME.format(url=demo.slack.url, folder=demo.service.settings.directory), flush=True)
                if not no_browser:
                    # Some browsers hold their caller until they are closed.
                    threading.Thread(target=webbrowser.open, args=[demo.slack.url], daemon=True).start()
                threading.Event().wait()
            print("\nStopping.", flush=True)
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
