"""Starting a run: checking who asks and their limits, recognising a repeat, and storing the task."""

import time
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from sayso.attachments import stored
from sayso.attachments.reading import Attached, Reading
from sayso.audit import secrets
from sayso.base.canonical import digest, encode, fingerprint
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import Ledger
from sayso.policy.people import said_to_them
from sayso.runs.core import Core
from sayso.runs.ending import end_run
from sayso.runs.handed_files import notes_on, read_files
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.notices import Kind
from sayso.store.states import UNFINISHED, EventKind, RunKind, RunState
from sayso.store.tables import AskedSchedule, Question, Run, runs
from sayso.store.transaction import Signal, Transaction
from sayso.tools.secret_arguments import secrets_in, secrets_typed_in

Origin = Literal[
    "command", "mention", "dm", "shortcut", "cli", "form", "schedule", "trigger", "button", "timer"
]

MAX_TASK = 12_000
MAX_CONTEXT = 24_000
LATE_AFTER = 120.0
"""A schedule's run that starts this long after its slot says that it is late."""
TRIGGER_RUNS_A_MINUTE = 10
TRIGGER_KEY_KEPT = 600.0
"""For this long after a trigger's run has ended, its key starts nothing."""
NO_MODEL = (
    "Sayso has no model here, so it cannot take a task in words. `/sayso playbooks` lists what you can run. "
    "An admin can add [model] to sayso.toml."
)


@dataclass(frozen=True)
class Pinned:
    """What a run keeps of its playbook, so that a deploy in mid-wait changes nothing."""

    source: str
    inputs: dict[str, Any]
    limits: dict[str, Any]
    schema: dict[str, Any]
    """That of its inputs, which may mark one as secret."""


@dataclass(frozen=True)
class Slot:
    """One time at which a schedule is due."""

    schedule: str
    at: float
    was_asked_for: bool = False
    """A person asked for the schedule, and may stop it at any moment."""
    confirmed: bool | None = None
    """That person approved the words of its task."""


@dataclass(frozen=True)
class Firing:
    """A webhook's delivery to a trigger."""

    trigger: str
    key: str


@dataclass(frozen=True)
class Task:
    key: str
    """The same key starts nothing twice."""
    requester: str
    text: str
    origin: Origin
    channel: str
    thread_ts: str | None = None
    context: str = ""
    """The thread that it was asked under. The model gets this and the next three as data."""
    shared: str = ""
    """What came with its message besides words and files, such as a forwarded message."""
    channel_name: str = ""
    attachments: tuple[Attached, ...] = ()
    kind: RunKind = RunKind.AGENT
    caller: str | None = None
    playbook: Pinned | None = None
    slot: Slot | None = None
    firing: Firing | None = None
    undoes: Run | None = None


@dataclass(frozen=True)
class Started:
    run_id: str
    new: bool
    notes: tuple[str, ...] = ()
    """What the person should know of their files and their thread, such as that one cannot be read."""


def start_run(core: Core, task: Task) -> Started | Refused:
    readings = read_files(core, task.attachments, task.kind, task.channel, task.thread_ts)
    with core.db.write() as tx:
        if earlier := earlier_run(tx, task):
            # Sayso makes every other key, and Slack may tell of one message twice, in two forms.
            if task.origin == "cli" and (other := _difference(core, tx, task, earlier)):
                why = f"That key belongs to {earlier.id}, which had {other}. Use a new key."
                return Refused(Cause.REPEATED, why)
            return Started(earlier.id, new=False)
        if task.slot and task.slot.was_asked_for and not tx.find(AskedSchedule, task.slot.schedule):
            return Refused(Cause.NOT_FOUND, "The schedule has been stopped.")
        if task.slot and (last := _unfinished_run(tx, task.slot.schedule)):
            reason = f"This slot was skipped, because the schedule's last run, `{last}`, has not finished."
            return Started(_store_ended(core, tx, task, RunState.CANCELLED, reason), new=True)
        if storm := _why_trigger_must_wait(core, tx, task):
            return storm
        if not (refused := why_not(core, tx, task)):
            return Started(store_run(core, tx, task, readings), new=True, notes=_notes(task, readings))
    record_refusal(core.db, task.requester, task.channel, refused.reason)
    return refused


