"""Looking up a call's facts, outside the lock. Each read is audited, and its caller sees none of them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sayso.base.earlier import NEEDS, TOUCHES, Earlier
from sayso.base.outcomes import Code, Outcome
from sayso.gate import lanes
from sayso.gate.attempts import context_of
from sayso.gate.evidence import previews
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.plans import references
from sayso.policy.accounts import Account, NoAccount
from sayso.policy.assess import Allow, Refuse, Verdict
from sayso.policy.cases import Case, Identity
from sayso.policy.evidence import CompiledFact, Evidence
from sayso.policy.expressions import Unevaluable
from sayso.policy.history import judge_alone
from sayso.requests import Postponed, Wait
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.store.ids import new_id
from sayso.store.states import EventKind
from sayso.tools.definition import Context, Invoke, ToolSpec, could_name_a_tool_of
from sayso.tools.inverses import NO_UNDO

NOT_AVAILABLE = "(not available)"
_EARLIER = "earlier state"
_LONGEST_CAUSE = 200


@dataclass(frozen=True)
class _Answer:
    outcome: Outcome
    at: float
    not_found: bool = False

    def or_null(self, optional: bool) -> "_Answer":
        """Only "there is none" makes an optional fact null. Any other failure says nothing of the thing."""
        return _Answer(Outcome.success(None), self.at) if optional and self.not_found else self


class _Missing(Exception):
    """A fact cannot be had, which refuses the call."""

    def __init__(self, reason: str, code: Code = Code.NOT_PERMITTED) -> None:
        self.evidence = Evidence(failure=(code, reason))


class Lookups:
    """Makes each distinct read once. It lasts for one check of a call, or for the listing of one plan."""

    def __init__(self, lease: Lease | None, toolbox: Toolbox) -> None:
        """With no lease there is no run, and nothing is audited."""
        self._lease = lease
        self._toolbox = toolbox
        self._answers: dict[str, _Answer] = {}
        self._busy: dict[str, Wait] = {}
        """By tool, the wait that stopped `fetch_ahead`. It holds for the reads that are left."""
        self._touched_by: dict[str, str] = {}
        """By the name of each thing that a trial changed, the fingerprint of the first call to do so."""

    def complete(self, case: Case) -> Case:
        """The case with all that its rules and its card need, or with why that cannot be had."""
        try:
            answers = {fact.name: self._answer(case, fact) for fact in case.policy.facts_for(case.tool)}
            facts = {name: each.outcome.result for name, each in answers.items()}
            oldest = min((each.at for each in answers.values()), default=time.time())
            case = self._with_earlier_state(replace(case, evidence=Evidence(facts, fetched_at=oldest)))
            # Only now is it known whether a rule that reads the dry run is reached.
            if case.lacks_evidence:
                case = replace(case, evidence=replace(case.evidence, preview=self._preview(case)))
        except _Missing as missing:
            return replace(case, evidence=missing.evidence)
        return replace(case, evidence=replace(case.evidence, shown=_shown(case), read_as=self._read_as(case)))

    def _read_as(self, case: Case) -> str:
        names = set()
        for tool in self._toolbox.reads_for(case):
            with suppress(NoAccount):
                names.add(case.asker.account(case.policy.config, tool).name)
        return "; ".join(sorted(names - {"", case.account.name}))

    def fetch_ahead(self, cases: Iterable[Case]) -> None:
        """Fetch these cases' facts side by side. `complete` fetches any that this leaves out."""
        by_tool: dict[str, dict[str, tuple[Case, str, Identity]]] = defaultdict(dict)
        for case in cases:
            thing = self._toolbox.update(case.tool.name) and self._earlier_read(case)
            if isinstance(thing, Identity) and thing.fingerprint not in self._answers:
                by_tool[thing.tool.name].setdefault(thing.fingerprint, (case, _EARLIER, thing))
            with suppress(_Missing):
                for fact in case.policy.facts_for(case.tool):
                    if (read := _read_for(case, fact, self._spec)).fingerprint not in self._answers:
                        by_tool[read.tool.name].setdefault(read.fingerprint, (case, fact.name, read))

        def fetch(wanted: tuple[Case, str, Identity]) -> None:
            case, label, read = wanted
            if not (pacer := self._toolbox.pacer) or not pacer.place.stopping.is_set():
                self._answers[read.fingerprint] = self._fetch(case, label, read)

        for tool, reads in by_tool.items():
            try:
                lanes.for_each(reads.values(), fetch, self._toolbox.concurrency(tool))
            except Postponed as postponed:
                self._busy[tool] = postponed.wait

    def remember(self, case: Case) -> None:
        """Reuse this case's facts for later calls that need the same reads."""
        if case.evidence.earlier:
            self._note_touched(case, case.evidence.earlier.facts)
        facts, at = case.evidence.facts, case.evidence.fetched_at or 0
        for fact in case.policy.facts_for(case.tool):
            # Another fact may share the read of one that was not found, and not be optional.
            if fact.name in facts and not (fact.settings.optional and facts[fact.name] is None):
                with suppress(_Missing):
                    read = _read_for(case, fact, self._spec)
                    self._answers[read.fingerprint] = _Answer(Outcome.success(facts[fact.name]), at)

    def read(self, case: Case, label: str, read: Identity, *, optional: bool = False) -> Outcome:
        """A read that no rule asks for. It is on record as a fact with this label."""
        return self._fetch_once(case, label, read).or_null(optional).outcome

    def of_allowed_step(self, case: Case) -> Evidence:
        """What a card shows of the call if a rule allows it. Such a call has no dry run to show its rows."""
        trial = self._toolbox.trial(case.tool.name)
        is_wanted = not case.evidence.earlier and case.policy.config.tool_settings(case.tool.name).before
        if trial and is_wanted and isinstance(self._verdict(case), Allow):
            return self._with_trial(case, *trial)
        return case.evidence

    def _with_earlier_state(self, case: Case) -> Case:
        """Unlike a fact, a state that cannot be read refuses nothing. The card says so."""
        if not case.policy.reads_before(case.tool):
            return case
        if trial := self._toolbox.trial(case.tool.name):
            return replace(case, evidence=self._with_trial(case, *trial))
        if not (update := self._toolbox.update(case.tool.name)):
            return case
        if isinstance(read := self._earlier_read(case), str):
            earlier = Earlier(unread=read)
        elif (outcome := self.read(case, _EARLIER, read)).code != Code.OK:
            earlier = Earlier(unread=outcome.message[:_LONGEST_CAUSE].strip())
        else:
            is_secret = partial(self._toolbox.secrets_in, case.tool)
            earlier = update.earlier(case.arguments, outcome.result, is_secret)
        # Until its references are filled, nobody can tell whether it could be undone.
        no_undo = "" if case.call.unfilled else update.why_no_undo(case.arguments, earlier)
        return replace(case, evidence=replace(case.evidence, earlier=earlier, no_undo=no_undo))

    def _with_trial(self, case: Case, trial: Invoke, read: str) -> Evidence:
        earlier = self._tried(case, trial, read)
        return replace(case.evidence, earlier=earlier, no_undo=earlier.facts.get(NO_UNDO, ""))

    def _tried(self, case: Case, trial: Invoke, read: str) -> Earlier:
        if isinstance(why_not := self._allowed_read(case, read, case.arguments), str):
            return Earlier(unread=why_not)
        # A trial takes locks, which nobody gets to do with a call that is denied to them.
        if isinstance(verdict := self._verdict(case), Refuse) and verdict.denied:
            return Earlier(unread="the rules deny the call")
        tried = previews.run(self._toolbox, case.tool, trial, case.arguments, _context(case, case.account))
        self._audit(tried.audit, case.account)
        if tried.outcome.code != Code.OK:
            return Earlier(unread=tried.outcome.message[:_LONGEST_CAUSE].strip())
        self._note_touched(case, facts := tried.facts or {})
        if any(self._touched_by[thing] != case.call.fingerprint for thing in facts.get(NEEDS, ())):
            return Earlier(unread="an earlier call may change the same rows")
        return Earlier(rows=tried.outcome.result, facts=facts)

    def _note_touched(self, case: Case, facts: Mapping[str, Any]) -> None:
        for thing in facts.get(TOUCHES, ()):
            self._touched_by.setdefault(thing, case.call.fingerprint)

    def _earlier_read(self, case: Case) -> Identity | str:
        """The read of the thing that the call updates, or why there is none."""
        update = self._toolbox.update(case.tool.name)
        arguments = update.read_arguments(case.arguments) if update else {}
        return self._allowed_read(case, case.policy.reads_before(case.tool), arguments)

    def _allowed_read(self, case: Case, name: str | None, arguments: dict[str, Any]) -> Identity | str:
        """No admin chose what a card shows of this read, so the requester must be free to make it too."""
        if not name or not (tool := self._spec(name)):
            return "its read is not available"
        if case.call.unfilled and references.unfilled(arguments):
            return "an earlier call has yet to say which it is"
        try:
            pins = case.asker.account(case.policy.config, tool).pins
            read = Identity(tool, validate(tool.schema, pins | arguments))
        except (InvalidArguments, NoAccount) as error:
            return str(error)[:_LONGEST_CAUSE]
        if self._lease and not isinstance(self._verdict(Case(case.policy, read, case.asker)), Allow):
            return f"the rules do not simply allow the requester to call {name}"
        return read

    def _verdict(self, case: Case) -> Verdict | None:
        """None if there is no run."""
        if not self._lease:
            return None
        with self._lease.db.read() as tx:
            return judge_alone(tx, case)

    def _spec(self, name: str) -> ToolSpec | None:
        spec = self._toolbox.spec(name)
        return None if spec and spec.is_own else spec

    def _answer(self, case: Case, fact: CompiledFact) -> _Answer:
        read = _read_for(case, fact, self._spec)
        answer = self._fetch_once(case, fact.name, read).or_null(fact.settings.optional)
        if answer.outcome.code != Code.OK:
            raise _not_looked_up(fact, answer.outcome.message)
        return answer

    def _fetch_once(self, case: Case, label: str, read: Identity) -> _Answer:
        if read.fingerprint not in self._answers:
            if wait := self._busy.get(read.tool.name):
                raise Postponed(wait)
            self._answers[read.fingerprint] = self._fetch(case, label, read)
        return self._answers[read.fingerprint]

    def _fetch(self, case: Case, label: str, read: Identity) -> _Answer:
        toolbox, at = self._toolbox, time.time()
        account = case.asker.account(case.policy.config, read.tool)

        def invoke(arguments: dict[str, Any], context: Context) -> Any:
            return toolbox.registry.tools()[read.tool.name].invoke(arguments, context)

        outcome, attempt = previews.bounded_read(
            toolbox, read.tool, invoke, read.arguments, _context(case, account)
        )

        duration_ms = attempt.milliseconds

        def record(ledger: Ledger) -> None:
            asked = {"fact": label, "tool": read.tool.name, "arguments": ledger.put(read.arguments)}
            said = {"outcome": outcome.code, "result": ledger.put_text(outcome.envelope)}
            ledger.append(EventKind.FACT_FETCHED, asked | said | {"duration_ms": duration_ms})

        self._audit(record, account)
        return _Answer(outcome, at, attempt.not_found)

    def _preview(self, case: Case) -> dict[str, Any]:
        previewer = _previewer_for(case, self._toolbox)
        dry_run = previews.run(
            self._toolbox, case.tool, previewer, case.arguments, _context(case, case.account)
        )
        self._audit(dry_run.audit, case.account)
        if dry_run.outcome.code != Code.OK:
            raise _Missing(dry_run.refusal.message, dry_run.refusal.code)
        return dry_run.facts or {}

    def _audit(self, record: Callable[[Ledger], object], account: Account) -> None:
        def audit(ledger: Ledger) -> None:
            record(ledger)
            if account.name:
                ledger.run.personal = True

        if self._lease:
            self._lease.record(audit)


