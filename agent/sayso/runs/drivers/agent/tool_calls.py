"""Answering the calls in one of the model's replies, in order."""

from collections import Counter
from functools import partial
from itertools import groupby

from sayso.base.outcomes import Code, Outcome
from sayso.gate import handles
from sayso.gate.gate import Gate
from sayso.gate.journal import Journal
from sayso.models.calls import portable_id
from sayso.models.conversation import Reply, Stop, ToolResult, ToolResults, Turn
from sayso.models.wire import readable
from sayso.plans.rehearsal import rehearse_list
from sayso.requests import Cleared, Pending, Request
from sayso.runs.drivers.agent import activation
from sayso.runs.drivers.performing import perform
from sayso.runs.runtime import Runtime
from sayso.runs.side_by_side import SideBySide
from sayso.runs.waiting import Park, checkpoint
from sayso.store.ids import CallId


def hosted_script_id(run_id: str, provider_id: str) -> str:
    """A key for a provider's script, which cannot clash with the id of one of Sayso's own."""
    return f"{run_id}.{portable_id(readable(provider_id))}"


class Caller:
    def __init__(self, runtime: Runtime, gate: Gate) -> None:
        self._runtime = runtime
        self._gate = gate
        self._lease = gate.lease

    def answer(self, history: list[Turn], reply: Reply, step: int) -> ToolResults:
        """`reply` is the last turn of the history. Raises Park if a call has to wait."""
        lease = self._lease
        requests = self._requests(history, reply, step)
        journal = Journal.load(lease.db, lease.run_id, requests[0].batch)
        outcomes: list[Outcome] = []

        def present(request: Request) -> Outcome | Cleared:
            later = requests[request.id.order[-1] :]
            passed = self._gate.present(request, journal, partial(rehearse_list, later))
            if isinstance(passed, Pending):
                raise Park
            return passed

        for are_reads, neighbours in groupby(requests, self._is_read):
            if are_reads:
                outcomes += SideBySide(self._runtime, self._gate, journal, [*neighbours], present).make()
                continue
            for request in neighbours:
                if self._runtime.threads.should_give_way(lease):
                    self._runtime.threads.give_way(lease)
                checkpoint(self._runtime, lease)
                passed = present(request)
                outcomes.append(
                    passed if isinstance(passed, Outcome) else perform(self._runtime, self._gate, passed)
                )
        return ToolResults(results=tuple(map(_result, (call.id for call in reply.calls), requests, outcomes)))

    def _requests(self, history: list[Turn], reply: Reply, step: int) -> list[Request]:
        run_id = self._lease.run_id
        batch = CallId(run_id).child(len(history) - 1)
        hosted_calls: Counter[str | None] = Counter()
        if any(call.hosted_script for call in reply.calls):
            earlier = (turn for turn in history[:-1] if isinstance(turn, Reply))
            hosted_calls.update(call.hosted_script for turn in earlier for call in turn.calls)
        requests = []
        for number, call in enumerate(reply.calls, 1):
            hosted_calls[call.hosted_script] += 1
            request = Request(
                id=batch.child(number),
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
        return tool is not None and tool.scope == "read" and not tool.is_own


def _result(provider_id: str, request: Request, outcome: Outcome) -> ToolResult:
    # A hosted script's results go to that script, and not into the model's context.
    content = outcome.envelope if request.script_id else handles.for_model(request.id, outcome)
    return ToolResult(id=provider_id, content=content, is_error=outcome.code != Code.OK)