def record_failed(core: Core, task: Task, reason: str) -> Refused | None:
    """For a task that nobody is present to be refused. It becomes a failed run, which says why.

    That counts towards a trigger's limits, so it can itself be refused.
    """
    with core.db.write() as tx:
        if earlier_run(tx, task):
            return None
        if not (storm := _why_trigger_must_wait(core, tx, task)):
            _store_ended(core, tx, task, RunState.FAILED, reason)
        return storm


def record_refusal(db: Database, user: str, channel: str | None, reason: str) -> None:
    record_global(db, EventKind.RUN_REFUSED, {"channel": channel, "reason": reason}, actor=user)


def shared_with(db: Database, requester: str, key: str) -> str | None:
    """Text that holds what the model was given with this task or answer. None if the key is neither."""
    with db.read() as tx:
        if question := tx.first(Question, answer_key=key):
            return str(tx.payload(question.run_id, question.answer))
        run = tx.first(Run, key=_key(requester, key), kind=RunKind.AGENT)
        return (tx.payload(run.id, run.shared) or "") if run else None


def lock_runs_of(tx: Transaction, user: str) -> None:
    tx.lock(f"runs of {user}")


def _key(requester: str, key: str) -> str:
    return digest(encode([requester, key]))


def _key_of(task: Task) -> str:
    """A delivery belongs to its trigger, which an admin may hand to another person."""
    return _key("" if task.firing else task.requester, task.key)


def earlier_run(tx: Transaction, task: Task) -> Run | None:
    """The run that has the task's key. No other is stored for this person until the transaction ends."""
    lock_runs_of(tx, task.requester)
    same = tx.first(Run, key=_key_of(task))
    if same or not task.firing:
        return same
    return next((run for run in _recent_runs(tx, task.firing) if run.trigger_key == task.firing.key), None)


def _recent_runs(tx: Transaction, firing: Firing) -> list[Run]:
    """The trigger's runs whose keys are still taken. Its limits keep them few."""
    recent = sa.or_(runs.c.ended_at.is_(None), runs.c.ended_at > time.time() - TRIGGER_KEY_KEPT)
    return tx.select(Run, sa.select(runs).where(runs.c.trigger == firing.trigger, recent))


def _why_trigger_must_wait(core: Core, tx: Transaction, task: Task) -> Refused | None:
    if not task.firing:
        return None
    recent, most = _recent_runs(tx, task.firing), core.in_force.read(tx).config.limits.user_runs
    if sum(run.created_at > time.time() - 60 for run in recent) >= TRIGGER_RUNS_A_MINUTE:
        return Refused(Cause.LIMIT, f"A trigger starts at most {TRIGGER_RUNS_A_MINUTE} runs a minute.")
    if sum(not run.ended_at for run in recent) >= most:
        return Refused(Cause.LIMIT, f"This trigger has {most} unfinished runs, which is the limit.")
    return None


def _difference(core: Core, tx: Transaction, task: Task, earlier: Run) -> str | None:
    """What the earlier run had that the task does not, or None if the task is a retry of it."""
    if earlier.caller != task.caller:
        return "another task or playbook"
    if earlier.origin_channel != task.channel:
        return "another channel"
    if earlier.erased_at:
        return "a task that has since been erased"
    if earlier.task == digest(encode(core.scrubber.text(task.text))):
        return None
    if not task.playbook:
        return "another task"
    reordered = fingerprint(tx.payload(earlier.id, earlier.inputs)) == fingerprint(task.playbook.inputs)
    return None if reordered else "other inputs"


def _unfinished_run(tx: Transaction, schedule: str) -> str | None:
    """No other run of the schedule starts until the transaction ends, whichever slot it is for."""
    tx.lock(f"runs of schedule {schedule}")
    unfinished = sa.select(runs.c.id).where(runs.c.schedule == schedule, runs.c.state.in_(UNFINISHED))
    return tx.execute(unfinished.limit(1)).scalar()


