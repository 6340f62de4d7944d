"""The tools of one run: which were offered when it began, and what they are now."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict

from sayso.base.canonical import encode
from sayso.base.masking import Mask
from sayso.base.outcomes import Code, Outcome
from sayso.base.scrubbing import Scrubber
from sayso.base.wording import did_you_mean
from sayso.gate.attempts import Attempt
from sayso.gate.pacing import Pacer
from sayso.ledger.lease import Lease
from sayso.policy.accounts import Account, NoAccount, without_pins
from sayso.policy.assess import Refuse
from sayso.policy.cases import Asker, Case
from sayso.policy.in_force import PolicyInForce
from sayso.policy.origins.trail import Trails
from sayso.policy.people import People
from sayso.policy.rules import Policy, Requirement
from sayso.schemas.arguments import InvalidArguments, parse, validate
from sayso.tools.definition import Context, Invoke, Tool, ToolSpec, Update
from sayso.tools.own import AGENT_ACTION, IN_EVERY_RUN
from sayso.tools.registry import Registry
from sayso.tools.secret_arguments import secrets_in, secrets_in_command

CONCURRENT_READS = 8
_LONGEST_OBJECTION = 400


class Offer(BaseModel):
    """The tools that a run was given when it began. It is stored, so a deploy adds none in mid-run."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    on_demand: bool = False
    """The model knows the tools by name only, until it activates them."""
    hosted: tuple[str, ...] = ()
    """The tools that are open to the provider's own scripts."""
    results: dict[str, Any] = {}
    """By tool, the shape of its results, where that is known."""


def usable(tools: Iterable[ToolSpec], policy: Policy, people: People, user: str) -> list[ToolSpec]:
    """The tools that some rule lets this person use, sorted by name and without their pinned arguments."""
    allowed = (without_pins(policy.config, tool) for tool in tools if policy.may_ever_use(tool, people, user))
    return sorted(allowed, key=lambda tool: tool.name)


