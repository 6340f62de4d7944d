"""The same call in other runs, which a card warns of.

Another run may be private, so all that leaves this module is how its call stands, and since when.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum

import sqlalchemy as sa

from sayso.audit.known_outcomes import known_outcome
from sayso.base.outcomes import RAN, Code
from sayso.ledger.ledger import Ledger
from sayso.store import notices
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Call, Proposal, Run, calls, proposals, runs
from sayso.store.transaction import Transaction, among

DAY = 86400

_WAITING_RUNS = sa.union(
    *(
        sa.select(proposals.c.run_id).where(
            column == sa.bindparam("fingerprint"), among(proposals.c.state, [ProposalState.OPEN])
        )
        for column in (proposals.c.fingerprint, proposals.c.asked_fingerprint)
    )
)
_BESIDE = (
    sa.select(proposals.c.run_id, proposals.c.tool, sa.func.max(proposals.c.created_at).label("since"))
    .join_from(runs, proposals)
    .where(runs.c.channel == sa.bindparam("channel"), runs.c.thread_ts == sa.bindparam("thread_ts"))
    .where(runs.c.id != sa.bindparam("id"), among(proposals.c.state, [ProposalState.OPEN]))
    .group_by(proposals.c.run_id, proposals.c.tool)
)


class Twin(StrEnum):
    """How the same call stands in another run. The gravest comes first."""

    RAN = "ran"
    MAY_HAVE_RUN = "may have run"
    DECLINED = "declined"
    APPROVED = "approved"
    WAITING = "waiting"
    ALIKE = "alike"
    """Not the same call, but one of the same tool that waits for another task in the same thread."""


Twins = dict[Twin, float]
"""For each kind of twin that a call has, the time of the latest."""
_Found = Iterator[tuple[Collection[str | None], Twin, float]]


def of(tx: Transaction, waiting: list[Proposal], now: float) -> dict[str, Twins]:
    """By id, the twins of one card's proposals: those that may yet run, and those of the past day."""
    ids: dict[str | None, list[str]] = defaultdict(list)
    for proposal in waiting:
        for fingerprint in _fingerprints(proposal):
            ids[fingerprint].append(proposal.id)
    twins: dict[str, Twins] = defaultdict(dict)
    for search in (_made, _asked) if waiting else ():
        for fingerprints, twin, at in search(tx, waiting[0].run_id, list(ids), now - DAY):
            for id in (id for each in fingerprints for id in ids.get(each, ())):
                twins[id][twin] = max(at, twins[id].get(twin, 0))
    # A model that is asked again seldom writes a call word for word, so an overlap may have no exact twin.
    if waiting and not any({Twin.WAITING, Twin.APPROVED} & each.keys() for each in twins.values()):
        beside = _beside(tx, tx.get(Run, waiting[0].run_id))
        since = {tool: at for _, tool, at in beside}
        for proposal in (each for each in waiting if each.tool in since):
            twins[proposal.id][Twin.ALIKE] = since[proposal.tool]
    return twins


def redraw(ledger: Ledger, *changed: Proposal | Call) -> None:
    """Have other runs' waiting cards drawn again, if they show one of these calls or share their thread."""
    fingerprints = {fingerprint for row in changed for fingerprint in _fingerprints(row)}
    found = (ledger.tx.fetch(_WAITING_RUNS, {"fingerprint": each}) for each in fingerprints)
    others = {row["run_id"] for rows in found for row in rows} - {ledger.run.id}
    may_wait = any(isinstance(row, Proposal) and row.state != ProposalState.USED for row in changed)
    if may_wait and ledger.first_time(Twin.ALIKE):
        others |= {run_id for run_id, _, _ in _beside(ledger.tx, ledger.run)}
    for run_id in sorted(others):
        # The subject names both runs, so that two which tell each other at once do not deadlock.
        if ledger.first_time((notices.Kind.TWIN, run_id)):
            notices.post(ledger.tx, notices.Kind.TWIN, f"{run_id} {ledger.run.id}", run_id)


def _beside(tx: Transaction, run: Run) -> list[tuple[str, str, float]]:
    """The thread's other runs that have calls waiting: each run's id, a tool, and since when."""
    if not run.thread_ts:
        return []
    found = tx.fetch(_BESIDE, {"channel": run.channel, "thread_ts": run.thread_ts, "id": run.id})
    return [(row["run_id"], row["tool"], row["since"]) for row in found]


def _fingerprints(row: Proposal | Call) -> set[str]:
    """As it would run and as it was sent, since a default that the tool makes may differ every time."""
    if isinstance(row, Call):
        return {each for each in (row.fingerprint, row.edited_fingerprint) if each}
    return {row.fingerprint} if row.edited_by else {row.fingerprint, row.asked_fingerprint}


def _made(tx: Transaction, run_id: str, wanted: list[str | None], since: float) -> _Found:
    edited = sa.exists().where(
        proposals.c.lineage == calls.c.lineage,
        proposals.c.state == ProposalState.USED,
        proposals.c.edited_by.is_not(None),
    )
    writes = sa.select(calls).where(
        calls.c.run_id != run_id, calls.c.scope == "write", calls.c.executed_at >= since
    )
    for column, query in (("fingerprint", writes.where(~edited)), ("edited_fingerprint", writes)):
        for call in tx.select(Call, query.where(calls.c[column].in_(wanted))):
            if (code := known_outcome(call)) != Code.TOOL_FAILED:
                twin = Twin.RAN if code in RAN else Twin.MAY_HAVE_RUN
                yield [getattr(call, column)], twin, call.executed_at or since


def _asked(tx: Transaction, run_id: str, wanted: list[str | None], since: float) -> _Found:
    declined = (proposals.c.state == ProposalState.DECLINED) & (proposals.c.decided_at >= since)
    same = sa.select(proposals).where(
        proposals.c.fingerprint.in_(wanted) | proposals.c.asked_fingerprint.in_(wanted),
        proposals.c.run_id != run_id,
        proposals.c.state.in_(UNUSED) | declined,
    )
    decided = {ProposalState.DECLINED: Twin.DECLINED, ProposalState.APPROVED: Twin.APPROVED}
    for each in tx.select(Proposal, same):
        yield _fingerprints(each), decided.get(each.state, Twin.WAITING), each.decided_at or each.created_at
