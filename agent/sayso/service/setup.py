"""The tools and rules of a configuration, for commands that look at them and write nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from sayso.config import Settings
from sayso.gate.toolbox import Offer, Toolbox
from sayso.policy.in_force import PolicyInForce
from sayso.policy.lint import Finding, lint
from sayso.policy.rules import Policy
from sayso.runs.drivers.playbooks.lint import lint_playbooks
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import ToolSpec
from sayso.tools.own import JUDGED_OWN_TOOLS, REQUEST_APPROVAL
from sayso.tools.registry import Registry


@dataclass(frozen=True)
class _Lenient(Settings):
    """Notes a missing credential and goes on, so that rules can be checked where no secret is kept."""

    missing: dict[str, str] = field(default_factory=dict)

    def require(self, variable: str, purpose: str) -> str:
        if not self.get(variable):
            self.missing.setdefault(variable, purpose)
        return self.get(variable) or "unset"


@dataclass(frozen=True)
class Inventory:
    tools: list[ToolSpec]
    unreached: list[str]
    """The MCP servers whose tools could not be listed."""
    problems: list[str]
    """What the worker would lack: credentials, servers, and tools that are left out."""
    previewed: list[str]
    """The tools that have a dry run of their own."""

    def findings(self, policy: Policy) -> list[Finding]:
        of_rules = lint(policy, self.tools, JUDGED_OWN_TOOLS, self.unreached, self.previewed)
        return [*of_rules, *lint_playbooks(policy.config, self.tools, self.unreached)]


@contextmanager
def open_toolbox(settings: Settings, *, mcp: bool) -> Iterator[Toolbox]:
    """The tools as the gate has them, outside any run. Without `mcp`, no MCP server is started or asked."""
    config = settings.config if mcp else settings.config.model_copy(update={"mcp": {}})
    with closing(Registry.load(_Lenient(config, settings.directory, settings.environ))) as registry:
        yield Toolbox(PolicyInForce(settings.config), registry, scrubber_for(settings), Offer(names=()))


def take_inventory(settings: Settings) -> Inventory:
    """Imports the plugins, and asks each MCP server for its tools."""
    lenient = _Lenient(settings.config, settings.directory, settings.environ)
    with closing(Registry.load(lenient)) as registry:
        unset = [
            f"{variable} is not set, and {purpose} needs it. Put it in the worker's environment or in .env."
            for variable, purpose in lenient.missing.items()
        ]
        tools = [tool.spec for tool in registry.tools().values()]
        if settings.config.api:
            tools.append(REQUEST_APPROVAL)
        return Inventory(
            tools=sorted(tools, key=lambda spec: spec.name),
            unreached=[name for name in settings.config.mcp if registry.is_waiting_for(f"{name}_tool")],
            problems=[*unset, *registry.problems],
            previewed=[name for name, tool in registry.tools().items() if tool.preview],
        )
