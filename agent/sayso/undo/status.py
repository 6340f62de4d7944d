"""How far a run's writes have been undone, for its cards and its record."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sayso.audit.known_outcomes import changes_of, known_outcome
from sayso.audit.undos import Reason, left_by
from sayso.base.outcomes import RAN
from sayso.store.tables import Proposal, Run, TimedUndo
from sayso.store.transaction import Transaction


@dataclass(frozen=True)
class UndoStatus:
    undone: int = 0
    standing: int = 0
    """How many writes have been undone, and how many changed something and have not been."""
    by: list[str] = field(default_factory=list)
    """Who asked for those undos."""
    on_time: bool = False
    """Whether any was undone because its time was up."""
    at: float = 0
    """When the last of them was made."""
    due_at: float | None = None
    """When the next timed undo is due."""
    settled: list[str] = field(default_factory=list)
    """The ids and lineages of the writes that another undo would have nothing to do for."""


def undo_status(tx: Transaction, run_id: str, card: Collection[Proposal] = ()) -> UndoStatus:
    """Of all the run's writes, or of a card's: those that it asks about, and their batch's unasked ones."""
    undos = {run.id: run for run in tx.where(Run, undoes=run_id)}
    ends = [end for end in tx.where(TimedUndo, run_id=run_id) if end.look_at is not None]
    if not (undos or ends):
        return UndoStatus()
    lineages, batches = {each.lineage for each in card}, {each.batch for each in card}
    writes = {
        str(call.id): call
        for call in changes_of(tx, run_id)
        if not card or (call.lineage in lineages if call.lineage else call.batch in batches)
    }
    inverses = [
        call
        for undo in undos
        for call in changes_of(tx, undo)
        if call.undoes in writes and known_outcome(call) in RAN
    ]
    left = (each for run in undos.values() for each in left_by(tx, run))
    needless = {each.call for each in left if each.reason in (Reason.NOT_NEEDED, Reason.ALREADY)}
    done = needless | {call.undoes for call in inverses}
    settled = [call for id, call in writes.items() if id in done]
    runs = [undos[call.run_id] for call in inverses]
    return UndoStatus(
        undone=len(inverses),
        standing=len(writes) - len(settled),
        by=sorted({run.requester for run in runs if not run.is_timed_undo}),
        on_time=any(run.is_timed_undo for run in runs),
        at=max((call.executed_at or 0 for call in inverses), default=0),
        due_at=min((end.due_at for end in ends if end.id in writes and end.id not in done), default=None),
        settled=[name for call in settled for name in (call.id, call.lineage) if name],
    )
