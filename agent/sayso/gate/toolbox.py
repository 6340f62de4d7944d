"""The tools of one run: which were offered when it began, and what they are now."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from sayso.gate.own_tools import OWN_TOOLS
from sayso.policy.rules import Policy, Requirement
from sayso.scrubbing import Scrubber
from sayso.tools.definition import Invoke, ToolSpec
from sayso.tools.registry import Registry


class Offer(BaseModel):
    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    on_demand: bool = False
    """The model knows the tools by name only, until it activates them."""
    hosted: tuple[str, ...] = ()
    """The tools that are open to the provider's own scripts."""


@dataclass(frozen=True)
class Toolbox:
    policy: Policy
    registry: Registry
    scrubber: Scrubber
    offer: Offer

    def spec(self, name: str) -> ToolSpec | None:
        tool = self.registry.tools().get(name)
        return tool.spec if tool else OWN_TOOLS.get(name)

    def timeout(self, tool: ToolSpec) -> float:
        return tool.timeout or self.policy.config.limits.tool_timeout

    def previewer(self, name: str, requirements: Iterable[Requirement]) -> Invoke | None:
        """A rule's dry run comes before the tool's own."""
        if attached := next((each.preview for each in requirements if each.preview), None):
            # Looked up when called, so that one which has gone fails as a dry run does.
            return lambda arguments, context: self.registry.preview(attached)(arguments, context)
        tool = self.registry.tools().get(name)
        return tool.preview if tool else None
