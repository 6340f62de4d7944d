"""The calls that match a filter, added up by tool, user, rule or channel.

They are read run by run. A click and a run's tokens each belong to one run, so they can be counted once with
no memory of earlier runs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from operator import attrgetter
from statistics import median

import sqlalchemy as sa

from sayso.audit.known_outcomes import KNOWN_OUTCOME
from sayso.audit.reading import Found
from sayso.audit.records import NEVER_MADE, Record, records_of, rows_by_id
from sayso.audit.search.conditions import Condition, between, conditions
from sayso.audit.search.filters import BadFilter, Filter
from sayso.audit.search.query import has_words
from sayso.base import cpu
from sayso.base.outcomes import RAN, Code
from sayso.store.database import Database
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import calls, people, proposals, runs, votes
from sayso.store.transaction import Transaction

GROUPINGS = ("rule", "tool", "user", "channel")
"""The first is the default."""

_COUNTS = (
    *("calls", "ok", "failed", "not_run", "pending", "asked", "approved", "declined", "edited", "expired"),
    *("clicks", "runs", "input_tokens", "output_tokens"),
)
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_BATCH = 500

_CALLS = sa.select(
    calls.c.run_id,
    calls.c.id,
    calls.c.lineage,
    calls.c.rule,
    # A model can make up any number of names, and each would be a group.
    sa.case((calls.c.outcome != Code.UNKNOWN_TOOL, calls.c.tool)).label("tool"),
    sa.case(
        (KNOWN_OUTCOME.in_(RAN), Code.OK.value),
        (calls.c.outcome == Code.PENDING, Code.PENDING.value),
        (calls.c.executed_at.is_(None), "not_run"),
        else_="failed",
    ).label("ending"),
)
_NEVER_MADE = sa.select(
    *(NEVER_MADE.c[name] for name in ("run_id", "id", "lineage", "rule", "tool")),
    sa.literal("not_run").label("ending"),
)
_RUNS = sa.select(
    runs.c.id,
    runs.c.requester.label("user"),
    sa.func.nullif(runs.c.origin_channel, "").label("channel"),
    runs.c.input_tokens,
    runs.c.output_tokens,
)
_PROPOSALS = sa.select(
    proposals.c.run_id, proposals.c.lineage, proposals.c.state, proposals.c.created_at
).order_by(proposals.c.version)
_VOTES = sa.select(votes.c.run_id, votes.c.lineage, votes.c.voter, votes.c.decision, votes.c.at)


@dataclass(frozen=True)
class Summary:
    by: str
    groups: list[Record]
    """The most clicks first, then the most calls."""
    total: Record

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.total)

    @property
    def never_declined(self) -> list[Record]:
        return [group for group in self.groups if group["never_declined"]]


@dataclass
class _Approval:
    """All the versions of one request for approval, and the votes on them."""

    versions: list[Found] = field(default_factory=list)
    votes: list[Found] = field(default_factory=list)


@dataclass
class _Share:
    """The part of one run that falls in one group."""

    endings: list[str] = field(default_factory=list)
    approvals: dict[str, _Approval] = field(default_factory=dict)


class _Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._waits: Counter[int] = Counter()

    def add(self, run: Found, share: _Share) -> None:
        counts = self.counts
        counts["runs"] += 1
        counts["input_tokens"] += run.input_tokens
        counts["output_tokens"] += run.output_tokens
        counts["calls"] += len(share.endings)
        for ending in share.endings:
            counts[ending] += 1
        if approvals := share.approvals.values():
            # The votes of one click are cast in one transaction, and so at one time.
            counts["clicks"] += len({(vote.voter, vote.at) for each in approvals for vote in each.votes})
            for each in approvals:
                self._add_approval(each)

    def _add_approval(self, approval: _Approval) -> None:
        states = {version.state for version in approval.versions}
        decisions = {vote.decision for vote in approval.votes}
        declined = Decision.DECLINE in decisions or Decision.REQUEST_CHANGES in decisions
        approved = not declined and bool(states & {ProposalState.APPROVED, ProposalState.USED})
        self.counts.update(
            asked=1,
            approved=int(approved),
            declined=int(declined),
            edited=int(Decision.EDIT in decisions),
            expired=int(ProposalState.EXPIRED in states),
        )
        if approval.votes and (approved or declined):
            wait = max(0, max(vote.at for vote in approval.votes) - approval.versions[0].created_at)
            # Rounded, there are few enough different waits to count them all.
            self._waits[round(float(f"{wait:.3g}"))] += 1

    def figures(self) -> Record:
        waits = self._waits
        return {name: self.counts[name] for name in _COUNTS} | {
            "median_wait_seconds": round(median(waits.elements())) if waits else None,
            "longest_wait_seconds": max(waits, default=None),
            "never_declined": bool(self.counts["approved"] and not self.counts["declined"]),
        }


def grouping(typed: str | None) -> str:
    """Raises BadFilter."""
    by = GROUPINGS[0] if typed is None else typed.lower().removesuffix("s")
    if by not in GROUPINGS:
        raise BadFilter(f"A summary cannot be by “{typed}”. Choose from {', '.join(GROUPINGS)}.")
    return by


def waited(seconds: int | None) -> str:
    """One of a summary's waits, for a person."""
    if seconds is None:
        return "-"
    unit, size = next(each for each in _UNITS if seconds >= 2 * each[1] or each[1] == 1)
    return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g} {unit}"


