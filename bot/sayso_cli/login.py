"""`sayso login`: sign the installation in to an MCP server that uses OAuth."""

import secrets
import sys
from dataclasses import replace

import dotenv
import typer

from sayso.config import ConfigError, Settings
from sayso.service.login import require_login, sign_in
from sayso.tools.credentials import scrubber_for
from sayso.tools.mcp.token_store import KEY_VARIABLE
from sayso_cli.startup import configured, operator, reachable_database
from sayso_migrations import require_current


def run(name: str, port: int, *, paste: bool) -> int:
    with configured(level="error") as settings:
        require_login(settings, name)
        with reachable_database(settings) as db:
            require_current(db)
        relay = _ask_to_paste if paste else None
        if failure := sign_in(_with_key(settings), name, port, relay, actor=operator()):
            print(f"Not signed in to {name}: {scrubber_for(settings).text(failure)}", file=sys.stderr)
            return 1
    print(f"Signed in to {name}. Every run now uses that account there, whoever asks.")
    return 0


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
