"""How a command ends when its set-up cannot work: one message, and no traceback."""

import os
import sys

from sayso.config import ConfigError
from sayso.scrubbing import Scrubber
from sayso.store.database import DatabaseUnavailable

BAD_SET_UP = 2


def report(error: Exception) -> int:
    """Print the message and return the exit status. An error that nobody foresaw is raised again."""
    if isinstance(error, ConfigError):
        message = str(error)
    elif isinstance(error, DatabaseUnavailable):
        cause = str(error).partition("\n")[0].rstrip(".")
        message = f"The database failed: {cause}. Check it and DATABASE_URL, then run `sayso doctor`."
    else:
        raise error
    print(Scrubber.of_environment(os.environ).text(message), file=sys.stderr)
    return BAD_SET_UP
