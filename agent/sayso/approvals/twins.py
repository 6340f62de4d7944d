"""The same call in other runs, which a card warns of.

Another run may be private, so all that leaves this module is how its call stands, and since when.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from enum import StrEnum

import sqlalchemy as sa

from sayso.audit.known_outcomes import KNOWN_OUTCOME, known_outcome
from sayso.base.outcomes import RAN, Code
from sayso.ledger.ledger import Ledger
from sayso.store import notices
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Call, Proposal, Run, calls, proposals, runs
from sayso.store.transaction import Transaction, among

DAY = 86400
CROWD = 10
"""With more runs than this waiting on one call, as in a storm of alerts, each card has a warning already."""

_WAITING = sa.union_all(
    *(
        sa.select(proposals.c.run_id).where(
            column == sa.bindparam("fingerprint"), among(proposals.c.state, [ProposalState.OPEN])
        )
        for column in (proposals.c.fingerprint, proposals.c.asked_fingerprint)
    )
).subquery()
_WAITING_RUNS = sa.select(_WAITING.c.run_id).where(_WAITING.c.run_id != sa.bindparam("id")).distinct()
_FIRST_WAITING_RUNS = _WAITING_RUNS.suffix_with(f"LIMIT {CROWD + 1}")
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
    others = {id for row in changed for each in _fingerprints(row) for id in _to_tell(ledger, row, each)}
    may_wait = any(isinstance(row, Proposal) and row.state != ProposalState.USED for row in changed)
    if may_wait and ledger.first_time(Twin.ALIKE):
        others |= {run_id for run_id, _, _ in _beside(ledger.tx, ledger.run)}
    for run_id in sorted(others):
        # The subject names both runs, so that two which tell each other at once do not deadlock.
        if ledger.first_time((notices.Kind.TWIN, run_id)):
            notices.post(ledger.tx, notices.Kind.TWIN, f"{run_id} {ledger.run.id}", run_id)


def _to_tell(ledger: Ledger, changed: Proposal | Call, fingerprint: str) -> list[str]:
    """The runs that wait on the same call. Were a crowd told of every change, its cost would be squared."""
    which = {"fingerprint": fingerprint, "id": ledger.run.id}
    found = ledger.tx.fetch(_FIRST_WAITING_RUNS, which)
    if len(found) > CROWD:
        found = ledger.tx.fetch(_WAITING_RUNS, which) if _is_news(ledger, changed, fingerprint) else []
    return [row["run_id"] for row in found]


def _is_news(ledger: Ledger, changed: Proposal | Call, fingerprint: str) -> bool:
    """To a crowd: an unknown outcome, or the first time in a day that the call is run or declined."""

    def is_first(twin: Twin, search: Callable[..., _Found]) -> bool:
        earlier = search(ledger.tx, ledger.run.id, [fingerprint], ledger.now - DAY)
        return all(kind != twin for _, kind, _ in earlier)

    if isinstance(changed, Proposal):
        return changed.state == ProposalState.DECLINED and is_first(Twin.DECLINED, _asked)
    has_run = known_outcome(changed) in RAN
    return changed.outcome == Code.OUTCOME_UNKNOWN or (has_run and is_first(Twin.RAN, _made))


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
    writes = sa.select(sa.func.max(calls.c.executed_at), KNOWN_OUTCOME).where(
        calls.c.run_id != run_id, calls.c.scope == "write", calls.c.executed_at >= since
    )
    for column, query in ((calls.c.fingerprint, writes.where(~edited)), (calls.c.edited_fingerprint, writes)):
        latest = query.add_columns(column).where(column.in_(wanted)).group_by(column, KNOWN_OUTCOME)
        for at, code, fingerprint in tx.execute(latest).all():
            if code != Code.TOOL_FAILED:
                yield [fingerprint], Twin.RAN if code in RAN else Twin.MAY_HAVE_RUN, at


def _asked(tx: Transaction, run_id: str, wanted: list[str | None], since: float) -> _Found:
    declined = (proposals.c.state == ProposalState.DECLINED) & (proposals.c.decided_at >= since)
    as_asked = sa.case((proposals.c.edited_by.is_(None), proposals.c.asked_fingerprint))
    alike = proposals.c.fingerprint, as_asked, proposals.c.state
    latest = sa.func.max(sa.func.coalesce(proposals.c.decided_at, proposals.c.created_at))
    same = sa.select(*alike, latest).where(
        proposals.c.fingerprint.in_(wanted) | proposals.c.asked_fingerprint.in_(wanted),
        proposals.c.run_id != run_id,
        proposals.c.state.in_(UNUSED) | declined,
    )
    decided = {ProposalState.DECLINED: Twin.DECLINED, ProposalState.APPROVED: Twin.APPROVED}
    for fingerprint, asked, state, at in tx.execute(same.group_by(*alike)).all():
        yield {fingerprint, asked}, decided.get(state, Twin.WAITING), at
