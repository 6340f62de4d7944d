"""When to meddle. It goes by the runs that have ended, so the rate is the same on any machine."""

import threading

from sayso_bot.slack import directory, lookups

MORE_LOOKUPS = 10


class Pace:
    def __init__(self):
        self.ended = 0
        self.calm = threading.Event()

    def every(self, runs, chance):
        """Yields once in so many runs on average, at random, until all is calm."""
        due = 0
        while True:
            due += chance.expovariate(1 / runs)
            while self.ended < due and not self.calm.wait(0.2):
                pass
            if self.calm.wait(chance.random() / 2):  # Or it would always come just after a run's end.
                return
            yield


def allow_more_lookups():
    """Or a bot would leave the fleet idle for part of each minute, to keep a limit that this Slack lacks."""

    def with_more(*arguments, per_minute, **options):
        return lookups.Lookups(*arguments, per_minute=per_minute * MORE_LOOKUPS, **options)

    directory.Lookups = with_more
