"""Durations and sizes as people write them."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

from sayso.base.wording import count

STORED = "stored"
"""The context for validating a dump of a configuration, whose amounts are plain numbers."""

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"kb": 1024, "mb": 1024**2, "gb": 1024**3}
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", re.ASCII)
_LONGEST = 100 * 365 * 86400


def _amount(value: object, units: dict[str, float] | dict[str, int], examples: str) -> float:
    match = _AMOUNT.fullmatch(value.lower()) if isinstance(value, str) else None
    if not match or match[2] not in units:
        raise ValueError(f"write a number and a unit in quotes, such as {examples}, not {value!r}")
    return float(match[1]) * units[match[2]]


def parse_duration(value: object) -> float:
    """Seconds."""
    seconds = _amount(value, _SECONDS, '"30s", "5m", "72h" or "7d"')
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is more than a hundred years")
    return seconds


def refuse_months(value: object) -> object:
    """Where "6m" may well mean months, taking it for minutes would erase text or renew a budget early."""
    if isinstance(value, str) and re.fullmatch(r"[\d.\s]+[mM]\s*", value):
        raise ValueError(f'{value!r} would mean minutes, not months. Write days or seconds: "180d", "90s"')
    return value


def parse_size(value: object) -> int:
    """Bytes."""
    return int(_amount(value, _BYTES, '"256MB" or "1GB"'))


def describe_duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds >= length and seconds % length == 0:
            return count(int(seconds // length), unit)
    return f"{seconds:g} seconds"


def _written(parse: Callable[[object], float]) -> BeforeValidator:
    def validate(value: object, info: ValidationInfo) -> object:
        return value if info.context == STORED else parse(value)

    return BeforeValidator(validate)


Duration = Annotated[float, _written(parse_duration), "duration"]
Size = Annotated[int, _written(parse_size), "size"]
