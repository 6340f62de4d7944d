"""The tools that a configuration has, and the mistakes that `sayso check` finds in its rules for them."""

from dataclasses import dataclass
from typing import Self

from sayso.config import Config
from sayso.policy.lint import Finding, lint
from sayso.policy.rules import Policy
from sayso.runs.drivers.playbooks.lint import lint_playbooks
from sayso.tools.definition import ToolSpec
from sayso.tools.own import JUDGED_OWN_TOOLS, TOKEN_TOOLS
from sayso.tools.registry import Registry


@dataclass(frozen=True)
class Inventory:
    tools: list[ToolSpec]
    unreached: list[str]
    """The MCP servers whose tools could not be listed."""
    problems: list[str]
    """What the worker would lack: credentials, servers, and tools that are left out."""
    previewed: list[str]
    """The tools that have a dry run of their own."""

    @classmethod
    def of(cls, config: Config, registry: Registry) -> Self:
        tools = [tool.spec for tool in registry.tools().values()]
        if config.api:
            tools += TOKEN_TOOLS
        return cls(
            tools=sorted(tools, key=lambda spec: spec.name),
            unreached=[name for name in config.mcp if registry.is_waiting_for(f"{name}_tool")],
            problems=[*registry.problems],
            previewed=[name for name, tool in registry.tools().items() if tool.preview],
        )

    def findings(self, policy: Policy) -> list[Finding]:
        of_rules = lint(policy, self.tools, JUDGED_OWN_TOOLS, self.unreached, self.previewed)
        return [*of_rules, *lint_playbooks(policy.config, self.tools, self.unreached)]

    def errors(self, policy: Policy) -> list[str]:
        return [f"{each.key}: {each.message}" for each in self.findings(policy) if each.is_error]
