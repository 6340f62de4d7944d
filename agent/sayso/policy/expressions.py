"""CEL expressions over a call."""

import math
import re
from collections.abc import Mapping
from typing import Any

import cel

from sayso.base import cpu
from sayso.base.canonical import digest
from sayso.config import ConfigError
from sayso.tools.results import to_data

VARIABLES = ("args", "tool", "requester", "person", "caller", "channel", "now", "facts", "preview")
MAX_SECONDS = 1
"""Processor time for an expression that loops. Any other is linear in the size of its variables."""

TEXT = "|".join(
    [r"//[^\n]*", '"{3}(?s:.*?)"{3}', "'{3}(?s:.*?)'{3}"]
    + [rf"[rR]{quote}[^{quote}]*{quote}|{quote}(?:\\.|[^{quote}\\])*{quote}" for quote in "\"'"]
)
"""Strings and comments. Add this to a pattern as an alternative, so that it finds nothing inside them."""
LOOP = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)\s*,")
_REMEMBERED = 4096


class Unevaluable(Exception):
    """An expression failed on this call's arguments, so its rule can say neither yes nor no."""


class Expression:
    def __init__(self, source: str, key: str) -> None:
        self.source = source
        try:
            self.program = cel.compile(source)
        except ValueError as error:
            gist = str(error).partition("ERROR: ")[2].partition(" expecting")[0].partition("\n")[0]
            cause = gist or str(error)
            raise ConfigError(f"sayso.toml: {key}: {source!r} is not valid CEL: {cause}.") from None
        self.variables = frozenset(self.program.variables())
        # The library cannot be interrupted, and holds Python's lock, except while it calls our function.
        checking = re.sub(f"{LOOP.pattern}|{TEXT}", _with_cpu_check, source)
        self._looping = cel.compile(checking) if checking != source else None
        self._results: dict[str, Any] = {}

    @property
    def loops(self) -> bool:
        return self._looping is not None

    def is_true(self, variables: dict[str, Any]) -> bool:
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
        """A loop's result is remembered, since each click and each stage of the gate asks for it again."""
        if not self._looping:
            return self._execute(self.program, variables)
        named = {name: value for name, value in variables.items() if name in self.variables}
        if (result := self._results.get(key := digest(repr(named)))) is None:
            result = self._loop(self._looping, named)
            if len(self._results) >= _REMEMBERED:
                self._results.clear()
            if isinstance(result, int | float | Unevaluable):  # Others may be large.
                self._results[key] = result
        if isinstance(result, Unevaluable):
            raise Unevaluable(str(result))
        return result

    def _loop(self, program: cel.Program, variables: dict[str, Any]) -> Any:
        try:
            with cpu.limit(MAX_SECONDS):
                try:
                    return self._execute(program, variables | {"cpu_check": cpu.check})
                finally:
                    cpu.check()  # The library turns an Overrun into an error of its own.
        except cpu.Overrun:
            return Unevaluable(f"{self.source} takes too long on arguments of this size")
        except Unevaluable as error:
            return Unevaluable(str(error))

    def _execute(self, program: cel.Program, variables: dict[str, Any]) -> Any:
        try:
            return program.execute(variables)
        except KeyError as error:
            raise Unevaluable(f"{self.source} needs {error}, which the call does not have") from None
        except BaseException as error:  # A panic in the library's Rust is not an Exception.
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            raise Unevaluable(f"{self.source} failed: {str(error).partition('. ')[0][:200]}") from None


def _with_cpu_check(found: re.Match[str]) -> str:
    """Put a call of `cpu_check` at the start of a loop's body. A string or a comment stays as it is."""
    is_loop = bool(found[1])
    return f"{found[0]} cpu_check() != null ? false :" if is_loop else found[0]


def compile_optional(source: str | None, key: str) -> Expression | None:
    return None if source is None else Expression(source, key)


def compile_table(sources: Mapping[str, str], key: str) -> dict[str, Expression]:
    return {name: Expression(source, f"{key}.{name}") for name, source in sources.items()}
