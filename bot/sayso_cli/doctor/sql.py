"""The checks of the databases that tools reach."""

from collections.abc import Iterator

from sayso.config import ConfigError, Settings
from sayso.service.sql import ways_to_write
from sayso_cli.doctor.results import Result, failed, passed, warned

_WAYS_NAMED = 3


def check(settings: Settings) -> Iterator[Result]:
    for name, declared in settings.config.sql.items():
        try:
            if ways := ways_to_write(settings, name, declared.read_url_env):
                more = f", and {len(ways) - _WAYS_NAMED} more" if len(ways) > _WAYS_NAMED else ""
                yield warned(
                    f"sql.{name}: the read role can {', '.join(ways[:_WAYS_NAMED])}{more}. "
                    f"Give {declared.read_url_env} a role that may only SELECT."
                )
            else:
                yield passed(f"sql.{name} answers at {declared.read_url_env}, which cannot write.")
            if declared.write_url_env:
                ways_to_write(settings, name, declared.write_url_env)
                yield passed(f"sql.{name} answers at {declared.write_url_env}.")
        except ConfigError as error:
            yield failed(str(error))
