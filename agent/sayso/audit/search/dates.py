"""The times that people type after `since:` and `until:`."""

import re
from datetime import UTC, date, datetime, time, timedelta

from sayso.audit.display import Zone
from sayso.config.units import parse_duration

_ADVICE = "Write a date such as 2026-03-14, a time such as 2026-03-14T09:30, today, yesterday, 24h or 7d."
_DAYS_AGO = {"today": 0, "yesterday": 1}
_AGE = re.compile(r"(\d+) ?(m(?=$|in| )|h|d|w)(?:in(?:ute)?|our|ay|eek)?s?(?: ago)?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d\d|\d{4}))?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d.*", re.ASCII)


class BadDate(Exception):
    pass


def moment(text: str, zone: Zone, now: float, *, end: bool) -> float:
    """A day stands for its start in the reader's zone, or with `end` for the start of the next."""
    typed = text.lower()
    try:
        if age := _AGE.fullmatch(typed):
            return now - parse_duration(age[1] + age[2])
        if _MOMENT.fullmatch(typed):
            return _instant(datetime.fromisoformat(typed.upper()), zone)
        day = _day(typed, datetime.fromtimestamp(now, zone).date())
        return _timestamp(datetime.combine(day + timedelta(days=end), time(), zone))
    except (ValueError, OverflowError, OSError):
        raise BadDate(f"is not a date that Sayso can read. {_ADVICE}") from None


def is_date(text: str) -> bool:
    try:
        moment(text, UTC, datetime.now(UTC).timestamp(), end=False)
    except BadDate:
        return False
    return True


def _day(typed: str, today: date) -> date:
    if typed in _DAYS_AGO:
        return today - timedelta(days=_DAYS_AGO[typed])
    if parts := _YEAR_FIRST.fullmatch(typed):
        return date(*map(int, parts.groups()))
    if not (parts := _YEAR_LAST.fullmatch(typed)):
        raise ValueError(typed)
    first, second = int(parts[1]), int(parts[2])
    if len(parts[3] or "") != 4:
        raise BadDate(f"is ambiguous without a four-digit year. {_ADVICE}")
    reading = date(int(parts[3]), min(first, second), max(first, second))
    if first != second and reading.day <= 12:
        other = date(reading.year, reading.day, reading.month)
        raise BadDate(
            f"is ambiguous: it could be {reading.day} {reading:%B} or {other.day} {other:%B}. "
            f"Write {reading} or {other}."
        )
    return reading


def _instant(typed: datetime, zone: Zone) -> float:
    if typed.tzinfo is None:
        typed = typed.replace(tzinfo=zone)
        if typed.timestamp() != typed.replace(fold=1).timestamp():
            raise BadDate(
                "is ambiguous, because the clocks changed then. Add an offset, such as +01:00 or Z."
            )
    return _timestamp(typed)


def _timestamp(typed: datetime) -> float:
    if not 1900 < typed.year < 9999:
        raise ValueError(typed)
    return typed.timestamp()
