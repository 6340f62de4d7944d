"""The steps that a card shows around its own calls: past, allowed, refused or asked about elsewhere."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from sayso.audit.jobs import setbacks_before
from sayso.plans.following import Plan
from sayso.plans.steps import Step
from sayso.policy.evidence import Evidence
from sayso.service.card_reading.statuses import Sees, sees_sources, shown_arguments, status_of, status_of_call
from sayso.service.card_views import Item, OtherStep, Status
from sayso.store.states import ProposalState
from sayso.store.tables import Call, Card, Proposal, Run
from sayso.store.transaction import Transaction

_RECENT_STEPS = 5
"""Of the steps that ran before a card was made, only the last few are shown with their arguments."""


def other_steps(
    tx: Transaction, run: Run, card: Card, items: list[Item], planned: list[Step], sees: Sees
) -> list[OtherStep]:
    here = {
        item.proposal.asked_fingerprint: item.proposal.position
        for item in items
        if item.status != Status.MOVED
    }
    setbacks = setbacks_before(tx, run.id, items[0].proposal.batch) if planned else []
    if not planned or (
        not setbacks and (card.asked_by or 0) <= 1 and all(step.key in here for step in planned)
    ):
        return []
    reader = _StepReader(tx, run, card, items[0].proposal, sees)
    others, after = [*reader.earlier(setbacks), *reader.past({step.key for step in planned})], 0
    for step in planned:
        if step.key in here:
            after = here[step.key]
        else:
            others.append(reader.planned(step, after))
    return others


class _StepReader:
    """Of a step whose text belongs elsewhere, it tells only the tool and the status."""

    def __init__(self, tx: Transaction, run: Run, card: Card, own: Proposal, sees: Sees) -> None:
        self._tx, self._run, self._card = tx, run, card
        self._plan = Plan.of(tx, run.id, own.batch)
        asked = sorted(tx.where(Proposal, run_id=run.id), key=lambda each: (each.created_at, each.version))
        asked = [each for each in asked if each.state != ProposalState.DISCARDED]
        self._asked = {each.asked_fingerprint: each for each in asked if each.batch == own.batch}
        self._sees = sees

    def earlier(self, setbacks: list[Call]) -> Iterator[OtherStep]:
        for number, call in enumerate(setbacks, 1):
            step = self._as_made(OtherStep(f"earlier {number}", call.tool, "past", 0), call)
            if number <= len(setbacks) - _RECENT_STEPS:
                step = replace(step, arguments=None)
            yield self._told(step, call.lineage or call.fingerprint)

    def past(self, planned: Collection[str]) -> Iterator[OtherStep]:
        asked_by = self._card.asked_by or 0
        before = [each for each in self._plan.past if each.known_from <= asked_by and each.key not in planned]
        for number, each in enumerate(before, 1):
            step = OtherStep(f"past {number}", each.tool, "past", 0, status=Status.SKIPPED)
            if not (call := each.call):
                yield step
            elif each.ran and number <= len(before) - _RECENT_STEPS:
                yield replace(step, status=Status.DONE)
            else:
                yield self._told(self._as_made(step, call), call.lineage or call.fingerprint)

    def planned(self, step: Step, after: int) -> OtherStep:
        kind = "dropped" if step.dropped_by else "elsewhere" if step.role == "asked" else step.role
        shown = OtherStep(step.key, step.tool, kind, after, undo_after=step.undo_after)
        if kind in ("allowed", "refused"):
            shown = replace(
                shown, arguments=step.arguments, templated=step.templated, detail=step.refusal or ""
            )
            found = Evidence.of(step.found)
            shown = replace(shown, earlier=found.earlier, no_undo=found.no_undo)
        # A call that a rule was to allow may have been asked about since, and edited.
        if proposal := self._asked.get(step.key):
            arguments, templated = shown_arguments(self._tx, proposal, self._sees)
            status, _ = status_of(self._tx, self._run, proposal)
            kind = "dropped" if step.dropped_by else "elsewhere"
            shown = OtherStep(step.key, step.tool, kind, after, arguments, templated, status)
        elif kind != "later" and (call := self._plan.made.get(step.key)):
            shown = self._as_made(shown, call)
        elif kind == "allowed" and (step.key in self._plan.made or self._run.ended_at):
            shown = replace(shown, status=Status.NOT_NEEDED)
        if shown.arguments is not None and not sees_sources(step.unfilled, self._sees):
            shown = replace(shown, arguments=step.unfilled, templated=True, detail="", earlier=None)
        asked = self._asked.get(step.key) or self._asked.get(step.fingerprint or "")
        return self._told(shown, asked.lineage if asked else None)

    def _as_made(self, step: OtherStep, call: Call) -> OtherStep:
        sent = self._tx.payload(call.run_id, call.executed_arguments or call.arguments)
        status, detail = status_of_call(self._tx, call)
        arguments = sent if isinstance(sent, dict) else {}
        return replace(step, arguments=arguments, templated=False, status=status, detail=detail)

    def _told(self, step: OtherStep, call: str | None) -> OtherStep:
        return step if self._sees(call) else replace(step, arguments=None, detail="", earlier=None)
