"""All that the rules know of one call. Making a case evaluates their conditions, and needs no lock."""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sayso.base.canonical import call_fingerprint, digest, leaves
from sayso.base.outcomes import Code
from sayso.config import Config
from sayso.plans import filling, references
from sayso.policy.accounts import Account, NoAccount, as_variable
from sayso.policy.budgets import Charge
from sayso.policy.evidence import Evidence, Origin, Source
from sayso.policy.expressions import Expression, Unevaluable
from sayso.policy.inspection import arguments_of
from sayso.policy.origins.targets import Target
from sayso.policy.rules import CompiledRule, Policy
from sayso.schemas.arguments import InvalidArguments
from sayso.schemas.incomplete import validate_incomplete
from sayso.store.states import RunKind
from sayso.store.tables import Person, Proposal, Run
from sayso.tools.definition import Requester, ToolSpec

_ALL_ARGUMENTS = re.compile(r"""\bargs\b(?!\s*\.\s*\w+\b(?!\s*\()|\s*\[\s*["'][^"'\\]+["']\s*\])""")
"""A use of `args` that names no one argument."""

NO_END = 0.0
"""The `undo_after` of a call that undoes a timed write. Undoing it in turn would make that write last."""


@dataclass(frozen=True)
class Identity:
    """Which call this is: its tool, its arguments, and the fingerprints by which it is recognised.

    The arguments gain defaults in two steps, and each form recognises the call despite a later change:

        given       as the caller wrote them     is the same after a deploy has changed a default
        sent        plus the schema's defaults   is the same each time the call is sent
        arguments   plus those the tool makes    is what runs, such as with a new id or today's date
    """

    tool: ToolSpec
    arguments: dict[str, Any]
    templated: bool = False
    """The arguments may contain references to earlier calls' results."""
    sent: dict[str, Any] | None = None
    given: dict[str, Any] | None = None
    """`sent` and `given` are None for a call that is read back from the record."""
    filled_from: str | None = None
    """The fingerprint of the proposal whose references were filled to give these arguments."""
    listed_as: str | None = None
    """The key of the step that this call is, if its batch has a plan that lists it."""
    edited: bool = False
    """A person has changed the arguments on a card."""
    undo_after: float | None = None
    """After how many seconds its caller wants it undone, or NO_END."""

    @classmethod
    def of(cls, proposal: Proposal, tool: ToolSpec, arguments: dict[str, Any]) -> "Identity":
        """The call that a proposal asks about."""
        templated, edited = bool(proposal.templated), bool(proposal.edited_by)
        return cls(tool, arguments, templated, edited=edited, undo_after=proposal.undo_after_asked)

    @cached_property
    def unfilled(self) -> frozenset[str]:
        """The arguments that still contain a reference. No condition, budget or lookup may read one."""
        return references.unfilled(self.arguments) if self.templated else frozenset()

    @property
    def for_rules(self) -> dict[str, Any]:
        """The arguments, with the defaults that the tool's server is said to apply."""
        if self.tool.assumed:
            stand_ins = references.stand_ins(self.arguments) if self.unfilled else {}
            with suppress(InvalidArguments):  # The gate refuses such a call before it runs.
                return validate_incomplete(self.tool.assumed, self.arguments, stand_ins)
        return self.arguments

    @cached_property
    def does_several(self) -> bool:
        return self.tool.does_several(self.arguments)

    @cached_property
    def has_misplaced_reference(self) -> bool:
        return bool(self.unfilled) and filling.has_misplaced_reference(self.tool, self.arguments)

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint of the call as it would run."""
        return call_fingerprint(self.tool.name, self.arguments, bool(self.unfilled))

    @property
    def sent_fingerprint(self) -> str:
        if self.sent is None or self.sent is self.arguments:
            return self.fingerprint
        return call_fingerprint(self.tool.name, self.sent, bool(self.unfilled))

    @property
    def shown_fingerprint(self) -> str:
        """The fingerprint that a proposal must have for its votes to count for this call."""
        return self.filled_from or self.fingerprint

    @property
    def step_key(self) -> str:
        """What a plan knows the call by. A step keeps its key when its references are filled."""
        return self.listed_as or self.sent_fingerprint

    @property
    def fingerprints(self) -> set[str]:
        """An earlier call with either of these is the same call."""
        return {self.fingerprint, self.sent_fingerprint}


@dataclass(frozen=True)
class Asker:
    """Who asks for a call, and where."""

    requester: str
    channel: str = ""
    caller: str = ""
    """The name of the token or the playbook."""
    name: str = ""
    email: str | None = None
    run: Run | None = None
    """None for a call that is only tried out, as by `sayso explain`."""

    @classmethod
    def of(cls, run: Run, stored: Person | None) -> "Asker":
        return cls(run.requester, run.origin_channel, run.caller or "", run=run).known_as(stored)

    @property
    def run_id(self) -> str:
        return self.run.id if self.run else ""

    @property
    def is_token(self) -> bool:
        return bool(self.run and self.run.token)

    @property
    def is_undo(self) -> bool:
        return bool(self.run and self.run.undoes)

    @property
    def is_timed_undo(self) -> bool:
        return bool(self.run and self.run.is_timed_undo)

    @property
    def is_steerable(self) -> bool:
        """Whether text that it reads can change what it calls. A playbook and an undo are fixed code."""
        return not self.run or (self.run.kind in (RunKind.AGENT, RunKind.OUTSIDE) and not self.is_undo)

    def known_as(self, stored: Person | None) -> "Asker":
        return replace(self, name=stored.name, email=stored.email) if stored else self

    def person(self, config: Config) -> Requester:
        id = self.requester
        logins = {system: each[id] for system, each in config.logins.items() if id in each}
        return Requester(id, self.name or id, self.email, logins)

    def account(self, config: Config, tool: ToolSpec) -> Account:
        """Raises NoAccount."""
        return Account.of(config, tool, self.person(config))


@dataclass(frozen=True)
class Match:
    rule: CompiledRule
    charge: Charge | None = None
    error: str | None = None
    """Why the rule can say neither yes nor no."""
    lacks_evidence: bool = False
    """The rule reads something that has yet to be looked up."""
    approvers: Any = None
    """What the rule's `approvers_from` gives."""


