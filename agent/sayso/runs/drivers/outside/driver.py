"""The driver of an outside call: it presents that one call to the gate, and ends the run."""

from sayso.base.outcomes import Outcome
from sayso.gate.journal import Journal
from sayso.gate.result_shapes import result_shapes
from sayso.gate.toolbox import Offer
from sayso.ledger.lease import Lease
from sayso.policy.people import People
from sayso.requests import Pending, Request
from sayso.runs.drivers.outside.offer import for_tokens, offered, within_reach
from sayso.runs.drivers.performing import perform
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park, checkpoint, wait_for_tool_servers
from sayso.store.states import CallState, RunState
from sayso.store.tables import Call, Run, Token
from sayso.tools.own import RUN_SCRIPT


def drive(runtime: Runtime, lease: Lease) -> None:
    """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
    with lease.db.read() as tx:
        run = tx.get(Run, lease.run_id)
        token, policy = tx.get(Token, run.token or ""), runtime.core.in_force.read(tx)
        tools = for_tokens(tool.spec for tool in runtime.registry.tools().values())
        usable = offered(policy, People.stored(tx, policy.config), token, tools.values())
        pending = tx.where(Call, run_id=run.id, state=CallState.PENDING)
        request = Request.sole(run.id, **tx.payload(run.id, run.submitted))
        results = result_shapes(tx, usable, lease.requester) if request.name == RUN_SCRIPT.name else {}
    # A waiting call's tool stays on offer while its server is away, so that the run waits for that server.
    names = {tool.name for tool in usable} | {call.tool for call in pending if within_reach(token, call.tool)}
    offer = Offer(names=tuple(sorted(names)), results=results)
    wait_for_tool_servers(runtime, lease, offer)
    checkpoint(runtime, lease)
    gate = runtime.gate(lease, offer)
    passed = gate.present(request, Journal.load(lease.db, run.id, request.batch))
    if isinstance(passed, Pending):
        raise Park
    if not isinstance(passed, Outcome):
        perform(runtime, gate, passed)
    with lease.ledger() as ledger:
        end_run(ledger, RunState.DONE, answer="The call has ended, and its caller can collect the outcome.")
