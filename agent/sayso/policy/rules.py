"""The configured rules, compiled, with the defaults filled in."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from fnmatch import fnmatchcase
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict

from sayso.base.canonical import Path
from sayso.config import Config, ConfigError
from sayso.config.policy_sections import Rule
from sayso.config.tool_settings import Undo
from sayso.config.units import describe_duration
from sayso.config.values import REQUESTER
from sayso.policy import budgets
from sayso.policy.accounts import compile_all
from sayso.policy.evidence import CompiledFact
from sayso.policy.expressions import Expression, compile_optional, compile_table
from sayso.policy.inspection import fields_tested
from sayso.policy.origins.conditions import constrains
from sayso.policy.origins.targets import Targets, is_within, names_of
from sayso.policy.people import People
from sayso.schemas.arguments import check_schema
from sayso.tools.definition import ToolSpec
from sayso.tools.own import REQUEST_APPROVAL, SCHEDULE_TASK

DEFAULT = "default"
TIMED_UNDO = "timed undo"

_CONFIRM_SCHEDULES = Rule(
    name=DEFAULT,
    tools=[SCHEDULE_TASK.name],
    action="approve",
    approvers=[REQUESTER],
    quorum=1,
    why="It will run as you, so you confirm it.",
)
"""The default for Sayso's own `schedule_task`."""


class Role(BaseModel):
    model_config = ConfigDict(frozen=True)

    approvers: tuple[str, ...]
    quorum: int


class Requirement(BaseModel):
    """Whose approval one rule asks for. It is stored with each proposal."""

    model_config = ConfigDict(frozen=True)

    rule: str
    why: str
    approvers: tuple[str, ...]
    quorum: int
    channel: str | None
    """None for the run's own thread, unless it goes `by_dm`."""
    expires: float
    editable: bool
    preview: str | None = None
    roles: tuple[Role, ...] = ()
    """Where the rule has `require`. `approvers` and `quorum` are then those of all the roles together."""
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()
    approve_own_edits: bool = False
    approvers_from: str = ""
    """The rule's expression, until `found_approvers` has applied it to a call."""
    looked_up: bool = False
    """The `approvers` were given by the rule's `approvers_from`."""
    by_dm: bool = False
    """Each looked-up approver gets the card in a direct message."""

    for_origins: bool = False
    """The rule allows the call, and people are asked only because of where its arguments may come from."""
    goes_first: bool = False
    """The requester is asked only whether the call may be shown to its approvers, who are asked next."""

    escalated: bool = False
    editors: tuple[str, ...] = ()
    """Those who edited the call, and may not be alone in approving it. `assess` sets this and `escalated`."""

    @property
    def all_roles(self) -> tuple[Role, ...]:
        return self.roles or (Role(approvers=self.approvers, quorum=self.quorum),)

    @property
    def further_approvers(self) -> tuple[str, ...]:
        """Those to whom it has escalated. Each may fill a seat of any role."""
        return self.escalate_to if self.escalated else ()

    @property
    def voters(self) -> tuple[str, ...]:
        """Everyone who may decide by now."""
        return *self.approvers, *self.further_approvers

    @property
    def places(self) -> tuple[str | None, ...]:
        """Where its card goes: a channel's id, a member's id for their DM, or None for the thread."""
        return self.approvers if self.by_dm else (self.channel,)

    @property
    def is_private(self) -> bool:
        """Only the requester is asked, in the run's own thread."""
        return {*self.approvers, *self.escalate_to} == {REQUESTER} and self.places == (None,)

    @property
    def audience(self) -> Hashable:
        """Calls may share a card only where this is the same."""
        escalation = self.escalate_after, frozenset(self.escalate_to)
        return frozenset(self.approvers), self.quorum, self.channel, self.roles, escalation