@dataclass(frozen=True)
class Toolbox:
    in_force: PolicyInForce
    registry: Registry
    scrubber: Scrubber
    offer: Offer
    own: Mapping[str, Tool] = field(default_factory=IN_EVERY_RUN.copy)
    """Those of Sayso's own tools that this kind of run has. They come before the registry's."""
    pacer: Pacer | None = None
    """None outside a run, where nothing waits."""
    trails: Trails = field(default_factory=Trails)

    def _tool(self, name: str) -> Tool | None:
        return self.own.get(name) or self.registry.find(name)

    def spec(self, name: str) -> ToolSpec | None:
        return tool.spec if (tool := self._tool(name)) else None

    def update(self, name: str) -> Update | None:
        return tool.update if (tool := self._tool(name)) else None

    def trial(self, name: str) -> tuple[Invoke, str] | None:
        """The tool's trial, and the name of the read that the requester must be allowed."""
        return (tool.trial, tool.trial_read) if (tool := self._tool(name)) and tool.trial else None

    def reads_for(self, case: Case) -> list[ToolSpec]:
        """The tools that give the call's facts and its earlier state."""
        return [spec for name in case.policy.reads_for(case.tool) if (spec := self.spec(name))]

    def require_sign_in(self, name: str, requester: str) -> None:
        """Raises SignInRequired."""
        if (tool := self._tool(name)) and tool.sign_in:
            tool.sign_in(requester)

    def no_such_tool(self, name: str) -> Refuse:
        if self.registry.is_waiting_for(name):
            return Refuse(
                Code.UNKNOWN_TOOL, f"{name} is not available, because its server cannot be reached."
            )
        hint = did_you_mean(name, (other for other in self.offer.names if other != name))
        return Refuse(Code.UNKNOWN_TOOL, f"There is no tool named {name}.{hint}")

    def account(self, lease: Lease, spec: ToolSpec) -> Account:
        """Whom the tool acts as in this run. Raises NoAccount."""
        return Asker.of(lease.claimed, lease.person).account(self.in_force.last_seen.config, spec)

    def arguments_from(self, spec: ToolSpec, text: str, asker: Asker) -> dict[str, Any]:
        """The arguments as rules would see them, for a call outside any run. Raises InvalidArguments."""
        try:
            pins = asker.account(self.in_force.last_seen.config, spec).pins
        except NoAccount:
            return parse(text)  # The call is refused for that, whatever its arguments.
        arguments = self.with_made_defaults(spec, validate(spec.schema, pins | parse(text)))
        self.check(spec, arguments)
        return arguments

    def with_made_defaults(self, spec: ToolSpec, arguments: dict[str, Any]) -> dict[str, Any]:
        """With the defaults that only the tool's own code can make. Raises InvalidArguments."""
        tool = self._tool(spec.name)
        if not tool or not tool.make_defaults:
            return arguments
        with self._quoting_plugin():
            filled: dict[str, Any] = self._without_secrets(tool.make_defaults(arguments), arguments)
        return filled

    def check(self, spec: ToolSpec, arguments: dict[str, Any]) -> None:
        """Raises InvalidArguments for what the tool could not be given, so that nobody is asked in vain."""
        self._refuse_placeholder(spec, arguments)
        if (tool := self._tool(spec.name)) and tool.check:
            with self._quoting_plugin():
                tool.check(arguments)

    def check_incomplete(self, spec: ToolSpec, arguments: dict[str, Any], stand_ins: dict[str, Any]) -> None:
        """As `check`, while the arguments in `stand_ins` hold references. Those are checked once filled."""
        self._refuse_placeholder(spec, arguments)
        if (tool := self._tool(spec.name)) and tool.check and tool.checks_each_argument:
            try:
                self.check(spec, arguments | stand_ins)
            except InvalidArguments as error:
                if error.field and error.field not in stand_ins:
                    raise

    def _refuse_placeholder(self, spec: ToolSpec, arguments: dict[str, Any]) -> None:
        """Text that was read with a secret taken out would, if written back, replace the real text."""
        if spec.is_own:
            return
        text = encode(arguments)
        placeholder = self.scrubber.placeholder_in(text)
        if not placeholder and "[secret " in text:
            secrets = self.secrets_in(spec, arguments)
            placeholder = next((value for name, value in secrets if value == f"[secret {name}]"), None)
        if placeholder:
            raise InvalidArguments(
                f"The arguments hold {placeholder}, which Sayso put in place of a secret. It is not the real "
                "text, so it is never sent. Leave that text alone, or ask a person to change it."
            )

    @contextmanager
    def _quoting_plugin(self) -> Iterator[None]:
        """Scrubs a plugin's objection before shortening it, since half a secret would not be recognised."""
        try:
            yield
        except InvalidArguments as error:
            raise InvalidArguments(self.scrubber.text(str(error))[:_LONGEST_OBJECTION], error.field) from None

    def _without_secrets(self, filled: Any, given: Any) -> Any:
        """A default that holds a credential is left for the tool to make again, since cards would show it."""
        if isinstance(filled, list) and isinstance(given, list):
            return list(map(self._without_secrets, filled, given))
        if not isinstance(filled, dict) or not isinstance(given, dict):
            return filled
        kept = {
            name: value
            for name, value in filled.items()
            if name in given or self.scrubber.data(value) == value
        }
        return kept | {name: self._without_secrets(filled[name], given[name]) for name in given}

    def secrets_in(self, tool: ToolSpec, arguments: Any) -> set[tuple[str, str]]:
        found = secrets_in(arguments, tool.schema, self.secret_names(tool))
        is_action = tool.is_own and tool.name == AGENT_ACTION.name and isinstance(arguments, dict)
        return found | secrets_in_command(arguments) if is_action else found

    def secret_names(self, tool: ToolSpec) -> list[str]:
        return self.in_force.last_seen.config.tool_settings(tool.name).secret

    def timeout(self, tool: ToolSpec) -> float:
        return tool.timeout or self.in_force.last_seen.config.limits.tool_timeout

    def concurrency(self, name: str) -> int:
        """How many of a list's calls of the tool may be under way at once."""
        default = CONCURRENT_READS if (tool := self.spec(name)) and tool.scope == "read" else 1
        return self.in_force.last_seen.config.tool_settings(name).concurrency or default

    def dry_run_concurrency(self, name: str) -> int:
        default = 1 if (tool := self._tool(name)) and tool.preview_locks else CONCURRENT_READS
        return self.in_force.last_seen.config.tool_settings(name).concurrency or default

    def read(
        self, tool: ToolSpec, invoke: Invoke, arguments: dict[str, Any], context: Context
    ) -> tuple[Outcome, Attempt]:
        """Fetch a fact, a dry run or a rehearsal's read, waiting out a busy service. May raise Postponed."""
        mask = Mask(self.secrets_in(tool, arguments))
        begin = partial(Attempt, invoke, arguments, context, self.scrubber, mask, writes=False)
        if self.pacer:
            return self.pacer.read(tool, begin, self.timeout(tool))
        return (attempt := begin()).outcome(self.timeout(tool)), attempt

    def previewer(self, name: str, requirements: Iterable[Requirement]) -> Invoke | None:
        """A rule's dry run comes before the tool's own."""
        if attached := next((each.preview for each in requirements if each.preview), None):
            # Looked up when called, so that one which has gone fails as a dry run does.
            return lambda arguments, context: self.registry.preview(attached)(arguments, context)
        tool = self._tool(name)
        return tool.preview if tool else None
