"""CEL expressions over a call."""

import math
from typing import Any

import cel

from sayso.config import ConfigError
from sayso.tools.results import to_data

VARIABLES = ("args", "tool", "requester", "caller", "channel", "now", "facts", "preview")


class Unevaluable(Exception):
    """An expression failed on this call's arguments, so its rule can say neither yes nor no."""


class Expression:
    def __init__(self, source: str, key: str) -> None:
        self.source = source
        try:
            self.program = cel.compile(source)
        except ValueError as error:
            cause = str(error).partition("ERROR: ")[2].partition(" expecting")[0].partition("\n")[0] or str(
                error
            )
            raise ConfigError(f"sayso.toml: {key}: {source!r} is not valid CEL: {cause}.") from None
        self.variables = frozenset(self.program.variables())

    def holds(self, variables: dict[str, Any]) -> bool:
        value = self._evaluate(variables)
        if not isinstance(value, bool):
            raise Unevaluable(f"{self.source} is neither true nor false")
        return value

    def amount(self, variables: dict[str, Any]) -> float:
        value = self._evaluate(variables)
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise Unevaluable(f"{self.source} is not a number")
        return float(value)

    def key(self, variables: dict[str, Any]) -> str:
        """The same for 7, 7.0 and "7", which name the same order."""
        value = self._evaluate(variables)
        if not isinstance(value, str | int | float):
            raise Unevaluable(f"{self.source} is neither text nor a number")
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    def data(self, variables: dict[str, Any]) -> Any:
        return to_data(self._evaluate(variables))

    def _evaluate(self, variables: dict[str, Any]) -> Any:
        try:
            return self.program.execute(variables)
        except KeyError as error:
            raise Unevaluable(f"{self.source} needs {error}, which the call does not have") from None
        except BaseException as error:  # A panic in the library's Rust is not an Exception.
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            raise Unevaluable(f"{self.source} failed: {str(error).partition('. ')[0][:200]}") from None
