"""`sayso doctor`: try everything that Sayso depends on, and say how to mend what fails."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Annotated

import typer

from sayso.base.wording import count
from sayso.config import ConfigError, Settings
from sayso.service.setup import take_inventory
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import ToolSpec
from sayso_cli.doctor import cards, model, services, slack
from sayso_cli.doctor.results import Result, Status, failed
from sayso_cli.startup import configured

Check = Callable[[], Iterator[Result]]

_COLOURS = {Status.OK: "green", Status.SKIP: None, Status.WARN: "yellow", Status.FAIL: "red"}

app = typer.Typer()


@app.command()
def doctor(
    cards_for: Annotated[
        str | None,
        typer.Option(
            "--cards", metavar="USER", help="Instead, send this member id a sample list to decide in Slack."
        ),
    ] = None,
) -> None:
    """Try Slack, SQL, Redis, the model, the tools and the sandbox.

    It sends the model two requests, runs no tool and, without --cards, posts nothing to Slack.
    """
    seen: Counter[Status] = Counter()
    with configured(level="error", find_playground=False) as settings:
        scrubber = scrubber_for(settings)
        checks = (
            _checks(settings) if cards_for is None else {"Cards": partial(cards.check, settings, cards_for)}
        )
        for title, check in checks.items():
            typer.secho(title, bold=True)
            for result in _catching_errors(check):
                seen[result.status] += 1
                status = typer.style(f"{result.status:<4}", fg=_COLOURS[result.status])
                typer.echo(f"  {status}  {scrubber.text(result.text)}")
    failures = count(seen[Status.FAIL], "failure", zero="no").capitalize()
    print(f"\n{failures}, {count(seen[Status.WARN], 'warning', zero='no')}.")
    if seen[Status.FAIL]:
        raise typer.Exit(1)


def _checks(settings: Settings) -> dict[str, Check]:
    inventory = cache(partial(take_inventory, settings))

    def tools() -> list[ToolSpec]:
        try:
            return inventory().tools
        except ConfigError:  # Reported under "Tools and rules". The model can still be tried.
            return []

    return {
        "Slack": partial(slack.check, settings),
        "Database": partial(services.check_database, settings),
        "Redis": partial(services.check_redis, settings),
        "Model": partial(model.check, settings, tools),
        "Tools and rules": lambda: services.check_tools(settings, inventory()),
        **({"Email": partial(services.check_email, settings)} if settings.config.email else {}),
        **({"SQL tools": partial(services.check_sql_tools, settings)} if settings.config.sql else {}),
        "Sandbox": partial(services.check_sandbox, settings),
    }


def _catching_errors(check: Check) -> Iterator[Result]:
    try:
        yield from check()
    except ConfigError as error:
        yield failed(str(error))
    except Exception as error:
        yield failed(f"This check could not finish: {type(error).__name__}: {error}")
