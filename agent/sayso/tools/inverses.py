"""How a tool's source gives the inverse of a write. `undo.*` in `[tools]` comes before it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

NO_UNDO = "no_undo"
"""The key, among a dry run's facts, of a few words on why this one call could not be undone."""

Read = Callable[[str, dict[str, Any]], Any]
"""Calls a read tool by name, on record like a fact, and returns its result. Raises CannotUndo."""


class CannotUndo(Exception):
    """Its message is a few words for people, such as "its table has no key"."""


@dataclass(frozen=True)
class Made:
    """A write that ran, from Sayso's record of it."""

    arguments: dict[str, Any]
    result: Any
    evidence: Mapping[str, Any]
    """`Evidence.stored`, as it was looked up just before the write."""
    preview: Mapping[str, Any]
    """The facts of the dry run on which it was cleared, if it had one."""


@dataclass(frozen=True)
class Inverse:
    tool: str
    arguments: dict[str, Any]
    things: frozenset[str] = frozenset()
    """Names for what the write changed, such as rows. Two writes to the same thing must share one."""


class Undoer(Protocol):
    def inverse(self, made: Made) -> Inverse | None:
        """None if the write changed nothing. It reaches no other system. Raises CannotUndo."""

    def is_unchanged(self, made: Made, read: Read) -> bool:
        """Whether things still stand as the write left them. Raises CannotUndo if that cannot be told."""
