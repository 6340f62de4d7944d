"""A plan as it is stored: the writes and the asked calls that a rehearsal found, in order."""

from dataclasses import dataclass
from typing import Any, Literal

from sayso.store.transaction import Transaction


@dataclass
class Step:
    key: str
    """Its name in references, and its proposal's `asked_fingerprint`.

    That is the fingerprint of the call as it was listed. If an earlier step is the same call, it is a digest
    of the fingerprint and this step's position.
    """
    tool: str
    write: bool
    role: Literal["asked", "allowed", "refused", "later"]
    """A later step cannot be assessed until a result has come."""
    arguments: dict[str, Any] | None = None
    """None where a proposal has them, unless they hold references. Of a later step, those that are known."""
    templated: bool = False
    """Its arguments hold references. The name is stored."""
    may_ask: bool = True
    """False for a later step that no rule would ask about."""
    dropped_by: int | None = None
    """The position of a call whose rehearsal no longer expected it."""
    first_listed: dict[str, Any] | None = None
    """Its arguments in an earlier plan, if results have since filled some or all of their references."""
    fingerprint: str | None = None
    """Set where its key is not its fingerprint."""
    refusal: str | None = None
    """Why it will be refused."""
    pause: float = 0
    """For how many seconds the script sleeps between the step before and this one."""
    given: dict[str, Any] | None = None
    """Its arguments as written, if defaults were added. These identify it when a deploy changes a default."""
    undo_after: float | None = None
    """Of an allowed step, for how many seconds it will stand."""
    found: dict[str, Any] | None = None
    """Of an allowed step, its `earlier` state and its `no_undo`, as `Evidence` stores them."""
    exhaustive: bool = False
    """Set on a plan's first step if the rehearsal came to the script's end without a guess."""

    @property
    def unfilled(self) -> dict[str, Any] | None:
        """Its arguments as they were first listed, with every reference in place. None if it had none."""
        return self.first_listed or (self.arguments if self.templated else None)

    @property
    def will_not_run(self) -> bool:
        return self.role == "refused" or self.dropped_by is not None


def load(tx: Transaction, run_id: str, plan: str | None) -> list[Step]:
    return [Step(**step) for step in tx.payload(run_id, plan) or []]


def pauses_before(planned: list[Step], key: str) -> float:
    """For how many seconds the script sleeps between the plan's first step and this one."""
    total = 0.0
    for step in planned:
        total += step.pause
        if step.key == key:
            return total
    return 0
