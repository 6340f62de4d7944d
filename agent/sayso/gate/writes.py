"""What a run has changed, by Sayso's own record and not by the model's account."""

import json
from dataclasses import dataclass
from typing import Any

from sayso.base.canonical import encode
from sayso.base.outcomes import RAN, Code
from sayso.on_call.resolving import known_outcome
from sayso.store.tables import Call
from sayso.store.transaction import Transaction


@dataclass(frozen=True)
class Write:
    call: Call
    arguments: dict[str, Any]
    certain: bool
    """False if it only may have run."""

    def __str__(self) -> str:
        doubt = "" if self.certain else " (may have run)"
        return f"{self.call.tool} {encode(self.arguments)[:150]}{doubt}"


def writes_of(tx: Transaction, run_id: str, **which: str) -> list[Write]:
    """The writes that ran or may have run, in order; or just those with the given columns."""
    begun = [
        call
        for call in tx.where(Call, run_id=run_id, scope="write", **which)
        if call.executed_at and known_outcome(call) in (*RAN, Code.PENDING, Code.OUTCOME_UNKNOWN)
    ]
    texts = tx.payload_texts(run_id, (call.executed_arguments for call in begun)) if begun else {}
    return [
        Write(call, json.loads(texts.get(call.executed_arguments or "", "{}")), known_outcome(call) in RAN)
        for call in sorted(begun, key=lambda call: call.executed_at or 0)
    ]
