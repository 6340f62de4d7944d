"""The driver of a playbook's run: one `run_script` call, whose output is the answer."""

from sayso.base.canonical import encode
from sayso.base.outcomes import Code, Outcome
from sayso.gate.journal import Journal
from sayso.gate.result_shapes import result_shapes
from sayso.gate.toolbox import Offer, usable
from sayso.ledger.lease import Lease
from sayso.requests import Cleared, Pending, Request
from sayso.runs.drivers.playbooks.lint import tools_named
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.scripts.running import perform_script
from sayso.runs.waiting import TOOL_SERVER_PATIENCE, Park, retry_later, wait_for_tool_servers
from sayso.store import snapshots
from sayso.store.states import EventKind, RunState
from sayso.store.tables import Run
from sayso.tools.own import RUN_SCRIPT

_EDITED = "Its script was edited on a card. A playbook runs only as it is written, so nothing was run."
_LIMITS = {
    Code.SCRIPT_CALL_LIMIT: "script_calls",
    Code.RUN_CALL_LIMIT: "run_calls",
    Code.APPROVAL_LIMIT: "run_approvals",
}


def drive(runtime: Runtime, lease: Lease) -> None:
    """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
    outcome = _run_script(runtime, lease)
    scrub = runtime.core.scrubber.text
    with lease.ledger() as ledger:
        if outcome.code == Code.OK:
            end_run(ledger, RunState.DONE, answer=scrub(outcome.result.rstrip()))
        else:
            end_run(ledger, RunState.FAILED, reason=scrub(_reason(outcome)))


def _reason(outcome: Outcome) -> str:
    """Why the playbook failed. The message for a script that is too big is meant for a model."""
    if limit := _LIMITS.get(outcome.code):
        return (
            "The playbook is too big to finish, so it was stopped before its first write. "
            f"Give it less to do, or ask an admin to raise {limit} in its limits."
        )
    return outcome.message


def _run_script(runtime: Runtime, lease: Lease) -> Outcome:
    with lease.db.read() as tx:
        runtime.core.in_force.read(tx)
        run = tx.get(Run, lease.run_id)
        source = tx.payload(run.id, run.source)
        kept = Offer.model_validate(snapshots.load(tx, run.offer)) if run.offer else None
    offer = kept or _make_offer(runtime, lease, source)
    wait_for_tool_servers(runtime, lease, offer)
    gate = runtime.gate(lease, offer)
    request = Request.sole(lease.run_id, RUN_SCRIPT.name, encode({"code": source}))
    match gate.present(request, Journal.load(lease.db, lease.run_id, request.batch)):
        case Pending():
            raise Park
        case Cleared() as cleared if cleared.arguments["code"] == source:
            return perform_script(runtime, gate, cleared)
        case Cleared():
            # Rules that name the playbook as `caller` would otherwise hold for code that nobody reviewed.
            return Outcome.error(Code.NOT_PERMITTED, _EDITED)
        case Outcome() as outcome:
            return outcome


def _make_offer(runtime: Runtime, lease: Lease, source: str) -> Offer:
    """Every tool that there is when the run begins. The rules decide each call."""
    # After an outage, a missed slot starts at once, and an MCP server may be slower to return.
    if any(runtime.registry.is_waiting_for(name) for _, name in tools_named(source)):
        retry_later(lease, TOOL_SERVER_PATIENCE)
    tools = runtime.registry.tools()
    with lease.db.read() as tx:
        policy, people = runtime.core.in_force.read(tx), runtime.core.people(tx)
        specs = (tool.spec for tool in tools.values())
        results = result_shapes(tx, usable(specs, policy, people, lease.requester), lease.requester)
    offer = Offer(names=(RUN_SCRIPT.name, *tools), results=results)
    with lease.ledger() as ledger, ledger.changing(ledger.run, EventKind.RUN_BRIEFED):
        ledger.run.offer = snapshots.keep(ledger.tx, "offer", offer.model_dump())
        ledger.run.stalled_since = None
    return offer
