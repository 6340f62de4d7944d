"""Stage 5: run the tool of a call that has begun, and record what happened, come what may."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sayso.approvals.assessor import assessing
from sayso.base.masking import Mask
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.gate import beginning, pacing, retrying
from sayso.gate.attempts import Attempt, context_of
from sayso.gate.finish import finish, record_late, stored_outcome
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.ledger.outages import retry_in_outage
from sayso.requests import Cleared, Postponed
from sayso.store.states import CallState
from sayso.store.tables import Call
from sayso.tools.definition import Context, Tool, TryAgain


class Returned(Exception):
    """The write changed nothing, and is pending again. Its run has been woken, to present it anew."""


@dataclass(frozen=True)
class Ran:
    """A call has run, and its outcome is not on record yet."""

    call_id: str
    outcome: Outcome
    milliseconds: float


def execute(lease: Lease, toolbox: Toolbox, cleared: Cleared) -> Outcome:
    return record_all(lease, [run(lease, toolbox, cleared)])[0]


def record_all(lease: Lease, results: Sequence[Outcome | Ran]) -> list[Outcome]:
    """Store every `Ran` among the results, in one transaction. Returns what the callers are told."""

    def record() -> list[Outcome]:
        with open_ledger(lease.db, lease.run_id) as ledger:
            return [_store_success(ledger, each) if isinstance(each, Ran) else each for each in results]

    recorded = [each for each in results if isinstance(each, Outcome)]
    return recorded if len(recorded) == len(results) else retry_in_outage(lease, record)


def _store_success(ledger: Ledger, ran: Ran) -> Outcome:
    if (call := ledger.tx.get(Call, ran.call_id)).state != CallState.FINISHED:
        return finish(ledger, call, ran.outcome, ran.milliseconds)
    _keep_if_news(ledger, call, ran.outcome)
    return stored_outcome(ledger, call)


def run(
    lease: Lease, toolbox: Toolbox, cleared: Cleared, on_failure: Callable[[], None] = lambda: None
) -> Outcome | Ran:
    """Run the tool. A first attempt's success is left for `record_all`, and all else is recorded here.

    Raises Returned if the tool finds that its dry run no longer holds, and people can be asked again.
    Raises Postponed if the tool is busy.
    """
    call, spec = cleared.call, cleared.tool
    context = context_of(lease.run_id, lease.requester, call.id)
    context = replace(context, preview=cleared.preview, secret=toolbox.secret_names(spec))
    context = cleared.account.added_to(context) if cleared.account else context
    if not (tool := toolbox.registry.tools().get(spec.name)) or tool.spec != spec:
        gone = Outcome.error(Code.UNKNOWN_TOOL, f"{spec.name} went away or changed just before it could run.")
        return _record(lease, call, retrying.given_earlier_attempts(call, gone))
    if call.rehearsal:
        return _read_for_rehearsal(lease, toolbox, tool, cleared, context)
    attempts: list[Attempt] = []
    mask = Mask(toolbox.secrets_in(spec, cleared.arguments))
    try:
        while True:
            attempt = Attempt(
                tool.invoke, cleared.arguments, context, toolbox.scrubber, mask, writes=spec.scope == "write"
            )
            attempts.append(attempt)
            outcome = attempt.outcome(toolbox.timeout(spec))
            if outcome.code not in RAN:
                on_failure()
            elif len(attempts) == 1:
                return Ran(call.id, outcome, attempt.milliseconds)
            if not attempt.overran and (busy := attempt.try_again):
                return _postpone_or_give_up(lease, toolbox, call, busy, outcome)
            outcome = retrying.given_earlier_attempts(call, outcome)
            if outcome.code != Code.OUTCOME_UNKNOWN or not retrying.may_try_again(call):
                outdated = outcome.code == Code.TOOL_FAILED and attempt.preview_changed
                return _record(lease, call, outcome, attempts[0].milliseconds, outdated=outdated)
            if toolbox.pacer:
                toolbox.pacer.wait_for_turn(spec)
            retry = partial(retrying.retry_or_finish, toolbox, call.id, outcome, attempts[0].milliseconds)
            if isinstance(again := assessing(lease.db, toolbox.in_force, lease, retry), Outcome):
                return again
            call = again.call
    finally:
        for attempt in attempts:
            if attempt.overran:
                attempt.when_done(partial(_record_overrun, lease, call))


def _postpone_or_give_up(
    lease: Lease, toolbox: Toolbox, call: Call, busy: TryAgain, failure: Outcome
) -> Outcome:
    """Raises Postponed, unless the tool has been busy for too long. The call then fails."""
    postpone = partial(beginning.postpone, call, busy)
    if at := retry_in_outage(lease, partial(assessing, lease.db, toolbox.in_force, lease.run_id, postpone)):
        raise Postponed(pacing.busy(call.tool, at))
    return _record(lease, call, retrying.given_earlier_attempts(call, pacing.given_up(busy, failure)))


def _read_for_rehearsal(
    lease: Lease, toolbox: Toolbox, tool: Tool, read: Cleared, context: Context
) -> Outcome:
    """A rehearsal never resumes a read, so one that has to wait is recorded as failed."""
    try:
        outcome, attempt = toolbox.read(tool.spec, tool.invoke, read.arguments, context)
    except Postponed:
        _record(lease, read.call, Outcome.error(Code.TOOL_FAILED, "The rehearsal could not wait for it."))
        raise
    stored = _record(lease, read.call, outcome, attempt.milliseconds)
    if attempt.overran:
        attempt.when_done(partial(_record_overrun, lease, read.call))
    return stored


def _record(
    lease: Lease,
    attempted: Call,
    outcome: Outcome,
    duration_ms: float | None = None,
    *,
    outdated: bool = False,
) -> Outcome:
    """Store the outcome, even if the lease has been lost: it is true whichever worker has the run by now."""

    def record() -> Outcome | None:
        with open_ledger(lease.db, lease.run_id) as ledger:
            call = ledger.tx.get(Call, attempted.id)
            if call.state == CallState.FINISHED:
                _keep_if_news(ledger, call, outcome)
                return stored_outcome(ledger, call)
            if call.attempts != attempted.attempts and outcome.code not in RAN:
                raise LeaseLost  # The worker that took over is trying again, and will say how that went.
            if outdated and beginning.return_to_approvers(ledger, call):
                return None
            return finish(ledger, call, outcome, duration_ms)

    if not (stored := retry_in_outage(lease, record)):
        raise Returned
    return stored


def _record_overrun(lease: Lease, call: Call, outcome: Outcome) -> None:
    with suppress(LeaseLost):
        _record(lease, call, retrying.given_earlier_attempts(call, outcome))


def _keep_if_news(ledger: Ledger, call: Call, outcome: Outcome) -> None:
    """Keep a result that came after its call had ended, if it settles whether the call took effect."""
    in_doubt = call.outcome in (Code.OUTCOME_UNKNOWN, Code.TOOL_TIMEOUT, Code.CANCELLED)
    certain = outcome.code in RAN or (outcome.code == Code.TOOL_FAILED and call.attempts == 1)
    if in_doubt and certain and not call.late_outcome:
        record_late(ledger, call, outcome)
