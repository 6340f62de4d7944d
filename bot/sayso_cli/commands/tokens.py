"""`sayso token`: create, list and revoke the tokens of outside callers."""

import sys
import time
from typing import Annotated, NoReturn

import typer

from sayso.base.refusals import Refused
from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.config.units import parse_duration, refuse_months
from sayso.store.tables import Token
from sayso_cli.commands.options import User
from sayso_cli.slack_lookups import NOT_FOUND, look_up
from sayso_cli.startup import configured, fail, operator, service_for_command
from sayso_cli.terminal import show, table

Name = Annotated[str, typer.Argument(metavar="NAME", help="What cards and the audit log call it.")]

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Create, list and revoke the tokens of outside callers.")
app.add_typer(token, name="token")


@token.command()
def create(
    name: Name,
    user: User,
    tools: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these tools. Repeatable.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long it lasts, such as 90d. Default: for ever."),
    ] = None,
) -> None:
    """Make a token that acts for a person, and print it, once."""
    try:
        lifetime = None if expires is None else parse_duration(refuse_months(expires))
    except ValueError as error:
        raise ConfigError(f"--expires: {error}.") from None
    globs = [glob for each in tools or [] for glob in each.replace(",", " ").split()]
    if tools and not globs:
        raise ConfigError("--tools is empty. Give a glob, such as 'get_*', or leave it out for every tool.")
    with configured(level="error") as settings, service_for_command(settings) as service:
        # With no Slack token, as beside the playground, what the bot last stored about the person is used.
        if settings.get("SLACK_BOT_TOKEN") and not look_up(service, user):
            _fail(f"{user} {NOT_FOUND}")
        gateway = service.gateway
        secret = gateway.create_token(name, user, tools=globs or ["*"], lifetime=lifetime, actor=operator())
        if isinstance(secret, Refused):
            _fail(secret.reason)
        print(secret)
        print("Keep it now: it cannot be shown again.", file=sys.stderr)
        if not settings.config.api:
            print("It is of no use until sayso.toml has an [api] section.", file=sys.stderr)


@token.command("list")
def list_tokens() -> None:
    """List the tokens that have not been revoked."""
    with configured(level="error") as settings, service_for_command(settings) as service:
        tokens = service.gateway.tokens()
        names = service.people.names_of(token.user for token in tokens)
    rows = [
        (
            each.name,
            f"{names[each.user]} ({each.user})",
            " ".join(each.tools),
            _when(each.created_at),
            _expiry(each),
        )
        for each in tokens
    ]
    if rows:
        show(table(("Name", "For", "Tools", "Created (UTC)", "Expires (UTC)"), rows))
    else:
        print("There are no tokens.")


@token.command()
def revoke(name: Name) -> None:
    """Stop a token at once, and cancel its waiting calls."""
    with configured(level="error") as settings, service_for_command(settings) as service:
        cancelled = service.gateway.revoke_token(name, actor=operator())
    if isinstance(cancelled, Refused):
        _fail(cancelled.reason)
    print(f"Revoked {name}, and cancelled {count(cancelled, 'unfinished call', zero='no')}.")


def _expiry(token: Token) -> str:
    if token.expires_at is None:
        return "never"
    return _when(token.expires_at) + (" (expired)" if token.expires_at <= time.time() else "")


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(at))


def _fail(why: str) -> NoReturn:
    fail(f"Nothing was changed. {why}")
