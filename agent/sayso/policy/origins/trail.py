"""What a run has been told and has read, from which each target of a call gets its origin.

An origin depends only on the stored task and on the calls before its own, so a restart and `sayso replay`
find the same one. Each result is read at most twice: for what it vouches for, and to explain a warning.
"""

import json
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from sayso.attachments import stored
from sayso.audit.reading import EARLIER_RUNS, runs_before
from sayso.base.canonical import Path, leaves
from sayso.base.outcomes import Code
from sayso.config.tool_settings import field_path
from sayso.policy.evidence import Origin, Source
from sayso.policy.origins import words
from sayso.policy.origins.targets import Target, names_of
from sayso.policy.rules import Policy
from sayso.store.ids import ASKED_SCHEDULE_ID, CallId
from sayso.store.states import Decision, EventKind, RunKind
from sayso.store.tables import Attachment, Call, Event, Run, Vote, events
from sayso.store.transaction import Transaction
from sayso.tools import roles
from sayso.tools.definition import ToolSpec
from sayso.tools.own import ASK_USER, OWN_TOOLS, RUN_SCRIPT

Place = tuple[int, ...]
"""Where a call comes in its run. The task comes before every call."""
_START: Place = ()

_MOST_EXPLAINED = 8_000_000
"""Characters of results that are searched for where a warning's value appeared. No verdict depends on it."""
_LONGEST_WORDLESS = 100
_PLAIN_ID = re.compile(r"[\w-]{1,128}", re.ASCII)
_OWN_LINKS = {"url", "html_url", "web_url", "permalink"}
_IN_SAYSOS_WORDS = {
    *(Code.UNKNOWN_TOOL, Code.NOT_ACTIVE, Code.DIRECT_ONLY, Code.DUPLICATE_CALL, Code.SKIPPED, Code.EXPIRED)
}
"""Refusals that quote nothing from a tool."""
_WRAPPERS = ((), ("data",), ("result",))
_FINISHED = (
    sa.select(events.c.seq, events.c.subject)
    .where(
        events.c.chain == sa.bindparam("run_id", type_=sa.String),
        events.c.seq > sa.bindparam("after", type_=sa.BigInteger),
        events.c.kind == sa.literal_column(f"'{EventKind.CALL_FINISHED}'"),
    )
    .order_by(events.c.seq)
)


@dataclass(frozen=True)
class _Sighting:
    place: Place
    tool: str = ""


@dataclass
class _Seen:
    """What a run's real calls have shown, or the reads of one batch's rehearsals."""

    values: dict[tuple[Source, str], _Sighting] = field(default_factory=dict)
    outside_from: Place | None = None
    """The first call whose result had outside text."""
    unexplained: deque[Call] = field(default_factory=deque)

    def note(self, source: Source, keys: Iterable[str], sighting: _Sighting) -> None:
        for key in keys:
            self.values.setdefault((source, key), sighting)

    def is_exposed_at(self, place: Place) -> bool:
        return self.outside_from is not None and self.outside_from < place


