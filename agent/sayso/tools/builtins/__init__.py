"""Tools that `sayso.toml` switches on. Each is a plugin function that holds only its own credentials."""

from collections.abc import Iterator

from sayso.config import Settings
from sayso.tools.definition import Tool


def builtin_tools(settings: Settings) -> Iterator[Tool]:
    yield from ()