@dataclass(frozen=True)
class CompiledRule:
    label: str
    settings: Rule
    condition: Expression | None
    amount: Expression | None
    cap: Expression | None
    by: Expression | None
    approvers_from: Expression | None
    account: str
    """The name under which its budget's spending is stored."""
    requirement: Requirement | None
    """Set where the action is "approve"."""
    rehearse: bool

    @property
    def conditional(self) -> bool:
        return bool(self.condition or self.settings.budget or self.settings.channels)

    @property
    def allows_by_arguments(self) -> bool:
        return self.settings.action == "allow" and bool(self.condition and "args" in self.condition.variables)

    @property
    def expressions(self) -> list[Expression]:
        return [
            each for each in (self.condition, self.amount, self.cap, self.by, self.approvers_from) if each
        ]

    @property
    def loops(self) -> bool:
        return any(each.loops for each in self.expressions)

    def covers(self, tool: ToolSpec) -> bool:
        is_scheduling = tool.is_own and tool.name == SCHEDULE_TASK.name
        if self.settings is _CONFIRM_SCHEDULES:
            return is_scheduling
        if is_scheduling and (self.settings.action != "deny" or self.condition):
            # A schedule runs as its requester, so only a rule that names this tool changes who confirms it.
            # A glob's condition, even on a denial, was written for the arguments of other tools.
            return tool.name in self.settings.tools and self.settings.scope != "read"
        if tool.name == REQUEST_APPROVAL.name and self.settings.action == "allow":
            # Its caller takes the answer for a person's, so no rule may allow it in passing.
            return tool.name in self.settings.tools and self.settings.scope != "read"
        in_scope = self.settings.scope in (None, tool.scope)
        return in_scope and any(fnmatchcase(tool.name, glob) for glob in self.settings.tools)


class CompiledUndo:
    """`undo.*` in `[tools]`."""

    def __init__(self, settings: Undo, key: str) -> None:
        """Raises ConfigError if an expression does not compile."""
        self.key, self.tool = key, settings.tool
        self.arguments = compile_table(settings.arguments, f"{key}.arguments")
        self.needed = compile_optional(settings.needed, f"{key}.needed")
        self.unchanged = compile_optional(settings.unchanged, f"{key}.unchanged")

    @property
    def expressions(self) -> dict[str, Expression]:
        """By their keys inside `undo`."""
        tests = {"needed": self.needed, "unchanged": self.unchanged}
        arguments = {f"arguments.{name}": each for name, each in self.arguments.items()}
        return arguments | {name: each for name, each in tests.items() if each}


