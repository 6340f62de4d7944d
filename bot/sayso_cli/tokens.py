"""`sayso token`: create, list and revoke the tokens of outside callers."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sayso.base.refusals import Refused
from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.config.units import parse_duration, refuse_months
from sayso.service import Service
from sayso.store.tables import Token
from sayso_bot.slack.directory import look_up
from sayso_cli.startup import configured, operator, service_for_command


def create(name: str, user: str, tools: list[str], expires: str | None) -> int:
    try:
        lifetime = None if expires is None else parse_duration(refuse_months(expires))
    except ValueError as error:
        raise ConfigError(f"--expires: {error}.") from None
    globs = [glob for each in tools for glob in each.replace(",", " ").split()]
    if tools and not globs:
        raise ConfigError("--tools is empty. Give a glob, such as 'get_*', or leave it out for every tool.")
    with _service() as service:
        # With no Slack token, as beside the playground, the bot's last word on the person has to do.
        if service.settings.get("SLACK_BOT_TOKEN") and not look_up(service, service.core.db, user):
            return _fail(f"{user} could not be looked up in Slack. Check the id, and run `sayso doctor`.")
        gateway = service.gateway
        secret = gateway.create_token(name, user, tools=globs or ["*"], lifetime=lifetime, actor=operator())
        if isinstance(secret, Refused):
            return _fail(secret.reason)
        print(secret)
        print("Keep it now: it cannot be shown again.", file=sys.stderr)
        if not service.settings.config.api:
            print("It is of no use until sayso.toml has an [api] section.", file=sys.stderr)
    return 0


def show_all() -> int:
    with _service() as service:
        tokens = service.gateway.tokens()
        names = service.people.names_of(token.user for token in tokens)
    table = Table("Name", "For", "Tools", "Created (UTC)", "Expires (UTC)", box=None, pad_edge=False)
    for token in tokens:
        person = f"{names[token.user]} ({token.user})"
        cells = token.name, person, " ".join(token.tools), _when(token.created_at), _expiry(token)
        table.add_row(*map(Text, cells))
    Console(width=None if sys.stdout.isatty() else 1000).print(table if tokens else "There are no tokens.")
    return 0


def revoke(name: str) -> int:
    with _service() as service:
        cancelled = service.gateway.revoke_token(name, actor=operator())
    if isinstance(cancelled, Refused):
        return _fail(cancelled.reason)
    print(f"Revoked {name}, and cancelled {count(cancelled, 'unfinished call', zero='no')}.")
    return 0


@contextmanager
def _service() -> Iterator[Service]:
    with configured(level="error") as settings, service_for_command(settings) as service:
        yield service


def _expiry(token: Token) -> str:
    if token.expires_at is None:
        return "never"
    return _when(token.expires_at) + (" (expired)" if token.expires_at <= time.time() else "")


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(at))


def _fail(why: str) -> int:
    print(f"Nothing was changed. {why}", file=sys.stderr)
    return 1
