"""Every tool of one process, by name."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import as_completed, wait
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

from sayso.base import background
from sayso.config import ConfigError, Settings
from sayso.tools.builtins import builtin_tools
from sayso.tools.definition import Invoke, Tool, ToolError
from sayso.tools.python.functions import as_tool
from sayso.tools.python.plugins import Plugins

if TYPE_CHECKING:
    from sayso.tools.mcp.server import Server
    from sayso.tools.openapi.tools import Api

__all__ = ["RESERVED_NAMES", "Registry", "as_tool"]

RESERVED_NAMES = frozenset({"run_script", "ask_user", "activate_tools", "use_tool"})


class Registry:
    """Plugins and built-ins are fixed at the start. An MCP server's tools follow its latest listing."""

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        previews: Mapping[str, Invoke] | None = None,
        servers: Sequence["Server"] = (),
        left_out: Sequence[str] = (),
    ) -> None:
        self._fixed = _by_name(tools)
        self._previews = previews or {}
        self._servers = servers
        self._left_out = left_out
        self._publishing = threading.Lock()
        self._tools: Mapping[str, Tool] = MappingProxyType(self._fixed)
        self._clashes: list[str] = []

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Import the plugins and try each MCP server. A server that is down is no ConfigError."""
        plugins = Plugins(settings)
        previews = {
            rule.preview: plugins.preview(rule.preview, f"rules[{number}].preview")
            for number, rule in enumerate(settings.config.rules, 1)
            if rule.preview
        }
        apis = _apis(settings)
        tools = [*plugins.tools(), *builtin_tools(settings), *(tool for api in apis for tool in api.tools)]
        left_out = [*plugins.hidden_tools(), *(problem for api in apis for problem in api.problems)]
        registry = cls(tools, previews, _servers(settings), left_out)
        registry.refresh()
        return registry

    def tools(self) -> Mapping[str, Tool]:
        """A snapshot. It is the same object until a tool comes, goes or changes."""
        return self._tools

    def preview(self, name: str) -> Invoke:
        """The function that a rule names as its `preview`."""
        if name not in self._previews:
            raise ToolError(f"No preview named {name} is loaded.")
        return self._previews[name]

    @property
    def problems(self) -> list[str]:
        """The servers that are down and the tools that were left out, each with the reason."""
        of_servers = [problem for server in self._servers for problem in server.problems]
        return [*of_servers, *self._clashes, *self._left_out]

    def is_waiting_for(self, tool_name: str) -> bool:
        """Whether this name may belong to a server that has not been reached yet."""
        return tool_name not in self._tools and any(each.may_yet_offer(tool_name) for each in self._servers)

    def refresh(self) -> None:
        """List every server's tools again, all at once, reconnecting where need be."""
        for listing in as_completed([background.submit(server.refresh()) for server in self._servers]):
            listing.result()
            self._publish()

    def close(self) -> None:
        """Disconnect, and stop the servers that were started here."""
        wait([background.submit(server.close()) for server in self._servers])

    def _publish(self) -> None:
        with self._publishing:
            tools = dict(self._fixed)
            clashes = []
            for server in self._servers:
                for tool in server.tools:
                    if tool.spec.name in tools or tool.spec.name in RESERVED_NAMES:
                        clashes.append(f"{server.key}: {tool.spec.name} is left out: that name is taken.")
                    else:
                        tools[tool.spec.name] = tool
            self._clashes = clashes
            if [each.spec for each in tools.values()] != [each.spec for each in self._tools.values()]:
                self._tools = MappingProxyType(tools)


def _by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        name, target = tool.spec.name, tool.spec.target
        if name in RESERVED_NAMES:
            raise ConfigError(f"{name} ({target}) has the name of one of Sayso's own tools. Rename it.")
        if name in named:
            raise ConfigError(
                f"Two tools are named {name} ({named[name].spec.target}, {target}). Rename one."
            )
        named[name] = tool
    return named


def _apis(settings: Settings) -> list["Api"]:
    if not settings.config.openapi:
        return []
    from sayso.tools.openapi.tools import Api

    return [Api(name, settings) for name in settings.config.openapi]


def _servers(settings: Settings) -> list["Server"]:
    if not settings.config.mcp:
        return []
    from sayso.tools.mcp.server import Server  # The SDK is slow to import.

    return [Server(name, settings) for name in settings.config.mcp]