class Policy:
    def __init__(
        self,
        config: Config,
        *,
        digest: str | None = None,
        fault: str | None = None,
        accounts: Mapping[int, str] | None = None,
    ) -> None:
        """Raises ConfigError for an invalid expression or schema. With a `fault`, it refuses every call.

        `accounts` is what `budgets.carry_over` gave for these rules.
        """
        self.digest = digest
        """The digest of its snapshot, if it has been published."""
        self.fault = fault
        self.config = config
        self.rules = [
            self._compile(rule, f"rules[{position + 1}]", (accounts or {}).get(position))
            for position, rule in enumerate(config.rules)
        ]
        self.facts = [CompiledFact(name, fact) for name, fact in config.facts.items()]
        self.titles = {
            glob: Expression(section.title, f'tools."{glob}".title')
            for glob, section in config.tools.items()
            if section.title
        }
        self.undos = {
            glob: CompiledUndo(section.undo, f'tools."{glob}".undo')
            for glob, section in config.tools.items()
            if section.undo
        }
        self.timed_undo = self._compile(Rule(name=TIMED_UNDO, tools=["*"], action="allow"), TIMED_UNDO)
        """The rule that allows a timed undo, which was decided together with its write."""
        self.naming_requester = compile_all(config)
        """The expressions of `pin` and `person_headers`, by their keys in sayso.toml."""
        for name, playbook in config.playbooks.items():
            if problem := check_schema(playbook.inputs_schema):
                raise ConfigError(f"playbooks.{name}.schema: {problem}.")
        self._defaults = [
            self._compile(Rule(name=DEFAULT, tools=["*"], scope="read", action="allow"), DEFAULT),
            self._compile(Rule(name=DEFAULT, tools=["*"], scope="write", action="approve"), DEFAULT),
            self._compile(_CONFIRM_SCHEDULES, DEFAULT),
        ]
        self.shortest_expiry = min(
            [config.approvals.expires, *(rule.expires for rule in config.rules if rule.expires)]
        )
        self._covering: dict[tuple[str, str], list[CompiledRule]] = {}
        self._targets: dict[str, Targets] = {}

    @property
    def default_requirement(self) -> Requirement:
        assert self._defaults[1].requirement
        return self._defaults[1].requirement

    @property
    def with_defaults(self) -> tuple[CompiledRule, ...]:
        return (*self.rules, *self._defaults)

    def covering(self, tool: ToolSpec) -> list[CompiledRule]:
        """The rules for a tool, in order. The last is a default, and always matches."""
        key = tool.name, tool.scope
        if key not in self._covering:
            self._covering[key] = [rule for rule in self.with_defaults if rule.covers(tool)]
        return self._covering[key]

    def facts_for(self, tool: ToolSpec) -> list[CompiledFact]:
        return [fact for fact in self.facts if fact.covers(tool)]

    def reads_before(self, tool: ToolSpec) -> str | None:
        """The read that gives the earlier state of what this tool changes, if that is wanted."""
        return tool.read_tool if tool.read_tool and self.config.tool_settings(tool.name).before else None

    def reads_for(self, tool: ToolSpec) -> list[str]:
        """The names of the reads that give a call's facts and its earlier state."""
        names = [*(fact.settings.read for fact in self.facts_for(tool)), self.reads_before(tool)]
        return [name for name in names if name]

    def targets_of(self, tool: ToolSpec) -> Targets:
        if not (known := self._targets.get(tool.name)) or known.tool != tool:
            known = self._targets[tool.name] = Targets(tool, self.config.tool_settings(tool.name))
        return known

    def vouches(self, rule: CompiledRule, path: Path) -> bool:
        """Whether the rule takes any target, or its condition narrows this one, itself or through a fact."""
        if rule.settings.any_target or not rule.condition:
            return rule.settings.any_target
        looked_up = frozenset(
            fact.name
            for fact in self.facts
            for argument in fact.arguments.values()
            if any(is_within(path, field) for field in fields_tested(argument))
        )
        return constrains(rule.condition.source, names_of(path), looked_up)

    def unvouched_targets(self, rule: CompiledRule, tool: ToolSpec) -> list[Path]:
        """The tool's targets for which this allow rule would still ask, if outside text chose them."""
        places = self.targets_of(tool).listed() if rule.settings.action == "allow" else []
        return [path for path in places if not self.vouches(rule, path)]

    def title_for(self, tool: ToolSpec) -> Expression | None:
        return next(
            (self.titles[glob] for glob in reversed(self.titles) if fnmatchcase(tool.name, glob)), None
        )

    def undo_for(self, tool: str) -> CompiledUndo | None:
        return next((self.undos[glob] for glob in reversed(self.undos) if fnmatchcase(tool, glob)), None)

    def undo_tool(self, tool: ToolSpec) -> str | None:
        """The tool that would undo a call of this one, if there is any."""
        if tool.scope != "write":
            return None
        if undo := self.undo_for(tool.name):
            return undo.tool
        return None if tool.read_tool and not self.reads_before(tool) else tool.undo_tool

    def local_time(self, at: float) -> datetime:
        """With a fixed offset, which is all that CEL takes."""
        local = datetime.fromtimestamp(at, ZoneInfo(self.config.time_zone))
        return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()))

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

    def _compile(self, rule: Rule, key: str, account: str | None = None) -> CompiledRule:
        budget = rule.budget
        amount, cap, by = (budget.sum or None, budget.max, budget.by) if budget else (None, None, None)
        return CompiledRule(
            label=rule.name or key,
            settings=rule,
            condition=compile_optional(rule.when, f"{key}.when"),
            amount=compile_optional(amount, f"{key}.budget.sum"),
            cap=Expression(cap, f"{key}.budget.max") if isinstance(cap, str) else None,
            by=compile_optional(by, f"{key}.budget.by"),
            approvers_from=compile_optional(rule.approvers_from, f"{key}.approvers_from"),
            account=account or budgets.first_account(rule),
            requirement=self._requirement(rule, key) if rule.action == "approve" else None,
            rehearse=self.config.approvals.rehearse and rule.rehearse is not False,
        )

    def _requirement(self, rule: Rule, key: str) -> Requirement:
        defaults = self.config.approvals
        roles = tuple(
            Role(approvers=tuple(each.approvers), quorum=each.quorum) for each in rule.require or ()
        )
        of_roles = dict.fromkeys(entry for role in roles for entry in role.approvers)
        approvers = tuple(of_roles or rule.approvers or (() if rule.approvers_from else defaults.approvers))
        escalate_to = tuple(rule.escalate.to) if rule.escalate else ()
        alone = {*approvers, *escalate_to} == {REQUESTER}
        if key == DEFAULT:
            why = "It changes something, and no rule allows that without approval."
        else:
            name = f"The rule “{rule.name}”" if rule.name else f"Rule {key.removeprefix('rules[')[:-1]}"
            why = f"{name} asks for approval" + (f" when {rule.when}." if rule.when else ".")
        return Requirement(
            rule=rule.name or key,
            why=rule.why or why,
            approvers=approvers,
            quorum=sum(role.quorum for role in roles) or rule.quorum or defaults.quorum,
            channel=rule.channel or (None if alone else defaults.channel),
            expires=rule.expires or defaults.expires,
            editable=defaults.editable if rule.editable is None else rule.editable,
            preview=rule.preview,
            roles=roles,
            escalate_after=rule.escalate.after if rule.escalate else None,
            escalate_to=escalate_to,
            approve_own_edits=defaults.approve_own_edits
            if rule.approve_own_edits is None
            else rule.approve_own_edits,
            approvers_from=rule.approvers_from or "",
            by_dm=bool(rule.approvers_from and not rule.channel),
        )


