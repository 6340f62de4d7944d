"""A call, with the rules whose conditions hold for it. Making one runs the CEL, and needs no lock."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sayso import references
from sayso.config.schema import Budget
from sayso.policy.catalogue import call_fingerprint
from sayso.policy.expressions import Expression, Unevaluable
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
    unknown: frozenset[str] = field(init=False)
    """The arguments that hold a reference. No condition, budget or dry run may be fed one."""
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

    def known(self, expression: Expression) -> Expression:
        """Raises Unevaluable if the expression could read an argument that holds a reference."""
        if self.unknown and (
            self.unknown & set(arguments_of(expression)) or _ALL_ARGUMENTS.search(expression.source)
        ):
            raise Unevaluable(f"{expression.source} needs a value that is still to come")
        return expression

    def _match(self) -> Iterator[Match]:
        variables = {"args": self.arguments, "tool": self.tool.name, "requester": self.requester}
        for rule in self.policy.covering(self.tool):
            try:
                if rule.condition and not self.known(rule.condition).holds(variables):
                    continue
                if self.unknown and not rule.settings.references:
                    raise Unevaluable("it approves no value that is still to come")
                match = Match(rule, self._charge(rule, variables))
            except Unevaluable as error:
                match = Match(rule, error=str(error))
            yield match
            if not rule.settings.users and not match.charge:
                return  # No later rule can be reached.

    def _charge(self, rule: CompiledRule, variables: dict[str, Any]) -> Charge | None:
        if not (budget := rule.settings.budget):
            return None
        owner = {"requester": self.requester, "run": self.run_id, "everyone": ""}[budget.per]
        # A negative amount earns nothing back.
        amount = max(0.0, self.known(rule.amount).amount(variables)) if rule.amount else 1.0
        return Charge(f"{rule.identity}/{owner}", amount, budget)
