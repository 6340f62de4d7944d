"""Whose account a call acts as. It follows from the requester alone, and from nothing that a caller sends."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from sayso.config import Config, ConfigError
from sayso.policy.expressions import VARIABLES, Expression, Unevaluable
from sayso.policy.inspection import fields_of_person
from sayso.tools.definition import Context, Requester, ToolSpec

_SIGNED_IN = "the requester's own account"


class NoAccount(Exception):
    """A value that names the requester is missing. The call is refused, and no shared account stands in."""


@dataclass(frozen=True)
class Account:
    person: Requester
    name: str = ""
    """For cards and records, such as "ann at gitea". Empty for a call that uses a shared account."""
    headers: Mapping[str, str] = field(default_factory=dict)
    pins: dict[str, Any] = field(default_factory=dict)
    """The arguments that Sayso sets."""

    @classmethod
    def of(cls, config: Config, tool: ToolSpec, person: Requester) -> "Account":
        """Raises NoAccount."""
        pinned = pins_for(config, tool)
        pins = {name: _value(source, tool, person) for name, source in pinned.items()}
        headers = {name: _header(source, tool, person) for name, source in tool.person_headers.items()}
        own = [str(pins[name]) for name, source in pinned.items() if _compiled(source).variables]
        name = ", ".join(dict.fromkeys([*headers.values(), *own]))
        if tool.personal:
            # Never their name in Slack: they could take a colleague's, or change it to stop a timed undo.
            name = f"{name or _SIGNED_IN} at {tool.personal}"
        return cls(person, name, headers, pins)

    def added_to(self, context: Context) -> Context:
        return replace(context, person=self.person, person_headers=self.headers)

    def why_not(self, arguments: Mapping[str, Any]) -> str | None:
        """Why a call may not run with these arguments."""
        for name, value in self.pins.items():
            # Some servers ignore the case of a key, so another spelling could take its place.
            spellings = [key for key in arguments if key.casefold() == name.casefold()]
            if any(arguments.get(key) != value for key in (name, *spellings)):
                return f"Sayso sets {name} itself, for the person who asked, and it can have no other value."
        return None


def pins_for(config: Config, tool: ToolSpec) -> dict[str, str]:
    """By argument, the expression that sets it."""
    return {} if tool.is_own else config.tool_settings(tool.name).pin


def without_pins(config: Config, tool: ToolSpec) -> ToolSpec:
    """The tool as its callers are told of it."""
    if not (pins := pins_for(config, tool)):
        return tool
    schema = dict(tool.schema)
    if "properties" in schema:
        schema["properties"] = {name: part for name, part in schema["properties"].items() if name not in pins}
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in pins]
    return replace(tool, schema=schema)


def compile_all(config: Config) -> dict[str, Expression]:
    """Every pin and every one of `person_headers`, by its key. Raises ConfigError."""
    tables = {f'tools."{glob}".pin': section.pin for glob, section in config.tools.items()}
    for kind, sections in (("http", config.http), ("openapi", config.openapi), ("mcp", config.mcp)):
        tables |= {f"{kind}.{name}.person_headers": each.person_headers for name, each in sections.items()}
    sources = {f"{key}.{name}": source for key, table in tables.items() for name, source in table.items()}
    compiled = {key: Expression(source, key) for key, source in sources.items()}
    for key, expression in compiled.items():
        if others := expression.variables & {*VARIABLES} - {"person"}:
            raise ConfigError(f"sayso.toml: {key}: this can read only person, and not {min(others)}.")
    return compiled


def as_variable(person: Requester) -> dict[str, Any]:
    """`person` in an expression. An unknown email is left out, so that reading it refuses the call."""
    known = {"id": person.id, "name": person.name, "logins": dict(person.logins)}
    return known | ({"email": person.email} if person.email else {})


@cache
def _compiled(source: str) -> Expression:
    return Expression(source, "person")


def _value(source: str, tool: ToolSpec, person: Requester) -> Any:
    expression = _compiled(source)
    try:
        value = expression.data({"person": as_variable(person)})
    except Unevaluable:
        value = None
    if value is None or (isinstance(value, str) and not value.strip()):
        raise NoAccount(f"{tool.name} acts as the person who asks, and {_lack(expression, person)}.")
    return value


def _header(source: str, tool: ToolSpec, person: Requester) -> str:
    value = _value(source, tool, person)
    text = str(value) if type(value) in (str, int) else ""
    if not (text and text.isascii() and text.isprintable() and text == text.strip()):
        raise NoAccount(
            f"{tool.name} sends {source} in a header, and {person.name}'s is not plain ASCII text."
        )
    return text


def _lack(expression: Expression, person: Requester) -> str:
    for name, system in fields_of_person(expression):
        if name == "email" and not person.email:
            return f"Slack has given no email for {person.name}. The app needs the scope users:read.email"
        if name == "logins" and system and system not in person.logins:
            return (
                f"{person.name} has no login for {system}. An admin can add {person.id} to [logins.{system}]"
            )
    return f"{expression.source} gives nothing for {person.name}"
