"""A verdict in the words that `sayso test` and `sayso replay` compare and print."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from sayso.policy.assess import Allow, Ask, Refuse, Verdict
from sayso.policy.cases import Case
from sayso.policy.people import People
from sayso.policy.rules import Requirement, Role, describe_approvers
from sayso.store.states import Standing

ALLOW, APPROVE, DENY = "allow", "approve", "deny"
UNKNOWN = "unknown"
"""The rules need something that was not given, or not stored."""


@dataclass(frozen=True)
class Ruling:
    verdict: str
    """One of the words above, or the code of a refusal."""
    rule: str | None = None
    requirement: Requirement | None = None
    why: str = ""

    @classmethod
    def of(cls, case: Case, verdict: Verdict) -> "Ruling":
        if isinstance(verdict, Allow):
            label = verdict.rule.label
            return cls(ALLOW, label, why=f"The rule “{label}” is the first that matches.")
        if isinstance(verdict, Ask):
            return cls(APPROVE, verdict.rule.label, verdict.requirements[0], verdict.requirements[0].why)
        if not (rule := verdict.rule):
            return cls(verdict.code, why=verdict.reason)
        if any(match.lacks_evidence and match.rule is rule for match in case.matches):
            return cls(UNKNOWN, rule.label, why=f"The rule “{rule.label}” needs {_lacking(case)}.")
        return cls(DENY if verdict.denied else verdict.code, rule.label, why=verdict.reason)

    @property
    def is_refusal(self) -> bool:
        return self.verdict not in (ALLOW, APPROVE, UNKNOWN)

    def with_members(self, groups: Mapping[str, list[str]]) -> "Ruling":
        """With ids in place of the names from `[groups]`."""

        def ids(entries: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(id for entry in entries for id in groups.get(entry, [entry])))

        if not (need := self.requirement):
            return self
        roles = tuple(Role(approvers=ids(role.approvers), quorum=role.quorum) for role in need.all_roles)
        changes = {"roles": roles, "escalate_to": ids(need.escalate_to)}
        return replace(self, requirement=need.model_copy(update=changes))

    def differs_from(self, other: "Ruling") -> bool:
        """In what becomes of the call, or in who decides. The rule's name does not count."""
        if self.requirement and other.requirement:
            return _deciders(self.requirement) != _deciders(other.requirement)
        return self.verdict != other.verdict and not (self.is_refusal and other.is_refusal)

    def __str__(self) -> str:
        approvers = f" by {describe_approvers(self.requirement)}" if self.requirement else ""
        return self.verdict + approvers + (f" (rule: {self.rule})" if self.rule else "")


def unknown_group(case: Case, verdict: Verdict, people: People) -> str | None:
    """The Slack user group whose members are not known, if that is why the call is refused."""
    person = people.person(case.asker.requester)
    if not isinstance(verdict, Refuse) or not person or person.standing != Standing.MEMBER:
        return None
    users = (verdict.rule.settings.users if verdict.rule else case.policy.config.users) or ()
    return None if people.lists(users, person.id) else next(iter(people.unread_groups(users)), None)


def _lacking(case: Case) -> str:
    names = [fact.name for fact in case.policy.facts_for(case.tool) if fact.name not in case.evidence.facts]
    return " and ".join(f"facts.{name}" for name in names) or "preview"


def _deciders(need: Requirement) -> Hashable:
    roles = sorted((tuple(sorted(role.approvers)), role.quorum) for role in need.all_roles)
    return tuple(roles), need.escalate_after, frozenset(need.escalate_to)
