"""Failures: which are outages, when to try again, and what to tell the person."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from sayso.store.database import DatabaseUnavailable
from sayso_bot.slack.api import SlackRefused, SlackUnavailable

OUTAGES = (DatabaseUnavailable, SlackUnavailable)
MAX_ATTEMPTS = 10
"""For work that fails because of an error in Sayso."""
MAX_ATTEMPTS_IN_OUTAGE = 10_000
"""More than a day of tries. By then the cause is this one piece of work, and not an outage."""

log = structlog.get_logger()


@contextmanager
def logging_failures(work: str) -> Iterator[None]:
    """Log any exception and carry on. It wraps one turn of a loop that must never end."""
    try:
        yield
    except OUTAGES as error:
        log.warning("work_delayed", work=work, error=str(error))
    except Exception:
        log.exception("work_failed", work=work)


def describe_failure(error: Exception) -> str:
    """Words for the person whose command or click failed."""
    if isinstance(error, DatabaseUnavailable):
        return "Sayso cannot reach its database just now. Try again in a moment."
    if isinstance(error, SlackRefused | SlackUnavailable):
        return f"Slack did not take Sayso's reply ({error.code}). Try again."
    return "Something went wrong in Sayso, and its log says what. Try again, or tell an admin."


def backoff(attempts: int) -> float:
    """Seconds to wait: exponential up to 15, with jitter."""
    return min(0.25 * 2.0 ** min(attempts, 6), 15) * random.uniform(0.5, 1)


def retry_delay(error: Exception, attempts: int) -> float:
    return max(error.retry_after if isinstance(error, SlackUnavailable) else 0, backoff(attempts))
