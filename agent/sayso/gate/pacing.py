"""When a call may be sent: within its tool's `rate`, and no sooner than a busy service has asked."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from sayso.base.outcomes import Code, Outcome
from sayso.config.tool_settings import parse_rate, sections_by_key
from sayso.config.units import describe_duration
from sayso.gate import sign_ins
from sayso.gate.attempts import Attempt
from sayso.gate.run_state import set_waiting_for
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.ledger import Ledger
from sayso.policy.in_force import PolicyInForce
from sayso.requests import Postponed, Wait
from sayso.store.rates import Rates
from sayso.tools.definition import SignInRequired, ToolSpec, TryAgain

PATIENCE = 3600.0
"""For how long one call is tried again, if its service says when to come back."""
PATIENCE_UNTOLD = 120.0
"""For how long a call is tried again if its service does not say when."""
GIVEN_UP_FOR = 120.0
"""A run waits for a tool again once it has given up none of its calls for this long."""
LONGEST_STAY = 60.0
"""How long a run waits in its worker for the sake of facts and dry runs, which parking would lose."""
MOMENT = 2.0
"""A shorter wait is not announced, and the run keeps its place at work."""


class Place(Protocol):
    """A run's place in its worker."""

    stopping: threading.Event

    def standing_by(self, lease: Lease) -> AbstractContextManager[None]:
        """Inside this, the worker may start another run in this one's place."""


def retry_time(ledger: Ledger, tool: str, refusal: TryAgain) -> float | None:
    """When to try again, or None if patience would have run out. The gaps grow as the refusals go on.

    After that, the tool's next calls are not retried, or each call of a list would wait just as long.
    """
    run, now, patience = ledger.run, ledger.now, _patience(refusal)
    since = run.retrying_since = run.retrying_since or now
    asked = 1.0 if refusal.seconds is None else refusal.seconds
    at = now + max(asked, (now - since) / 4, 0.1)
    key, given_up_at = f"{tool} {patience:g}", run.given_up_at or {}
    is_spent = now < given_up_at.get(key, 0) + GIVEN_UP_FOR
    if not is_spent and at <= since + patience:
        return at
    if is_spent or since < now:  # A wait that is refused at once has used no patience.
        run.given_up_at = given_up_at | {key: now}
    run.retrying_since = None  # The next tool that is busy has its own patience.
    return None


def given_up(refusal: TryAgain, refused: Outcome) -> Outcome:
    asked = "" if refusal.seconds is None else f" It asked for a wait of {refusal.seconds:.0f} s."
    bound = f"Sayso tries for no longer than {describe_duration(_patience(refusal))}"
    return Outcome.error(Code.TOOL_FAILED, f"{refused.message.rstrip('. ')}.{asked} {bound}.")


def _patience(refusal: TryAgain) -> float:
    return PATIENCE_UNTOLD if refusal.seconds is None else PATIENCE


def busy(tool: str, until: float) -> Wait:
    return Wait(until, f"`{tool}` is busy, and will be tried again")


@dataclass(frozen=True)
class Pacer:
    """The waits of one run. Any of its threads may use it."""

    lease: Lease
    place: Place
    rates: Rates
    in_force: PolicyInForce

    def rate_section(self, tool: str) -> str | None:
        """The glob of the section whose rate the tool shares."""
        return sections_by_key(self.in_force.last_seen.config.tools, tool).get("rate")

    def wait_for_turn(self, tool: ToolSpec, patience: float = LONGEST_STAY) -> None:
        """Count one call against its rate. Raises Postponed in place of a wait longer than `patience`."""
        sections = self.in_force.last_seen.config.tools
        if not (glob := sections_by_key(sections, tool.name).get("rate")):
            return
        rate = sections[glob].rate or ""
        while until := self.rates.take(glob, *parse_rate(rate)):
            self.stay(Wait(until, f"`{tool.name}` has reached its rate of {rate}"), patience)

    def stay(self, wait: Wait, patience: float) -> None:
        """Wait on this thread. Raises Postponed if that is longer than `patience`, or the worker stops."""
        if (left := wait.until - time.time()) > patience:
            raise Postponed(wait)
        if noticeable := left >= MOMENT:
            self.announce(wait)
        with self.place.standing_by(self.lease) if noticeable else nullcontext():
            while (left := wait.until - time.time()) > 0:
                if self.place.stopping.wait(min(left, 0.1)):
                    raise Postponed(wait)
                if self.lease.lost:
                    raise LeaseLost
        if noticeable:
            self.announce(None)

    def announce(self, wait: Wait | None) -> None:
        with self.lease.ledger() as ledger:
            set_waiting_for(ledger, wait)

    def read(self, tool: ToolSpec, begin: Callable[[], Attempt], timeout: float) -> tuple[Outcome, Attempt]:
        """Make a read that no replay would make again: a fact, a dry run or a rehearsal's.

        Raises Postponed in place of any one wait that is longer than LONGEST_STAY.
        """
        refused = False
        while True:
            self.wait_for_turn(tool)
            outcome = (attempt := begin()).outcome(timeout)
            if attempt.overran or not (refusal := attempt.try_again):
                break
            if isinstance(refusal, SignInRequired):
                return Outcome.error(Code.TOOL_FAILED, sign_ins.wait_for(self.lease, refusal)), attempt
            with self.lease.ledger() as ledger:
                refused, at = True, retry_time(ledger, tool.name, refusal)
            if not at:
                return given_up(refusal, outcome), attempt
            self.stay(busy(tool.name, at), LONGEST_STAY)
        if refused:
            with self.lease.ledger() as ledger:
                ledger.run.retrying_since = None
        return outcome, attempt
