"""`sayso login`: sign the installation in to an MCP server that uses OAuth."""

import secrets
from dataclasses import replace
from typing import Annotated

import dotenv
import typer

from sayso.config import ConfigError, Settings
from sayso.service.login import require_login, sign_in
from sayso.tools.credentials import scrubber_for
from sayso.tools.oauth.token_store import KEY_VARIABLE
from sayso_cli.startup import configured, fail, operator, reachable_database
from sayso_migrations import require_current

app = typer.Typer()


@app.command()
def login(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The server, as in [mcp.NAME].")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Where the browser comes back to; 0 for any.")
    ] = 8976,
    paste: Annotated[bool, typer.Option("--paste", help="Use a browser on another machine.")] = False,
) -> None:
    """Sign in to an MCP server that uses OAuth, once for all workers."""
    with configured(level="error") as settings:
        require_login(settings, name)
        with reachable_database(settings) as db:
            require_current(db)
        relay = _ask_to_paste if paste else None
        if failure := sign_in(_with_key(settings), name, port, relay, actor=operator()):
            fail(f"Not signed in to {name}: {scrubber_for(settings).text(failure)}")
    if (oauth := settings.config.mcp[name].oauth) and oauth.per_person:
        print(f"Signed in to {name}. That account only lists the tools; each call uses its requester's own.")
    else:
        print(f"Signed in to {name}. Every run now uses that account there, whoever asks.")


def _with_key(settings: Settings) -> Settings:
    if settings.get(KEY_VARIABLE):
        return settings
    file, key = settings.directory / ".env", secrets.token_hex(32)
    try:
        file.touch(mode=0o600)
        dotenv.set_key(file, KEY_VARIABLE, key, quote_mode="never")
    except (OSError, UnicodeError):
        raise ConfigError(
            f"{KEY_VARIABLE} is not set, and cannot be added to {file}. "
            "Make one with `openssl rand -hex 32`, and give it to this command and to every worker."
        ) from None
    print(f"Added {KEY_VARIABLE}, which encrypts sign-ins, to {file}. Start every worker again with it.")
    return replace(settings, environ={**settings.environ, KEY_VARIABLE: key})


def _ask_to_paste(address: str) -> str:
    print(f"Open this in any browser, and sign in:\n\n{address}\n")
    return str(typer.prompt("It ends at a page that does not load. Paste that page's address")).strip()
