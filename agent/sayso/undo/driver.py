"""The driver of an undo: it plans the inverses once, and presents them to the gate as one list."""

from dataclasses import asdict, replace
from functools import partial

from sayso.audit.jobs import job_of
from sayso.audit.undos import Left, Reason, UndoPlan
from sayso.base.canonical import encode
from sayso.base.outcomes import Code
from sayso.base.wording import count
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Offer
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.plans.rehearsal import rehearse_list
from sayso.requests import Cleared, Pending, Request
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import TOOL_SERVER_PATIENCE, Park, checkpoint, retry_later
from sayso.store.ids import CallId
from sayso.store.states import CallState, EventKind, RunState
from sayso.store.tables import Call, Run
from sayso.undo import timed
from sayso.undo.planning import Judge, make_plan, writes_for

_CODES = {Reason.CHANGED: Code.CHANGED_SINCE, Reason.ALREADY: Code.DUPLICATE_CALL}


def drive(runtime: Runtime, lease: Lease) -> None:
    """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
    with lease.db.read() as tx:
        runtime.core.in_force.read(tx)
        run = tx.get(Run, lease.run_id)
        plan = UndoPlan.of(tx, run)
        made = [tx.get(Call, step.undoes) for step in plan.steps] if plan else writes_for(tx, run)
    writes = {call.id: call for call in made}
    _wait_for_servers(runtime, lease, {call.tool for call in made})
    gate = runtime.gate(lease, Offer(names=tuple(runtime.registry.tools())))
    plan = plan or _keep(lease, make_plan(gate, made, partial(checkpoint, runtime, lease)))
    batch = CallId(run.id).child(1)
    requests = [
        Request(
            batch.child(number),
            batch,
            1,
            number,
            step.tool,
            encode(step.arguments),
            undoes=step.undoes,
            is_end=bool(writes[CallId(step.undoes)].undo_after),
        )
        for number, step in enumerate(plan.steps, 1)
    ]
    journal, left = Journal.load(lease.db, run.id, batch), [*plan.left]
    for request, step in zip(requests, plan.steps, strict=True):
        if runtime.threads.should_give_way(lease):
            runtime.threads.give_way(lease)
        checkpoint(runtime, lease)
        if found := _compare_again(gate, journal, request, writes[CallId(step.undoes)]):
            left.append(found)
            request = replace(request, refusal=_refusal(found))
        passed = gate.present(request, journal, partial(rehearse_list, requests[request.position :]))
        if isinstance(passed, Pending):
            raise Park
        if isinstance(passed, Cleared):
            gate.execute(passed)
    with lease.ledger() as ledger:
        end_run(ledger, RunState.DONE, answer=_answer(ledger, plan))
        if run.is_timed_undo:
            timed.settle(ledger, left)


def _wait_for_servers(runtime: Runtime, lease: Lease, tools: set[str]) -> None:
    """After a deploy, an MCP server may be slower to return than an undo that needs it."""
    policy = runtime.core.in_force.last_seen
    undos = filter(None, map(policy.undo_for, tools))
    if any(runtime.registry.is_waiting_for(undo.tool) for undo in undos):
        retry_later(lease, TOOL_SERVER_PATIENCE)


def _keep(lease: Lease, plan: UndoPlan) -> UndoPlan:
    with lease.ledger() as ledger, ledger.changing(ledger.run, EventKind.RUN_BRIEFED):
        ledger.run.undo_plan, ledger.run.stalled_since = ledger.put(asdict(plan)), None
    return plan


def _compare_again(gate: Gate, journal: Journal, request: Request, write: Call) -> Left | None:
    """A call that has begun is not compared, since what differs may be its own effect."""
    if (call := journal.get(request)) and call.state != CallState.PENDING:
        return None
    return found if isinstance(found := Judge(gate).of(write), Left) else None


def _refusal(left: Left) -> tuple[Code, str]:
    return _CODES.get(left.reason, Code.NOT_PERMITTED), f"It was left alone: {left.reason.in_words}."


def _answer(ledger: Ledger, plan: UndoPlan) -> str:
    undone = sum(write.certain for write in job_of(ledger.tx, ledger.run.id).writes)
    total = len(plan.steps) + len(plan.left)
    return f"Undid {undone:,} of {count(total, 'change')}." if undone else "Nothing was undone."
