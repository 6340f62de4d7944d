"""The driver of an outside call: it presents that one call to the gate, and ends the run."""

from sayso.base.outcomes import Code, Outcome
from sayso.gate.finish import finish
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.gate.result_shapes import result_shapes
from sayso.gate.toolbox import Offer, Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.policy.people import People
from sayso.requests import Pending, Request
from sayso.runs.drivers.outside.offer import REQUEST_APPROVAL, for_tokens, offered, within_reach
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.scripting import perform_script
from sayso.runs.waiting import Park, checkpoint, wait_for_tool_servers
from sayso.store.states import CallState, RunState
from sayso.store.tables import Call, Run, Token
from sayso.tools.definition import ToolSpec
from sayso.tools.own import RUN_SCRIPT


class _TokenToolbox(Toolbox):
    """Only a token's run has `request_approval`, so elsewhere a plugin may go on using that name."""

    def spec(self, name: str) -> ToolSpec | None:
        return REQUEST_APPROVAL if name == REQUEST_APPROVAL.name else super().spec(name)


def drive(runtime: Runtime, lease: Lease) -> None:
    """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
    with lease.db.read() as tx:
        run = tx.get(Run, lease.run_id)
        token, policy = tx.get(Token, run.token or ""), runtime.core.in_force.read(tx)
        tools = for_tokens(tool.spec for tool in runtime.registry.tools().values())
        usable = offered(policy, People.stored(tx, policy.config), token, tools.values())
        pending = tx.where(Call, run_id=run.id, state=CallState.PENDING) if run.calls else []
        request = Request.sole(run.id, **tx.payload(run.id, run.submitted))
        results = result_shapes(tx, usable) if request.name == RUN_SCRIPT.name else {}
    # A waiting call's tool stays on offer while its server is away, so that the run waits for that server.
    names = {tool.name for tool in usable} | {call.tool for call in pending if within_reach(token, call.tool)}
    offer = Offer(names=tuple(sorted(names)), results=results)
    wait_for_tool_servers(runtime, lease, offer)
    checkpoint(runtime, lease)
    gate = Gate(lease, _TokenToolbox(runtime.core.in_force, runtime.registry, runtime.core.scrubber, offer))
    journal = Journal.load(lease.db, run.id, request.batch) if run.calls else Journal(lease.db, run.id)
    passed = gate.present(request, journal, lambda _: None)
    if isinstance(passed, Pending):
        raise Park
    if isinstance(passed, Outcome):
        with lease.ledger() as ledger:
            _end(ledger, passed)
    elif passed.tool is RUN_SCRIPT:
        outcome = perform_script(runtime, gate, passed)
        with lease.ledger() as ledger:
            _end(ledger, outcome)
    elif passed.tool is REQUEST_APPROVAL:
        with lease.ledger() as ledger:
            _end(ledger, _answer_request_for_approval(ledger, ledger.tx.get(Call, passed.call.id)))
    else:
        outcome = gate.execute(passed)
        with lease.ledger() as ledger:
            _end(ledger, outcome)


def _answer_request_for_approval(ledger: Ledger, call: Call) -> Outcome:
    outcome = Outcome.success("Approved.")
    if call.edited_fingerprint:  # A plugin's tool of the same name makes the card editable.
        outcome = Outcome.error(Code.DECLINED, "It was approved only after its text had been edited.")
    return finish(ledger, call, outcome)


def _end(ledger: Ledger, outcome: Outcome) -> None:
    end_run(ledger, RunState.DONE, answer=f"The outcome, which its caller can collect, is `{outcome.code}`.")
