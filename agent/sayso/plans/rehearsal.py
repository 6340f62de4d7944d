"""Putting calls that have not been made yet through the gate, to list the steps that a card will show."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Candidate
from sayso.base.canonical import call_fingerprint, digest, encode
from sayso.base.outcomes import Code, Outcome
from sayso.plans import holds, references
from sayso.plans.following import Plan, may_write
from sayso.plans.steps import Step
from sayso.policy.assess import Allow, Ask, Refuse
from sayso.policy.cases import Case
from sayso.policy.evidence import Evidence
from sayso.policy.history import is_repeat
from sayso.policy.rules import Requirement
from sayso.requests import Cleared, Request
from sayso.store.states import ProposalState, RunKind
from sayso.store.tables import Call, Proposal
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

T = TypeVar("T")

_AT_CAP = "the limit on calls was reached"


@dataclass(frozen=True)
class Supposed:
    """The call was not made. Carry on as if it had succeeded."""

    referable: bool = False
    """A later call may hold a reference to its result."""


class Ended:
    """The rehearsal can go no further."""


Answer = Outcome | Supposed | Ended
Reads = dict[tuple[str, str], Outcome]
"""By tool and the digest of its arguments."""


@dataclass(frozen=True)
class Screened:
    """What the gate found out about a call before assessing it."""

    case: Case | Refuse
    may_use_tool: bool
    sent: dict[str, Any] | None
    """The arguments as the caller sent them, with the schema's defaults."""
    lineage: str | None
    """Set if people have already been asked about it."""
    if_allowed: Evidence
    """What a card shows of it if a rule allows it."""


class Stages(Protocol):
    """What a rehearsal needs of the gate."""

    def tool(self, name: str) -> ToolSpec | None: ...

    def has_dry_run(self, name: str, requirements: Iterable[Requirement]) -> bool: ...

    def check(self, request: Request) -> Callable[[Assessor], Screened]:
        """Check the call outside the lock. Returns the part of the checks that needs the lock."""

    def assessing(self, judge: Callable[[Assessor], T]) -> T:
        """Run `judge` under the run's lock."""

    def past_run_cap(self, assessor: Assessor, request: Request, supposed: int) -> Refuse | None:
        """The limit on calls that it would meet, if the run had made `supposed` more calls than it has."""

    def past_script_cap(self, assessor: Assessor, request: Request) -> Refuse | None:
        """The limit that it meets unless it needs approval."""

    @property
    def has_facts(self) -> bool: ...

    def look_ahead(self, requests: Iterable[Request]) -> None:
        """Fetch their facts side by side, for `check` to find."""

    def record(
        self, assessor: Assessor, request: Request, case: Case | None, verdict: Allow | Refuse
    ) -> Outcome | Cleared:
        """Audit a refusal or an allowed read, marked as rehearsed."""

    def concurrency(self, name: str) -> int: ...

    def execute(self, reads: list[Cleared]) -> dict[str, Outcome]:
        """Make them side by side. The outcomes are by call id."""


