"""Answering the calls in one of the model's replies, in order."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from sayso.agent import activation
from sayso.gate import handles
from sayso.gate.foresight import Foreseen, Foresight
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.gate.own_tools import ACTIVATE_TOOLS, ASK_USER, OWN_TOOLS, RUN_SCRIPT
from sayso.gate.requests import Cleared, Pending, Request
from sayso.models.calls import portable_id
from sayso.models.conversation import Reply, Stop, ToolResult, ToolResults, Turn
from sayso.models.wire import readable
from sayso.outcomes import Code, Outcome
from sayso.runs import questions
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import Park, checkpoint, retry_later, wait_warm
from sayso.scripts.client import SidecarError
from sayso.scripts.running import end_script, run_script
from sayso.scripts.session import Stage
from sayso_sandbox.protocol import End

CONCURRENT_READS = 8
SIDECAR_PATIENCE = 300.0
SIDECAR_PATIENCE_BEFORE_ANY_CALL = 10.0


def hosted_script_id(run_id: str, provider_id: str) -> str:
    """Fit to be a key, and unlike the ids of our own scripts, whatever the provider sent."""
    return f"{run_id}.{portable_id(readable(provider_id))}"


class Caller:
    def __init__(self, runtime: Runtime, gate: Gate) -> None:
        self._runtime = runtime
        self._gate = gate
        self._lease = gate.lease

    def answer(self, history: list[Turn], reply: Reply, step: int, *, resumed: bool) -> ToolResults:
        """`reply` is the last turn of the history. Raises Park if a call has to wait."""
        lease = self._lease
        requests = self._requests(history, reply, step)
        journal = Journal.load(lease.db, lease.run_id, requests[0].batch) if resumed else Journal(lease.db)
        outcomes: list[Outcome | Future[Outcome]] = []
        with ThreadPoolExecutor(CONCURRENT_READS, "sayso-read") as readers:
            for index, request in enumerate(requests):
                checkpoint(self._runtime, lease)
                if not (is_read := self._is_read(request)):
                    wait([each for each in outcomes if isinstance(each, Future)])
                passed = self._gate.present(request, journal, partial(_look_ahead, requests[index + 1 :]))
                if isinstance(passed, Pending):
                    raise Park
                if isinstance(passed, Outcome):
                    outcomes.append(passed)
                elif is_read and len(requests) > 1:
                    outcomes.append(readers.submit(self._gate.execute, passed))
                else:
                    outcomes.append(self._perform(passed))
        settled = [each.result() if isinstance(each, Future) else each for each in outcomes]
        return ToolResults(results=tuple(map(_result, (call.id for call in reply.calls), requests, settled)))

    def _requests(self, history: list[Turn], reply: Reply, step: int) -> list[Request]:
        run_id = self._lease.run_id
        batch = f"{run_id}.{len(history) - 1}"
        hosted_calls: Counter[str | None] = Counter()
        if any(call.hosted_script for call in reply.calls):
            earlier = (turn for turn in history[:-1] if isinstance(turn, Reply))
            hosted_calls.update(call.hosted_script for turn in earlier for call in turn.calls)
        requests = []
        for number, call in enumerate(reply.calls, 1):
            hosted_calls[call.hosted_script] += 1
            request = Request(
                id=f"{batch}.{number}",
                batch=batch,
                step=step,
                position=hosted_calls[call.hosted_script] if call.hosted_script else number,
                name=call.name,
                arguments=call.arguments,
                caller="hosted script" if call.hosted_script else "model",
                script_id=call.hosted_script and hosted_script_id(run_id, call.hosted_script),
                cut_off=reply.stop != Stop.CALLS,
            )
            requests.append(
                request if call.hosted_script else activation.unwrap(request, self._gate.toolbox.offer)
            )
        return requests

    def _is_read(self, request: Request) -> bool:
        tool = self._gate.toolbox.spec(request.name)
        return tool is not None and tool.scope == "read" and tool.name not in OWN_TOOLS

    def _perform(self, cleared: Cleared) -> Outcome:
        if cleared.tool is RUN_SCRIPT:
            return self._run_script(cleared)
        if cleared.tool is ACTIVATE_TOOLS:
            return activation.activate(self._gate, cleared)
        if cleared.tool is not ASK_USER:
            return self._gate.execute(cleared)
        answer = questions.ask(self._lease, cleared, self._runtime.core.policy.config.approvals.expires)
        if isinstance(answer, Pending):
            raise Park
        return answer

    def _run_script(self, cleared: Cleared) -> Outcome:
        runtime, lease = self._runtime, self._lease
        try:
            if not runtime.sidecar:
                raise SidecarError("This worker has no sandbox.")
            stage = Stage(
                lease, runtime.sidecar, runtime.core.policy.config.limits, partial(checkpoint, runtime, lease)
            )
            return run_script(stage, self._gate, cleared, partial(wait_warm, runtime, lease))
        except SidecarError:
            begun = len(Journal.load(lease.db, lease.run_id, cleared.call.id))
            retry_later(lease, SIDECAR_PATIENCE if begun else SIDECAR_PATIENCE_BEFORE_ANY_CALL)
            end = End("failed", "", "The sandbox is not available. Make the remaining calls directly.", ())
            return end_script(lease, cleared.call, end, Code.SCRIPT_FAILED if begun else Code.SANDBOX_BUSY)


def _look_ahead(later: list[Request], foresight: Foresight) -> None:
    for request in later:
        if foresight.consider(request) is Foreseen.END:
            return


def _result(provider_id: str, request: Request, outcome: Outcome) -> ToolResult:
    # A hosted script's results go to that script, and not into the model's context.
    content = outcome.envelope if request.script_id else handles.for_model(request.id, outcome)
    return ToolResult(id=provider_id, content=content, is_error=outcome.code != Code.OK)
