"""The loop that asks the model and answers its calls. A start, a resume and a recovery begin from SQL."""

from concurrent.futures import CancelledError
from functools import partial

import structlog

from sayso.gate.result_shapes import result_shapes
from sayso.gate.toolbox import Offer, usable
from sayso.ledger.lease import Lease, LeaseLost
from sayso.ledger.ledger import Ledger
from sayso.ledger.outages import retry_in_outage
from sayso.models.conversation import ModelError, Prompt, Reply, Stop, Turn, UserText
from sayso.plans import following
from sayso.runs.drivers.agent import follow_ups, history
from sayso.runs.drivers.agent.prompt import brief, opening_of, opening_turns
from sayso.runs.drivers.agent.tool_calls import Caller, hosted_script_id
from sayso.runs.drivers.playbooks.starting import open_to
from sayso.runs.ending import end_run
from sayso.runs.runtime import Runtime
from sayso.runs.scheduling import may_schedule
from sayso.runs.scripts.client import SidecarError
from sayso.runs.starting import NO_MODEL
from sayso.runs.waiting import checkpoint, retry_later, wait_for_tool_servers
from sayso.store import snapshots
from sayso.store.ids import CallId
from sayso.store.states import EventKind, RunState
from sayso.store.tables import Call, Message, Run, Script

NUDGE = UserText(text="Your reply was empty. Carry on with the task, or give your answer.")

_NO_ROOM_TO_ANSWER = "The model was cut off before it had finished. An admin should raise model.max_tokens."
_DEAD_ENDS = {
    Stop.REFUSED: "The model refused to go on with this task.",
    Stop.CONTEXT_FULL: "The task outgrew the model's context. Try it in smaller parts.",
}

log = structlog.get_logger()


class Failure(Exception):
    """Why the run cannot go on, in words for its thread."""


def drive(runtime: Runtime, lease: Lease) -> None:
    """Returns when the run has ended. Raises Park or LeaseLost if it has not."""
    try:
        _Agent(runtime, lease).converse()
    except Failure as failure:
        with lease.ledger() as ledger:
            end_run(ledger, RunState.FAILED, reason=str(failure))