def describe_budget(rule: Rule) -> str:
    """For example "args.amount up to 300 per requester in 1 day"."""
    assert rule.budget
    most = rule.budget.max if isinstance(rule.budget.max, str) else f"{rule.budget.max:g}"
    size = f"{rule.budget.sum} up to {most}" if rule.budget.sum else f"{most} calls"
    share = "for everyone together" if rule.budget.per == "everyone" else f"per {rule.budget.per}"
    share += f", for each {rule.budget.by}," if rule.budget.by else ""
    period = f"in {describe_duration(rule.budget.window)}" if rule.budget.window else "for ever"
    return f"{size} {share} {period}"


def describe_approvers(need: Requirement) -> str:
    """For example "1 of leads and 2 of finance, U0ANN"."""

    def named(entries: tuple[str, ...]) -> str:
        return ", ".join("the requester" if each == REQUESTER else each for each in entries)

    said = " and ".join(
        named(role.approvers)
        if role.approvers == (REQUESTER,)
        else f"{role.quorum} of {named(role.approvers)}"
        for role in need.all_roles
    )
    if need.approvers_from:
        otherwise = f", or else {said}" if need.approvers else ""
        said = f"{need.quorum} of those whom {need.approvers_from} gives{otherwise}"
    if need.escalate_after:
        said += f" (after {describe_duration(need.escalate_after)}, also {named(need.escalate_to)})"
    return said
