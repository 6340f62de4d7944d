"""Looking up a call's facts, outside the lock. Each read is audited, and its caller sees none of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sayso.base.canonical import call_fingerprint
from sayso.base.outcomes import Code, Outcome
from sayso.gate.attempts import context_of
from sayso.gate.evidence import previews
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.policy.cases import Case
from sayso.policy.evidence import CompiledFact, Evidence
from sayso.policy.expressions import Unevaluable
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.ids import new_id
from sayso.store.states import EventKind
from sayso.tools.definition import Context

NOT_AVAILABLE = "(not available)"


@dataclass(frozen=True)
class _Answer:
    outcome: Outcome
    at: float


class _Missing(Exception):
    """A fact cannot be had, which refuses the call."""

    def __init__(self, reason: str, code: Code = Code.NOT_PERMITTED) -> None:
        self.failure = code, reason


class Lookups:
    """Makes each distinct read once. One serves a single look at a call, or the listing of one plan."""

    def __init__(self, lease: Lease | None, toolbox: Toolbox) -> None:
        """With no lease there is no run, and nothing is audited."""
        self._lease = lease
        self._toolbox = toolbox
        self._answers: dict[str, _Answer] = {}

    def complete(self, case: Case) -> Case:
        """The case with all that its rules and its card need, or with why that cannot be had."""
        try:
            answers = {fact.name: self._answer(case, fact) for fact in case.policy.facts_for(case.tool)}
            values = {name: each.outcome.result for name, each in answers.items()}
            oldest = min((each.at for each in answers.values()), default=time.time())
            case = replace(case, evidence=Evidence(values, fetched_at=oldest))
            # Only now is it known whether a rule that reads the dry run is reached.
            if case.lacks_evidence:
                case = replace(case, evidence=replace(case.evidence, preview=self._preview(case)))
        except _Missing as missing:
            return replace(case, evidence=Evidence(failure=missing.failure))
        return replace(case, evidence=replace(case.evidence, shown=_shown(case)))

    def remember(self, case: Case) -> None:
        """Make none of this case's reads again."""
        for fact in case.policy.facts_for(case.tool):
            if fact.name in case.evidence.facts:
                answer = _Answer(
                    Outcome.success(case.evidence.facts[fact.name]), case.evidence.fetched_at or 0
                )
                self._answers[call_fingerprint(fact.settings.read, read_arguments(case, fact))] = answer

    def _answer(self, case: Case, fact: CompiledFact) -> _Answer:
        try:
            arguments = read_arguments(case, fact)
            if (key := call_fingerprint(fact.settings.read, arguments)) not in self._answers:
                self._answers[key] = self._read(case, fact, arguments)
        except (Unevaluable, InvalidArguments) as error:
            cause = str(error)
        else:
            if self._answers[key].outcome.code == Code.OK:
                return self._answers[key]
            cause = self._answers[key].outcome.message
        raise _Missing(not_looked_up(fact, cause))

    def _read(self, case: Case, fact: CompiledFact, arguments: dict[str, Any]) -> _Answer:
        toolbox, name = self._toolbox, fact.settings.read
        if not (tool := toolbox.registry.tools().get(name)) or tool.spec.scope != "read":
            raise Unevaluable(f"no read tool named {name} is available")
        arguments, at = validate(tool.spec, arguments), time.time()
        outcome, duration_ms = previews.bounded_read(
            toolbox, tool.spec, tool.invoke, arguments, _context(case)
        )

        def record(ledger: Ledger) -> None:
            asked = {"fact": fact.name, "tool": name, "arguments": ledger.put(arguments)}
            said = {"outcome": outcome.code, "result": ledger.put_text(outcome.envelope)}
            ledger.append(EventKind.FACT_FETCHED, asked | said | {"duration_ms": duration_ms})

        self._audit(record)
        return _Answer(outcome, at)

    def _preview(self, case: Case) -> dict[str, Any]:
        needs = filter(None, (rule.requirement for rule in case.policy.covering(case.tool)))
        if not (previewer := self._toolbox.previewer(case.tool.name, needs)):
            raise _Missing(no_dry_run(case.tool.name))
        if case.call.unfilled:
            raise _Missing(previews.TAKES_NO_REFERENCE)
        dry_run = previews.run(self._toolbox, case.tool, previewer, case.arguments, _context(case))
        self._audit(dry_run.record)
        if dry_run.outcome.code != Code.OK:
            raise _Missing(dry_run.refusal.message, dry_run.refusal.code)
        return dry_run.facts or {}

    def _audit(self, record: Callable[[Ledger], object]) -> None:
        if self._lease:
            with self._lease.ledger() as ledger:
                record(ledger)


def _context(case: Case) -> Context:
    """With a key of its own, so that no API answers from what it remembers of an earlier look."""
    return context_of(case.asker.run_id, case.asker.requester, new_id("lookup"))


def not_looked_up(fact: CompiledFact, cause: str) -> str:
    return f"Sayso could not look up “{fact.name}”, which its rules need: {cause.rstrip('.')}."


def no_dry_run(tool: str) -> str:
    return f"A rule reads the dry run of {tool}, and it has none."


def read_arguments(case: Case, fact: CompiledFact) -> dict[str, Any]:
    """Raises Unevaluable."""
    variables = {name: value for name, value in case.variables.items() if name not in ("facts", "preview")}
    return {name: case.known(each).data(variables) for name, each in fact.arguments.items()}


def _shown(case: Case) -> dict[str, Any]:
    """What a card cannot show refuses nothing: it is the rules that decide."""
    shown = {}
    for fact in case.policy.facts_for(case.tool):
        for label, expression in fact.show.items():
            try:
                shown[label] = case.known(expression).data(case.variables)
            except Unevaluable:
                shown[label] = NOT_AVAILABLE
    return shown
