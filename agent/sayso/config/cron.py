"""The slots of a cron expression in a time zone. Times are seconds since the epoch."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_SPANS = (120, 3600, 86400, 32 * 86400, float("inf"))
_ON_A_WEEKDAY = re.compile(r" on (?=[A-Z]\w+day)")
"""“On Monday” reads as if it ran once."""


def check_expression(expression: str) -> str:
    advice = 'write minute, hour, day, month and weekday, such as "0 9 * * 1" for Mondays at 9:00'
    if len(expression.split()) != 5:  # cronsim would take a sixth field for seconds.
        raise ValueError(advice)
    try:
        CronSim(expression, datetime.min)
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; {advice}") from None
    return expression


def check_zone(name: str) -> str:
    # "localtime" is a file among the zones on some hosts, and differs from one to the next.
    if name == "localtime" or name not in available_timezones():
        raise ValueError(f'{name!r} is not a time zone. Write one such as "Europe/Berlin" or "UTC"')
    return name


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: str

    def slots_after(self, moment: float) -> Iterator[float]:
        for slot in CronSim(self.expression, self.local(moment)):
            # In a repeated hour cronsim can step back, and in a skipped one it can give a time twice.
            if slot.timestamp() > moment:
                yield (moment := slot.timestamp())

    def latest_slot(self, since: float, now: float) -> float | None:
        """The last one after `since` and up to `now`."""
        # The recent past is tried first, so that the cost does not grow with the schedule's age.
        for span in _SPANS:
            slots = takewhile(lambda slot: slot <= now, self.slots_after(max(since, now - span)))
            if last := deque(slots, maxlen=1):
                return last[0]
        return None

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone))

    def __str__(self) -> str:
        words = CronSim(self.expression, datetime.min).explain()
        return f"{_ON_A_WEEKDAY.sub(' every ', words)} ({self.zone})"
