"""`sayso doctor`: try everything that Sayso depends on, and say how to mend what fails."""

from collections import Counter
from collections.abc import Callable, Iterator

import typer

from sayso.config import ConfigError, Settings
from sayso.service import count, scrubber_for
from sayso_cli.doctor import services, slack
from sayso_cli.doctor.results import Result, Status, failed
from sayso_cli.startup import configured

Check = Callable[[Settings], Iterator[Result]]

CHECKS: dict[str, Check] = {
    "Slack": slack.check,
    "Database": services.check_database,
    "Redis": services.check_redis,
    "Model": services.check_model,
    "Tools and rules": services.check_tools,
    "Sandbox": services.check_sandbox,
}
_COLOURS = {Status.OK: "green", Status.WARN: "yellow", Status.FAIL: "red"}


def run() -> int:
    seen: Counter[Status] = Counter()
    with configured(level="error") as settings:
        scrubber = scrubber_for(settings)
        for title, check in CHECKS.items():
            typer.secho(title, bold=True)
            for result in _carrying_on(check, settings):
                seen[result.status] += 1
                status = typer.style(f"{result.status:<4}", fg=_COLOURS[result.status])
                typer.echo(f"  {status}  {scrubber.text(result.text)}")
    failures = count(seen[Status.FAIL], "failure", zero="no").capitalize()
    print(f"\n{failures}, {count(seen[Status.WARN], 'warning', zero='no')}.")
    return 1 if seen[Status.FAIL] else 0


def _carrying_on(check: Check, settings: Settings) -> Iterator[Result]:
    try:
        yield from check(settings)
    except ConfigError as error:
        yield failed(str(error))
    except Exception as error:
        yield failed(f"This check could not finish: {type(error).__name__}: {error}")