class Trail:
    def __init__(self, tx: Transaction, run: Run, policy: Policy, spec_of: Callable[[str], ToolSpec | None]):
        self.policy = policy
        self._run, self._spec_of = run, spec_of
        self._real = _Seen()
        self._rehearsed: dict[str, _Seen] = defaultdict(_Seen)
        self._phrases: list[tuple[Place, str]] = []
        self._written: set[str] = set()
        """Values that the run's writes were given. A record that returns one may only be repeating it."""
        self._authored: set[str] = set()
        self._last_event = -1
        self._explained = 0
        earlier = runs_before(tx, run, EARLIER_RUNS, run.created_at) if run.kind == RunKind.AGENT else []
        task = (tx.payload(run.id, run.task) or "") if run.kind == RunKind.AGENT else ""
        not_typed = words.has_others_words(task) or _has_a_models_task(run)
        self._began_exposed = bool(run.token or run.context or run.shared or earlier or not_typed)
        if not run.token:
            self._read_opening(tx, earlier)

    def origins(
        self,
        tx: Transaction,
        targets: list[Target],
        id: CallId,
        *,
        by_handle: bool = False,
        leaders: int = 0,
        at: float | None = None,
    ) -> tuple[Origin, ...]:
        """Where each target came from. Empty if nothing from outside can have steered the call.

        `by_handle` says that an argument is a handle. `leaders` is how many calls come before it in its
        `call_each`. A past call is traced as it was `at` its time, without the files that came later.
        """
        self._began_exposed = self._began_exposed or _has_files(tx, self._run.id, at)
        self._catch_up(tx)
        place = _place_of(id)
        seen = [self._real]
        if not id.rpartition(".")[2].isdigit():
            seen.append(self._rehearsed[id.rsplit(".", 2)[0]])
        if in_script := len(place) > 2:
            self._note_authors_words(tx, CallId(".".join(id.split(".")[:3])))
        # A whole reply or `call_each` is written before any of its results is seen. Those results must not
        # count, since calls that run side by side end in any order.
        written_at = (*place[:-1], place[-1] - leaders) if in_script or by_handle else place[:1]
        if not (self._began_exposed or any(each.is_exposed_at(written_at) for each in seen)):
            return ()
        return tuple(self._origin(tx, each, written_at, seen) for each in targets)

    def _origin(self, tx: Transaction, target: Target, place: Place, seen: list[_Seen]) -> Origin:
        key = words.key_of(target.value)

        def sighting(source: Source, key: str = key) -> _Sighting | None:
            found = (each.values.get((source, key)) for each in seen)
            return next((each for each in found if each and each.place < place), None)

        as_phrase = (at < place and f" {key} " in text for at, text in self._phrases)
        # Asking in a channel is a reason to post there, and no reason to delete it.
        is_implied = key in (self._run.requester, self._run.origin_channel) and not self._run.token
        is_typed = sighting(Source.REQUEST) or (" " in key and any(as_phrase))
        if is_typed or (is_implied and not target.destroyed):
            return target.origin(Source.REQUEST, vouched=True)
        for source in (Source.INSTRUCTIONS, Source.PLAYBOOK):
            if sighting(source):
                return target.origin(source, vouched=True)
        # Having searched for a thing is no choice to destroy it, and 13 could be the number of anything.
        needs_name = target.destroyed or words.is_small_number(key)
        named = f"{names_of(target.path)[-1]}={key}" if needs_name else key
        # A file that came with a later answer also casts doubt on what the model wrote before it.
        if sighting(Source.MODEL, named) and not self._began_exposed:
            return target.origin(Source.MODEL, vouched=True)
        returned = (Source.WRITE, Source.NEW_LINK) if target.is_link else (Source.WRITE,)
        for source in (Source.RECORD, *returned):
            if found := sighting(source):
                # Injected text can choose among real records, which is enough to destroy the wrong one.
                return target.origin(source, found.tool, vouched=not target.destroyed)
        for each in seen:
            self._explain(tx, each)
        hints = [
            (found, each) for each in (Source.FIELD, Source.TEXT, Source.SHARED) if (found := sighting(each))
        ]
        if not hints:
            return target.origin(Source.NOWHERE)
        first, source = min(hints, key=lambda hint: hint[0].place)  # A later result may only repeat it.
        return target.origin(source, first.tool)

    def _read_opening(self, tx: Transaction, earlier: list[Run]) -> None:
        run, start = self._run, _Sighting(_START)
        for each in (run, *earlier):
            is_typed = each.kind == RunKind.AGENT and not _has_a_models_task(each)
            if is_typed and each.requester == run.requester:
                self._note_request(tx.payload(each.id, each.task) or "", _START)
        typed = None if run.trigger else tx.payload(run.id, run.inputs)  # A trigger's come from its webhook.
        inputs = [value for _, value in leaves(typed or {})]
        self._real.note(Source.REQUEST, map(words.key_of, inputs), start)
        instructions = tx.payload(run.id, run.instructions) or ""
        self._real.note(Source.INSTRUCTIONS, _telling_keys(words.own_words(instructions)), start)
        for shared in (run.task if run.kind == RunKind.AGENT else None, run.context, run.shared):
            self._real.note(Source.SHARED, _telling_keys(tx.payload(run.id, shared) or ""), start)

    def _note_request(self, text: str, place: Place) -> None:
        typed = words.own_words(text)
        self._real.note(Source.REQUEST, _telling_keys(typed), _Sighting(place))
        self._phrases.append((place, words.phrases_in(typed)))

    def _catch_up(self, tx: Transaction) -> None:
        run_id = self._run.id
        for event in tx.fetch(_FINISHED, {"run_id": run_id, "after": self._last_event}):
            self._take_in(tx, tx.get(Call, event["subject"].partition(":")[2]))
            self._last_event = event["seq"]

    def _take_in(self, tx: Transaction, call: Call) -> None:
        place = _place_of(call.id)
        seen = self._rehearsed[call.batch] if call.rehearsal else self._real
        if len(place) == 2 and not call.rehearsal:
            self._note_authors_words(tx, call.id)
        if call.outcome == Code.CHANGES_REQUESTED:
            corrections = {"voter": self._run.requester, "decision": Decision.REQUEST_CHANGES}
            for vote in tx.where(Vote, lineage=call.lineage or call.id, **corrections):
                self._note_request(tx.payload(call.run_id, vote.reason) or "", place)
        if call.tool == ASK_USER.name and call.outcome == Code.OK:
            answer = (tx.payload(call.run_id, call.result) or {}).get("result", "")
            self._note_request(typed := stored.without_handed_over(answer), place)
            is_outside = typed != answer or words.has_others_words(typed)
        elif call.outcome in _IN_SAYSOS_WORDS:
            return
        elif call.outcome == Code.NOT_PERMITTED and call.rule and not call.facts:
            return  # A rule refused it, and had no fact to quote.
        elif call.tool in OWN_TOOLS:
            # What a script prints, it made from its code and from results that count by themselves. But an
            # approver may have written its refusal, and a step that did not run may quote a rehearsed read.
            is_outside = call.outcome in (Code.DECLINED, Code.CHANGES_REQUESTED)
            is_outside |= self._rehearsed[call.id].outside_from is not None
            place = (*place, sys.maxsize)  # After the script's own calls.
        else:
            is_outside = self._note_vouched(tx, call, seen)
            seen.unexplained.append(call)
        if is_outside and not seen.is_exposed_at(place):
            seen.outside_from = place

    def _note_authors_words(self, tx: Transaction, id: CallId) -> None:
        """Note the values in one call of a reply, if the model wrote them before any outside text."""
        place, is_playbook = _place_of(id), self._run.kind == RunKind.PLAYBOOK
        steered = self._began_exposed or self._real.is_exposed_at(place[:1])
        if id in self._authored or (steered and not is_playbook) or not (call := tx.find(Call, id)):
            return
        self._authored.add(id)
        if not isinstance(arguments := tx.payload(call.run_id, call.arguments), dict):
            return
        values: Iterable[tuple[str, Any]]
        if call.tool == RUN_SCRIPT.name:
            values = words.literals_in(str(arguments.get("code")))
        elif call.tool in OWN_TOOLS:
            return  # A question may only propose a value, which the requester must then type.
        else:
            values = ((names_of(path)[-1], value) for path, value in leaves(arguments))
        for name, value in values:
            if type(value) in (str, int):
                key = words.key_of(value)
                keys = [key, f"{name}={key}", *map(words.key_of, words.links_in(str(value)))]
                self._real.note(Source.PLAYBOOK if is_playbook else Source.MODEL, keys, _Sighting(place))

    def _note_vouched(self, tx: Transaction, call: Call, seen: _Seen) -> bool:
        """Note the records and the new ids in a result. Returns whether it may hold outside text.

        A record counts as such, so that a field which was declared by mistake cannot switch the check off.
        """
        records = {*map(field_path, self.policy.config.tool_settings(call.tool).records)}
        if not records and call.scope != "write":
            return seen.is_exposed_at(_place_of(call.id)) or _may_have_words(tx, call)
        arguments = tx.payload(call.run_id, call.executed_arguments)
        given = {key.lower() for _, value in leaves(arguments) for key in _all_keys(value)}
        if call.scope == "write":
            self._written |= given
        tool, envelope = self._spec_of(call.tool), tx.payload(call.run_id, call.result) or {}
        if not envelope.get("ok") or not tool or roles.is_shaped_by_caller(tool, arguments):
            return True
        is_outside = not envelope.keys() <= {"ok", "result", "edited"}
        if (result := envelope["result"]) is None or isinstance(result, bool):
            return is_outside
        sighting = _Sighting(_place_of(call.id), call.tool)
        for path, value in leaves(result):
            names, key = names_of(path), words.key_of(value)
            source = Source.RECORD if names in records else _made_by(call, path, key)
            repeated = key.lower() in given or key.lower() in self._written
            if source and not repeated and value is not None:
                seen.note(source, [key], sighting)
            is_own = source in (Source.WRITE, Source.NEW_LINK) or key.lower() in given
            is_outside |= not is_own or not all(map(str.isidentifier, names))
        return is_outside or (isinstance(result, dict | list) and _has_empty_part(result))

    def _explain(self, tx: Transaction, seen: _Seen) -> None:
        while seen.unexplained and self._explained < _MOST_EXPLAINED:
            call = seen.unexplained.popleft()
            text = tx.payload_text(call.run_id, call.result) or "{}"
            self._explained += len(text)
            sighting = _Sighting(_place_of(call.id), call.tool)
            for path, value in leaves(json.loads(text)):
                if len(path) > 1 and path[0] == "result":
                    seen.note(Source.FIELD, [words.key_of(value)], sighting)
                if isinstance(value, str):
                    seen.note(Source.TEXT, _all_keys(value), sighting)


