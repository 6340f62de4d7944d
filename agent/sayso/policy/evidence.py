"""What Sayso finds out about a call for its rules and its card, as opposed to what the caller says."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any

from sayso.base.earlier import Earlier
from sayso.base.outcomes import Code
from sayso.config.policy_sections import Fact
from sayso.policy.expressions import Expression
from sayso.tools.definition import ToolSpec


class Changing(StrEnum):
    """Why a card says that a fact may differ when its call runs."""

    WITH_THE_LIST = "with the list"
    """The list's own writes change it, as payments change a balance."""
    BY_ITSELF = "by itself"
    """It is a number or a time that was different each time it was looked up."""


@dataclass(frozen=True)
class Evidence:
    """It is stored with the call and its proposal, in their `facts` column."""

    facts: Mapping[str, Any] = field(default_factory=dict)
    """By the fact's name, the result of its read."""
    preview: Mapping[str, Any] | None = None
    """The facts of the call's dry run, where a rule reads them."""
    shown: Mapping[str, Any] = field(default_factory=dict)
    """For the card, by label."""
    fetched_at: float | None = None
    """None if nothing has been looked up."""
    failure: tuple[Code, str] | None = None
    """Why a lookup failed, which refuses the call."""
    changing: Mapping[str, Changing] = field(default_factory=dict)
    """The labels of the shown facts that the card does not promise will stay the same."""
    title: str = ""
    """The call in an admin's words, from its arguments and its facts."""
    account: str = ""
    """The requester's own account, if the call acts as that."""
    earlier: Earlier | None = None
    """The state of the thing that it updates."""
    no_undo: str = ""
    """Why the tool's source could not undo this one call, in a few words."""

    @classmethod
    def of(cls, stored: Mapping[str, Any] | None) -> "Evidence":
        fields = dict(stored or {})
        if "earlier" in fields:
            fields["earlier"] = Earlier(**fields["earlier"])
        return cls(fields.pop("values", {}), **fields)

    @property
    def stored(self) -> dict[str, Any] | None:
        """None if there is nothing to store."""
        found: dict[str, Any] = {"values": self.facts, "preview": self.preview, "shown": self.shown}
        found |= {"earlier": asdict(self.earlier)} if self.earlier else {}
        found |= {"changing": self.changing} if self.changing else {}
        found |= {"title": self.title} if self.title else {}
        found |= {"account": self.account} if self.account else {}
        found |= {"no_undo": self.no_undo} if self.no_undo else {}
        return (
            found | {"fetched_at": self.fetched_at} if self.fetched_at or self.title or self.account else None
        )

    def differs_from(self, other: "Evidence") -> bool:
        return (self.facts, self.preview) != (other.facts, other.preview)


class CompiledFact:
    def __init__(self, name: str, settings: Fact) -> None:
        """Raises ConfigError if an expression does not compile."""
        self.name = name
        self.settings = settings
        self.arguments = _compile(settings.arguments, f"facts.{name}.arguments")
        self.show = _compile(settings.show, f"facts.{name}.show")

    def covers(self, tool: ToolSpec) -> bool:
        return any(fnmatchcase(tool.name, glob) for glob in self.settings.tools)


def _compile(sources: Mapping[str, str], key: str) -> dict[str, Expression]:
    return {name: Expression(source, f"{key}.{name}") for name, source in sources.items()}
