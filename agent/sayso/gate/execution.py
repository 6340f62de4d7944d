"""Step 5: run the tool, and record what happened, come what may."""

import time
from contextlib import suppress
from functools import partial

from sayso.approvals import proposals, quorum
from sayso.gate.attempts import Attempt, context_of
from sayso.gate.own_tools import OWN_TOOLS
from sayso.gate.recording import INTERRUPTED, finish, record_late, unknown_outcome
from sayso.gate.requests import Cleared
from sayso.gate.screening import no_such_tool
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.outcomes import RAN, Code, Outcome
from sayso.policy.catalogue import tool_digest
from sayso.policy.judge import Judge
from sayso.store.database import DatabaseUnavailable
from sayso.store.states import CallState
from sayso.store.tables import Call
from sayso.tools.definition import ToolSpec

MAX_ATTEMPTS = 3
"""Of an idempotent write, all with one key."""


def execute(lease: Lease, toolbox: Toolbox, cleared: Cleared) -> Outcome:
    call, spec = cleared.call, cleared.tool
    context = context_of(lease.run_id, lease.requester, call.id)
    if not (tool := toolbox.registry.tools().get(spec.name)):
        return _record(lease, call, _after_doubt(call, no_such_tool(toolbox, spec.name)), None)
    attempts: list[Attempt] = []
    try:
        while True:
            attempt = Attempt(
                tool.invoke, cleared.arguments, context, toolbox.scrubber, writes=spec.scope == "write"
            )
            attempts.append(attempt)
            outcome = _after_doubt(call, attempt.outcome(toolbox.timeout(spec)))
            if outcome.code != Code.OUTCOME_UNKNOWN or not spec.idempotent or call.attempts >= MAX_ATTEMPTS:
                return _record(lease, call, outcome, attempts[0].milliseconds)
            with lease.ledger() as ledger:
                if (call := ledger.tx.get(Call, call.id)).state == CallState.FINISHED:
                    return stored_outcome(ledger, call)
                ledger.update(Call, call, "call.retried", attempts=call.attempts + 1)
    finally:
        for attempt in attempts:
            if attempt.overran:
                attempt.when_done(partial(_record_straggler, lease, call))


def recover(ledger: Ledger, toolbox: Toolbox, call: Call) -> Outcome | Cleared:
    """Deal with a call that was committed as executing, by a worker that then stopped."""
    tool, arguments = toolbox.spec(call.tool), ledger.value(call.executed_arguments)
    if tool and tool.name in OWN_TOOLS:
        return Cleared(call, tool, arguments)
    if not tool or tool.scope != call.scope:
        refusal = no_such_tool(toolbox, call.tool)
    elif obstacle := _why_not_retry(ledger, toolbox, call, tool):
        refusal = obstacle
    else:
        ledger.update(Call, call, "call.retried", attempts=call.attempts + 1)
        return Cleared(call, tool, arguments)
    return finish(ledger, call, refusal if call.scope == "read" else unknown_outcome(INTERRUPTED))


def _why_not_retry(ledger: Ledger, toolbox: Toolbox, call: Call, tool: ToolSpec) -> Outcome | None:
    """A second attempt needs what a first one would need now."""
    if tool.scope == "write" and not (tool.idempotent and call.attempts < MAX_ATTEMPTS):
        return unknown_outcome(INTERRUPTED)
    judge = Judge.of_run(ledger.tx, toolbox.policy, ledger.run)
    verdict = judge.verdict(tool, ledger.value(call.executed_arguments), holder=call.lineage or call.id)
    if verdict.refusal:
        return Outcome.error(Code.NOT_PERMITTED, verdict.refusal)
    if proposal := proposals.latest(ledger, call.lineage):
        needed = quorum.present_requirements(ledger, judge, tool, proposal)
        same_tool = proposal.tool_digest == tool_digest(tool)
        may_run = same_tool and quorum.is_met(ledger, judge.people, proposal, needed)
    else:
        may_run = not verdict.requirement
    changed = f"{INTERRUPTED}, and its tool or its rules have changed since. Make the call again."
    return None if may_run else Outcome.error(Code.TOOL_FAILED, changed)


def stored_outcome(ledger: Ledger, call: Call) -> Outcome:
    return Outcome(call.outcome, ledger.text(call.result) or "")


def _after_doubt(call: Call, outcome: Outcome) -> Outcome:
    """A retry's word that it changed nothing says nothing of the attempt before it."""
    if call.scope == "write" and call.attempts > 1 and outcome.code not in (*RAN, Code.OUTCOME_UNKNOWN):
        return unknown_outcome(f"A first attempt was interrupted, and the next one failed: {outcome.message}")
    return outcome


def _record(lease: Lease, attempted: Call, outcome: Outcome, duration_ms: float | None) -> Outcome:
    """Needs no lease: what happened is worth recording whoever holds the run by now."""
    while True:
        try:
            with open_ledger(lease.db, lease.run_id) as ledger:
                call = ledger.tx.get(Call, attempted.id)
                if call.state == CallState.FINISHED:
                    _keep_if_news(ledger, call, outcome)
                    return stored_outcome(ledger, call)
                if call.attempts != attempted.attempts and outcome.code not in RAN:
                    raise LeaseLost  # The worker that took over is trying again, and will say how that went.
                return finish(ledger, call, outcome, duration_ms)
        except DatabaseUnavailable:
            time.sleep(1)


def _record_straggler(lease: Lease, call: Call, outcome: Outcome) -> None:
    with suppress(LeaseLost):
        _record(lease, call, _after_doubt(call, outcome), None)


def _keep_if_news(ledger: Ledger, call: Call, outcome: Outcome) -> None:
    in_doubt = (
        call.outcome in (Code.OUTCOME_UNKNOWN, Code.TOOL_TIMEOUT, Code.CANCELLED) and not call.late_outcome
    )
    certain = outcome.code in RAN or (outcome.code == Code.TOOL_FAILED and call.attempts == 1)
    if in_doubt and certain:
        record_late(ledger, call, outcome)
