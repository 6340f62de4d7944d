"""A plan as it is stored: the writes and the asked calls that a rehearsal found, in order."""

from dataclasses import dataclass
from typing import Any, Literal

from sayso.store.transaction import Transaction


@dataclass
class Step:
    key: str
    """The fingerprint of the call as it was listed, which is also its proposal's `asked_fingerprint`."""
    tool: str
    write: bool
    role: Literal["asked", "allowed", "later"]
    """A later step cannot be assessed until a result has come."""
    arguments: dict[str, Any] | None = None
    """Kept where they hold references, or where no proposal has them and a card must show them."""
    templated: bool = False
    """Its arguments hold references. The name is stored."""
    may_ask: bool = True
    """False for a later step that no rule would ask about."""
    dropped_by: int | None = None
    """The position of a call whose rehearsal no longer expected it."""
    first_listed: dict[str, Any] | None = None
    """Its arguments in an earlier plan, if results have since filled some or all of their references."""

    @property
    def unfilled(self) -> dict[str, Any] | None:
        """Its arguments as they were first listed, with every reference in place. None if it had none."""
        return self.first_listed or (self.arguments if self.templated else None)


def load(tx: Transaction, run_id: str, plan: str | None) -> list[Step]:
    return [Step(**step) for step in tx.payload(run_id, plan) or []]
