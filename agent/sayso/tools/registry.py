"""Every tool of one process, gathered by name from a list of sources."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import as_completed, wait
from types import MappingProxyType
from typing import Self

from sayso.base import background
from sayso.config import ConfigError, Settings
from sayso.tools.definition import Invoke, Source, Tool, ToolError
from sayso.tools.own import OWN
from sayso.tools.python.functions import as_tool
from sayso.tools.python.plugins import Plugins

__all__ = ["Registry", "as_tool"]


class Registry:
    """Two tools with one name are a ConfigError at the start. If a clash arises later, the first wins."""

    def __init__(self, sources: Iterable[Source], previews: Mapping[str, Invoke] | None = None) -> None:
        self._sources = [OWN, *sources]
        self._previews = previews or {}
        self._publishing = threading.Lock()
        self._all: dict[str, Tool] = {}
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
        """The tool of this name, which may be one of Sayso's own."""
        return self._all.get(name)

    def tools(self) -> Mapping[str, Tool]:
        """All but Sayso's own. It is the same object until a tool comes, goes or changes."""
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
                    if (first := named.setdefault(tool.spec.name, tool)) is not tool:
                        if strict:
                            raise _clash(first, tool)
                        clashes.append(f"{source.key}: {tool.spec.name} is left out: that name is taken.")
            self._clashes = clashes
            if [each.spec for each in named.values()] != [each.spec for each in self._all.values()]:
                self._all = named
                self._configured = MappingProxyType({n: t for n, t in named.items() if not t.spec.is_own})


def _clash(first: Tool, second: Tool) -> ConfigError:
    name, target = second.spec.name, second.spec.target
    if first.spec.is_own:
        return ConfigError(f"{name} ({target}) has the name of one of Sayso's own tools. Rename it.")
    return ConfigError(f"Two tools are named {name} ({first.spec.target}, {target}). Rename one.")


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
