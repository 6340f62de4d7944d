"""What a tool is, what a source of tools is, and how tools' names and targets are made."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import urlsplit

from sayso.base.canonical import fingerprint
from sayso.base.earlier import Earlier
from sayso.store.states import Scope
from sayso.tools.inverses import Undoer

TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
"""The names that every model provider accepts."""
OWN_TARGET = "sayso"
_STEM = 55
"""What is left of a name's 64 characters after `_` and eight of a hash."""


class ToolError(Exception):
    """Raise this from a tool to say that the call failed and that nothing was changed."""


class NotFound(ToolError):
    """A read's service has answered that there is no such thing."""


class PreviewChanged(ToolError):
    """Raise this from a write that finds `ctx.preview` out of date, and so changes nothing.

    Its approvers are shown a new dry run, and asked again.
    """


class TryAgain(ToolError):
    """Raise this from a tool that has changed nothing, to get the same call again after so many seconds."""

    def __init__(self, seconds: float | None = None, reason: str = "The tool is busy.") -> None:
        super().__init__(reason)
        self.seconds = None if seconds is None else max(0.0, float(seconds))


class SignInRequired(TryAgain):
    """The requester has not connected their account at a service, or that sign-in has ended."""

    def __init__(self, service: str, name: str, at: float) -> None:
        """`at` is when the search for their token began. A later sign-in ends the wait."""
        super().__init__(None, f"The requester must connect their account at {name}, with /sayso accounts.")
        self.service, self.name, self.at = service, name, at


@dataclass(frozen=True)
class Requester:
    """The person whose run it is."""

    id: str = ""
    name: str = ""
    """Their name in Slack, which they can change."""
    email: str | None = None
    """In lower case, if Slack gives it."""
    logins: Mapping[str, str] = field(default_factory=dict)
    """By system, from `[logins]`."""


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
    person: Requester = field(default_factory=Requester)
    person_headers: Mapping[str, str] = field(default_factory=dict)
    """The values of the tool's `person_headers` for that person."""
    secret: Collection[str] = ()
    """The names in the tool's `secret` setting, as the policy has them now."""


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
    undo_tool: str | None = None
    """The tool that its inverses call, if its source can give them."""
    assumed: dict[str, Any] | None = None
    """The schema with the defaults that its server applies. Rules see those; they are not shown or sent."""
    personal: str | None = None
    """The name of the system in which it acts as the requester's own account, if it does."""
    person_headers: dict[str, str] = field(default_factory=dict)
    """By header, the expression that names the requester there."""
    read_tool: str | None = None
    """The read tool that fetches the resource which this tool updates."""
    checked_in_worker: bool = False
    """It refuses some arguments that fit its schema, so a worker checks an edit before anyone is asked."""
    sql_dialect: str | None = None
    """Set if its argument `sql` may hold several statements."""
    destructive: bool = False
    """Its source has marked it as destructive, as an MCP server can."""

    @classmethod
    def stand_in(cls, name: str, scope: Scope = "write") -> "ToolSpec":
        """For applying rules to a tool that is known only by its name. It takes any arguments."""
        return cls(name, "", scope, {"type": "object"}, "")

    @cached_property
    def digest(self) -> str:
        """What an approval is bound to, besides the arguments."""
        return fingerprint([self.released_schema or self.schema, self.scope, self.target])

    @property
    def is_own(self) -> bool:
        """Whether it is one of Sayso's own tools, which the run performs itself."""
        return self.target == OWN_TARGET

    def does_several(self, arguments: dict[str, Any]) -> bool:
        """Whether this one call holds several operations, as its source would split them."""
        if not self.sql_dialect:
            return False
        from sayso.tools.sql.statement import texts_in  # Its parser is slow to import.

        try:
            return len(texts_in(str(arguments.get("sql", "")), self.sql_dialect)) > 1
        except ToolError:
            return True


class Update(Protocol):
    """A write to a resource that can be read first, with the tool that `ToolSpec.read_tool` names."""

    def read_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]: ...

    def earlier(
        self, arguments: dict[str, Any], result: Any, is_secret: Callable[[dict[str, Any]], object]
    ) -> Earlier:
        """`result` is the read's. `is_secret` says whether some arguments of the write hold a secret."""

    def why_no_undo(self, arguments: dict[str, Any], earlier: Earlier) -> str:
        """Empty if it can be undone."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    invoke: Invoke
    preview: Invoke | None = None
    """Its dry run, which returns text or a Preview."""
    make_defaults: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """Adds to validated arguments the defaults that the schema cannot state, such as a `default_factory`'s.

    It runs the plugin's code and may raise InvalidArguments. Applying it twice adds nothing more.
    """
    check: Callable[[dict[str, Any]], object] | None = None
    """Raises InvalidArguments for what fits the schema, but not a plugin's validators or an HTTP request."""
    sign_in: Callable[[str], None] | None = None
    """Takes the requester's id, and raises SignInRequired unless they have connected the account it uses."""
    undoer: Undoer | None = None
    """Set together with `spec.undo_tool`."""
    checks_each_argument: bool = False
    """What `check` says of one argument holds whatever the others are, so they need not be known yet."""
    update: Update | None = None
    """Set together with `spec.read_tool`."""
    trial: Invoke | None = None
    """Gives as a Preview what the write would change. Unlike a dry run's, its failure refuses nothing.

    With `spec.read_tool` every call is tried. Without it, only the allowed steps that a card lists are.
    """
    trial_read: str = ""
    """The read that could show, with the same arguments, all that the trial shows."""
    preview_locks: bool = False
    """Its dry runs take locks, so two of them would wait for each other."""


class Source:
    """Where tools come from. Each tool is given the call's `Context` when it is invoked.

    This class holds a fixed list. A source whose tools can change overrides the methods.
    """

    def __init__(self, key: str, tools: Iterable[Tool] = (), problems: Iterable[str] = ()) -> None:
        self.key = key
        """Its place in the configuration, such as `mcp.crm`."""
        self.tools = list(tools)
        self.problems = list(problems)
        """Why it cannot be reached, and why any of its tools was left out."""

    def may_yet_offer(self, name: str) -> bool:
        """Whether a tool of this name could appear once the source has been reached."""
        return False

    async def refresh(self) -> None:
        """Bring `tools` and `problems` up to date."""

    async def close(self) -> None:
        """Disconnect, and stop any process that was started."""


def scope_of(name: str, reads: Collection[str], *, source_says_write: bool) -> Scope:
    """A tool is a read only if `reads` lists it. If its source says that it writes, no glob will do."""
    by_glob = not source_says_write and any(fnmatchcase(name, glob) for glob in reads)
    return "read" if by_glob or name in reads else "write"


def tool_name(server: str, tool: str, servers: Iterable[str] = ()) -> str:
    """`<server>_<tool>`, with a hash if it had to be altered or could be another server's.

    It never depends on which other tools exist, so a rule cannot come to mean a different tool.
    """
    name = f"{server}_{tool}"
    shadowed = any(len(other) > len(server) and name.startswith(f"{other}_") for other in servers)
    if TOOL_NAME.fullmatch(name) and not shadowed:
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:_STEM]}_{short_hash(server, tool)[:8]}"


def could_name_a_tool_of(server: str, name: str) -> bool:
    return name.startswith(f"{server}_"[:_STEM])


def short_hash(*parts: object) -> str:
    """Stands in a name or a target for text that may hold a secret. Approvals depend on its exact value."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def host_of(url: str) -> str:
    """The host and its port, without any login."""
    return urlsplit(url).netloc.rpartition("@")[2]
