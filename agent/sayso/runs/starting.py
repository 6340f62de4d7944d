"""Taking a task."""

import time
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sayso import notices
from sayso.canonical import digest, encode
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy.people import People, said_to_them
from sayso.runs.core import Core
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.states import UNFINISHED, RunState
from sayso.store.tables import Run, runs
from sayso.store.transaction import Signal, Transaction

MAX_TASK = 12_000
MAX_CONTEXT = 24_000


@dataclass(frozen=True)
class Task:
    key: str
    """The same key starts nothing twice."""
    requester: str
    text: str
    origin: Literal["command", "mention", "dm", "cli"]
    channel: str
    thread_ts: str | None = None
    context: str = ""
    """The thread that it was asked under. The model gets its end, as data."""


@dataclass(frozen=True)
class Started:
    run_id: str
    new: bool


@dataclass(frozen=True)
class Refused:
    reason: str
    """Addressed to the requester."""


def start_run(core: Core, task: Task) -> Started | Refused:
    with core.db.write() as tx:
        tx.lock(f"runs of {task.requester}")
        key = digest(encode([task.requester, task.key]))
        if earlier := tx.where(Run, key=key):
            return Started(earlier[0].id, new=False)
        if not (reason := _why_not(core, tx, task)):
            return Started(_store(core, tx, task, key), new=True)
    record_global(core.db, "run.refused", {"channel": task.channel, "reason": reason}, actor=task.requester)
    return Refused(reason)


def place_run(db: Database, run_id: str, channel: str, thread_ts: str) -> None:
    """Note the thread that carries the run. Later runs there are told of it."""
    with open_ledger(db, run_id) as ledger:
        if (ledger.run.channel, ledger.run.thread_ts) != (channel, thread_ts):
            ledger.change_run("run.placed", channel=channel, thread_ts=thread_ts)


def _why_not(core: Core, tx: Transaction, task: Task) -> str | None:
    config = core.policy.config
    if unfit := People(tx, config).why_not_start(task.requester):
        return f"You cannot start a run: {said_to_them(unfit)}."
    if not task.text.strip():
        return "The task is empty. Say what you would like done."
    if len(task.text) > MAX_TASK:
        return f"That task is {len(task.text):,} characters long, and the limit is {MAX_TASK:,}."
    theirs = sa.select(sa.func.count()).where(
        runs.c.state.in_(UNFINISHED), runs.c.requester == task.requester
    )
    if (unfinished := tx.execute(theirs).scalar_one()) >= config.limits.user_runs:
        return f"You have {unfinished} unfinished runs, which is the limit. Cancel one, or let one finish."
    return None


def _store(core: Core, tx: Transaction, task: Task, key: str) -> str:
    text = encode(core.scrubber.text(task.text))
    context = encode(core.scrubber.text(task.context)[-MAX_CONTEXT:]) if task.context else None
    now = time.time()
    ledger = Ledger.of_new_run(
        core.db,
        tx,
        id=new_id("run"),
        key=key,
        requester=task.requester,
        origin=task.origin,
        origin_channel=task.channel,
        channel=task.channel,
        thread_ts=task.thread_ts,
        task=digest(text),
        context=context and digest(context),
        state=RunState.QUEUED,
        created_at=now,
        wake_at=now,
    )
    for payload in filter(None, (text, context)):
        ledger.put_text(payload)
    ledger.flush()
    tx.signal(Signal.START, ledger.run.id)
    notices.post(tx, notices.Kind.RUN, ledger.run.id, ledger.run.id, notices.Priority.MESSAGE)
    return ledger.run.id