class Trails:
    """Keeps the trails that were last used, so that a run's results are not read again for each call."""

    def __init__(self, most: int = 1) -> None:
        self._most = most
        self._kept: dict[str, Trail] = {}

    def of(
        self, tx: Transaction, run_id: str, policy: Policy, spec_of: Callable[[str], ToolSpec | None]
    ) -> Trail:
        if not (trail := self._kept.pop(run_id, None)) or trail.policy is not policy:
            trail = Trail(tx, tx.get(Run, run_id), policy, spec_of)
        if len(self._kept) >= self._most:
            del self._kept[next(iter(self._kept))]
        self._kept[run_id] = trail
        return trail


def _has_files(tx: Transaction, run_id: str, at: float | None) -> bool:
    if not (has_any := tx.exists(Attachment, run_id=run_id)) or at is None:
        return has_any
    return any(each.at <= at for each in tx.where(Event, chain=run_id, kind=EventKind.ATTACHMENT_STORED))


def _may_have_words(tx: Transaction, call: Call) -> bool:
    text = tx.payload_text(call.run_id, call.result) or "{}"
    envelope = json.loads(text) if len(text) <= _LONGEST_WORDLESS else {}
    return envelope.keys() != {"ok", "result"} or not words.is_wordless(envelope["result"])


