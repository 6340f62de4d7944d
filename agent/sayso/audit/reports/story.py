"""The whole story of one run, in the order of its chain, for Slack or the terminal to lay out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, islice, repeat
from typing import Any

import sqlalchemy as sa

from sayso.audit import display
from sayso.audit.display import Zone, readable
from sayso.audit.jobs import job_of
from sayso.audit.known_outcomes import known_outcome
from sayso.audit.reading import EARLIER_RUNS, decoded, runs_before
from sayso.audit.secrets import mask_of
from sayso.audit.undos import left_by
from sayso.base.wording import count
from sayso.ledger.blinding import payload_digests
from sayso.plans import references
from sayso.store.database import Database
from sayso.store.states import UNUSED, Decision, EventKind, ProposalState
from sayso.store.tables import Call, Event, Proposal, Run, Vote, events, people

VERBS: dict[str, str] = {
    Decision.APPROVE: "approved",
    Decision.DECLINE: "declined",
    Decision.REQUEST_CHANGES: "sent back",
    Decision.EDIT: "edited",
}

_ORIGINS = {
    "command": "with /sayso",
    "mention": "in a mention",
    "dm": "in a DM",
    "shortcut": "by handing over a message",
    "cli": "from the command line",
    "form": "in a form",
    "schedule": "by a schedule",
    "trigger": "by a webhook",
    "button": "with a button",
    "timer": "by Sayso, when the time was up",
}
_ENDINGS = {
    EventKind.RUN_DONE: "Finished",
    EventKind.RUN_FAILED: "Failed",
    EventKind.RUN_CANCELLED: "Cancelled",
}
_REFUSALS = {EventKind.CLICK_REFUSED: "Click refused", EventKind.CANCEL_REFUSED: "Cancellation refused"}
_ASIDES = {
    EventKind.RUN_RECOVERED: "Its worker stopped, and another took over",
    EventKind.RUN_HELD: "Held, because writes were frozen",
    EventKind.RUN_RELEASED: "No longer held",
    EventKind.RUN_ERASED: "Its text was erased by the retention setting",
}


@dataclass(frozen=True)
class Passage:
    label: str
    text: str


@dataclass
class Entry:
    """Any of its text may come from a person, a model or a tool."""

    at: float
    title: str
    outcome: str | None = None
    depth: int = 0
    """1 for what the model did in a step, and 2 for what a script did."""
    lines: list[str | Passage] = field(default_factory=list)
    other_run: str | None = None
    """The id of a run that it is about, to link to."""


class Story:
    def __init__(self, db: Database, run_id: str, zone: Zone, reader: str | None = None) -> None:
        """`reader` is set for someone who is no auditor. Raises NoSuchRow."""
        self._reader = reader
        self._db = db
        self._zone = zone
        with db.snapshot() as tx:
            self.run = tx.get(Run, run_id)
            its_events = sa.select(events).where(events.c.chain == run_id).order_by(events.c.seq)
            self._events = tx.select(Event, its_events)
            self._mask = mask_of(tx, run_id)
            self._digests = payload_digests(tx, self.run)
            self._left = left_by(tx, self.run)
            self._calls = {call.id: call for call in tx.where(Call, run_id=run_id)}
            self._proposals = sorted(tx.where(Proposal, run_id=run_id), key=lambda each: each.created_at)
            self._votes = sorted(tx.where(Vote, run_id=run_id), key=lambda vote: vote.at)
            briefed = next((event.at for event in self._events if event.kind == EventKind.RUN_BRIEFED), None)
            self._earlier = runs_before(tx, self.run, EARLIER_RUNS, briefed)[::-1] if briefed else []
            named = {event.actor for event in self._events} | {run.requester for run in self._earlier}
            actors = people.c.id.in_(named - {None})
            self._names = {person.id: person.name for person in tx.execute(people.select().where(actors))}

    @property
    def is_whole(self) -> bool:
        """Of someone else's run, a reader is told only the calls that they decided."""
        return self._reader in (None, self.run.requester)

    def entries(self) -> Iterator[Entry]:
        """Each entry's texts are read from the database only when it is reached."""
        return self._all() if self.is_whole else self._decided()

    def _decided_lineages(self) -> list[str]:
        return list(dict.fromkeys(vote.lineage for vote in self._votes if vote.voter == self._reader))

    def _decided(self) -> Iterator[Entry]:
        made = {call.lineage: call for call in self._calls.values()}
        for lineage in self._decided_lineages():
            for entry in [self._call(made[lineage])] if lineage in made else self._listed(lineage):
                yield replace(entry, depth=0)

    def _all(self) -> Iterator[Entry]:
        stepped = [decoded(event.data) for event in self._events if event.kind == EventKind.RUN_STEPPED]
        # Release 1.0.0 began a follow-up's history with earlier answers, stored as replies that took no step.
        replies = sum(event.kind == EventKind.MESSAGE_REPLY for event in self._events)
        context = repeat(None, replies - len(stepped))
        # An event holds only what changed, and a hosted script's replies are all of one step.
        numbers = islice(accumulate(stepped, lambda step, data: data.get("steps", step), initial=0), 1, None)
        steps = chain(context, numbers)
        made = {call.lineage for call in self._calls.values()}
        for event in self._events:
            try:
                yield from self._entries_of(event, steps, made)
            except (KeyError, TypeError, AttributeError):
                # People open a run because `verify` found it altered, so a damaged event must not crash.
                advice = "It may have been altered. Run `sayso audit verify`."
                yield Entry(event.at, f"Event {event.seq} ({event.kind}) cannot be read", lines=[advice])
        if self.run.ended_at is None:
            latest = max((event.at for event in self._events), default=self.run.created_at)
            yield Entry(latest, f"Still {self.run.state}", lines=[self._cost()])

    def _entries_of(
        self, event: Event, steps: Iterator[int | None], made: set[str | None]
    ) -> Iterator[Entry]:
        data, kind = decoded(event.data), event.kind
        if kind == EventKind.RUN_REQUESTED:
            yield self._request(event)
        elif kind == EventKind.MESSAGE_REPLY:
            yield self._step(event, next(steps, 0), self._unmasked(data["turn"]))
        elif kind == EventKind.CALL_REQUESTED and data["id"] in self._calls:
            yield self._call(self._calls[data["id"]])
        elif kind == EventKind.SCRIPT_STARTED and data["id"] not in self._calls:
            source = self._passage("Source", data["source"])
            yield Entry(event.at, "Script run by the model's provider", depth=1, lines=[source])
        elif kind == EventKind.PROPOSAL_OPENED and data["version"] == 1 and data["lineage"] not in made:
            yield from self._listed(data["lineage"])
        elif kind == EventKind.ATTACHMENT_STORED:
            yield Entry(event.at, "Given a file", lines=[self._passage("File", data["description"])])
        elif kind == EventKind.RUN_BRIEFED and self.run.undoes:
            left = (f"Left alone: {each.tool}, {each.call} ({each.reason.in_words})" for each in self._left)
            yield Entry(event.at, "Planned the undo", lines=[*left], other_run=self.run.undoes)
        elif kind == EventKind.RUN_LET_THROUGH:
            yield Entry(event.at, f"{self._who(event.actor)} let it through the freeze")
        elif kind == EventKind.UNDO_GIVEN_UP:
            yield Entry(
                event.at, f"{self._who(event.actor)} said that the undo of {data['call']} is dealt with"
            )
        elif kind == EventKind.RUN_BRIEFED:
            yield from self._briefing(event, data.get("instructions"))
        elif kind == EventKind.FILE_SAVED:
            yield Entry(event.at, f"Saved the file {data['name']}", depth=2)
        elif kind in _REFUSALS:
            yield Entry(event.at, f"{_REFUSALS[kind]}: {self._who(event.actor)}", None, 1, [data["reason"]])
        elif kind in _ENDINGS:
            yield self._ending(event)
        elif kind in _ASIDES:
            yield Entry(event.at, _ASIDES[kind])

    def _request(self, event: Event) -> Entry:
        run = self.run
        how = f"Asked {_ORIGINS.get(run.origin, run.origin)}, in channel {run.origin_channel}"
        if run.token:
            how = f"Asked through the API, with the token {run.caller}"
        entry = Entry(event.at, f"Request from {self._who(run.requester)}")
        entry.lines = [how, self._passage("Task", run.task)]
        if run.trigger:
            entry.lines.append(f"The webhook came to the trigger {run.trigger}")
        if run.schedule and run.slot:
            entry.lines.append(f"The schedule {run.schedule} was due at {self._time(run.slot)}")
        if run.context:
            entry.lines.append(self._passage("The thread above it", run.context))
        if run.shared:
            entry.lines.append(self._passage("Shared with it", run.shared))
        return entry

    def _briefing(self, event: Event, instructions: str | None) -> Iterator[Entry]:
        if instructions:
            text = self._passage("Instructions", instructions)
            yield Entry(event.at, "Given the admins' instructions", lines=[text])
        for run in self._earlier:
            asked = f"{run.id}, asked by {self._who(run.requester)} at {self._time(run.created_at)}"
            yield Entry(event.at, "Context: an earlier run in this thread", lines=[asked], other_run=run.id)

    def _step(self, event: Event, number: int | None, reply: Any) -> Entry:
        if number is None:
            told = self._mask.over(reply["text"] if isinstance(reply, dict) else reply)
            return Entry(
                event.at, "Context: how an earlier run ended", lines=[Passage("Sayso told the model", told)]
            )
        entry = Entry(event.at, f"Step {number}")
        if isinstance(reply, dict):
            entry.lines.append(_tokens(**reply["usage"]))
            is_answer = not reply["calls"] and reply["text"].strip() == self._unmasked(self.run.answer)
            if reply["text"].strip() and not is_answer:
                entry.lines.append(Passage("The model said", self._mask.over(reply["text"])))
        return entry

    def _call(self, call: Call) -> Entry:
        title = f"{call.tool} (rehearsal)" if call.rehearsal else call.tool
        entry = Entry(call.requested_at, title, known_outcome(call), depth=2 if call.script_id else 1)
        facts = [
            call.tool != "run_script" and call.scope,
            call.rule and f"rule: {call.rule}",
            call.duration_ms is not None and f"took {display.duration(call.duration_ms)}",
            call.attempts > 1 and count(call.attempts, "attempt"),
            call.lineage and call.executed_at and f"ran at {self._time(call.executed_at)}",
        ]
        if any(facts):
            entry.lines.append(" · ".join(fact for fact in facts if fact))
        match self._value(call.arguments):
            case {"code": str(source), **rest} if call.tool == "run_script" and not rest:
                entry.lines.append(Passage("Script", source))
            case arguments:
                entry.lines.append(Passage("Arguments", readable(arguments)))
        first = next((each for each in self._proposals if each.lineage == call.lineage), None)
        if first and first.templated:
            entry.lines.append(self._as_shown("Shown beforehand as", first))
        if facts_read := self._facts(call):
            entry.lines.append(Passage("Looked up by Sayso", readable(facts_read)))
        entry.lines += self._approval(call.lineage)
        if call.executed_arguments and self._value(call.executed_arguments) != self._last_shown(call):
            entry.lines.append(self._passage("Arguments as executed", call.executed_arguments))
        if call.result:
            entry.lines.append(
                self._result("Printed" if call.tool == "run_script" else "Result", call.result)
            )
        if call.late_result:
            entry.lines += [f"It ended later: {call.late_outcome}", self._result("Result", call.late_result)]
        if call.resolution and call.resolved_at:
            found = call.resolution.replace("_", " ")
            entry.lines.append(
                f"{self._who(call.resolved_by)} found at {self._time(call.resolved_at)} that it {found}"
            )
        return entry

    def _facts(self, call: Call) -> Any:
        """Facts may come from a tool that is denied to all, so a reader gets only what their card showed."""
        if not call.facts or (self._reader and call.lineage not in self._decided_lineages()):
            return None
        match found := self._value(call.facts):
            case {"shown": shown} if self._reader:
                return shown
            case {"values": dict(values), "preview": preview}:
                return values | ({"preview": preview} if preview else {})
        return found

    def _last_shown(self, call: Call) -> Any:
        """The call's arguments as produced or, if they were edited, after the last edit."""
        versions = [each.arguments for each in self._proposals if each.lineage == call.lineage]
        return self._value(versions[-1] if len(set(versions)) > 1 else call.arguments)

    def _as_shown(self, label: str, proposal: Proposal) -> Passage:
        text = readable(self._value(proposal.arguments))
        return Passage(label, references.readable(text) if proposal.templated else text)

    def _listed(self, lineage: str) -> Iterator[Entry]:
        if versions := [each for each in self._proposals if each.lineage == lineage]:
            first, state = versions[0], versions[-1].state
            fate = "listed, not yet made" if state in UNUSED else "listed, never made"
            entry = Entry(first.created_at, f"{first.tool} ({fate})", depth=2)
            entry.lines = [f"Request for approval: {state}", self._as_shown("Arguments", first)]
            entry.lines += self._approval(lineage)
            yield entry

    def _approval(self, lineage: str | None) -> Iterator[str | Passage]:
        shown = None
        for proposal in (each for each in self._proposals if each.lineage == lineage):
            if shown and proposal.arguments != shown:
                yield self._as_shown("Arguments after the edit", proposal)
            elif proposal.asked_again:
                yield f"Asked again: {self._value(proposal.asked_again)}"
            shown = proposal.arguments
            if proposal.state == ProposalState.DISCARDED:
                yield f"The edit was discarded: {self._value(proposal.refusal)}"
            if proposal.preview:
                yield self._passage("Dry run", proposal.preview)
            for vote in (each for each in self._votes if each.proposal_id == proposal.id):
                verb = VERBS.get(vote.decision, vote.decision).capitalize()
                yield f"{verb} by {vote.name} ({vote.voter}) at {self._time(vote.at)}" + (
                    "; later voided" if vote.void else ""
                )
                if vote.reason:
                    yield self._passage("Reason", vote.reason)

    def _ending(self, event: Event) -> Entry:
        by = f" by {self._who(event.actor)}" if event.actor else ""
        entry = Entry(event.at, _ENDINGS[event.kind] + by, lines=[self._cost()])
        with self._db.read() as tx:
            job = job_of(tx, self.run.id)
        if job.writes or job.cut_short:
            entry.lines.insert(0, f"{job.in_words.capitalize()}: {job.tally}")
        for label, digest in (("Answer", self.run.answer), ("Reason", self.run.reason)):
            if digest:
                entry.lines.append(self._passage(label, digest))
        return entry

    def _cost(self) -> str:
        run = self.run
        calls = count(sum(not call.rehearsal for call in self._calls.values()), "call")
        tokens = _tokens(run.input_tokens, run.output_tokens, run.cached_tokens)
        return f"{count(run.steps, 'step')} · {calls} · {tokens}"

    def _result(self, label: str, digest: str) -> Passage:
        match self._value(digest):
            case {"error": {"message": message}}:
                return Passage("Error", readable(message))
            case {"result": value, "text": text}:
                return Passage(label, f"{readable(value)}\n{readable(text)}")
            case {"result": value} | value:
                return Passage(label, readable(value))

    def _passage(self, label: str, digest: str) -> Passage:
        return Passage(label, readable(self._value(digest)))

    def _value(self, digest: str | None) -> Any:
        return self._mask.over(self._unmasked(digest))

    def _unmasked(self, digest: str | None) -> Any:
        with self._db.read() as tx:
            text = tx.payload_text(self.run.id, self._digests.get(digest, digest))
        if text is None:
            return display.ERASED if self.run.erased_at else display.MISSING
        return decoded(text)

    def _who(self, user: str | None) -> str:
        return f"{self._names[user]} ({user})" if user in self._names else str(user)

    def _time(self, at: float) -> str:
        return display.local(at, self._zone)


def _tokens(input_tokens: int, output_tokens: int, cached_tokens: int) -> str:
    cached = f" ({cached_tokens:,} cached)" if cached_tokens else ""
    return f"{input_tokens:,} tokens in{cached}, {output_tokens:,} out"
