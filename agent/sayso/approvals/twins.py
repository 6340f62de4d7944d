"""The same call in other runs, which a card warns of.

Another run may be private, so all that leaves this module is how its call stands, and since when.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import StrEnum

import sqlalchemy as sa

from sayso.audit.jobs import known_outcome
from sayso.base.outcomes import RAN, Code
from sayso.ledger.ledger import Ledger
from sayso.store import notices
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Call, Proposal, calls, proposals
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


class Twin(StrEnum):
    """How the same call stands in another run. The gravest comes first."""

    RAN = "ran"
    MAY_HAVE_RUN = "may have run"
    DECLINED = "declined"
    APPROVED = "approved"
    WAITING = "waiting"


Twins = dict[Twin, float]
"""With the latest time of each."""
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
    return twins


def redraw(ledger: Ledger, *changed: Proposal | Call) -> None:
    """Have other runs' waiting cards drawn again, if they show one of these calls."""
    fingerprints = {
        fingerprint
        for row in changed
        for fingerprint in (
            _fingerprints(row) if isinstance(row, Proposal) else (row.fingerprint, row.edited_fingerprint)
        )
    }
    found = (ledger.tx.fetch(_WAITING_RUNS, {"fingerprint": each}) for each in fingerprints if each)
    for run_id in sorted({row["run_id"] for rows in found for row in rows} - {ledger.run.id}):
        # The subject names both runs, so that two which tell each other at once do not deadlock.
        if ledger.first_time((notices.Kind.TWIN, run_id)):
            notices.post(ledger.tx, notices.Kind.TWIN, f"{run_id} {ledger.run.id}", run_id)


def _fingerprints(proposal: Proposal) -> set[str]:
    """Also as it was sent, since a default that the tool makes, such as an id, differs every time."""
    return {proposal.fingerprint} | (set() if proposal.edited_by else {proposal.asked_fingerprint})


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