def why_not(core: Core, tx: Transaction, task: Task) -> Refused | None:
    if unfit := core.people(tx).why_not_start(task.requester):
        return Refused(Cause.NOT_ALLOWED, f"You cannot start a run: {said_to_them(unfit)}.")
    if task.kind == RunKind.AGENT and not core.settings.config.model:
        return Refused(Cause.NOT_ALLOWED, NO_MODEL)
    if not task.text.strip():
        return Refused(Cause.INVALID, "The task is empty. Say what you would like done.")
    if len(task.text) > MAX_TASK:
        return Refused(
            Cause.LIMIT, f"That task is {len(task.text):,} characters long, and the limit is {MAX_TASK:,}."
        )
    if task.slot or task.firing:
        return None  # A schedule has one unfinished run at most, and a trigger has its own limits.
    theirs = sa.select(sa.func.count()).where(
        runs.c.state.in_(UNFINISHED),
        runs.c.requester == task.requester,
        runs.c.schedule.is_(None),
        # A token and a trigger have limits of their own, so that they cannot lock their person out.
        runs.c.token.is_(None),
        runs.c.trigger.is_(None),
    )
    if (unfinished := tx.execute(theirs).scalar_one()) >= core.in_force.read(tx).config.limits.user_runs:
        why = f"You have {unfinished} unfinished runs, which is the limit. Cancel one, or let one finish."
        return Refused(Cause.LIMIT, why)
    return None


def store_run(core: Core, tx: Transaction, task: Task, readings: list[Reading]) -> str:
    text = encode(core.scrubber.text(task.text))
    context, shared, channel_name = (
        encode(_both_ends(core.scrubber.text(each))) if each else None
        for each in (task.context, task.shared, task.channel_name)
    )
    now = time.time()
    run = Run(
        id=new_id("run"),
        key=_key_of(task),
        kind=task.kind,
        requester=task.requester,
        caller=task.caller,
        origin=task.origin,
        origin_channel=task.channel,
        channel=task.channel,
        thread_ts=task.thread_ts,
        task=digest(text),
        context=context and digest(context),
        shared=shared and digest(shared),
        channel_name=channel_name and digest(channel_name),
        state=RunState.QUEUED,
        created_at=now,
        wake_at=now,
    )
    secrets.note(tx, run.id, secrets_typed_in(core.scrubber.text(task.text)))
    source = inputs = None
    if playbook := task.playbook:
        source, inputs = encode(playbook.source), encode(playbook.inputs)
        run.source, run.inputs, run.limits = digest(source), digest(inputs), playbook.limits
        secrets.note(tx, run.id, secrets_in(playbook.inputs, playbook.schema))
    if undone := task.undoes:
        run.undoes, run.origin_channel = undone.id, undone.origin_channel
        run.private = not undone.is_public or None
        secrets.inherit(tx, run.id, undone.id)
    if task.slot:
        run.schedule, run.slot = task.slot.schedule, task.slot.at
        run.task_confirmed = task.slot.confirmed
        run.quiet = task.kind == RunKind.PLAYBOOK
    if task.firing:
        run.trigger, run.trigger_key = task.firing.trigger, task.firing.key
    ledger = Ledger.of_new_run(core.db, tx, run)
    for payload in filter(None, (text, context, shared, channel_name, source, inputs)):
        ledger.put_text(payload)
    for reading in readings:
        stored.keep(ledger, reading)
    ledger.notify(Kind.RUN, run.id)
    ledger.flush()
    tx.signal(Signal.START, run.id)
    return run.id


def _store_ended(core: Core, tx: Transaction, task: Task, state: RunState, reason: str) -> str:
    ledger = Ledger(core.db, tx, tx.get(Run, store_run(core, tx, task, [])))
    end_run(ledger, state, reason=reason)
    ledger.flush()
    return ledger.run.id


def _both_ends(text: str) -> str:
    """A thread's opening says what it is about, and its end says where it stands."""
    if len(text) <= MAX_CONTEXT:
        return text
    opening = MAX_CONTEXT // 3
    gap = f"[{len(text) - MAX_CONTEXT:,} characters are left out here.]"
    return f"{text[:opening]}\n{gap}\n{text[opening - MAX_CONTEXT :]}"


def _notes(task: Task, readings: list[Reading]) -> tuple[str, ...]:
    cut = [
        f"{what} is longer than {MAX_CONTEXT:,} characters, so Sayso read only its opening and its end."
        for what, text in (("This thread", task.context), ("What you shared", task.shared))
        if len(text) > MAX_CONTEXT
    ]
    return (*cut, *notes_on(readings))
