"""Recognising an HTTP answer that asks for a retry, and reading how long to wait."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus


def means_later(status: int, scope: str) -> bool:
    """A 503 can come from a proxy after the write has gone through, so only a read is made again for it."""
    unavailable = status == HTTPStatus.SERVICE_UNAVAILABLE and scope == "read"
    return unavailable or status == HTTPStatus.TOO_MANY_REQUESTS


def seconds_in(retry_after: str | None) -> float | None:
    """The wait that a `Retry-After` header asks for, in seconds or by a date. None if it says neither."""
    text = (retry_after or "").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return float(text)
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
