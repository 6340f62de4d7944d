"""Checking the whole record, while it is being written, and without changing it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

import sqlalchemy as sa

from sayso.audit.integrity import evidence
from sayso.audit.integrity.links import Stored, first_break, key_added_at, why_key_is_wrong
from sayso.audit.reading import decoded, pages, start_of_payload, whole
from sayso.base.canonical import digest, keyed
from sayso.base.wording import count
from sayso.config import ConfigError
from sayso.ledger.chain import GLOBAL
from sayso.store.database import Database
from sayso.store.snapshots import salt
from sayso.store.tables import events, payloads, runs, sealed_lengths, snapshots

MAX_FAULTS = 100

Progress = Callable[[str, int], object]
"""Hears what is being counted, and how many so far."""


@dataclass(frozen=True)
class Seal:
    """The end of the global chain at some moment. It stands for everything sealed until then."""

    length: int
    head: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(r"([1-9][0-9]{0,17}):([0-9a-f]{64})", text.strip().lower())):
            raise ConfigError(
                "--seal takes a seal as `sayso audit verify` prints it: a number, a colon and 64 hex digits."
            )
        return cls(int(parts[1]), parts[2])

    def __str__(self) -> str:
        return f"{self.length}:{self.head}"


@dataclass
class Report:
    wrong_key: str | None = None
    """If set, nothing else could be checked."""
    faults: dict[str, str] = field(default_factory=dict)
    """The first fault of each chain that has one, for up to MAX_FAULTS chains."""
    seal: Seal | None = None
    runs: int = 0
    events: int = 0
    payloads: int = 0
    unsealed_runs: int = 0

    @property
    def intact(self) -> bool:
        return not self.wrong_key and not self.faults

    def add(self, chain: str, fault: str | None, *, overrule: bool = False) -> None:
        if fault and (overrule if chain in self.faults else len(self.faults) < MAX_FAULTS):
            self.faults[chain] = fault


def verify(db: Database, kept: Seal | None = None, progress: Progress = lambda what, done: None) -> Report:
    report = Report(wrong_key=why_key_is_wrong(db))
    if not report.wrong_key:
        unkeyed = _check_global_chain(db, report, progress)
        if kept:
            report.add(GLOBAL, _why_not_kept(db, kept))
        _check_runs(db, report, progress, unkeyed)
        _check_texts(db, report, progress)
    return report


def _check_global_chain(db: Database, report: Report, progress: Progress) -> dict[str, int]:
    """Returns, by run, how many events were sealed before the key was added. Only those may lack it."""
    length, head, added_at = 0, "", key_added_at(db)
    unkeyed: dict[str, int] = {}
    # Each head in a seal has one row in `sealed_lengths`. Seals made after this count are left out of it.
    with db.snapshot() as tx:
        counted_at = tx.execute(sa.select(sa.func.max(events.c.seq)).where(events.c.chain == GLOBAL)).scalar()
        spare_rows = tx.execute(sa.select(sa.func.count()).select_from(sealed_lengths)).scalar_one()
    for rows in pages(db, sa.select(events).where(events.c.chain == GLOBAL), [events.c.seq], size=100):
        chain = [row._asdict() for row in rows]
        if GLOBAL not in report.faults:
            report.add(GLOBAL, first_break(db.audit_key, chain, length, head, unkeyed=added_at - 1))
        length, head = rows[-1].seq, rows[-1].hash
        heads = sealed_heads(chain)
        while some := list(islice(heads, 500)):
            _check_heads(db, report, some)
            unkeyed |= {run_id: sealed for seal, run_id, sealed, _ in some if seal < added_at}
            spare_rows -= sum(seal <= (counted_at or 0) for seal, *_ in some)
        report.events += len(rows)
        report.seal = Seal(length, head)
        progress("events", report.events)
    if spare_rows > 0 and GLOBAL not in report.faults:
        fault = f"it has {count(spare_rows, 'row')} that no seal names, so `sayso audit tail` may miss events"
        report.add(sealed_lengths.name, fault)
    return unkeyed


def sealed_heads(chain: Iterable[Stored]) -> Iterator[tuple[int, str, int, str]]:
    """Each is a seal's number, then a run's id with the length and the last hash of its chain."""
    for event in chain:
        if event["kind"] == "seal" and isinstance(heads := decoded(event["data"]), dict):
            for run_id, end in heads.items():
                match end:
                    case [int(length), str(head)] if 0 < length < 2**63:
                        yield event["seq"], run_id, length, head


def _check_heads(db: Database, report: Report, heads: list[tuple[int, str, int, str]]) -> None:
    """A chain only grows, so what a seal saw must still be there."""
    _, run_ids, lengths, _ = map(set, zip(*heads, strict=True))
    ends = sa.select(events.c.chain, events.c.seq, events.c.hash).where(
        events.c.chain.in_(run_ids), events.c.seq.in_({1, *lengths})
    )
    rows = sa.select(sealed_lengths.c.run_id, sealed_lengths.c.length).where(
        sealed_lengths.c.run_id.in_(run_ids), sealed_lengths.c.length.in_(lengths)
    )
    with db.read() as tx:
        stored = {(chain, seq): hash for chain, seq, hash in tx.execute(ends)}
        noted = set(map(tuple, tx.execute(rows)))
    for seal, run_id, length, head in heads:
        if stored.get((run_id, length)) == head:
            if (run_id, length) in noted:
                continue
            fault = f"`sayso audit tail` may repeat its events: sealed_lengths lacks its length of {length}"
        elif (run_id, length) in stored:
            fault = f"its chain was rewritten: event {length} is not the one that was sealed"
        elif (run_id, 1) in stored:
            fault = f"its tail was cut: it had {length} events when it was sealed"
        else:
            fault = f"the run was removed: it had {length} events when it was sealed"
        report.add(run_id, f"{fault} (by global event {seal})")


def _why_not_kept(db: Database, kept: Seal) -> str | None:
    sealed = sa.select(events.c.hash).where(events.c.chain == GLOBAL, events.c.seq == kept.length)
    with db.read() as tx:
        head = tx.execute(sealed).scalar()
    if head is None:
        return f"it ends before event {kept.length}, which the given seal names: its tail was cut"
    if head != kept.head:
        return f"event {kept.length} does not match the given seal: it was rewritten, or is another record"
    return None


def _check_runs(db: Database, report: Report, progress: Progress, unkeyed: dict[str, int]) -> None:
    for batch in evidence.all_runs(db):
        for run_id, found in batch.items():
            # A run's own chain can name the very event, where a seal knows only that something is wrong.
            fault = evidence.first_fault(db.audit_key, run_id, found, unkeyed.get(run_id, 0))
            report.add(run_id, fault, overrule=True)
            report.runs += 1
            report.events += len(found.events)
        progress("events", report.events)
    with db.read() as tx:
        unsealed = sa.select(sa.func.count()).where(runs.c.unsealed_since.is_not(None))
        report.unsealed_runs = tx.execute(unsealed).scalar_one()


def _check_texts(db: Database, report: Report, progress: Progress) -> None:
    keys = (payloads.c.chain, payloads.c.digest)
    for rows in pages(db, sa.select(*keys, start_of_payload()), keys, size=1000):
        for chain, name, start in rows:
            # None is a payload that retention has erased since the page was read.
            if (body := whole(db, chain, name, start)) is not None and not _is_named(name, body):
                report.add(chain, f"the payload {name} was changed")
        report.payloads += len(rows)
        progress("payloads", report.payloads)
    with db.read() as tx:
        their_salt = salt(tx)
    for rows in pages(db, sa.select(snapshots.c.digest, snapshots.c.body), [snapshots.c.digest], size=20):
        for name, body in rows:
            # Release 1.1.0 and earlier ones named a snapshot by its plain digest.
            if keyed(their_salt, str(body)) != name and not _is_named(name, body):
                report.add("snapshots", f"the snapshot {name} was changed")


def _is_named(name: str, body: object) -> bool:
    return isinstance(body, str) and digest(body) == name
