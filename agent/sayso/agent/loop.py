"""The step loop. It starts from whatever SQL holds, so a resume and a recovery need nothing of their own."""

from functools import partial

import structlog

from sayso.agent import history
from sayso.agent.prompt import Briefing, brief, opening_turns
from sayso.agent.tool_calls import Caller, hosted_script_id
from sayso.approvals import closing
from sayso.gate.gate import Gate
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.models.conversation import ModelError, Reply, Stop, Turn, UserText
from sayso.policy.people import People
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.waiting import checkpoint, retry_later
from sayso.scripts.client import SidecarError
from sayso.store import snapshots
from sayso.store.states import CallState, RunState
from sayso.store.tables import Call, Run, Script

TOOL_SERVER_PATIENCE = 600.0
NUDGE = UserText(text="Your reply was empty. Carry on with the task, or give your answer.")

_DEAD_ENDS = {
    Stop.REFUSED: "The model refused to go on with this task.",
    Stop.CONTEXT_FULL: "The task outgrew the model's context. Try it in smaller parts.",
}

log = structlog.get_logger()


class Failure(Exception):
    """Why the run cannot go on, in words for its thread."""


class Agent:
    def __init__(self, runtime: Runtime, lease: Lease) -> None:
        self._runtime = runtime
        self._lease = lease
        self._config = runtime.core.policy.config
        self._history: list[Turn] = []
        with lease.db.read() as tx:
            self._run = tx.get(Run, lease.run_id)
            if self._run.briefing:
                self._briefing = Briefing.model_validate(snapshots.load(tx, self._run.briefing))
                self._history = history.load(tx, lease.run_id)
        if not self._run.briefing:
            self._briefing = self._brief()
        toolbox = Toolbox(runtime.core.policy, runtime.registry, runtime.core.scrubber, self._briefing.offer)
        self._caller = Caller(runtime, Gate(lease, toolbox))

    def work(self) -> None:
        """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
        self._wait_for_tool_servers()
        try:
            answer = self._converse()
        except Failure as failure:
            with self._lease.ledger() as ledger:
                end_run(ledger, RunState.FAILED, reason=str(failure))
        else:
            with self._lease.ledger() as ledger:
                end_run(ledger, RunState.DONE, answer=self._runtime.core.scrubber.text(answer))

    def _wait_for_tool_servers(self) -> None:
        """After a deploy, an MCP server may be slower to return than an approval that needs it."""
        if away := set(filter(self._runtime.registry.is_waiting_for, self._briefing.offer.names)):
            with self._lease.db.read() as tx:
                pending = tx.where(Call, run_id=self._run.id, state=CallState.PENDING)
            if any(call.tool in away for call in pending):
                retry_later(self._lease, TOOL_SERVER_PATIENCE)

    def _converse(self) -> str:
        resumed = True
        while True:
            # What follows a reply can be rebuilt from the journal, so it is stored with the next reply.
            follow_up: list[Turn] = []
            if isinstance(reply := self._history[-1], Reply):
                if reply.calls:
                    follow_up.append(
                        self._caller.answer(self._history, reply, self._run.steps, resumed=resumed)
                    )
                if reply.stop in _DEAD_ENDS:
                    raise Failure(f"{_DEAD_ENDS[reply.stop]} {reply.text[:1000]}".strip())
                if not reply.calls and reply.stop != Stop.PAUSED:
                    if reply.text.strip() or not self._may_nudge():
                        return _answer_in(reply)
                    follow_up.append(NUDGE)
            self._take(follow_up, self._ask_model(follow_up))
            resumed = False

    def _may_nudge(self) -> bool:
        """Once only, and never after an approved call: a model that starts over would ask for it again."""
        with self._lease.db.read() as tx:
            calls = tx.where(Call, run_id=self._run.id)
        return NUDGE not in self._history and not any(call.lineage and call.executed_at for call in calls)

    def _ask_model(self, follow_up: list[Turn]) -> Reply:
        self._lease.commit_deferred()
        run, limits = self._run, self._config.limits
        checkpoint(self._runtime, self._lease)
        if run.steps >= limits.steps and not self._is_mid_script(self._history[-1]):
            raise Failure(
                f"The run stopped at its limit of {limits.steps} steps, before the model had finished."
            )
        if limits.run_tokens and run.input_tokens + run.output_tokens >= limits.run_tokens:
            raise Failure(f"The run stopped at its budget of {limits.run_tokens:,} tokens.")
        try:
            return self._runtime.model.reply(self._briefing.prompt, [*self._history, *follow_up])
        except ModelError as error:
            log.warning("model_failed", error=str(error), passing=error.passing)
            if error.passing:
                retry_later(self._lease, self._config.model.retry_for, error.retry_after)
            raise Failure(self._runtime.core.scrubber.text(f"The model could not be used. {error}")) from None

    def _is_mid_script(self, turn: Turn) -> bool:
        """A hosted script's calls count against the caps on calls, and are no steps of the model's."""
        hosted = (
            isinstance(turn, Reply) and bool(turn.calls) and all(call.hosted_script for call in turn.calls)
        )
        return hosted and self._run.calls < self._config.limits.run_calls

    def _take(self, follow_up: list[Turn], reply: Reply) -> None:
        """The reply is committed together with the first thing that comes of it."""
        self._run.steps += bool(reply.hosted_scripts) or not self._is_mid_script(reply)
        self._lease.defer(partial(self._store, len(self._history), follow_up, reply))
        self._history += [*follow_up, reply]

    def _store(self, position: int, follow_up: list[Turn], reply: Reply, ledger: Ledger) -> None:
        run = ledger.run
        closing.lapse(ledger, f"{run.id}.{position - 1}")
        history.append(ledger, position, [*follow_up, reply])
        for provider_id, source in reply.hosted_scripts.items():
            if not ledger.tx.find(Script, id := hosted_script_id(run.id, provider_id)):
                ledger.insert(
                    Script, "script.started", id=id, source=ledger.put(source), started_at=ledger.now
                )
        ledger.change_run(
            "run.stepped",
            steps=self._run.steps,
            input_tokens=run.input_tokens + reply.usage.input_tokens,
            output_tokens=run.output_tokens + reply.usage.output_tokens,
            cached_tokens=run.cached_tokens + reply.usage.cached_tokens,
            stalled_since=None,
        )
        self._run = run

    def _brief(self) -> Briefing:
        scripts = self._sandbox_is_ready()
        tools = [tool.spec for tool in self._runtime.registry.tools().values()]
        with self._lease.ledger() as ledger:
            self._run = ledger.run
            people = People(ledger.tx, self._config)
            briefing = brief(self._runtime.core.policy, people, ledger.run.requester, tools, scripts=scripts)
            ledger.change_run(
                "run.briefed", briefing=snapshots.keep(ledger.tx, "briefing", briefing.model_dump())
            )
            self._history = opening_turns(ledger, people)
            history.append(ledger, 0, self._history)
        return briefing

    def _sandbox_is_ready(self) -> bool:
        try:
            if self._runtime.sidecar:
                self._runtime.sidecar.check()
        except SidecarError as error:
            log.warning("scripts_not_offered", why=str(error))
            return False
        return self._runtime.sidecar is not None


def _answer_in(reply: Reply) -> str:
    if reply.stop == Stop.CUT_OFF and reply.text.strip():
        return f"{reply.text}\n\n(The answer was cut off at the model's length limit.)"
    return reply.text.strip()
