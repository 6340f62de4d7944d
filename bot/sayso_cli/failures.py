"""How a command ends when its set-up cannot work: one message, and no traceback."""

import os
import sys

from sqlalchemy.exc import DatabaseError

from sayso.base.scrubbing import Scrubber
from sayso.config import ConfigError
from sayso.store.database import DatabaseUnavailable

BAD_SET_UP = 2


def report(error: Exception) -> int:
    """Print the message and return the exit status. An error that nobody foresaw is raised again."""
    if isinstance(error, ConfigError):
        message = str(error)
    elif isinstance(error, DatabaseUnavailable):
        cause = str(error).partition("\n")[0].rstrip(".")
        message = f"The database failed: {cause}. Check it and DATABASE_URL, then run `sayso doctor`."
    elif isinstance(error, DatabaseError):
        cause = str(error.orig).partition("\n")[0].rstrip(".")
        message = (
            f"The database refused: {cause}. Check that DATABASE_URL names a database of Sayso's own, "
            "and a user who may write to it."
        )
    else:
        raise error
    print(Scrubber.of_environment(os.environ).text(message), file=sys.stderr)
    return BAD_SET_UP