def _has_a_models_task(run: Run) -> bool:
    """A model writes the task of a schedule that a person asks for. It is theirs once they confirm it."""
    return bool(ASKED_SCHEDULE_ID.fullmatch(run.schedule or "")) and not run.task_confirmed


def _place_of(id: CallId) -> Place:
    """A rehearsed call has the place of the real one."""
    return tuple(int(position) for position in id.path.split(".") if position.isdigit())


def _telling_keys(text: str) -> Iterator[str]:
    return (key for key in words.keys_in(text) if not words.is_small_number(key))


def _all_keys(value: Any) -> set[str]:
    found = {words.key_of(value)}
    if isinstance(value, str):
        found |= words.keys_in(value) | {*map(words.key_of, words.links_in(value))}
    return found


def _made_by(call: Call, path: Path, key: str) -> Source | None:
    """A write's own id or link is at the top of its result. Deeper ones may be of things that others made."""
    if call.scope != "write" or path[:-1] not in _WRAPPERS:
        return None
    if (not path or roles.is_id(path[-1:])) and _PLAIN_ID.fullmatch(key):
        return Source.WRITE
    return Source.NEW_LINK if path and path[-1] in _OWN_LINKS else None


def _has_empty_part(value: dict[str, Any] | list[Any]) -> bool:
    """An empty list or object has no leaf, so the name that it stands under would go unexamined."""
    members = value.values() if isinstance(value, dict) else value
    return any(not each or _has_empty_part(each) for each in members if isinstance(each, dict | list))
