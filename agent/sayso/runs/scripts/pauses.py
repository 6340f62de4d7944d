"""A script's sleeps. The sandbox only adds them up, and the worker waits before the script's next call."""

from sayso.approvals import lifecycle, proposals
from sayso.approvals.lifecycle import Move
from sayso.base.canonical import digest
from sayso.base.outcomes import Code
from sayso.config.schema import Limits
from sayso.config.units import describe_duration
from sayso.gate.journal import Journal
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.plans.rehearsal import Rehearsal
from sayso.policy.assess import Refuse, past_limit
from sayso.requests import Request, Wait
from sayso.store.database import Database
from sayso.store.states import UNUSED, EventKind
from sayso.store.tables import Script

_POLLS = "the script then waits for something to change"
_LEEWAY = 0.1
"""The share by which a pause may differ from the one on its card."""
_SECONDS_TO_SPARE = 60
"""A pause may also be this much longer, so that a short poll needs no second approval."""


class SleepsTooLong(Exception):
    """The script's next pause would take it past `limits.script_sleep`."""


def past_sleep_limit(limits: Limits, slept: float) -> Refuse | None:
    if slept <= limits.script_sleep:
        return None
    limit = f"A script may sleep for {describe_duration(limits.script_sleep)} in all"
    return past_limit(Code.SCRIPT_TIMEOUT, limit, "Sleep less, or ask an admin to raise script_sleep.")


def begin_pause(
    lease: Lease,
    script_id: str,
    position: int,
    seconds: float,
    too_long: Refuse | None,
    difference: str | None = None,
) -> Wait:
    """The pause before the call at this position. It is stored, so a replay waits only for what is left.

    If there is a `difference` from the card, the rest is asked about again before the pause, and only once.
    """
    with lease.ledger() as ledger:
        script = ledger.tx.get(Script, script_id)
        if script.paused_before != position:
            if too_long:
                raise SleepsTooLong(too_long.reason)
            with ledger.changing(script, EventKind.SCRIPT_PAUSED):
                script.paused_before, script.wakes_at = position, ledger.now + seconds
            if difference:
                _ask_again(ledger, script_id, difference)
    return Wait(script.wakes_at or 0, "the script is sleeping")


def _ask_again(ledger: Ledger, script_id: str, why: str) -> None:
    for proposal in proposals.listed(ledger.tx, ledger.run.id, script_id):
        if proposal.state in UNUSED:
            lifecycle.void(ledger, proposals.approvals_of_all_versions(ledger.tx, proposal), proposal.card_id)
            lifecycle.move_all(ledger, [proposal], Move.REOPEN, why)


class ShownPauses:
    """Compares a script's real sleeps with those on its card."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._slept: dict[int, float] = {}
        """By position, the seconds that it had slept in all before that call."""

    def note(self, move: list[Request], slept: float) -> None:
        self._slept |= {request.position: slept for request in move}

    def difference(self, db: Database, request: Request, pause: float) -> str | None:
        """Why to ask again, if this pause makes the wait for the next step differ from the card's."""
        plan = self._journal.plan
        if not self._journal.has_asked:
            return None
        with db.read() as tx:
            plan.catch_up(tx)
        previous = next(filter(None, reversed(plan.made.values())), None)
        if not previous or not (step := plan.next_step()):
            return None
        waited = self._slept[request.position] - self._slept[previous.position]
        longest = step.pause * (1 + _LEEWAY) + _SECONDS_TO_SPARE
        too_long = waited - pause <= longest < waited
        too_short = request.tool == step.tool and waited < step.pause * (1 - _LEEWAY)
        if not (too_long or too_short):
            return None
        real, shown = (describe_duration(round(each, 3)) if each else None for each in (waited, step.pause))
        does = f"now waits {real}" if real else "no longer waits"
        return f"The script {does} before {step.tool}, where this card showed {shown or 'no wait'}."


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
        """How many pauses have come since the last write."""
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
