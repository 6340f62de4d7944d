"""Trying the databases of `[sql.NAME]`. Importing this loads their libraries."""

from sayso.config import ConfigError, Settings
from sayso.tools.definition import ToolError
from sayso.tools.sql.tools import Source


def ways_to_write(settings: Settings, name: str, variable: str) -> list[str]:
    """What the role at this variable's address may do besides reading. Raises ConfigError if it is away."""
    try:
        return Source(name, variable, settings).database.ways_to_write()
    except ToolError as error:
        raise ConfigError(f"sql.{name} cannot be reached: {error} Start it, or correct {variable}.") from None