class Rehearsal:
    """Collects the `steps` of one batch, and among them the `candidates` to ask people about."""

    def __init__(self, gate: Stages, plan: Plan, asking: Call, first: Candidate, reads: Reads) -> None:
        """It starts at `asking`, which needs approval. `reads` were made before, and are reused."""
        self._gate = gate
        self._plan = plan
        self._asking = asking
        self._earlier_reads = reads
        self._reads: Reads = {}
        self._approvals = 0
        self._for_origins = 0
        self._spent: Counter[str] = Counter()
        key, write = asking.step_key, may_write(asking.tool, asking.scope)
        self._keys = {key}
        self._fingerprints = {asking.fingerprint}
        self._last_write = asking.fingerprint if write else None
        self._turned_down: Proposal | None = None
        """The last step that needed approval, if people have turned it down."""
        shown = plan.step(key)
        carrying_on = (
            shown and shown.role == "allowed" and (plan.mishaps_before(asking, shown) or plan.edited)
        )
        self._why_ask = first.requirements[0].why if carrying_on else None
        """Why allowed steps are asked about for now: one before went wrong, was edited or is refused."""
        self._sources = {asking.position: key} if write else {}
        """By position, the keys of the writes that can be referenced."""
        self.position = asking.position
        self.steps = [Step(key, asking.tool, write, "asked")]
        self.candidates = [first]
        self.asked = {asking.position}
        """The positions of the calls that need approval, or may."""
        self.incomplete: str | None = None
        """Why calls may be missing from the list."""
        self.cap: Refuse | None = None
        """The limit that it met."""

    def afresh(self) -> Self:
        """Another rehearsal from the same place."""
        reads = self._earlier_reads | self._reads
        return type(self)(self._gate, self._plan, self._asking, self.candidates[0], reads)

    def fall_short(self, why: str) -> None:
        self.incomplete = self.incomplete or why

    def planned(self) -> list[Step]:
        """The steps, without the arguments that their proposals have."""
        return [
            replace(step, arguments=None) if step.role == "asked" and not step.templated else step
            for step in self.steps
        ]

    @property
    def wants_look_ahead(self) -> bool:
        return self._gate.has_facts

    def look_ahead(self, expected: Iterable[Request]) -> None:
        """Fetch side by side the facts of the calls that `consider` is likely to be given."""
        self._gate.look_ahead(
            request
            for request in expected
            if request.id != self._asking.id and not references.has_placeholder(request.arguments)
        )

    def consider(self, request: Request) -> Answer:
        """Answer a call that has not been made yet. Only a script's reads that need no approval are run."""
        return self.make_reads([self.begin(request)])[0]

    def concurrency(self, name: str) -> int:
        return self._gate.concurrency(name)

    def make_reads(self, begun: list[Answer | Cleared]) -> list[Answer]:
        """The second half of `consider`, for calls that do not depend on each other."""
        reads = [each for each in begun if isinstance(each, Cleared)]
        outcomes = self._gate.execute(reads)
        self._reads |= {(read.call.tool, read.call.arguments): outcomes[read.call.id] for read in reads}
        return [outcomes[each.call.id] if isinstance(each, Cleared) else each for each in begun]

    def begin(self, request: Request) -> Answer | Cleared:
        """The first half of `consider`, which clears a read and does not make it."""
        if request.id == self._asking.id:
            return Supposed(request.position in self._sources)
        # It gets an id that no real call will. It waits for nobody, so a full sidecar is no obstacle to it.
        request = replace(request, id=request.id.child(f"r{secrets.token_hex(4)}"), busy=False)
        screen = None
        if declared := self._with_references(request):
            screen = self._gate.check(request := replace(declared, earlier_steps=self._keys))
        position = self.position

        def judge(assessor: Assessor) -> Answer | Cleared:
            if cap := self._gate.past_run_cap(assessor, request, position - self._asking.position):
                return self._end(_AT_CAP, cap)
            self.position = position + 1
            if not screen:
                return self._later(assessor, request)
            return self._list(assessor, request, screen(assessor))

        return self._gate.assessing(judge)

    def _with_references(self, request: Request) -> Request | None:
        """The request with its placeholders as references. None if it uses a value computed from one."""
        if request.caller != "script" or not references.has_placeholder(request.name + request.arguments):
            return request
        if not isinstance(request.parsed, dict) or references.has_placeholder(request.name):
            return None
        arguments = references.declared_in(request.payload, self._sources)
        return replace(request, arguments=arguments, has_references=True) if arguments else None

    def _list(self, assessor: Assessor, request: Request, checked: Screened) -> Answer | Cleared:
        """Assess the call, and add it to the steps if it is a write or needs approval."""
        case = checked.case
        if request.has_references and checked.may_use_tool and not self._can_show(case):
            return self._later(assessor, request)
        if isinstance(case, Refuse):
            if ended := self._end_at_script_cap(assessor, request):
                return ended
            refusal = self._gate.record(assessor, request, None, case)
            return self._refused(request, digest(f"{request.tool} at {request.position}"), None, refusal)
        key, ledger = case.call.step_key, assessor.ledger
        fingerprint = call_fingerprint(case.tool.name, checked.sent, request.has_references)
        step = self._step(request, key, fingerprint, checked.sent)
        if self._is_repeat(ledger.run.kind, step, fingerprint):
            if ended := self._end_at_script_cap(assessor, request):
                return ended
            repeat = Outcome.error(Code.DUPLICATE_CALL, "The same call comes earlier in this job.")
            return self._refused(request, key, fingerprint, repeat)

        listed = proposals.latest(ledger.tx, checked.lineage)
        if listed and listed.state != ProposalState.WITHDRAWN:  # It is on a card already.
            self._count_as_asked(request, for_origins=proposals.is_for_origins(listed))
            turned_down = lifecycle.refusal_of(ledger, listed)
            self._turned_down, self._why_ask = listed if turned_down else None, None
            supposed = self._suppose(request, step)
            return turned_down or supposed

        verdict = assessor.assess(
            case,
            listed,
            rehearsed_spend=self._spent,
            rehearsed_approvals=self._approvals,
            rehearsed_for_origins=self._for_origins,
        )
        if isinstance(verdict, Refuse):
            if verdict.code == Code.APPROVAL_LIMIT:
                self.position -= 1
                return self._end("the limit on approvals was reached", verdict)
            if case.call.unfilled:
                return self._later(assessor, request)
        if not isinstance(verdict, Ask) and (ended := self._end_at_script_cap(assessor, request)):
            return ended
        if isinstance(verdict, Refuse):
            refusal = self._gate.record(assessor, request, case, verdict)
            return self._refused(request, key, fingerprint, refusal)
        if isinstance(verdict, Ask):
            self._turned_down, self._why_ask = None, None
        elif not step.write:
            return self._read(assessor, request, case, verdict)
        else:
            verdict = self._after_a_mishap(verdict)
        if isinstance(verdict, Ask):
            previewed = self._gate.has_dry_run(case.tool.name, verdict.requirements)
            if not verdict.rule.rehearse or (previewed and case.call.unfilled):
                return self._later(assessor, request)
            self._count_as_asked(request, for_origins=verdict.for_origins)
            self.candidates.append(Candidate(case, verdict, previewed, earlier=listed))
        else:
            step.role, step.undo_after = "allowed", case.undo_after(verdict.rule)
            if earlier := checked.if_allowed.earlier:
                step.found = {"earlier": asdict(earlier), "no_undo": checked.if_allowed.no_undo}
        if verdict.charge:
            self._spent.update({verdict.charge.account: verdict.charge.amount})
        return self._suppose(request, step)

    def _is_repeat(self, kind: RunKind, step: Step, fingerprint: str) -> bool:
        write_between = step.write and fingerprint != self._last_write
        return fingerprint in self._fingerprints and is_repeat(kind, Code.OK, write_between=write_between)

    def _count_as_asked(self, request: Request, *, for_origins: bool) -> None:
        self._approvals += 1
        self._for_origins += for_origins
        self.asked.add(request.position)

    def _step(
        self, request: Request, key: str, fingerprint: str | None, arguments: dict[str, Any] | None
    ) -> Step:
        tool = self._gate.tool(request.name)
        write = may_write(request.name, tool.scope if tool else None)
        step = Step(key, request.tool, write, "asked", arguments, request.has_references)
        step.fingerprint = fingerprint if fingerprint != key else None
        if (earlier := self._plan.step(key)) and earlier.unfilled != arguments:
            step.first_listed = earlier.unfilled
        if earlier and earlier.given is not None:
            step.given = earlier.given
        elif isinstance(request.parsed, dict) and request.parsed != arguments:
            step.given = request.parsed
        return step

    def _refused(
        self, request: Request, key: str, fingerprint: str | None, refusal: Outcome | Cleared
    ) -> Outcome:
        """List a write that will be refused, so that the card can say so."""
        assert isinstance(refusal, Outcome)
        arguments = request.parsed if isinstance(request.parsed, dict) else {}
        step = self._step(request, key, fingerprint, arguments)
        if step.write:
            self._keys.add(key)
            self.steps.append(replace(step, role="refused", refusal=refusal.message))
            if refusal.code != Code.DUPLICATE_CALL:
                self._why_ask = f"An earlier call, {step.tool}, will be refused."
        return refusal

    def _after_a_mishap(self, allowed: Allow) -> Allow | Ask:
        """Ask on this card about an allowed step that follows one which does not run as it was written."""
        if closed := self._turned_down:
            return holds.ask_after(
                proposals.requirements(closed), allowed, f"An earlier call, {closed.tool}, will not run."
            )
        first = self.candidates[0].requirements
        return holds.ask_after(first, allowed, self._why_ask) if self._why_ask else allowed

    def _can_show(self, case: Case | Refuse) -> bool:
        """Whether every reference names a known step. A handle or a default could bring in another."""
        return isinstance(case, Case) and references.sources(case.arguments) <= self._keys

    def _suppose(self, request: Request, step: Step) -> Supposed:
        self._keys.add(step.key)
        self._fingerprints.add(step.fingerprint or step.key)
        self.steps.append(step)
        if step.write:
            self._last_write = step.fingerprint or step.key
            self._sources[request.position] = step.key
        return Supposed(step.write)

    def _later(self, assessor: Assessor, request: Request) -> Answer:
        """Note a call that cannot be assessed until it is made. The card names it if it may need approval."""
        tool, run = self._gate.tool(request.name), assessor.ledger.run
        rules = assessor.policy.outlook(tool, assessor.people, run.requester) if tool else []
        if may_ask := any(rule.requirement for rule in rules):
            self.asked.add(request.position)
        elif ended := self._end_at_script_cap(assessor, request):
            return ended
        if not tool:
            self.fall_short("some calls use the result of an earlier one")
        elif may_ask or tool.scope == "write":
            write, known = tool.scope == "write", _known_arguments(request)
            self.steps.append(Step(digest(request.id), tool.name, write, "later", known, may_ask=may_ask))
        return Supposed()

    def _read(self, assessor: Assessor, request: Request, case: Case, allow: Allow) -> Answer | Cleared:
        # A reply's later calls cannot depend on a read, and one that holds a reference cannot be made yet.
        if request.caller != "script" or case.call.unfilled:
            return Supposed()
        # A budgeted read would be paid for twice.
        if not allow.rule.settings.repeatable or not allow.rule.rehearse or allow.charge:
            return self._end(f"{case.tool.name} may not be rehearsed")
        earlier = self._earlier_reads.get((request.tool, digest(request.payload)))
        return earlier or self._gate.record(assessor, request, case, allow)

    def _end_at_script_cap(self, assessor: Assessor, request: Request) -> Ended | None:
        """For a call that needs no approval."""
        if not (cap := self._gate.past_script_cap(assessor, request)):
            return None
        self.position -= 1
        return self._end(_AT_CAP, cap)

    def _end(self, why: str, cap: Refuse | None = None) -> Ended:
        self.fall_short(why)
        self.cap = cap
        return Ended()