def as_if_looked_up(case: Case, tools: Mapping[str, ToolSpec], toolbox: Toolbox | None = None) -> Case:
    """For evidence from a test or a record: the case is refused if the gate could not have looked that up.

    No tool is called. Without a toolbox, every tool is taken to have a dry run.
    """

    def spec_of(name: str) -> ToolSpec | None:
        # No MCP server is asked for its tools, so a name that could be one of them is taken for a read.
        from_mcp = any(could_name_a_tool_of(server, name) for server in case.policy.config.mcp)
        return tools.get(name) or (ToolSpec.stand_in(name, "read") if from_mcp else None)

    if case.policy.reads_before(case.tool) and not case.evidence.earlier:  # No rule reads it.
        case = replace(case, evidence=replace(case.evidence, earlier=Earlier(unread="it was not given")))
    try:
        # The gate would have looked up nothing for a call that the rules plainly deny.
        if (facts := case.policy.facts_for(case.tool)) and replace(case, evidence=Evidence()).lacks_evidence:
            for fact in facts:
                _read_for(case, fact, spec_of)
        without_preview = replace(case.evidence, preview=None)
        if toolbox and not case.lacks_evidence and replace(case, evidence=without_preview).lacks_evidence:
            _previewer_for(case, toolbox)
    except _Missing as missing:
        return replace(case, evidence=missing.evidence)
    return case


