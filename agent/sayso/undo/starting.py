"""Who may undo a run, and starting its undo."""

from collections import Counter

from sayso.audit.known_outcomes import changes_of, known_outcome, undoing
from sayso.base.outcomes import RAN
from sayso.base.refusals import Cause, Refused
from sayso.policy import catalogue
from sayso.runs import starting
from sayso.runs.core import Core
from sayso.runs.starting import Origin, Started, Task
from sayso.store.ids import RUN_ID
from sayso.store.states import Decision, RunKind
from sayso.store.tables import Run, Vote
from sayso.store.transaction import Transaction

_MISSING = Refused(Cause.NOT_FOUND, "There is no run with that id. `/sayso status` lists yours.")


def start_undo(core: Core, run_id: str, user: str, key: str, origin: Origin) -> Started | Refused:
    """The same `key` starts nothing twice."""
    with core.db.write() as tx:
        if not (original := tx.find(Run, run_id) if RUN_ID.fullmatch(run_id) else None):
            return _MISSING
        tx.lock(f"undos of {run_id}")
        task = task_for(original, user, f"undo {run_id} {key}", origin, _text(tx, original))
        if earlier := starting.earlier_run(tx, task):
            return Started(earlier.id, new=False)
        if not (refused := _why_not(core, tx, original, user) or starting.why_not(core, tx, task)):
            return Started(starting.store_run(core, tx, task, []), new=True)
    starting.record_refusal(core.db, user, None, f"Undo of {run_id}: {refused.reason}")
    return refused


def _text(tx: Transaction, original: Run) -> str:
    """It names only tools, since the undo may be shown to people who were not shown the original."""
    tools = Counter(call.tool.replace("_", " ") for call in reversed(changes_of(tx, original.id)))
    named = (f"{tool} × {number}" if number > 1 else tool for tool, number in tools.items())
    return f"Undo an earlier job: {', '.join(named)} ({original.id})"


def task_for(original: Run, user: str, key: str, origin: Origin, text: str) -> Task:
    """It goes in the original's thread if the person can read that, and otherwise in their DM."""
    beside = user == original.requester or (original.origin_channel and original.is_public)
    channel, thread_ts = (original.channel, original.thread_ts) if beside else ("", None)
    return Task(key, user, text, origin, channel, thread_ts, kind=RunKind.UNDO, undoes=original)


def has_undo(core: Core, tx: Transaction, run: Run, tools: set[str]) -> bool:
    """Whether to offer an undo of a run that wrote with these tools."""
    if not tools or run.undoes or run.erased_at:
        return False
    policy, specs = core.in_force.read(tx), catalogue.published(tx)
    return any(policy.undo_for(name) or (name in specs and specs[name].undo_tool) for name in tools)


def _why_not(core: Core, tx: Transaction, original: Run, user: str) -> Refused | None:
    votes = tx.where(Vote, run_id=original.id, voter=user, decision=Decision.APPROVE)
    if user != original.requester and all(vote.void for vote in votes) and not core.people(tx).is_admin(user):
        return Refused(Cause.NOT_ALLOWED, "Only a run's requester, its approvers or an admin can undo it.")
    if original.undoes:
        return Refused(Cause.INVALID, "That run is itself an undo. To make its changes again, ask for them.")
    if not original.ended_at:
        return Refused(Cause.INVALID, "That run has not ended. Wait for it, or cancel it, and then undo it.")
    if original.erased_at:
        return Refused(Cause.TOO_LATE, "That run's record has been erased, so it cannot be undone.")
    for other in tx.where(Run, undoes=original.id):
        if not other.ended_at and not other.is_timed_undo:
            return Refused(Cause.REPEATED, f"That run is already being undone, by `{other.id}`.")
    if not (writes := changes_of(tx, original.id)):
        return Refused(Cause.INVALID, "That run changed nothing, so there is nothing to undo.")
    undone = {call.id for call in writes if (by := undoing(tx, call.id)) and known_outcome(by) in RAN}
    if not (tools := {call.tool for call in writes if call.id not in undone}):
        return Refused(Cause.TOO_LATE, "That run has already been undone.")
    if not has_undo(core, tx, original, tools):
        return Refused(Cause.INVALID, f"What that run did with {', '.join(sorted(tools))} cannot be undone.")
    return None
