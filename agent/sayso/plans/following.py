"""Following a batch through its plan: which step a call is, and how the steps before it went."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from sayso.approvals import lifecycle, proposals
from sayso.approvals.lifecycle import Move
from sayso.base.canonical import call_fingerprint, digest
from sayso.base.outcomes import RAN, Code
from sayso.ledger.ledger import Ledger
from sayso.plans import references, steps
from sayso.plans.references import Reference
from sayso.plans.steps import Step
from sayso.store.notices import Kind
from sayso.store.states import TURNED_DOWN, CallState, EventKind
from sayso.store.tables import Call, Card, Proposal
from sayso.store.transaction import Transaction
from sayso.tools.own import RUN_SCRIPT

Payloads = Callable[[str], Any]
"""Reads one of the run's payloads. Only the ledger has those of a call that is not committed yet."""


@dataclass(frozen=True)
class PastStep:
    """A write that the batch has made, or a step that it has skipped."""

    key: str | None
    """None if no plan listed it."""
    tool: str
    call: Call | None
    """None if it was skipped."""
    known_from: int
    """The position of the first call by which the gate knew how it went."""

    @property
    def ran(self) -> bool:
        return self.call is not None and self.call.outcome in RAN


class Plan:
    """How far a batch has come through its steps. It is built from stored calls, so a replay agrees."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._unread: dict[str, Call] = {}
        self._numbers: dict[str, int] = {}
        """By key, each step's index."""
        self._expected: dict[str, list[str]] = defaultdict(list)
        """Steps' keys, by the fingerprint that each call would have with the results known so far."""
        self._referencing: dict[str, list[Step]] = {}
        """By key, the steps that reference that step's result."""
        self._results: dict[str, Any] = {}
        self._orphans: set[str] = set()
        """The keys of the steps that reference a result which will never come."""
        self._foreseen: dict[str | None, set[str]] = {}
        """By plan, the keys of the steps that it says will not run."""
        self._next = 0
        """The index of the step that is expected next."""
        self._mishaps: list[PastStep] = []
        self._digest: str | None = None
        self.steps: list[Step] = []
        self.asking: Call | None = None
        """The call at which the plan was made."""
        self.made: dict[str, Call | None] = {}
        """By key, the steps that are over. None for one that was skipped."""
        self.past: list[PastStep] = []
        self.withheld: set[str | None] = set()
        """The fingerprints of the calls that were refused because of an earlier step."""
        self.waived: set[tuple[str, int, tuple[str, ...]]] = set()
        """(card id, revision, tools): all its approvers have said to carry on if these tools fail."""
        self.approved_from: dict[tuple[str, int], float] = {}
        """By card id and revision, the time of the oldest approval of its remaining calls, or earlier."""
        self.has_written = False
        self.edited: Call | None = None
        """The last call that people decided, if it ran with their edits."""

    @classmethod
    def of(cls, tx: Transaction, run_id: str, batch: str) -> Self:
        plan = cls(run_id)
        for call in tx.where(Call, run_id=run_id, batch=batch, rehearsal=False):
            plan.note(call)
        plan.catch_up(tx)
        return plan

    def note(self, call: Call) -> None:
        self._unread[call.id] = call

    def catch_up(self, tx: Transaction) -> None:
        """Read how the noted calls have ended."""
        noted = sorted(self._unread.values(), key=position_of)
        calls = [call if call.state == CallState.FINISHED else tx.get(Call, call.id) for call in noted]
        if not self.steps and any(call.lineage for call in calls) and not any(call.plan for call in calls):
            self._follow(_listed_steps(tx, self._run_id, calls[0].batch))
        for call in calls:
            if call.plan and call.plan != self._digest:
                self._digest, self.asking = call.plan, call
                self._follow(steps.load(tx, self._run_id, call.plan))
            if call.state != CallState.FINISHED:
                break  # Calls that run side by side are taken in their order, however they end.
            del self._unread[call.id]
            self._take(tx, call)

    # Which step a call is

    def key_for(self, fingerprint: str, as_given: str, position: int, taken: Container[str] = ()) -> str:
        """The key of the next step that is this call, or else a key that no step has had.

        `as_given` is its fingerprint with no defaults.
        """

        def is_free(key: str) -> bool:
            return key not in self.made and key not in taken

        expected = (key for each in (fingerprint, as_given) for key in self._expected.get(each, ()))
        if keys := list(filter(is_free, expected)):
            return min(keys, key=self._numbers.__getitem__)
        key = fingerprint
        while not is_free(key):
            key = digest(f"{key} at {position}")
        return key

    def step(self, key: str | None) -> Step | None:
        return self.steps[self._numbers[key]] if key in self._numbers else None

    def step_of(self, call: Call, payload: Payloads) -> Step | None:
        """None for a call that no card showed, such as one on a script's own error path."""
        if (step := self.step(call.step_key)) and step.key not in self.made:
            return step
        step = self.next_step()
        return step if step and self._stands_in_for(call, step, payload) else None

    def next_step(self) -> Step | None:
        return next((each for each in self._from(self._next) if not each.dropped_by), None)

    def comes_next(self, key: str | None, *, after: str | None) -> bool:
        """Whether a call passes over no step, and so may begin while the call before it is under way."""
        if key not in self._numbers:
            return self._next >= len(self.steps)
        return after in self._numbers and self._numbers[after] + 1 == self._numbers[key]

    def after(self, step: Step) -> Iterator[Step]:
        """The later steps that can still be made."""
        return self._from(self._numbers[step.key] + 1)

    def coming(self, count: int) -> list[Step]:
        """The next steps, including those that reference a result which will never come."""
        return self.steps[self._next : self._next + count]

    def _from(self, index: int) -> Iterator[Step]:
        later = (self.steps[number] for number in range(index, len(self.steps)))
        return (step for step in later if step.key not in self._orphans)

    def _stands_in_for(self, call: Call, step: Step, payload: Payloads) -> bool:
        """Whether the call is this step, although the rehearsal could not know its fingerprint."""
        if call.tool != step.tool:
            return False
        if step.role == "refused":
            return not call.valid
        if step.role == "later":
            sent = payload(call.arguments)
            return isinstance(sent, dict) and sent == sent | (step.arguments or {})
        # The rehearsal guessed the wrong key of a result, or no reference can stand for the real value.
        return step.templated and all(source in self.made for source in references.sources(step.arguments))

    def fill(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with each reference filled whose result the gate has on record."""
        filled: dict[str, Any] = references.substitute(arguments, self._value)
        return filled

    def _value(self, reference: Reference) -> str | int | None:
        return reference.value_in(self._results.get(reference.source))

    # How the earlier steps went

    def mishaps_before(self, call: Call, step: Step | None) -> list[PastStep]:
        """The earlier writes that failed or were skipped, and that nobody has yet chosen to go on past."""
        passed_over = [] if call.beside else self._passed_over(step)  # Those were under way.
        skipped = (each for each in passed_over if each.key not in self._orphans)
        return [*self._mishaps, *(PastStep(each.key, each.tool, None, position_of(call)) for each in skipped)]

    def foresaw(self, tx: Transaction, card_plan: str | None, mishap: PastStep) -> bool:
        """Whether the cards with that plan said that the step would not run."""
        if card_plan not in self._foreseen:
            planned = steps.load(tx, self._run_id, card_plan)
            self._foreseen[card_plan] = {step.key for step in planned if step.will_not_run}
        return mishap.key in self._foreseen[card_plan] and not (mishap.call and mishap.call.executed_at)

    def dependents(self, keys: Iterable[str]) -> set[str]:
        """The keys of the steps that reference these, directly or through others."""
        found: set[str] = set()
        sources = set(keys)
        while sources:
            more = {step.key for step in self._referencing.get(sources.pop(), ())} - found
            found |= more
            sources |= more
        return found

    def _passed_over(self, step: Step | None) -> list[Step]:
        between = self.steps[self._next : self._numbers[step.key]] if step else []
        return [each for each in between if each.write and each.role != "refused"]

    # Moving on

    def revised(self, ledger: Ledger, asking: Call, rehearsed: list[Step]) -> list[Step]:
        """A new rehearsal's steps, with those of this plan that it did not find left in their places.

        People approved the rest trusting in these, so it must still be noticed if they are skipped. A step
        with references is not missing if a new one of the same tool has taken its place.
        """
        found, own = {step.key for step in rehearsed}, self.step_of(asking, ledger.value)
        missing: dict[str | None, list[Step]] = {}  # By the key of the next step that both plans have.
        gap: list[Step] = []
        for step in self._from(self._next):
            if step is own or step.key in found:
                missing[rehearsed[0].key if step is own else step.key], gap = gap, []
            elif step.role in ("asked", "allowed"):
                gap.append(replace(step, dropped_by=step.dropped_by or position_of(asking)))
        revised: list[Step] = []
        new: Counter[str] = Counter()
        for step in rehearsed:
            if step.key in missing:
                revised += _not_replaced(missing[step.key], new)
                new.clear()
            else:
                new[step.tool] += 1
            revised.append(step)
        return [*revised, *_not_replaced(gap, new)]

    def _follow(self, planned: list[Step]) -> None:
        self.steps, self._next = planned, 0
        self._numbers = {step.key: number for number, step in enumerate(planned)}
        self._referencing, self._expected, self._orphans = {}, defaultdict(list), set()
        for step in planned:
            self.made.pop(step.key, None)  # Plans of 1.1.0 give a second try the key of the first.
            self._expect(step)
            for source in references.sources(step.unfilled):
                self._referencing.setdefault(source, []).append(step)

    def _expect(self, step: Step) -> None:
        if not step.unfilled:
            self._expected[step.fingerprint or step.key].append(step.key)
        for arguments in (each for each in (step.unfilled, step.given) if each is not None):
            filled = self.fill(arguments) if step.unfilled else arguments
            templated = bool(step.unfilled and references.unfilled(filled))
            self._expected[call_fingerprint(step.tool, filled, templated)].append(step.key)

    def _take(self, tx: Transaction, call: Call) -> None:
        """Move past a call that has ended."""
        if step := self.step_of(call, partial(tx.payload, self._run_id)):
            self._mishaps = self.mishaps_before(call, step)
            for skipped in self._passed_over(step):
                self.past.append(PastStep(skipped.key, skipped.tool, None, position_of(call)))
                self._end(tx, skipped, None)
            self._end(tx, step, call)
            self._next = max(self._next, self._numbers[step.key] + 1)
        if call.executed_at and was_shown_in_advance(call, step):
            # Nobody chose to carry on past a write that was still under way when this call began.
            self._mishaps = [each for each in self._mishaps if call.beside and each.known_from > call.beside]
        for write in _writes_in(tx, call):
            key = step.key if step and write is call else None
            self.past.append(past := PastStep(key, write.tool, write, position_of(call) + 1))
            if not past.ran:
                self._mishaps.append(past)
        if call.lineage:
            differs = call.edited_fingerprint and call.outcome in RAN  # Or a default has changed.
            self.edited = call if differs and proposals.versions(tx, call.lineage)[-1].edited_by else None
        if call.outcome == Code.SKIPPED:
            self.withheld.add(call.fingerprint)
        self.has_written |= call.scope == "write" and call.executed_at is not None

    def _end(self, tx: Transaction, step: Step, call: Call | None) -> None:
        self.made[step.key] = call
        if step.key not in self._referencing or step.key in self._orphans:
            return
        if not call or call.outcome != Code.OK:
            self._orphans |= self.dependents([step.key])
        elif call.scope == "write" and step.key == call.step_key:
            envelope = tx.payload_text(self._run_id, call.result) or "{}"
            self._results[step.key] = json.loads(envelope).get("result")
            for dependent in self._referencing[step.key]:
                self._expect(dependent)


def position_of(call: Call) -> int:
    """In its batch. `call.position` differs for a call of a provider's script, which arrives in a reply."""
    return call.id.order[-1]


def may_write(tool: str, scope: str | None) -> bool:
    """True too for a script, and for a tool that is not known."""
    return scope != "read" or tool == RUN_SCRIPT.name


def was_shown_in_advance(call: Call, step: Step | None) -> bool:
    """Whether an earlier call's card listed this one. If it brings its own card, that shows any mishap."""
    return call.lineage != call.id and bool(call.lineage or step)


def _writes_in(tx: Transaction, call: Call) -> list[Call]:
    """A script among a reply's calls counts as its writes, and as one more if it failed.

    A read counts too if people were asked about it and it never began.
    """
    if call.tool != RUN_SCRIPT.name:
        return [call] if may_write(call.tool, call.scope) or (call.lineage and not call.executed_at) else []
    inside = sorted(tx.where(Call, run_id=call.run_id, batch=call.id, rehearsal=False), key=position_of)
    writes = [each for each in inside if may_write(each.tool, each.scope)]
    return writes if call.outcome in RAN else [*writes, call]


def _not_replaced(missing: list[Step], new: Counter[str]) -> Iterator[Step]:
    for step in missing:
        if step.unfilled and new[step.tool]:
            new[step.tool] -= 1
        else:
            yield step


def _listed_steps(tx: Transaction, run_id: str, batch: str) -> list[Step]:
    """Revision 0001 kept no plan, so the order of the cards stands in for it."""
    listed = sorted(proposals.listed(tx, run_id, batch), key=lambda each: (each.card_id, each.position))
    return [Step(each.asked_fingerprint, each.tool, True, "asked") for each in listed]


def store(ledger: Ledger, asking: Call, planned: list[Step]) -> None:
    """Make this the batch's plan, and close the proposals of the steps that others have replaced."""
    with ledger.changing(asking, EventKind.CALL_PLANNED):
        asking.plan = ledger.put([vars(step) for step in planned])
    keys = {step.key for step in planned}
    listed = proposals.listed(ledger.tx, asking.run_id, asking.batch)
    lifecycle.move_all(ledger, [each for each in listed if each.asked_fingerprint not in keys], Move.LAPSE)


def lapse(ledger: Ledger, batch: str) -> None:
    """Close the proposals for calls that a batch listed and never made, now that it has ended."""
    if not ledger.run.approvals:
        return
    listed = proposals.listed(ledger.tx, ledger.run.id, batch)
    lifecycle.move_all(ledger, listed, Move.LAPSE)
    if refused := [each for each in listed if each.templated and each.state in TURNED_DOWN]:
        plan = Plan.of(ledger.tx, ledger.run.id, batch)
        for each in refused:  # So that the same call, made later with the real values, is known for a repeat.
            with ledger.changing(each, EventKind.PROPOSAL_FILLED):
                each.fingerprint = call_fingerprint(each.tool, plan.fill(ledger.value(each.arguments)))
    _redraw_cards_with_other_steps(ledger, batch)


def _redraw_cards_with_other_steps(ledger: Ledger, batch: str) -> None:
    """Redraw the cards that also show steps which nobody was asked about, since those have now ended."""
    asked = Counter(
        each.card_id for each in ledger.tx.where(Proposal, run_id=ledger.run.id, batch=batch, version=1)
    )
    for card_id, calls in asked.items():
        if len(steps.load(ledger.tx, ledger.run.id, ledger.tx.get(Card, card_id).plan)) > calls:
            ledger.notify(Kind.CARD, card_id)
