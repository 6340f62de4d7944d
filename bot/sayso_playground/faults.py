"""The log of calls, and the ways of making them fail or wait."""

import asyncio
import math
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from sayso_playground.errors import Json

When = Literal["before", "after"]
HANG_UP = "hang_up"


@dataclass
class Call:
    """One request from the bot.

    Besides Web API methods, `method` can be "response_url", "upload" (a file's bytes), or "ack" (a
    message or view in an acknowledgement).
    """

    method: str
    args: Json
    error: str | None = None
    """Slack's error code, or the injected fault: "ratelimited", "http_503", "hang_up"."""
    detail: str = ""
    """For a bad block, which one and why."""
    injected: bool = False
    response: Json | None = None
    """Set once the call has taken effect, even if the bot never heard so."""
    at: float = field(default_factory=time.monotonic)


@dataclass
class Fault:
    method: str
    how: int | str
    when: When = "before"
    times: float = 1
    probability: float = 1
    retry_after: int = 1
    dice: random.Random = field(default_factory=random.Random)


@dataclass(eq=False)
class Hook:
    method: str
    callback: Callable[[Call], object]
    when: When


class Faults:
    def __init__(self, *, rate_limits: bool) -> None:
        self.planned: list[Fault] = []
        self.hooks: list[Hook] = []
        self.hook_errors: list[BaseException] = []
        self.outage = False
        self.rate_limits = rate_limits
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)

    def choose(self, call: Call, per_minute: int | None) -> Fault | None:
        if self.outage:
            return Fault(call.method, 503)
        for fault in self.planned:
            if (
                fault.times
                and fnmatchcase(call.method, fault.method)
                and fault.dice.random() < fault.probability
            ):
                fault.times -= 1
                return fault
        if self.rate_limits and per_minute and (wait := self._wait(call, per_minute)):
            return Fault(call.method, 429, retry_after=wait)
        return None

    async def run_hooks(self, call: Call, when: When) -> Fault | None:
        for hook in list(self.hooks):
            if hook.when == when and fnmatchcase(call.method, hook.method):
                outcome: Future[object] = Future()
                outcome.set_running_or_notify_cancel()
                # A thread each, so that a hook may block for ever, or use the driver.
                threading.Thread(target=self._run_hook, args=(hook, call, outcome), daemon=True).start()
                if await asyncio.wrap_future(outcome) == HANG_UP:
                    return Fault(call.method, HANG_UP, when)
        return None

    def _run_hook(self, hook: Hook, call: Call, outcome: Future[object]) -> None:
        try:
            outcome.set_result(hook.callback(call))
        except BaseException as error:
            self.hook_errors.append(error)
            outcome.set_result(None)

    def _wait(self, call: Call, per_minute: int) -> int:
        """Seconds until the call would be within its limits. With none to wait, it is counted."""
        windows = [(self._recent[call.method], per_minute, 60)]
        if call.method == "chat.postMessage":  # One a second in each channel, in bursts of up to five.
            windows.append((self._recent[f"#{call.args.get('channel')}"], 5, 5))
        for recent, allowed, seconds in windows:
            while recent and recent[0] <= call.at - seconds:
                recent.popleft()
            if len(recent) >= allowed:
                return math.ceil(recent[0] + seconds - call.at)
        for recent, _, _ in windows:
            recent.append(call.at)
        return 0