def rehearse_list(later: list[Request], rehearsal: Rehearsal) -> None:
    """For calls that are all known beforehand, as a reply's and an undo's are."""
    rehearsal.look_ahead(later)
    for request in later:
        if isinstance(rehearsal.consider(request), Ended):
            return


def _known_arguments(request: Request) -> dict[str, Any]:
    """The arguments that use no earlier result."""
    arguments = request.parsed if isinstance(request.parsed, dict) else {}
    unfilled = references.unfilled(arguments) if request.has_references else ()
    return {
        name: value
        for name, value in arguments.items()
        if name not in unfilled and not references.has_placeholder(encode([name, value]))
    }


_DO_A_PART = (
    "That limit is for the whole run, so a second script would not help. Do as many whole items as fit, with "
    "room to spare, and say in your answer what is left for a new task."
)
_USE_CALL_EACH = (
    "Make those calls with call_each, which counts as one. If they depend on each other, split the work "
    "between scripts by whole items."
)


class TooBig(Exception):
    """Tells the model which limit its script would meet, and how far it would get."""

    def __init__(self, rehearsal: Rehearsal) -> None:
        assert rehearsal.cap
        self.code = rehearsal.cap.code
        if self.code == Code.SCRIPT_TIMEOUT:  # It would sleep for too long, which no splitting mends.
            super().__init__(f"This script was stopped before its first write. {rehearsal.cap.reason}")
            return
        writes = Counter(step.tool for step in rehearsal.steps if step.write and not step.will_not_run)
        counted = ", ".join(f"{number} of {tool}" for tool, number in writes.items()) or "no write"
        advice = _USE_CALL_EACH if self.code == Code.SCRIPT_CALL_LIMIT else _DO_A_PART
        super().__init__(
            f"This script is too big to finish, so it was stopped before its first write. "
            f"{rehearsal.cap.limit}, and it would meet that limit after call {rehearsal.position}, "
            f"having made {counted}. {advice} "
            "If it loops until a write's result says to stop, bound the loop: that result cannot be foreseen."
        )


def earlier_reads(tx: Transaction, plan: Plan, asking: Call) -> Reads:
    """What the batch's rehearsals have read so far.

    Nothing is reused if a real read has since differed, since that may be why the script has left its plan.
    """
    if not plan.steps:
        return {}
    found = tx.where(Call, run_id=asking.run_id, batch=asking.batch, scope="read", outcome=Code.OK)
    found.sort(key=lambda call: call.requested_at)
    rehearsed = {(call.tool, call.arguments): call for call in found if call.rehearsal}
    changed = any(
        (old := rehearsed.get((call.tool, call.arguments)))
        and old.requested_at < call.requested_at
        and old.result != call.result
        for call in found
    )
    step = plan.step_of(asking, partial(tx.payload, asking.run_id))
    if changed and not (step and step.role == "later"):
        return {}
    texts = tx.payload_texts(asking.run_id, (call.result for call in rehearsed.values()))
    return {read: Outcome(Code.OK, texts[call.result or ""]) for read, call in rehearsed.items()}
