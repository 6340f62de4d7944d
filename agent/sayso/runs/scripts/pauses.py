"""A script's sleeps. The sandbox only adds them up, and the worker waits before the script's next call."""

from sayso.base.canonical import digest
from sayso.base.outcomes import Code
from sayso.config.schema import Limits
from sayso.config.units import describe_duration
from sayso.ledger.lease import Lease
from sayso.plans.rehearsal import Rehearsal
from sayso.policy.assess import Refuse, past_limit
from sayso.requests import Request, Wait
from sayso.store.states import EventKind
from sayso.store.tables import Script

_POLLS = "the script then waits for something to change"


class SleepsTooLong(Exception):
    """The script's next pause would take it past `limits.script_sleep`."""


def past_sleep_limit(limits: Limits, slept: float) -> Refuse | None:
    if slept <= limits.script_sleep:
        return None
    limit = f"A script may sleep for {describe_duration(limits.script_sleep)} in all"
    return past_limit(Code.SCRIPT_TIMEOUT, limit, "Sleep less, or ask an admin to raise script_sleep.")


def begin_pause(lease: Lease, script_id: str, position: int, seconds: float, too_long: Refuse | None) -> Wait:
    """The pause before the call at this position. It is stored, so a replay waits only for what is left."""
    with lease.ledger() as ledger:
        script = ledger.tx.get(Script, script_id)
        if script.paused_before != position:
            if too_long:
                raise SleepsTooLong(too_long.reason)
            with ledger.changing(script, EventKind.SCRIPT_PAUSED):
                script.paused_before, script.wakes_at = position, ledger.now + seconds
    return Wait(script.wakes_at or 0, "the script is sleeping")


class RehearsedPauses:
    """Puts the pauses of a rehearsed script among its steps, and ends the rehearsal at a poll.

    A poll waits for something that the rehearsal has not made happen, so it might never end.
    """

    def __init__(self, rehearsal: Rehearsal, limits: Limits) -> None:
        self._rehearsal = rehearsal
        self._limits = limits
        self._steps = len(rehearsal.steps)
        self._unlisted = 0.0
        """Seconds slept since the last step."""
        self._pauses = 0
        """How many have come since the last write."""
        self._made: dict[str, int] = {}
        """For the last write and each call since, how many of those pauses had come before it."""
        self._latest = ""

    def allow(self, request: Request, pause: float, slept: float) -> bool:
        """Whether the rehearsal goes on to this call."""
        self._unlisted += pause
        self._pauses += pause > 0
        self._latest = digest(f"{request.name} {request.arguments}")
        if self._made.setdefault(self._latest, self._pauses) < self._pauses:
            self._rehearsal.fall_short(_POLLS)
            return False
        if too_long := past_sleep_limit(self._limits, slept):
            self._rehearsal.fall_short("the limit on sleeping was reached")
            self._rehearsal.cap = too_long
        return not too_long

    def note_step(self) -> None:
        """After each call, which may have added a step."""
        if len(steps := self._rehearsal.steps) > self._steps:
            self._steps, steps[-1].pause, self._unlisted = len(steps), self._unlisted, 0
            if steps[-1].write:
                self._pauses, self._made = 0, {self._latest: 0}

    def excuse_poll(self) -> None:
        """A poll whose arguments change, as with the time, is known only once it has run into a limit."""
        if self._rehearsal.cap and self._pauses > 2:
            self._rehearsal.cap, self._rehearsal.incomplete = None, _POLLS
