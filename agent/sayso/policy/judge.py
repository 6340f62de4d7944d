"""What the rules say of one call, now."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from sayso.policy import budgets
from sayso.policy.budgets import Charge
from sayso.policy.expressions import Unevaluable
from sayso.policy.people import People
from sayso.policy.rules import CompiledRule, Policy, Requirement, describe_budget
from sayso.store.tables import Run
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Verdict:
    """Refused if it has a `refusal`; else it needs approval if it has a `requirement`; else it runs."""

    rule: str | None
    refusal: str | None = None
    requirement: Requirement | None = None
    charge: Charge | None = None
    repeatable: bool = True
    rehearse: bool = True


def denial(rule: CompiledRule) -> str:
    return f"The rule “{rule.label}” denies this call."


@dataclass
class Judge:
    """Judges one person's calls. Lives for one transaction."""

    tx: Transaction
    policy: Policy
    requester: str
    run_id: str = ""
    doubted_tools: Collection[str] = ()
    foreseen: dict[str, float] = field(default_factory=dict)
    """By account, what calls that have been foreseen but not made would spend."""

    def __post_init__(self) -> None:
        self.people = People(self.tx, self.policy.config)

    @classmethod
    def of_run(cls, tx: Transaction, policy: Policy, run: Run) -> "Judge":
        return cls(tx, policy, run.requester, run.id, run.doubted_tools)

    def verdict(self, tool: ToolSpec, arguments: dict[str, Any], *, holder: str | None = None) -> Verdict:
        """`holder` names the call if it already holds some budget, so as not to count it twice."""
        if unfit := self.people.why_not_start(self.requester):
            return Verdict(None, refusal=f"The requester {unfit}.")
        variables = {"args": arguments, "tool": tool.name, "requester": self.requester}
        exhausted = ""
        for rule in self.policy.covering(tool):
            try:
                if not self._applies(rule, variables):
                    continue
                charge = self._charge(rule, variables)
            except Unevaluable as error:
                return Verdict(
                    rule.label, refusal=f"The rule “{rule.label}” could not be evaluated: {error}."
                )
            if charge and not self._affords(rule, charge, holder):
                exhausted = f"It is past the budget of {describe_budget(rule.settings)}. "
                continue
            return self._decide(rule, tool, charge, exhausted)
        raise AssertionError("A default rule matches every call")

    def why_no_approver(self, requirements: Iterable[Requirement]) -> str | None:
        for needed in requirements:
            if not self.people.could_reach(needed.approvers, needed.quorum, self.requester):
                return (
                    f"The rule “{needed.rule}” needs {needed.quorum} of {', '.join(needed.approvers)} "
                    "to approve, and too few of them are able to. An admin must name more approvers."
                )
        return None

    def _applies(self, rule: CompiledRule, variables: dict[str, Any]) -> bool:
        users = rule.settings.users
        if users and not self.people.lists(users, self.requester):
            if unread := self.people.unread_groups(users):
                raise Unevaluable(f"the members of {unread[0]} are not known")
            return False
        return not rule.condition or rule.condition.holds(variables)

    def _charge(self, rule: CompiledRule, variables: dict[str, Any]) -> Charge | None:
        if not (budget := rule.settings.budget):
            return None
        owner = {"requester": self.requester, "run": self.run_id, "everyone": ""}[budget.per]
        # A negative amount earns nothing back.
        amount = max(0.0, rule.amount.amount(variables)) if rule.amount else 1.0
        return Charge(f"{rule.identity}/{owner}", amount)

    def _affords(self, rule: CompiledRule, charge: Charge, holder: str | None) -> bool:
        budget = rule.settings.budget
        assert budget
        spent = budgets.spent(self.tx, charge.account, time.time() - budget.window, except_for=holder)
        return round(spent + self.foreseen.get(charge.account, 0) + charge.amount, 9) <= budget.max

    def _decide(self, rule: CompiledRule, tool: ToolSpec, charge: Charge | None, exhausted: str) -> Verdict:
        if rule.settings.action == "deny":
            return Verdict(rule.label, refusal=exhausted + denial(rule))
        requirement = rule.requirement
        if requirement and exhausted:
            requirement = requirement.model_copy(update={"why": exhausted + requirement.why})
        elif not requirement and tool.name in self.doubted_tools:
            why = "The outcome of an earlier call of this tool in this run is unknown."
            requirement = self.policy.default_requirement.model_copy(update={"rule": rule.label, "why": why})
        return Verdict(rule.label, None, requirement, charge, rule.settings.repeatable, rule.rehearse)
