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
    may_ask: bool = True
    """False for a later step that no rule would ask about."""
    dropped_by: int | None = None
    """The position of a call whose rehearsal no longer expected it."""
    first_listed: dict[str, Any] | None = None
    """Its template in an earlier plan, where results have since filled some or all of the references."""

    @property
    def template(self) -> dict[str, Any] | None:
        """The one that its key stands for, and that its proposal may hold. None if it has no references."""
        return self.first_listed or (self.arguments if self.templated else None)


def load(tx: Transaction, run_id: str, plan: str | None) -> list[Step]:
    return [Step(**step) for step in tx.payload(run_id, plan) or []]
