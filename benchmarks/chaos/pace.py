"""When to meddle. It goes by the runs that have ended, so the rate is the same on any machine."""

import threading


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
