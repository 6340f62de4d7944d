"""The configured rules, compiled, with the defaults filled in."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import BaseModel, ConfigDict

from sayso.canonical import fingerprint
from sayso.config import Config
from sayso.config.schema import REQUESTER, Rule
from sayso.config.units import describe_duration
from sayso.policy.expressions import Expression
from sayso.policy.people import People
from sayso.tools.definition import ToolSpec

DEFAULT = "default"


class Requirement(BaseModel):
    """Whose approval one rule asks for. It is stored with each proposal."""

    model_config = ConfigDict(frozen=True)

    rule: str
    why: str
    approvers: tuple[str, ...]
    quorum: int
    channel: str | None
    """None for the run's own thread."""
    expires: float
    editable: bool
    preview: str | None = None

    @property
    def audience(self) -> tuple[frozenset[str], int, str | None]:
        """Calls may share a card only where this is the same."""
        return frozenset(self.approvers), self.quorum, self.channel


@dataclass(frozen=True)
class CompiledRule:
    label: str
    settings: Rule
    condition: Expression | None
    amount: Expression | None
    requirement: Requirement | None
    """Set where the action is "approve"."""
    rehearse: bool

    @property
    def conditional(self) -> bool:
        return bool(self.condition or self.settings.budget)

    @property
    def identity(self) -> str:
        """Names the rule's budget. Moving the rule, or changing the budget's size, keeps what was spent."""
        what = self.settings.model_dump(include={"tools", "scope", "users", "when", "action"})
        return self.settings.name or fingerprint([what, self.amount and self.amount.source])[:16]

    def covers(self, tool: ToolSpec) -> bool:
        in_scope = self.settings.scope in (None, tool.scope)
        return in_scope and any(fnmatchcase(tool.name, glob) for glob in self.settings.tools)


class Policy:
    def __init__(self, config: Config, *, fault: str | None = None) -> None:
        """Raises ConfigError if an expression does not compile. With a `fault`, it refuses every call."""
        self.fault = fault
        self.config = config
        self.rules = [self._compile(rule, f"rules[{number}]") for number, rule in enumerate(config.rules, 1)]
        self._defaults = [
            self._compile(Rule(name=DEFAULT, tools=["*"], scope="read", action="allow"), DEFAULT),
            self._compile(Rule(name=DEFAULT, tools=["*"], scope="write", action="approve"), DEFAULT),
        ]
        self._covering: dict[tuple[str, str], list[CompiledRule]] = {}

    @property
    def default_requirement(self) -> Requirement:
        assert self._defaults[1].requirement
        return self._defaults[1].requirement

    def covering(self, tool: ToolSpec) -> list[CompiledRule]:
        """The rules for a tool, in order. The last is a default, and always matches."""
        key = tool.name, tool.scope
        if key not in self._covering:
            self._covering[key] = [rule for rule in (*self.rules, *self._defaults) if rule.covers(tool)]
        return self._covering[key]

    def outlook(self, tool: ToolSpec, people: People, user: str) -> list[CompiledRule]:
        """The rules that could decide this person's calls of the tool, depending on the arguments."""
        possible = []
        for rule in self.covering(tool):
            if not rule.settings.users or people.lists(rule.settings.users, user):
                possible.append(rule)
                if not rule.conditional:
                    break
        return possible

    def may_ever_use(self, tool: ToolSpec, people: People, user: str) -> bool:
        return any(rule.settings.action != "deny" for rule in self.outlook(tool, people, user))

    def _compile(self, rule: Rule, key: str) -> CompiledRule:
        label = rule.name or key
        return CompiledRule(
            label=label,
            settings=rule,
            condition=Expression(rule.when, f"{key}.when") if rule.when is not None else None,
            amount=Expression(rule.budget.sum, f"{key}.budget.sum")
            if rule.budget and rule.budget.sum
            else None,
            requirement=self._requirement(rule, label) if rule.action == "approve" else None,
            rehearse=self.config.approvals.rehearse and rule.rehearse is not False,
        )

    def _requirement(self, rule: Rule, label: str) -> Requirement:
        defaults = self.config.approvals
        approvers = tuple(rule.approvers or defaults.approvers)
        alone = set(approvers) == {REQUESTER}
        if label == DEFAULT:
            why = "It changes something, and no rule allows that without approval."
        else:
            name = f"The rule “{rule.name}”" if rule.name else f"Rule {label.removeprefix('rules[')[:-1]}"
            why = f"{name} asks for approval" + (f" when {rule.when}." if rule.when else ".")
        return Requirement(
            rule=label,
            why=why,
            approvers=approvers,
            quorum=rule.quorum or defaults.quorum,
            channel=rule.channel or (None if alone else defaults.channel),
            expires=rule.expires or defaults.expires,
            editable=defaults.editable if rule.editable is None else rule.editable,
            preview=rule.preview,
        )


def describe_budget(rule: Rule) -> str:
    """For example "args.amount up to 300 per requester in 1 day"."""
    assert rule.budget
    size = f"{rule.budget.sum} up to {rule.budget.max:g}" if rule.budget.sum else f"{rule.budget.max:g} calls"
    share = "for everyone together" if rule.budget.per == "everyone" else f"per {rule.budget.per}"
    return f"{size} {share} in {describe_duration(rule.budget.window)}"