def covers_more_than(db: Database, wanted: Filter, most: int) -> bool:
    """Whether a summary would read more calls than that. Words do not narrow what is read."""
    with db.read() as tx:
        beyond = sa.select(calls.c.id).where(*conditions(tx, wanted)).offset(most).limit(1)
        return tx.execute(beyond).first() is not None


def summarise(
    db: Database, wanted: Filter, by: str, progress: Callable[[int], object] = lambda read: None
) -> Summary:
    """Only for readers who may see every run. Inside a `cpu.limit`, it may raise Overrun."""
    tallies: dict[str | None, _Tally] = defaultdict(_Tally)
    total = _Tally()
    with db.snapshot() as tx:
        for run, found, approvals in _with_approvals(tx, _calls_by_run(db, tx, wanted, progress)):
            whole, shares = _Share(), defaultdict[str | None, _Share](_Share)
            for call in found:
                for share in (whole, shares[getattr(call if by in ("tool", "rule") else run, by)]):
                    share.endings.append(call.ending)
                    if call.lineage in approvals:
                        share.approvals[call.lineage] = approvals[call.lineage]
            total.add(run, whole)
            for key, share in shares.items():
                tallies[key].add(run, share)
        for run in _runs_without_calls(tx, wanted):
            cpu.check()
            total.add(run, _Share())
            if by in ("user", "channel"):
                tallies[getattr(run, by)].add(run, _Share())
        names = {person.id: person.name for person in tx.execute(sa.select(people.c.id, people.c.name))}

    def record(key: str | None, tally: _Tally) -> Record:
        return {by: key} | ({"name": names.get(key)} if by == "user" else {}) | tally.figures()

    groups = [record(key, tally) for key, tally in tallies.items()]
    groups.sort(key=lambda group: (-group["clicks"], -group["calls"], group[by] or ""))
    return Summary(by, groups, record(None, total))


def _calls_by_run(
    db: Database, tx: Transaction, wanted: Filter, progress: Callable[[int], object]
) -> Iterator[tuple[str, list[Found]]]:
    """Each run's matching calls, with those that a card listed and that were never made."""
    made = _CALLS.where(*conditions(tx, wanted))
    merged = sa.union_all(made, _NEVER_MADE.where(*conditions(tx, wanted, NEVER_MADE))).subquery()
    # Sorted by an expression, or a planner would walk the index on runs and pass over the filter's.
    selection = merged.select().order_by(merged.c.run_id.concat(""))

    def matching() -> Iterator[Found]:
        with tx.execute(selection.execution_options(yield_per=_BATCH)) as result:
            for number, rows in enumerate(result.partitions(), 1):
                cpu.check()
                yield from _with_words(db, tx, rows, wanted) if wanted.words else rows
                progress(number * _BATCH)

    for run_id, rows in groupby(matching(), attrgetter("run_id")):
        yield run_id, list(rows)


def _with_words(db: Database, tx: Transaction, rows: Sequence[Found], wanted: Filter) -> list[Found]:
    kept = []
    for row, record in zip(rows, records_of(db, rows_by_id(tx, [row.id for row in rows])), strict=True):
        cpu.check()
        if has_words(record, wanted):
            kept.append(row)
    return kept


def _with_approvals(
    tx: Transaction, by_run: Iterator[tuple[str, list[Found]]]
) -> Iterator[tuple[Found, list[Found], dict[str, _Approval]]]:
    """Each run, its matching calls, and all of its approvals by lineage."""
    while some := dict(islice(by_run, 100)):
        approvals: dict[str, dict[str, _Approval]] = defaultdict(lambda: defaultdict(_Approval))
        for version in tx.execute(_PROPOSALS.where(proposals.c.run_id.in_(some))).all():
            approvals[version.run_id][version.lineage].versions.append(version)
        for vote in tx.execute(_VOTES.where(votes.c.run_id.in_(some))).all():
            approvals[vote.run_id][vote.lineage].votes.append(vote)
        for run in tx.execute(_RUNS.where(runs.c.id.in_(some))).all():
            yield run, some[run.id], approvals[run.id]


def _only_about_runs(wanted: Filter) -> bool:
    rest = replace(
        wanted, runs=[], users={}, channels=[], callers=[], since=None, until=None, rehearsal=False
    )
    return rest in (Filter(), Filter(time="any"))


def _runs_without_calls(tx: Transaction, wanted: Filter) -> Iterator[Found]:
    """Runs that made no call are counted too, because they still cost tokens."""
    if not _only_about_runs(wanted):
        return
    selection = _RUNS.where(runs.c.steps > 0, ~sa.exists().where(calls.c.run_id == runs.c.id))
    selection = selection.where(*_of_runs(wanted), *between(runs.c.created_at, wanted))
    with tx.execute(selection.execution_options(yield_per=_BATCH)) as result:
        yield from result


def _of_runs(wanted: Filter) -> Iterator[Condition]:
    """For a selection from `runs`."""
    for column, values in (
        (runs.c.id, wanted.runs),
        (runs.c.requester, list(wanted.users)),
        (runs.c.origin_channel, wanted.channels),
        (sa.func.lower(runs.c.caller), [caller.lower() for caller in wanted.callers]),
    ):
        if values:
            yield column.in_(values)
