"""The tools and rules of a configuration, for commands that look at them and write nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from sayso.config import Settings
from sayso.gate.toolbox import Offer, Toolbox
from sayso.policy.in_force import PolicyInForce
from sayso.tools.credentials import scrubber_for
from sayso.tools.registry import Registry
from sayso.worker.inventory import Inventory

__all__ = ["Inventory", "open_toolbox", "take_inventory"]


@dataclass(frozen=True)
class _Lenient(Settings):
    """Notes a missing credential and goes on, so that rules can be checked where no secret is kept."""

    missing: dict[str, str] = field(default_factory=dict)

    def require(self, variable: str, purpose: str) -> str:
        if not self.get(variable):
            self.missing.setdefault(variable, purpose)
        return self.get(variable) or "unset"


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
        inventory = Inventory.of(settings.config, registry)
        return replace(inventory, problems=[*unset, *inventory.problems])
