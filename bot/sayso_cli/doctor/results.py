"""The result of one of doctor's checks."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    SKIP = "skip"
    WARN = "warn"
    FAIL = "FAIL"


@dataclass(frozen=True)
class Result:
    status: Status
    text: str
    """Unless all is well, it ends with the fix."""


def passed(text: str) -> Result:
    return Result(Status.OK, text)


def warned(text: str) -> Result:
    return Result(Status.WARN, text)


def failed(text: str) -> Result:
    return Result(Status.FAIL, text)