class _Agent:
    def __init__(self, runtime: Runtime, lease: Lease) -> None:
        self._runtime = runtime
        self._lease = lease
        with lease.db.read() as tx:
            self._run = run = tx.get(Run, lease.run_id)
            runtime.core.in_force.read(tx)
            if run.briefing:
                briefing = snapshots.load(tx, run.briefing)
                self._prompt = Prompt.model_validate(briefing["prompt"])
                offer = Offer.model_validate(
                    snapshots.load(tx, run.offer) if run.offer else briefing["offer"]
                )
                self._history = history.load(tx, run.id)
        if not run.briefing:
            offer = self._brief()
        self._caller = Caller(runtime, runtime.gate(lease, offer))
        wait_for_tool_servers(runtime, lease, offer)

    def converse(self) -> None:
        while True:
            # What follows a reply can be rebuilt from the journal, so it is stored with the next reply.
            follow_up: list[Turn] = []
            if isinstance(reply := self._history[-1], Reply):
                if reply.calls:
                    results = self._caller.answer(self._history, reply, self._run.steps)
                    follow_up += [results, *self._new_pictures(reply)]
                elif self._is_answer(reply):
                    self._end(reply)
                    return
                elif reply.stop != Stop.PAUSED:
                    follow_up.append(NUDGE)
                if reply.stop in _DEAD_ENDS:
                    raise Failure(f"{_DEAD_ENDS[reply.stop]} {reply.text[:1000]}".strip())
            reply = self._ask_model(follow_up)
            if reply.hosted_scripts or not self._is_mid_script(reply):
                self._run.steps += 1
            # The reply has been paid for, so an outage is waited out here and the model is not asked again.
            retry_in_outage(self._lease, partial(self._store, follow_up, reply), lambda: self._lease.lost)
            self._history += [*follow_up, reply]

    def _new_pictures(self, reply: Reply) -> list[Turn]:
        """A tool's result is text, so pictures that came with an answer or a correction follow it."""
        if any(call.hosted_script for call in reply.calls):  # A script that waits can be sent only results.
            return []
        with self._lease.db.read() as tx:
            pictures = history.new_pictures(tx, self._run.id, self._history)
        return [UserText(text="These came with their reply.", pictures=pictures)] if pictures else []

    def _is_answer(self, reply: Reply) -> bool:
        if reply.stop == Stop.PAUSED or reply.stop in _DEAD_ENDS:
            return False
        return bool(reply.text.strip()) or not self._may_nudge()

    def _end(self, reply: Reply) -> None:
        answer = self._runtime.core.scrubber.text(reply.text.strip())
        with self._lease.ledger() as ledger:
            if reply.stop == Stop.CUT_OFF:
                end_run(ledger, RunState.FAILED, answer=answer or None, reason=_NO_ROOM_TO_ANSWER)
            elif answer:
                end_run(ledger, RunState.DONE, answer=answer)
            elif NUDGE in self._history:
                end_run(ledger, RunState.FAILED, reason="The model gave an empty reply twice.")
            else:  # It had nothing to add to an approved call, which Sayso's own record shows.
                end_run(ledger, RunState.DONE, answer="")

    def _may_nudge(self) -> bool:
        """Retry an empty reply once, but never after an approved call: the model might ask for it again."""
        with self._lease.db.read() as tx:
            calls = tx.where(Call, run_id=self._run.id)
        return NUDGE not in self._history and not any(call.lineage and call.executed_at for call in calls)

    def _ask_model(self, follow_up: list[Turn]) -> Reply:
        run, limits = self._run, self._runtime.config.limits
        checkpoint(self._runtime, self._lease)
        model, chosen = self._runtime.model, self._runtime.config.model
        if not (model and chosen):
            raise Failure(NO_MODEL)
        if run.steps >= limits.steps and not self._is_mid_script(self._history[-1]):
            raise Failure(
                f"The run stopped at its limit of {limits.steps} steps, before the model had finished."
            )
        if limits.run_tokens and run.input_tokens + run.output_tokens >= limits.run_tokens:
            raise Failure(f"The run stopped at its budget of {limits.run_tokens:,} tokens.")
        try:
            with self._runtime.threads.standing_by(self._lease):
                return model.reply(self._prompt, [*self._history, *follow_up], self._lease.stopping_on_loss)
        except CancelledError:
            raise LeaseLost from None
        except ModelError as error:
            log.warning("model_failed", error=str(error), passing=error.passing)
            if error.passing:
                retry_later(self._lease, chosen.retry_for, error.retry_after)
            raise Failure(self._runtime.core.scrubber.text(f"The model could not be used. {error}")) from None

    def _is_mid_script(self, turn: Turn) -> bool:
        """Whether a hosted script made all the turn's calls. Such a turn is not counted as a step."""
        hosted = (
            isinstance(turn, Reply) and bool(turn.calls) and all(call.hosted_script for call in turn.calls)
        )
        return hosted and self._run.calls < self._runtime.config.limits.run_calls

    def _store(self, follow_up: list[Turn], reply: Reply) -> None:
        position = len(self._history)
        with self._lease.ledger() as ledger:
            run = ledger.run
            # An earlier try may have committed just as its connection broke.
            if not ledger.tx.exists(Message, run_id=run.id, position=position):
                following.lapse(ledger, CallId(run.id).child(position - 1))
                history.append(ledger, position, [*follow_up, reply])
                _store_hosted_scripts(ledger, reply)
                with ledger.changing(run, EventKind.RUN_STEPPED):
                    run.steps, run.stalled_since = self._run.steps, None
                    run.input_tokens += reply.usage.input_tokens
                    run.output_tokens += reply.usage.output_tokens
                    run.cached_tokens += reply.usage.cached_tokens
        self._run = run

    def _brief(self) -> Offer:
        scripts = self._sandbox_is_ready()
        tools = [tool.spec for tool in self._runtime.registry.tools().values()]
        core = self._runtime.core
        with self._lease.db.read() as tx:
            policy, people = core.in_force.read(tx), core.people(tx)
            earlier = follow_ups.earlier_runs(tx, people, self._run)
            results = result_shapes(
                tx, usable(tools, policy, people, self._run.requester), self._run.requester
            )
        with self._lease.ledger() as ledger:
            self._run = run = ledger.run
            policy, people = core.in_force.read(ledger.tx), core.people(ledger.tx)
            instructions = core.scrubber.text(policy.config.instructions_for(run.origin_channel))
            self._prompt, offer = brief(
                policy,
                people,
                run.requester,
                tools,
                results,
                scripts=scripts,
                schedules=may_schedule(run),
                instructions=instructions,
            )
            with ledger.changing(run, EventKind.RUN_BRIEFED):
                run.briefing = snapshots.keep(ledger.tx, "briefing", {"prompt": self._prompt.model_dump()})
                run.offer = snapshots.keep(ledger.tx, "offer", offer.model_dump())
                run.instructions = ledger.put(instructions) if instructions else None
            self._history = opening_turns(
                opening_of(ledger, people, earlier, open_to(policy.config, people, run.requester))
            )
            history.append(ledger, 0, self._history)
        return offer

    def _sandbox_is_ready(self) -> bool:
        try:
            if self._runtime.sidecar:
                self._runtime.sidecar.check()
        except SidecarError as error:
            log.warning("scripts_not_offered", why=str(error))
            return False
        return self._runtime.sidecar is not None


def _store_hosted_scripts(ledger: Ledger, reply: Reply) -> None:
    for provider_id, source in reply.hosted_scripts.items():
        if not ledger.tx.find(Script, id := hosted_script_id(ledger.run.id, provider_id)):
            script = Script(id=id, run_id=ledger.run.id, source=ledger.put(source), started_at=ledger.now)
            ledger.insert(script, EventKind.SCRIPT_STARTED)
