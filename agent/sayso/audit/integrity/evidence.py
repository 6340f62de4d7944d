"""All that is stored about each run, and whether it agrees with the run's chain."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from sayso.audit.integrity.links import Stored, first_break, named
from sayso.audit.reading import decoded
from sayso.ledger.blinding import blinded, in_events
from sayso.ledger.chain import GLOBAL
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.store.tables import ADDED_LATER, CHAINED, RUN_BOOKKEEPING, events, payloads, runs, snapshots
from sayso.store.transaction import Transaction

EVENTS_PER_READ = 4000

PAYLOAD_COLUMNS = frozenset(
    {"task", "context", "answer", "reason", "turn", "source", "inputs", "question", "content"}
    | {"shared", "channel_name", "instructions", "description", "sheets", "document", "undo_plan"}
    | {
        "arguments",
        "executed_arguments",
        "result",
        "late_result",
        "preview",
        "preview_facts",
        "facts",
        "given",
        "asked_again",
        "refusal",
        "plan",
        "submitted",
    }
)
"""The columns of chained tables that hold a payload's digest."""


@dataclass
class Evidence:
    events: list[Stored] = field(default_factory=list)
    rows: dict[str, Stored] = field(default_factory=dict)
    """By subject."""
    payloads: set[str] = field(default_factory=set)
    snapshots: set[str] = field(default_factory=set)


def all_runs(db: Database) -> Iterator[dict[str, Evidence]]:
    """By run id, a few runs at a time. Ranges of ids are read, so what has lost its run is found too."""
    low: str | None = None
    while True:
        with db.snapshot() as tx:
            chains = sa.select(events.c.chain).where(events.c.chain != GLOBAL).order_by(events.c.chain)
            ahead = chains.where(*_within(events.c.chain, low, None)).offset(EVENTS_PER_READ).limit(1)
            high = tx.execute(ahead).scalar()
            found = _gather(tx, low, high)
        yield found
        if high is None:
            return
        low = high


def first_fault(key: str | None, run_id: str, evidence: Evidence, unkeyed: int) -> str | None:
    run, chain = evidence.rows.get(f"runs:{run_id}"), evidence.events
    if broken := first_break(key, chain, unkeyed=unkeyed):
        return broken
    if not chain:
        return "all of its events were removed, or it never had any" if run else "its run was removed"
    if run and (run["chain_length"], run["chain_head"]) != (len(chain), chain[-1]["hash"]):
        if isinstance(run["chain_length"], int) and run["chain_length"] > len(chain):
            return f"its tail was cut: it had {run['chain_length']} events, and ends at {named(chain[-1])}"
        return f"its row does not name the end of its chain, {named(chain[-1])}"
    try:
        expected, needed = _fold(chain)
    except (ValueError, TypeError, AttributeError):
        return "its chain was rewritten with events that Sayso cannot have made"
    salt = str(run["salt"]) if run and run["salt"] else None
    rows = {subject: blinded(salt, subject.partition(":")[0], row) for subject, row in evidence.rows.items()}
    if disagreement := _disagreement(expected, rows):
        return disagreement
    held = {in_events(salt, str(digest)) for digest in evidence.payloads}
    for digest, event in needed.items():
        if digest not in held:
            return f"the payload {digest} of {named(event)} is missing"
    for name in filter(None, (run["briefing"], run["offer"]) if run else ()):
        if name not in evidence.snapshots:
            return f"the snapshot {name}, which held its prompt or its tools, is missing"
    return None


def _fold(chain: list[Stored]) -> tuple[dict[str, Stored], dict[str, Stored]]:
    """The rows that the events add up to, and the first event to name each payload that should exist."""
    rows: dict[str, Stored] = {}
    needed: dict[str, Stored] = {}
    for event in chain:
        data = json.loads(event["data"])
        if event["subject"]:
            rows.setdefault(event["subject"], {}).update(data)
        if event["kind"] == EventKind.RUN_ERASED:
            needed.clear()
        elif event["subject"] or event["kind"] in (EventKind.PREVIEW_COMPUTED, EventKind.FACT_FETCHED):
            for column in PAYLOAD_COLUMNS.intersection(data):
                if data[column]:
                    needed.setdefault(data[column], event)
    return rows, needed


def _disagreement(expected: dict[str, Stored], rows: dict[str, Stored]) -> str | None:
    for subject, columns in expected.items():
        if (row := rows.get(subject)) is None:
            return f"the row {subject} was removed"
        table = subject.partition(":")[0]
        unchained = RUN_BOOKKEEPING if table == "runs" else ()
        columns = ADDED_LATER.get(table, {}) | columns
        for name, value in row.items():
            if value != columns.get(name) and name not in unchained:
                value = str(value) if isinstance(value, str) else value  # Not an enum's repr.
                return f"{subject} has {name} = {value!r:.100}, and the chain says {columns.get(name)!r:.100}"
    return next((f"the row {subject} has no events" for subject in rows if subject not in expected), None)


def _gather(tx: Transaction, low: str | None, high: str | None) -> dict[str, Evidence]:
    found: dict[str, Evidence] = defaultdict(Evidence)
    chains = sa.select(events).where(events.c.chain != GLOBAL, *_within(events.c.chain, low, high))
    for event in _stored(tx, chains.order_by(events.c.chain, events.c.seq)):
        found[event["chain"]].events.append(event)
    for table in CHAINED:
        owner = table.c.id if table is runs else table.c.run_id
        # As text, so that JSON which has been damaged is a finding and not a crash.
        as_text = [column.name for column in table.c if isinstance(column.type, sa.JSON)]
        columns = [sa.cast(each, sa.Text) if each.name in as_text else each for each in table.c]
        for row in _stored(tx, sa.select(*columns).where(*_within(owner, low, high))):
            for name in as_text:
                row[name] = decoded(row[name])
            found[row[owner.name]].rows[f"{table.name}:{row['id']}"] = row
    held = sa.select(payloads.c.chain, payloads.c.digest).where(*_within(payloads.c.chain, low, high))
    for chain, digest in tx.execute(held).all():
        found[chain].payloads.add(digest)
    for column in (runs.c.briefing, runs.c.offer):
        named = sa.select(runs.c.id, column).join(snapshots, snapshots.c.digest == column)
        for run_id, digest in tx.execute(named.where(*_within(runs.c.id, low, high))):
            found[run_id].snapshots.add(digest)
    return found


def _stored(tx: Transaction, selection: sa.Executable) -> list[Stored]:
    result = tx.execute(selection)
    names = tuple(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def _within(column: sa.Column[Any], low: str | None, high: str | None) -> Iterator[sa.ColumnElement[bool]]:
    if low is not None:
        yield column > low
    if high is not None:
        yield column <= high
