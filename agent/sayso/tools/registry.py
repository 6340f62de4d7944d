"""Every configured tool of one process, gathered by name from a list of sources."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import as_completed, wait
from types import MappingProxyType
from typing import Self

from sayso.base import background
from sayso.config import ConfigError, Settings
from sayso.tools.definition import Invoke, Source, Tool, ToolError, ToolSpec
from sayso.tools.own import OWN_TOOLS
from sayso.tools.python.functions import as_tool
from sayso.tools.python.plugins import Plugins

__all__ = ["Registry", "as_tool"]


class Registry:
    """Two tools with one name are a ConfigError at the start. If a clash arises later, the first wins."""

    def __init__(self, sources: Iterable[Source], previews: Mapping[str, Invoke] | None = None) -> None:
        self._sources = list(sources)
        self._previews = previews or {}
        self._publishing = threading.Lock()
        self._configured: Mapping[str, Tool] = MappingProxyType({})
        self._clashes: list[str] = []
        self._publish(strict=True)

    @classmethod
    def of(cls, tools: Iterable[Tool]) -> Self:
        return cls([Source("plugins", tools)])

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Import the plugins and try each MCP server. A server that is down is no ConfigError."""
        plugins = Plugins(settings)
        registry = cls([plugins, *_configured_sources(settings)], plugins.previews)
        registry.refresh()
        return registry

    def find(self, name: str) -> Tool | None:
        return self._configured.get(name)

    def tools(self) -> Mapping[str, Tool]:
        """It is the same object until a tool comes, goes or changes."""
        return self._configured

    def preview(self, name: str) -> Invoke:
        """The function that a rule names as its `preview`."""
        if name not in self._previews:
            raise ToolError(f"No preview named {name} is loaded.")
        return self._previews[name]

    @property
    def problems(self) -> list[str]:
        """The servers that are down and the tools that were left out, each with the reason."""
        return [*(problem for source in self._sources for problem in source.problems), *self._clashes]

    def is_waiting_for(self, name: str) -> bool:
        """Whether this name may belong to a server that has not been reached yet."""
        return name not in self._configured and any(each.may_yet_offer(name) for each in self._sources)

    def refresh(self) -> None:
        """Have all sources list their tools again, side by side, reconnecting where need be."""
        for listing in as_completed([background.submit(source.refresh()) for source in self._sources]):
            listing.result()
            self._publish()

    def close(self) -> None:
        wait([background.submit(source.close()) for source in self._sources])

    def _publish(self, *, strict: bool = False) -> None:
        with self._publishing:
            named: dict[str, Tool] = {}
            clashes = []
            for source in self._sources:
                for tool in source.tools:
                    name = tool.spec.name
                    if first := OWN_TOOLS.get(name) or (name in named and named[name].spec):
                        if strict:
                            raise _clash(first, tool.spec)
                        clashes.append(f"{source.key}: {name} is left out: that name is taken.")
                    else:
                        named[name] = tool
            self._clashes = clashes
            if [each.spec for each in named.values()] != [each.spec for each in self._configured.values()]:
                self._configured = MappingProxyType(named)


def _clash(first: ToolSpec, second: ToolSpec) -> ConfigError:
    name, target = second.name, second.target
    if first.is_own:
        return ConfigError(f"{name} ({target}) has the name of one of Sayso's own tools. Rename it.")
    return ConfigError(f"Two tools are named {name} ({first.target}, {target}). Rename one.")


def _configured_sources(settings: Settings) -> Iterator[Source]:
    """A source for each section. Their libraries are slow to import, so only those in use are."""
    config = settings.config
    if config.slack_post:
        from sayso.tools.builtins.slack_post import slack_post_tool

        yield Source("slack_post", [slack_post_tool(config.slack_post, settings)])
    if config.email:
        from sayso.tools.builtins.smtp import email_tool

        yield Source("email", [email_tool(config.email, settings)])
    if config.http:
        from sayso.tools.http.tool import HttpTools

        yield HttpTools(settings)
    for name in config.sql:
        from sayso.tools.sql.tools import sql_tools

        yield Source(f"sql.{name}", sql_tools(name, settings))
    for name in config.openapi:
        from sayso.tools.openapi.tools import Api

        yield Api(name, settings)
    for name in config.mcp:
        from sayso.tools.mcp.server import server_for

        yield server_for(name, settings)
