"""What a tool is, to its author and to the gate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from sayso.base.canonical import fingerprint

Scope = Literal["read", "write"]


class ToolError(Exception):
    """Raise this from a tool to say that the call failed and that nothing was changed."""


class PreviewChanged(ToolError):
    """Raise this from a write that finds `ctx.preview` out of date, and so changes nothing.

    Its approvers are shown a new dry run, and asked again.
    """


@dataclass(frozen=True)
class Context:
    """What a tool may know about the call that it serves."""

    run_id: str
    requester: str
    """The Slack user id of the person whose run this is."""
    idempotency_key: str
    """The same for every attempt at one call, and different for every other call."""
    preview: Mapping[str, Any] | None = None
    """The facts of the dry run on which the call was just approved or allowed, if it gave any."""


@dataclass(frozen=True)
class Preview:
    """What a preview may return in place of plain text, so that rules can read it."""

    text: str
    """For approvers. It may hold a time or a generated id."""
    facts: dict[str, Any]
    """Conditions see these as `preview.<name>`. Only they must be the same when the call runs."""

    def __post_init__(self) -> None:
        if not isinstance(self.facts, dict):
            raise TypeError('facts is a dict, as in Preview("Deletes 3 rows.", facts={"rows": 3})')


@dataclass(frozen=True)
class Accompanied:
    """A result, and more fields for its envelope: the `text` and `media` beside structured content."""

    result: Any
    beside: dict[str, Any]


Invoke = Callable[[dict[str, Any], Context], Any]
"""Blocks until the tool has answered. Takes arguments that fit the schema; returns JSON-like data."""


@dataclass(frozen=True)
class ToolSpec:
    """Everything about a tool that can be stored. The bot knows tools only in this form."""

    name: str
    description: str
    scope: Scope
    schema: dict[str, Any]
    target: str
    """Where calls end up, such as a module, a server's command or a host. It never holds a secret."""
    timeout: float | None = None
    idempotent: bool = False
    direct_only: bool = False
    returns: dict[str, Any] | None = None
    """A JSON Schema of its result, where it declares one."""
    released_schema: dict[str, Any] | None = None
    """A built-in's schema before it gained optional arguments. `digest` uses it, so approvals still hold."""

    @cached_property
    def digest(self) -> str:
        """What an approval is bound to, besides the arguments."""
        return fingerprint([self.released_schema or self.schema, self.scope, self.target])


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    invoke: Invoke
    preview: Invoke | None = None
    """It may also return a Preview."""
    make_defaults: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Adds to validated arguments the defaults that the schema cannot state, such as a `default_factory`'s.

    It runs the plugin's code and may raise InvalidArguments. Its own output comes back unchanged.
    """
    check: Callable[[dict[str, Any]], object] | None = None
    """Raises InvalidArguments for what fits the schema and not the plugin's own types and validators."""
