"""What a run is told of the earlier runs in its thread. It comes from Sayso's record, not the model's."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from sayso.approvals.audience import THREAD, Audience, Viewer
from sayso.attachments import stored
from sayso.attachments.reading import Reading
from sayso.audit.jobs import job_of
from sayso.audit.reading import EARLIER_RUNS, runs_before
from sayso.audit.secrets import mask_of
from sayso.audit.writes import Fate, Write
from sayso.base.canonical import encode
from sayso.config import Config
from sayso.ledger.ledger import Ledger
from sayso.plans import private_results
from sayso.policy.people import People
from sayso.store.tables import Question, Run, payloads
from sayso.store.transaction import Transaction

ROOM = 40_000
"""The characters of whole records that the model is given. The latest runs get theirs first."""
SUMMARY_CHARACTERS = 1500
VALUE_CHARACTERS = 4000
"""The most that is told of one write's arguments, or of its result."""

Record = dict[str, Any]

_CUT = "… (cut)"


def earlier_runs(tx: Transaction, people: People, run: Run) -> list[Record]:
    """The latest first. Past `EARLIER_RUNS`, one more entry says that there are others."""
    found = runs_before(tx, run, EARLIER_RUNS + 1, time.time())
    records = [_record(tx, people, earlier, run.requester) for earlier in found[:EARLIER_RUNS]]
    if len(found) > EARLIER_RUNS:
        records.append({"cut": "Still earlier runs are left out."})
    return records


def within_room(ledger: Ledger, records: list[Record]) -> list[Record]:
    """Earlier runs, oldest first. One that is too long is summed up, and stored whole as a file."""
    room, told = ROOM, []
    for record in records:
        if len(text := encode(record)) <= max(room, SUMMARY_CHARACTERS):
            room -= len(text)
            told.append(record)
        else:
            name = f"{record['run']}.json"
            stored.keep(ledger, Reading(name, text.encode(), "utf_8"))
            told.append(_summary(record, stored.TEXT + name, max(room // 4, SUMMARY_CHARACTERS)))
            room -= len(encode(told[-1]))
    return told[::-1]


def _record(tx: Transaction, people: People, run: Run, reader: str) -> Record:
    questions = sorted(tx.where(Question, run_id=run.id), key=lambda question: question.expires_at)
    writes = (job := job_of(tx, run.id)).writes
    audience, viewer = Audience(tx, run), Viewer.person(people, reader, answered_in=THREAD.places)
    shown = [write for write in writes if audience.includes(viewer, write.lineage)]
    withheld = [write for write in writes if write not in shown]
    shown = [_without_pins(people.config, write) for write in shown]
    mask = mask_of(tx, run.id)
    results = private_results.mask_for(tx, run, viewer)
    # Masked before long arguments are cut, and again once each write's result has been added.
    told = results.over(_in_full(tx, run, mask.over(results.over(shown))))
    record = {
        "run": run.id,
        "requester": people.name(run.requester),
        "state": run.state,
        "ending": job.ending if run.ended_at else None,
        "task": tx.payload(run.id, run.task),
        "shared": tx.payload(run.id, run.shared),
        "questions": [
            {"question": tx.payload(run.id, each.question), "answer": tx.payload(run.id, each.answer)}
            for each in questions
        ],
        "writes": told + _counted(map(_outcome, withheld)),
        "withheld": "The values of someone else's writes." if withheld else None,
        "answer": tx.payload(run.id, run.answer),
        "why_it_stopped": tx.payload(run.id, run.reason),
    }
    return {key: value for key, value in mask.over(record).items() if value or key == "writes"}


def _without_pins(config: Config, write: Write) -> Write:
    pins = config.tool_settings(write.tool).pin
    return replace(
        write, arguments={name: each for name, each in write.arguments.items() if name not in pins}
    )


def _outcome(write: Write) -> Record:
    edited = {"edited": True} if write.fate == Fate.EDITED else {}
    return {"tool": write.tool, "outcome": write.outcome, **edited}


def _in_full(tx: Transaction, run: Run, writes: list[Write]) -> list[Record]:
    results = {write: write.call.late_result or write.call.result for write in writes if write.call}
    starts = sa.select(payloads.c.digest, sa.func.substr(payloads.c.body, 1, VALUE_CHARACTERS + 1)).where(
        payloads.c.chain == run.id, payloads.c.digest.in_(set(results.values()))
    )
    values = {digest: _value(text) for digest, text in tx.execute(starts)}
    return [
        _outcome(write)
        | {"arguments": _value(encode(write.arguments))}
        | ({"returned": values.get(results[write])} if write.call else {"why": write.why or None})
        for write in writes
    ]


def _value(text: str) -> Any:
    return json.loads(text) if len(text) <= VALUE_CHARACTERS else text[: VALUE_CHARACTERS + 1] + _CUT


def _counted(writes: Iterable[Record]) -> list[Record]:
    times: Counter[tuple[str, str]] = Counter()
    for write in writes:
        times[write["tool"], write["outcome"]] += write.get("times", 1)
    return [{"tool": tool, "outcome": outcome, "times": each} for (tool, outcome), each in times.items()]


def _summary(record: Record, handle: str, length: int) -> Record:
    summary = record | {"writes": _counted(record["writes"])}
    for key, value in summary.items():
        if len(text := value if isinstance(value, str) else encode(value)) > length:
            summary[key] = text[:length] + _CUT
    return summary | {"cut": f"This is a summary. In a script, json.loads(load({handle!r})) is all of it."}
