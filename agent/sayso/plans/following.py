"""Following a batch through its plan: which step a call is, and what fills the references of the rest."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from sayso.approvals import lifecycle, proposals
from sayso.approvals.lifecycle import Move
from sayso.base.canonical import call_fingerprint
from sayso.base.outcomes import RAN, Code
from sayso.ledger.ledger import Ledger
from sayso.plans import references, steps
from sayso.plans.references import Reference
from sayso.plans.steps import Step
from sayso.store.states import TURNED_DOWN, CallState, EventKind
from sayso.store.tables import Call
from sayso.store.transaction import Transaction
from sayso.tools.own import RUN_SCRIPT


class Plan:
    """How far a batch has come through its steps. It is built from stored calls, so a replay agrees."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._digest: str | None = None
        self._unread: dict[str, Call] = {}
        self._numbers: dict[str, int] = {}
        """By key, each step's index."""
        self._results: dict[str, Any] = {}
        self._referencing: dict[str, list[Step]] = {}
        """By key, the steps that reference that step's result."""
        self._expected: dict[str, list[str]] = defaultdict(list)
        """Steps' keys, by the fingerprint that each call would have with the results known so far."""
        self._next = 0
        """The index of the step that is expected next."""
        self._confirmed = 0
        """The index of the last listed step that ran. Whatever went wrong before it has been dealt with."""
        self.steps: list[Step] = []
        self.made: dict[str, Call | None] = {}
        """By key, the calls that have ended. None where another call took that step's place."""
        self.unconfirmed: list[Call] = []
        """The writes and scripts that have ended since a listed call last ran."""
        self.has_written = False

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
        noted = sorted(self._unread.values(), key=lambda call: call.position)
        calls = [call if call.state == CallState.FINISHED else tx.get(Call, call.id) for call in noted]
        newest = next((call for call in reversed(calls) if call.plan), None)
        if calls and not newest and not self.steps:
            self._follow(tx, _listed_steps(tx, self._run_id, calls[0].batch))
        for call in calls:
            if call is newest and call.plan != self._digest:
                self._digest = call.plan
                self._follow(tx, steps.load(tx, self._run_id, call.plan))
            if call.state == CallState.FINISHED:
                del self._unread[call.id]
                self._take(tx, call)

    def key_of(self, fingerprint: str) -> str | None:
        """The key of the first step still to come that has this fingerprint."""
        keys = (key for key in self._expected.get(fingerprint, ()) if key not in self.made)
        return min(keys, key=self._numbers.__getitem__, default=None)

    def unfilled_arguments(self, key: str) -> dict[str, Any] | None:
        return self.steps[self._numbers[key]].unfilled if key in self._numbers else None

    def fill(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with each reference filled whose result the gate has on record."""
        filled: dict[str, Any] = references.substitute(arguments, self._value)
        return filled

    def skipped_before(self, key: str) -> list[Step]:
        before = self.steps[self._confirmed : self._numbers.get(key, 0)]
        return [step for step in before if step.write and step.key not in self.made]

    def orphans(self, skipped: Iterable[Step] = ()) -> set[str]:
        """The keys of the steps that reference one which did not succeed, directly or through others."""
        lost = {step.key for step in skipped}
        lost.update(key for key in self._referencing if key in self.made and key not in self._results)
        found: set[str] = set()
        while lost:
            more = {step.key for step in self._referencing.get(lost.pop(), ())} - found
            found |= more
            lost |= more
        return found.difference(self.made)

    def expects_later(self, call: Call) -> bool:
        """Whether the call is one that the plan said would be asked about when it came."""
        return bool((step := self._place_for(call)) and step.role == "later")

    def revised(self, asking: Call, rehearsed: list[Step]) -> list[Step]:
        """A new rehearsal's steps, with those of this plan that it did not find left in their places.

        People approved the rest trusting in these, so it must still be noticed if they are skipped.
        """
        found = {step.key for step in rehearsed}
        gone = self.orphans() | self._replaced(asking, rehearsed)
        before: dict[str, list[Step]] = {}
        missing: list[Step] = []
        for step in self.steps[self._confirmed :]:
            if step.key in found:
                before[step.key] = [
                    replace(each, dropped_by=each.dropped_by or asking.position) for each in missing
                ]
                missing = []
            elif step.key not in self.made and step.key not in gone and step.role != "later":
                missing.append(step)
        return [each for step in rehearsed for each in (*before.get(step.key, ()), step)] + missing

    def _replaced(self, asking: Call, rehearsed: list[Step]) -> set[str]:
        """The step whose place this call takes, and those that referenced it and are now listed anew."""
        if not (place := self._place_for(asking)):
            return set()
        keys, referencing = {place.key}, self.orphans([place])
        anew = Counter((step.tool, step.role) for step in rehearsed[1:] if step.key not in self._numbers)
        for step in self.steps:
            if step.key in referencing and anew[step.tool, step.role]:
                anew[step.tool, step.role] -= 1
                keys.add(step.key)
        return keys

    def _follow(self, tx: Transaction, planned: list[Step]) -> None:
        self.steps, self._next, self._confirmed = planned, 0, 0
        self._numbers = {step.key: number for number, step in enumerate(planned)}
        self._referencing, self._expected = {}, defaultdict(list)
        for step in planned:
            self.made.pop(step.key, None)  # A call that failed may be made again.
            for source in references.sources(step.unfilled):
                self._referencing.setdefault(source, []).append(step)
        for source in self._referencing.keys() & self.made.keys():
            self._keep_result(tx, source)
        for step in planned:
            self._expect(step)

    def _take(self, tx: Transaction, call: Call) -> None:
        key = call.listed_as or call.fingerprint
        if key not in self._numbers and (step := self._place_for(call)):
            self.made[step.key], self._next = None, self._next + 1
        # A later try replaces a call that failed, but a refused repeat does not replace one that ran.
        earlier = self.made.get(key, call) if key else None
        if key and earlier and (earlier is call or earlier.outcome not in RAN):
            self.made[key] = call
            self._next = max(self._next, self._numbers.get(key, -1) + 1)
            if key in self._referencing:
                self._keep_result(tx, key)
                for step in self._referencing[key]:
                    self._expect(step)
        if call.executed_at and was_listed(call):
            self.unconfirmed, self._confirmed = [], max(self._confirmed, self._numbers.get(key or "", 0))
        if call.tool == RUN_SCRIPT.name or (may_be_write(call) and call.outcome not in RAN):
            self.unconfirmed.append(call)
        self.has_written |= call.scope == "write" and call.executed_at is not None

    def _place_for(self, call: Call) -> Step | None:
        """The step that this call replaces, though its arguments do not match.

        That can only be the next step, of the same tool, if its arguments were waiting for an earlier result.
        """
        step = self.steps[self._next] if self._next < len(self.steps) else None
        if not step or step.tool != call.tool or (step.role == "asked" and not call.lineage):
            return None
        return step if step.templated or step.role == "later" else None

    def _keep_result(self, tx: Transaction, key: str) -> None:
        if (call := self.made[key]) and call.outcome == Code.OK and call.scope == "write":
            self._results[key] = json.loads(tx.payload_text(self._run_id, call.result) or "{}").get("result")

    def _expect(self, step: Step) -> None:
        fingerprint = step.key
        if step.unfilled:
            filled = self.fill(step.unfilled)
            fingerprint = call_fingerprint(step.tool, filled, templated=bool(references.unfilled(filled)))
        self._expected[fingerprint].append(step.key)

    def _value(self, reference: Reference) -> str | int | None:
        return reference.value_in(self._results.get(reference.source))


def may_be_write(call: Call) -> bool:
    """True too for a call of a tool that has gone, whose scope is not known."""
    return call.scope != "read"


def was_listed(call: Call) -> bool:
    """Whether people were asked about it before it was made."""
    return call.lineage not in (None, call.id)


def _listed_steps(tx: Transaction, run_id: str, batch: str) -> list[Step]:
    """Revision 0001 kept no plan, so the order of the cards stands in for it."""
    listed = sorted(proposals.listed(tx, run_id, batch), key=lambda each: (each.card_id, each.position))
    return [Step(each.asked_fingerprint, each.tool, True, "asked") for each in listed]


def lapse(ledger: Ledger, batch: str) -> None:
    """Close the proposals for calls that a batch listed and never made, now that it has ended."""
    listed = proposals.listed(ledger.tx, ledger.run.id, batch) if ledger.run.approvals else []
    lifecycle.move_all(ledger, listed, Move.LAPSE)
    if refused := [each for each in listed if each.templated and each.state in TURNED_DOWN]:
        plan = Plan.of(ledger.tx, ledger.run.id, batch)
        for each in refused:  # So that the same call, made later with the real values, is known for a repeat.
            with ledger.changing(each, EventKind.PROPOSAL_FILLED):
                each.fingerprint = call_fingerprint(each.tool, plan.fill(ledger.value(each.arguments)))