@dataclass
class Case:
    """One call as the rules see it, with the rules whose conditions hold for it.

    A new input to decisions belongs in `call`, `asker` or `evidence`, which callers pass on whole.
    """

    policy: Policy
    call: Identity
    asker: Asker
    evidence: Evidence = field(default_factory=Evidence)
    at: float | None = None
    """The time that conditions see, if that is not the present."""
    matches: list[Match] = field(init=False)
    """The rules that could decide the call, in order."""
    account: Account = field(init=False)

    def __post_init__(self) -> None:
        self._find_account()
        self.matches = list(self._match())
        if (title := self._title()) != self.evidence.title:
            self.evidence = replace(self.evidence, title=title)

    @property
    def tool(self) -> ToolSpec:
        return self.call.tool

    @property
    def arguments(self) -> dict[str, Any]:
        return self.call.arguments

    @property
    def charges(self) -> list[Charge]:
        return [match.charge for match in self.matches if match.charge]

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {
            "args": self.call.for_rules,
            "tool": self.tool.name,
            "requester": self.asker.requester,
            "person": as_variable(self.account.person),
            # A rule that names a playbook trusts its code, which did not write an edit.
            "caller": "" if self.call.edited and not self.asker.is_token else self.asker.caller,
            "channel": self.asker.channel,
            "now": self.policy.local_time(time.time() if self.at is None else self.at),
            "facts": self.evidence.facts,
            "preview": self.evidence.preview or {},
        }

    @property
    def lacks_evidence(self) -> bool:
        """Whether something must be looked up for its rules or its card. Nothing is for a plain denial."""
        if self.asker.is_timed_undo:
            return False  # A lookup could only fail, as for a requester who has left.
        first = self.matches[0]
        denied = first.rule.settings.action == "deny" and not first.rule.settings.users and not first.error
        unread = not self.evidence.earlier and bool(self.policy.reads_before(self.tool))
        lacking = unread or self._unfetched or any(match.lacks_evidence for match in self.matches)
        return lacking and not denied and not self.evidence.failure

    @property
    def _unfetched(self) -> bool:
        return any(fact.name not in self.evidence.facts for fact in self.policy.facts_for(self.tool))

    def undo_after(self, rule: CompiledRule) -> float | None:
        """After how many seconds the call would be undone if this rule decided it. None means never."""
        if self.call.undo_after == NO_END:
            return None
        return min(filter(None, (self.call.undo_after, rule.settings.undo_after)), default=None)

    @property
    def targets(self) -> list[Target]:
        call = self.call
        found = self.policy.targets_of(call.tool).of(call.arguments, templated=call.templated)
        if not found or call.sent is None or call.sent is call.arguments:
            return found
        sent = {path for path, _ in leaves(call.sent)}  # The tool's own code made the rest.
        return [each for each in found if each.path in sent]

    def suppose_outside(self, arguments: Collection[str]) -> None:
        """For a call with no run: take these arguments to come from outside text, and the rest not to."""
        origins = (
            each.origin(Source.NOWHERE)
            if each.path[0] in arguments
            else each.origin(Source.REQUEST, vouched=True)
            for each in (self.targets if arguments else ())
        )
        self.evidence = replace(self.evidence, origins=tuple(origins))

    def unvouched(self, rule: CompiledRule) -> list[Origin]:
        """The targets that keep this rule from allowing the call unasked."""
        if rule.settings.any_target or not self.asker.is_steerable:
            return []
        if not (doubted := [each for each in self.evidence.origins if not each.vouched]):
            return []
        # A condition on a text says nothing of the links inside it, nor of each of several addresses.
        several = {path for path, value in leaves(self.call.arguments) if str(value).count("@") > 1}
        return [
            each
            for each in doubted
            if each.link or each.path in several or not self.policy.vouches(rule, each.path)
        ]

    def known(self, expression: Expression) -> Expression:
        """Raises Unevaluable if the expression could read an argument that contains a reference."""
        if not (unfilled := self.call.unfilled):
            return expression
        if unfilled & set(arguments_of(expression)) or _ALL_ARGUMENTS.search(expression.source):
            raise Unevaluable(f"{expression.source} needs a value that is still to come")
        return expression

    def _find_account(self) -> None:
        try:
            self.account = self.asker.account(self.policy.config, self.tool)
            why_not = self.account.why_not(self.arguments)
        except NoAccount as lack:
            self.account, why_not = Account(self.asker.person(self.policy.config)), str(lack)
        if why_not or self.account.name != self.evidence.account:
            failure = (Code.NOT_PERMITTED, why_not) if why_not else self.evidence.failure
            self.evidence = replace(self.evidence, account=self.account.name, failure=failure)

    def _title(self) -> str:
        """Empty if it cannot be computed, since the card shows the call itself anyway."""
        if not (expression := self.policy.title_for(self.tool)):
            return ""
        # A title that told the time would never be the same when its call is due.
        variables = {name: value for name, value in self.variables.items() if name != "now"}
        try:
            title = self.known(expression).data(variables)
        except Unevaluable:
            return ""
        return title if isinstance(title, str) else ""

    def _match(self) -> Iterator[Match]:
        for rule in self.policy.covering(self.tool):
            if rule.settings.channels and self.asker.channel not in rule.settings.channels:
                continue
            if rule.allows_by_arguments and self.call.does_several:
                continue  # A test such as `startsWith` says nothing of an operation that is appended.
            try:
                if rule.condition and not self._ready(rule.condition).is_true(self.variables):
                    continue
                if self.call.unfilled and not rule.settings.references:
                    raise Unevaluable("it approves no value that is still to come")
                if rule.requirement and self.call.has_misplaced_reference:
                    raise Unevaluable("a value that is still to come cannot be code or choose a recipient")
                match = Match(rule, self._charge(rule), approvers=self._approvers(rule))
            except _Unfetched:
                match = Match(rule, error="its facts have not been looked up", lacks_evidence=True)
            except Unevaluable as error:
                match = Match(rule, error=str(error))
            yield match
            if not rule.settings.users and not match.charge:
                return  # No later rule can be reached.

    def _charge(self, rule: CompiledRule) -> Charge | None:
        if not (budget := rule.settings.budget):
            return None
        owner = {"requester": self.asker.requester, "run": self.asker.run_id, "everyone": ""}[budget.per]
        amount = self._ready(rule.amount).amount(self.variables) if rule.amount else 1.0
        cap = self._ready(rule.cap).amount(self.variables) if rule.cap else float(budget.max)
        # A digest, since an account outlives the erasure of its run's text.
        each = f"/{digest(self._ready(rule.by).key(self.variables))[:32]}" if rule.by else ""
        return Charge(rule.label, f"{rule.account}/{owner}{each}", amount, cap, budget)

    def _approvers(self, rule: CompiledRule) -> Any:
        if not rule.approvers_from:
            return None
        expression = self._ready(rule.approvers_from)
        try:
            return expression.data(self.variables)
        except Unevaluable:
            return None  # A record with no manager may lack the field altogether.

    def _ready(self, expression: Expression) -> Expression:
        reads = expression.variables
        if ("facts" in reads and self._unfetched) or ("preview" in reads and self.evidence.preview is None):
            raise _Unfetched
        return self.known(expression)


class _Unfetched(Exception):
    """An expression reads a fact or a dry run that has not been looked up."""
