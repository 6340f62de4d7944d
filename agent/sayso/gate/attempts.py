"""One attempt at running a tool's code: on a thread of its own, with a timeout."""

import copy
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import structlog

from sayso.base import background, cpu, logs
from sayso.base.canonical import digest
from sayso.base.masking import Mask
from sayso.base.outcomes import Code, Outcome
from sayso.base.scrubbing import Scrubber
from sayso.gate.finish import unknown_outcome
from sayso.tools.definition import Accompanied, Context, Invoke, NotFound, PreviewChanged, ToolError, TryAgain

MAX_RESULT_BYTES = 8 * 1024 * 1024
MAX_SCRUB_SECONDS = 30
"""Processor time for scrubbing a result. Only one far past MAX_RESULT_BYTES needs so much."""
MAX_ERROR_CHARACTERS = 2000

_TOO_LARGE = Outcome.error(
    Code.RESULT_TOO_LARGE,
    f"The tool ran, but its result is larger than {MAX_RESULT_BYTES >> 20} MB and was dropped.",
)

log = structlog.get_logger()


def context_of(run_id: str, requester: str, call_id: str) -> Context:
    return Context(run_id, requester, idempotency_key=digest(call_id)[:32])


class Attempt:
    """Making one starts the tool. `outcome` waits for it."""

    def __init__(
        self,
        invoke: Invoke,
        arguments: dict[str, Any],
        context: Context,
        scrubber: Scrubber,
        mask: Mask,
        *,
        writes: bool,
    ) -> None:
        """`mask` hides the call's secret arguments in what is logged meanwhile."""
        self._scrubber, self._mask = scrubber, mask
        self._writes = writes
        self._run_id = context.run_id
        self._started = time.perf_counter()
        self._outcome: Future[Outcome] = Future()
        self.overran = False
        self.preview_changed = False
        self.not_found = False
        self.try_again: TryAgain | None = None
        background.start_in_thread(partial(self._run, invoke, copy.deepcopy(arguments), context))

    @property
    def milliseconds(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 3)

    def outcome(self, timeout: float) -> Outcome:
        try:
            return self._outcome.result(timeout)
        except TimeoutError:
            self.overran = True
            return self._broken(Code.TOOL_TIMEOUT, f"The tool did not answer within {timeout:g} s")

    def when_done(self, callback: Callable[[Outcome], None]) -> None:
        self._outcome.add_done_callback(lambda done: callback(done.result()))

    def _run(self, invoke: Invoke, arguments: dict[str, Any], context: Context) -> None:
        logs.MASK.set(self._mask)
        try:
            outcome = self._success(invoke(arguments, context))
        except ToolError as error:
            self.preview_changed = self._writes and isinstance(error, PreviewChanged)
            self.not_found = isinstance(error, NotFound)
            self.try_again = error if isinstance(error, TryAgain) else None
            outcome = Outcome.error(Code.TOOL_FAILED, self._words(error))
        except BaseException as error:  # Even sys.exit() in a tool is only that tool's failure.
            log.warning("tool_raised", run_id=self._run_id, exc_info=True)
            code = Code.TOOL_TIMEOUT if isinstance(error, TimeoutError) else Code.TOOL_FAILED
            outcome = self._broken(code, f"The tool raised {type(error).__name__}: {self._words(error)}")
        self._outcome.set_result(outcome)

    def _success(self, result: Any) -> Outcome:
        result, beside = (result.result, result.beside) if isinstance(result, Accompanied) else (result, {})
        try:
            with cpu.limit(MAX_SCRUB_SECONDS):
                result, beside = self._scrubber.data([result, beside], cpu.check)
            outcome = Outcome.success(result, **beside)
        except cpu.Overrun:
            return _TOO_LARGE
        except (TypeError, ValueError, RecursionError):
            # The tool has run, and that must be recorded whatever it returned.
            outcome = Outcome.success(f"The tool ran. Its result, a {type(result).__name__}, is not JSON.")
        return _TOO_LARGE if len(outcome.envelope.encode()) > MAX_RESULT_BYTES else outcome

    def _broken(self, code: Code, cause: str) -> Outcome:
        return unknown_outcome(cause) if self._writes else Outcome.error(code, f"{cause.rstrip('.')}.")

    def _words(self, error: BaseException) -> str:
        return self._scrubber.text(str(error))[:MAX_ERROR_CHARACTERS]
