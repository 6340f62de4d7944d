"""What is on record of undos: each one's plan, and which calls have been undone."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from sayso.store.tables import Run
from sayso.store.transaction import Transaction


class Reason(StrEnum):
    """Why an undo leaves a write alone. The values are stored."""

    CANNOT = "cannot"
    NO_TOOL = "no_tool"
    CHANGED = "changed"
    UNCHECKED = "unchecked"
    UNKNOWN = "unknown"
    NOT_THEIRS = "not_theirs"
    NOT_NEEDED = "not_needed"
    ALREADY = "already"
    COVERED = "covered"

    @property
    def in_words(self) -> str:
        return _WORDS[self]

    @property
    def falls_short(self) -> bool:
        """Whether something that the undo was meant to take back may still stand."""
        return self not in (Reason.NOT_NEEDED, Reason.ALREADY, Reason.COVERED)


_WORDS = {
    Reason.CANNOT: "cannot be undone",
    Reason.NO_TOOL: "its tool is no longer available",
    Reason.CHANGED: "changed since",
    Reason.UNCHECKED: "could not be compared with how things stand",
    Reason.UNKNOWN: "outcome unknown",
    Reason.NOT_THEIRS: "approved by others, or by a rule",
    Reason.NOT_NEEDED: "changed nothing",
    Reason.ALREADY: "already undone",
    Reason.COVERED: "another grant still covers it",
}


@dataclass(frozen=True)
class Left:
    """A write that an undo leaves alone."""

    call: str
    tool: str
    reason: Reason
    why: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    """`why` and `arguments` are empty unless the write's text may be shown in the undo's thread."""
    until: float | None = None
    """When the other grant ends, which a timed undo must wait for."""


@dataclass(frozen=True)
class UndoStep:
    undoes: str
    """A call's id."""
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class UndoPlan:
    steps: list[UndoStep]
    """The latest write's inverse comes first."""
    left: list[Left]

    @classmethod
    def of(cls, tx: Transaction, run: Run) -> Self | None:
        """None unless the run is an undo that a worker has planned, and that has not been erased."""
        if not (stored := tx.payload(run.id, run.undo_plan)):
            return None
        left = [Left(**each | {"reason": Reason(each["reason"])}) for each in stored["left"]]
        return cls([UndoStep(**each) for each in stored["steps"]], left)


def left_by(tx: Transaction, run: Run) -> list[Left]:
    return plan.left if (plan := UndoPlan.of(tx, run)) else []