def _context(case: Case, account: Account) -> Context:
    """Each lookup has its own idempotency key, so that no API repeats an earlier answer."""
    return account.added_to(context_of(case.asker.run_id, case.asker.requester, new_id("lookup")))


def _read_for(case: Case, fact: CompiledFact, spec_of: Callable[[str], ToolSpec | None]) -> Identity:
    """The call that would fetch the fact. Raises _Missing."""
    variables = {name: value for name, value in case.variables.items() if name not in ("facts", "preview")}
    try:
        arguments = {name: case.known(each).data(variables) for name, each in fact.arguments.items()}
        if not (tool := spec_of(fact.settings.read)) or tool.scope != "read":
            raise _not_looked_up(fact, f"no read tool named {fact.settings.read} is available")
        pins = case.asker.account(case.policy.config, tool).pins
        return Identity(tool, validate(tool.schema, arguments | pins))
    except (Unevaluable, InvalidArguments, NoAccount) as error:
        raise _not_looked_up(fact, str(error)) from None


def _previewer_for(case: Case, toolbox: Toolbox) -> Invoke:
    """Raises _Missing."""
    needs = filter(None, (rule.requirement for rule in case.policy.covering(case.tool)))
    if not (previewer := toolbox.previewer(case.tool.name, needs)):
        raise _Missing(f"A rule reads the dry run of {case.tool.name}, and it has none.")
    if case.call.unfilled:
        raise _Missing(previews.TAKES_NO_REFERENCE)
    return previewer


def _not_looked_up(fact: CompiledFact, cause: str) -> _Missing:
    return _Missing(f"Sayso could not look up “{fact.name}”, which its rules need: {cause.rstrip('.')}.")


def _shown(case: Case) -> dict[str, Any]:
    """The facts' `show` values. One that cannot be computed is marked so, and refuses nothing."""
    shown = {}
    for fact in case.policy.facts_for(case.tool):
        for label, expression in fact.show.items():
            try:
                shown[label] = case.known(expression).data(case.variables)
            except Unevaluable:
                shown[label] = NOT_AVAILABLE
    return shown
