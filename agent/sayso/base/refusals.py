"""Why something that a person asked of Sayso was not done. A call's own refusals are in `outcomes`."""

from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
    NOT_FOUND = "not_found"
    NOT_ALLOWED = "not_allowed"
    INVALID = "invalid"
    LIMIT = "limit"
    STALE = "stale"
    """It has changed since they saw it."""
    TOO_LATE = "too_late"
    REPEATED = "repeated"
    UNAVAILABLE = "unavailable"
    """It may work if it is tried again."""


@dataclass(frozen=True)
class Refused:
    code: Cause
    reason: str
    """Addressed to the person."""
    field: str | None = None
    """The argument at fault, where there is one."""
