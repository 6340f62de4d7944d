"""Performing a call that the gate has cleared. Sayso's own tools need the run, so each has a handler."""

from collections.abc import Callable

from sayso.base.outcomes import Code, Outcome
from sayso.gate.finish import finish
from sayso.gate.gate import Gate
from sayso.requests import Cleared, Pending
from sayso.runs import questions, scheduling
from sayso.runs.drivers.agent.activation import activate
from sayso.runs.runtime import Runtime
from sayso.runs.scripts.running import perform_script
from sayso.runs.waiting import Park
from sayso.store.states import Decision
from sayso.store.tables import Call, Vote
from sayso.tools.own import (
    ACTIVATE_TOOLS,
    AGENT_ACTION,
    ASK_USER,
    REQUEST_APPROVAL,
    RUN_SCRIPT,
    SCHEDULE_TASK,
)


def perform(runtime: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    """Raises Park if the call has to wait."""
    if cleared.tool.is_own and (handler := _HANDLERS.get(cleared.tool.name)):
        return handler(runtime, gate, cleared)
    return gate.execute(cleared)


def _ask_user(runtime: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    answer = questions.ask(gate.lease, cleared, runtime.config.approvals.expires)
    if isinstance(answer, Pending):
        raise Park
    return answer


def _schedule_task(runtime: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    return scheduling.store(runtime.core, gate.lease, cleared)


def _report_approval(_: Runtime, gate: Gate, cleared: Cleared) -> Outcome:
    with gate.lease.ledger() as ledger:
        call, outcome = ledger.tx.get(Call, cleared.call.id), Outcome.success("Approved.")
        if call.tool == AGENT_ACTION.name:  # Only people's approval may stand in for the agent's own prompt.
            votes = ledger.tx.where(Vote, lineage=call.lineage) if call.lineage else []
            approved = any(vote.decision == Decision.APPROVE and not vote.void for vote in votes)
            outcome = Outcome.success({"decision": "approved" if approved else "allowed"})
        if call.edited_fingerprint:  # A plugin's tool of the same name makes the card editable.
            outcome = Outcome.error(Code.DECLINED, "It was approved only after its text had been edited.")
        return finish(ledger, call, outcome)


_HANDLERS: dict[str, Callable[[Runtime, Gate, Cleared], Outcome]] = {
    RUN_SCRIPT.name: perform_script,
    ASK_USER.name: _ask_user,
    SCHEDULE_TASK.name: _schedule_task,
    ACTIVATE_TOOLS.name: activate,
    REQUEST_APPROVAL.name: _report_approval,
    AGENT_ACTION.name: _report_approval,
}
"""`use_tool` needs none: the call inside it is taken out before the gate sees it."""
