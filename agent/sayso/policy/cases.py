"""A call, with the rules whose conditions hold for it. Making one runs the CEL, and needs no lock."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sayso import references
from sayso.base.canonical import call_fingerprint, digest
from sayso.config.policy_sections import Budget
from sayso.policy.expressions import Expression, Unevaluable
from sayso.policy.facts import Facts
from sayso.policy.inspection import arguments_of
from sayso.policy.rules import CompiledRule, Policy
from sayso.tools.definition import ToolSpec

_ALL_ARGUMENTS = re.compile(r"""\bargs\b(?!\s*\.\s*\w+\b(?!\s*\()|\s*\[\s*["'][^"'\\]+["']\s*\])""")
"""A use of `args` that names no one argument."""


@dataclass(frozen=True)
class Charge:
    """What a call would take from a budget."""

    account: str
    amount: float
    budget: Budget


@dataclass(frozen=True)
class Match:
    rule: CompiledRule
    charge: Charge | None = None
    error: str | None = None
    """Why the rule can say neither yes nor no."""
    lacks_facts: bool = False
    """It reads something that has yet to be looked up."""


@dataclass
class Case:
    policy: Policy
    tool: ToolSpec
    arguments: dict[str, Any]
    """As the tool would receive them."""
    requester: str
    run_id: str = ""
    given: dict[str, Any] | None = None
    """The arguments as they were sent, where the tool has made defaults for them since."""
    templated: bool = False
    fills: str | None = None
    """The fingerprint of the proposal whose references were filled to give these arguments."""
    channel: str = ""
    """Where the task was asked."""
    caller: str = ""
    facts: Facts = field(default_factory=Facts)
    at: float | None = None
    """The time that conditions see, if that is not the present."""
    unknown: frozenset[str] = field(init=False)
    """The arguments that hold a reference. No condition, budget, fact or dry run may be fed one."""
    matches: list[Match] = field(init=False)

    def __post_init__(self) -> None:
        self.unknown = references.holders(self.arguments) if self.templated else frozenset()
        self.matches = list(self._match())

    @cached_property
    def fingerprint(self) -> str:
        return call_fingerprint(self.tool.name, self.arguments, bool(self.unknown))

    @property
    def asked_fingerprint(self) -> str:
        """The same whenever the same call is sent, whatever defaults are made for it."""
        if self.given is None:
            return self.fingerprint
        return call_fingerprint(self.tool.name, self.given, bool(self.unknown))

    @property
    def shown_fingerprint(self) -> str:
        return self.fills or self.fingerprint

    @cached_property
    def variables(self) -> dict[str, Any]:
        return {
            "args": self.arguments,
            "tool": self.tool.name,
            "requester": self.requester,
            "caller": self.caller,
            "channel": self.channel,
            "now": self.policy.local_time(time.time() if self.at is None else self.at),
            "facts": self.facts.values,
            "preview": self.facts.preview or {},
        }

    @property
    def lacks_facts(self) -> bool:
        """Whether something must be looked up for its rules or its card. Nothing is for a plain denial."""
        first = self.matches[0]
        denied = first.rule.settings.action == "deny" and not first.rule.settings.users and not first.error
        lacking = self._unfetched or any(match.lacks_facts for match in self.matches)
        return lacking and not denied and not self.facts.failure

    @property
    def _unfetched(self) -> bool:
        return any(fact.name not in self.facts.values for fact in self.policy.facts_for(self.tool))

    def known(self, expression: Expression) -> Expression:
        """Raises Unevaluable if the expression could read an argument that holds a reference."""
        if self.unknown and (
            self.unknown & set(arguments_of(expression)) or _ALL_ARGUMENTS.search(expression.source)
        ):
            raise Unevaluable(f"{expression.source} needs a value that is still to come")
        return expression

    def _match(self) -> Iterator[Match]:
        for rule in self.policy.covering(self.tool):
            if rule.settings.channels and self.channel not in rule.settings.channels:
                continue
            try:
                if rule.condition and not self._ready(rule.condition).holds(self.variables):
                    continue
                if self.unknown and not rule.settings.references:
                    raise Unevaluable("it approves no value that is still to come")
                match = Match(rule, self._charge(rule))
            except _Unfetched:
                match = Match(rule, error="its facts have not been looked up", lacks_facts=True)
            except Unevaluable as error:
                match = Match(rule, error=str(error))
            yield match
            if not rule.settings.users and not match.charge:
                return  # No later rule can be reached.

    def _charge(self, rule: CompiledRule) -> Charge | None:
        if not (budget := rule.settings.budget):
            return None
        owner = {"requester": self.requester, "run": self.run_id, "everyone": ""}[budget.per]
        # A negative amount earns nothing back.
        amount = max(0.0, self._ready(rule.amount).amount(self.variables)) if rule.amount else 1.0
        # A digest, since an account outlives the erasure of its run's text.
        each = f"/{digest(self._ready(rule.by).key(self.variables))[:32]}" if rule.by else ""
        return Charge(f"{rule.identity}/{owner}{each}", amount, budget)

    def _ready(self, expression: Expression) -> Expression:
        reads = expression.variables
        if ("facts" in reads and self._unfetched) or ("preview" in reads and self.facts.preview is None):
            raise _Unfetched
        return self.known(expression)


class _Unfetched(Exception):
    pass
