"""Facts: what Sayso itself looks up about a call, with a read tool that the admin chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from sayso.base.outcomes import Code
from sayso.config.policy_sections import Fact
from sayso.policy.expressions import Expression
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Facts:
    """What has been looked up for one call. It is stored with the call and its proposal."""

    values: Mapping[str, Any] = field(default_factory=dict)
    """By the fact's name, the result of its read."""
    preview: Mapping[str, Any] | None = None
    """The facts of the call's dry run, where a rule reads them."""
    shown: Mapping[str, Any] = field(default_factory=dict)
    """For the card, by label."""
    fetched_at: float | None = None
    """None if nothing has been looked up."""
    failure: tuple[Code, str] | None = None
    """Why one could not be had."""

    @classmethod
    def of(cls, stored: Mapping[str, Any] | None) -> "Facts":
        return cls(**stored or {})

    @property
    def stored(self) -> dict[str, Any] | None:
        """None if there is nothing to store."""
        if not self.fetched_at:
            return None
        return {name: value for name, value in vars(self).items() if name != "failure"}

    def differ_from(self, other: "Facts") -> bool:
        return (self.values, self.preview) != (other.values, other.preview)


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
