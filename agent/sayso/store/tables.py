"""The tables. Their rows are read and written by Core statements, with no Session.

Times are seconds since the epoch. Text from people, models and tools is never in a row: the row holds the
digest of a payload, so that retention can erase the text and leave the audit chain whole.
"""

from typing import Any

from sqlalchemy import JSON, BigInteger, Index, String, TextClause, text
from sqlalchemy.orm import configure_mappers
from sqlmodel import Field

from sayso.base.outcomes import Code
from sayso.store.ids import CallId, is_dm
from sayso.store.records import Record, StoredText
from sayso.store.states import (
    CallState,
    Decision,
    EventKind,
    ProposalState,
    QuestionState,
    Resolution,
    RunKind,
    RunState,
    Scope,
    Standing,
)

Digest = str
"""Names a payload of the same run."""

STANDALONE_EVENT = text("subject IS NULL AND kind <> 'seal'")
"""An event that changes no row, such as a refused click. A query needs these very words to use its index."""
TOKEN_ASKED = text("token IS NOT NULL AND approvals > 0")
"""A token's run that has asked for approval. A query needs these very words to use its index."""
_WITHOUT_ROWID = {"sqlite_with_rowid": False}


def _partial(name: str, condition: TextClause, *columns: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _sparse(table: str, *columns: str) -> Index:
    """An index without the rows whose first column is null, which are nearly all of them."""
    return _partial(f"ix_{table}_{columns[0]}", text(f"{columns[0]} IS NOT NULL"), *columns)


class Run(Record, table=True):
    """One request and its answer. Its row is also the lock on everything that belongs to it."""

    __tablename__ = "runs"
    __table_args__ = (
        Index("ix_runs_requester", "requester", "created_at"),
        Index("ix_runs_state", "state", "requester"),
        Index("ix_runs_thread", "channel", "thread_ts"),
        _sparse("runs", "wake_at"),
        _sparse("runs", "schedule", "slot"),
        _sparse("runs", "trigger", "ended_at"),
        _sparse("runs", "held"),
        _sparse("runs", "undoes"),
        _sparse("runs", "lease_until"),
        _sparse("runs", "unsealed_since"),
        _sparse("runs", "submitted", "ended_at"),
        _sparse("runs", "submitted_fingerprint", "ended_at"),
        _partial("ix_runs_token", TOKEN_ASKED, "token", "created_at"),
        _partial("ix_runs_unerased", text("ended_at IS NOT NULL AND erased_at IS NULL"), "ended_at"),
    )

    id: str = Field(primary_key=True)
    key: str = Field(unique=True)
    """The same key starts nothing twice."""
    kind: RunKind = Field(default=RunKind.AGENT, sa_type=StoredText(RunKind))
    requester: str
    caller: str | None = None
    """The name of the token or the playbook that it came by."""
    token: str | None = None
    submitted: Digest | None = None
    submitted_fingerprint: str | None = None
    """For an outside call: its token's id, its tool and arguments, and the hash that a retry would share."""
    origin: str
    origin_channel: str
    channel: str
    thread_ts: str | None = None
    task: Digest
    context: Digest | None = None
    source: Digest | None = None
    inputs: Digest | None = None
    limits: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    """For a playbook: its script, inputs and limits, as they were when the run started."""
    schedule: str | None = None
    slot: float | None = None
    """When its schedule was due."""
    task_confirmed: bool | None = None
    """A model wrote its task for a schedule, and the requester approved those very words."""
    trigger: str | None = None
    trigger_key: str | None = None
    """The trigger that started it, and a digest of what webhooks about the same thing share."""
    undoes: str | None = None
    undo_plan: Digest | None = None
    """For an undo: the run that it takes back, and its plan of which writes to reverse."""
    let_through_by: str | None = None
    """The admin who let this timed undo through a freeze."""
    shared: Digest | None = None
    """What came with the task's message, besides its words and files."""
    channel_name: Digest | None = None
    """The name of the channel that it was asked in."""
    instructions: Digest | None = None
    """The admins' instructions, as its model was given them."""
    state: RunState = Field(sa_type=StoredText(RunState))
    briefing: str | None = None
    """The snapshot that holds its prompt."""
    offer: str | None = None
    """The snapshot that holds the tools that it may call. Revision 0001 kept them in the briefing."""
    active_tools: list[str] = Field(default_factory=list, sa_type=JSON)
    doubted_tools: list[str] = Field(default_factory=list, sa_type=JSON)
    """Each had a call whose outcome is unknown, and needs approval from then on."""
    held: str | None = None
    """The tool whose call a freeze is holding."""
    steps: int = 0
    input_tokens: int = Field(default=0, sa_type=BigInteger)
    output_tokens: int = Field(default=0, sa_type=BigInteger)
    cached_tokens: int = Field(default=0, sa_type=BigInteger)
    answer: Digest | None = None
    reason: Digest | None = None
    """Why it failed or was cancelled."""
    cancelled_by: str | None = None
    created_at: float
    ended_at: float | None = None
    erased_at: float | None = None

    calls: int = 0
    approvals: int = 0
    crashes: int = 0
    lease: str | None = None
    lease_until: float | None = None
    wake_at: float | None = None
    """The time from which a worker should be advancing the run. Null while it waits for people."""
    stalled_since: float | None = None
    retrying_since: float | None = None
    """When a busy service first turned away the run's current call."""
    given_up_at: dict[str, float] | None = Field(default=None, sa_type=JSON)
    """By tool and by the bound that it overran, when a call was last given up because it stayed busy."""
    waiting_for: str | None = None
    waiting_until: float | None = None
    """While the run waits for a set time: the reason, and when the wait ends."""
    collected_at: float | None = None
    """When an outside caller was first handed its outcome."""
    chain_length: int = 0
    chain_head: str = ""
    unsealed_since: float | None = None
    salt: str | None = Field(default=None, repr=False)
    """Keys the digests in its events: see `ledger/blinding.py`."""
    quiet: bool | None = None
    """Set while a scheduled playbook has had nothing to tell Slack."""
    private: bool | None = None
    """Set once the bot has found that its channel is not open to the whole workspace."""
    personal: bool | None = None
    """Set once it uses its requester's own account somewhere. From then on it belongs in their DM."""
    personal_tools: list[str] | None = Field(default=None, sa_type=JSON)
    """The tools whose calls have acted as that account, so that their results are for its requester alone."""

    @property
    def is_in_dm(self) -> bool:
        """Whether its thread is in a direct message by now."""
        return is_dm(self.channel)

    @property
    def is_public(self) -> bool:
        """Whether anyone in the workspace may read its thread. A token's call has no place to be private."""
        in_a_dm = is_dm(self.origin_channel) or self.is_in_dm
        return not self.personal and (not self.origin_channel or not (self.private or in_a_dm))

    @property
    def is_timed_undo(self) -> bool:
        """Sayso started it, as the end of a write that was made for a limited time."""
        return self.kind == RunKind.UNDO and self.origin == "timer"

    @property
    def was_skipped(self) -> bool:
        """It stands for a schedule's slot that came while that schedule's last run was unfinished."""
        return bool(self.schedule) and self.state == RunState.CANCELLED and not self.cancelled_by

    @property
    def silent(self) -> bool:
        """An outside call stays out of Slack until it needs a card, or its outcome is unknown."""
        return self.kind == RunKind.OUTSIDE and not (self.approvals or self.doubted_tools)


RUN_BOOKKEEPING = frozenset(
    {"calls", "approvals", "crashes", "lease", "lease_until", "wake_at", "stalled_since", "collected_at"}
    | {"retrying_since", "given_up_at", "waiting_for", "waiting_until"}
    | {"trigger_key", "quiet"}
    | {"chain_length", "chain_head", "unsealed_since", "salt", "private", "personal", "personal_tools"}
)
"""The columns of a run that change with no event. Every other column of a chained table is on the chain."""


class OfRun(Record):
    id: str = Field(primary_key=True)
    run_id: str = Field(foreign_key="runs.id", index=True)


class Message(OfRun, table=True):
    """One turn of the model's history."""

    __tablename__ = "messages"

    position: int
    turn: Digest
    created_at: float


class Script(OfRun, table=True):
    """A script of ours has the id of its `run_script` call. A provider-hosted one has no seed."""

    __tablename__ = "scripts"

    source: Digest
    seed: str | None = None
    started_at: float
    time_zone: str | None = None
    """Its local zone. Null, for a script that began under 1.1.0 or earlier, means UTC."""
    paused_before: int | None = None
    """The position of the call after its latest pause, or 0. If null, it began when sleeps did not wait."""
    wakes_at: float | None = None
    """When that pause ends."""


class Call(OfRun, table=True):
    """The audit record of a call, the journal that a replay reads, and the memory of repeats."""

    __tablename__ = "calls"
    __table_args__ = (
        Index("ix_calls_requested_at", "requested_at"),
        Index("ix_calls_requester", "requester", "requested_at"),
        Index("ix_calls_tool", "tool", "requested_at"),
        Index("ix_calls_outcome", "outcome", "requested_at"),
        _sparse("calls", "fingerprint", "run_id"),
        _sparse("calls", "edited_fingerprint", "run_id"),
        _sparse("calls", "lineage"),
        _sparse("calls", "undoes"),
        _sparse("calls", "late_outcome", "requested_at"),
        # Only calls that waited: one that runs at once has the same two times.
        _partial("ix_calls_waited", text("executed_at > requested_at"), "executed_at", "requested_at"),
    )

    id: CallId = Field(primary_key=True, sa_type=StoredText(CallId))
    requester: str
    step: int
    batch: CallId = Field(sa_type=StoredText(CallId))
    """The script or the model reply that it came from."""
    script_id: str | None = None
    position: int
    rehearsal: bool = False
    tool: str
    scope: Scope | None = Field(default=None, sa_type=String)
    arguments: Digest
    """As produced: an object, or the text itself where it was not one."""
    executed_arguments: Digest | None = None
    facts: Digest | None = None
    """What Sayso had looked up when it last assessed the call."""
    valid: bool = False
    rule: str | None = None
    policy: str | None = None
    """The snapshot that holds the policy that last judged it."""
    fingerprint: str | None = None
    """A hash of the tool and its arguments; null where the call may repeat."""
    edited_fingerprint: str | None = None
    """The fingerprint of what ran, if an edit or a made default makes that differ from what was asked."""
    lineage: str | None = None
    """Names its proposals and their votes; null where it needed no approval."""
    for_origins: bool | None = None
    """People were asked only because of its targets' origins, so it uses up no limit on approvals."""
    plan: Digest | None = None
    """What its batch was expected to do from here on, if people were asked about it."""
    listed_as: str | None = None
    """The key by which its batch's plan knows it. Null stands for its fingerprint."""
    state: CallState = Field(default=CallState.PENDING, sa_type=StoredText(CallState))
    outcome: Code = Field(default=Code.PENDING, sa_type=StoredText(Code))
    result: Digest | None = None
    """The envelope that the caller read."""
    late_outcome: Code | None = Field(default=None, sa_type=StoredText(Code))
    late_result: Digest | None = None
    """The envelope that came after the caller had been told that the outcome was unknown."""
    resolution: Resolution | None = Field(default=None, sa_type=StoredText(Resolution))
    """What a person found, where the outcome was unknown."""
    resolved_by: str | None = None
    resolved_at: float | None = None
    attempts: int = 0
    retry_at: float | None = None
    """If its service was busy, the time before which it is not tried again."""
    opposed_by: str | None = None
    """Who said no while the call was under way. That counts if its service was busy and did nothing."""
    leaders: int | None = None
    """How many calls come before it in its `call_each`."""
    beside: int | None = None
    """If it began while earlier calls of its batch were under way, the position of the first of those."""
    tool_digest: str | None = None
    idempotent: bool | None = None
    """The tool's digest, and whether the tool was idempotent, at the call's first attempt."""
    undoes: str | None = None
    """The call that it is the inverse of."""
    undo_after: float | None = None
    """Sayso undoes the call this many seconds after it began."""
    duration_ms: float | None = None
    requested_at: float
    executed_at: float | None = None

    @property
    def step_key(self) -> str:
        """What its batch's plan knows it by. Empty for a call that is no step, such as a plain read."""
        return self.listed_as or self.fingerprint or ""


class Card(OfRun, table=True):
    __tablename__ = "cards"
    __table_args__ = (_sparse("cards", "remind_at"),)

    revision: int = 1
    """Grows whenever what a click would mean changes. A click names the revision that it saw."""
    incomplete: str | None = None
    """Why more calls may follow the listed ones."""
    plan: Digest | None = None
    asked_by: int | None = None
    """The position in its batch of the call that was at the gate when that plan was made."""
    created_at: float
    remind_at: float | None = None


class Proposal(OfRun, table=True):
    """A request for approval. Its tool, arguments and dry run never change; an edit makes a new one."""

    __tablename__ = "proposals"
    __table_args__ = (
        Index("ix_proposals_state", "state", "expires_at"),
        Index("ix_proposals_run_state", "run_id", "state"),
        Index("ix_proposals_asked", "asked_fingerprint", "run_id"),
        Index("ix_proposals_fingerprint", "fingerprint", "state"),
        _sparse("proposals", "escalate_at", "state"),
        _partial("ix_proposals_unclaimed", text("call_id IS NULL"), "created_at"),
    )

    card_id: str = Field(foreign_key="cards.id", index=True)
    position: int
    lineage: str = Field(index=True)
    """Shared by every version of one request."""
    version: int = 1
    batch: CallId = Field(sa_type=StoredText(CallId))
    call_id: CallId | None = Field(default=None, sa_type=StoredText(CallId))
    """Null while the call is only listed."""
    tool: str
    scope: Scope | None = Field(default=None, sa_type=String)
    """Null where release 1.1.0 or an earlier one stored it."""
    tool_digest: str
    arguments: Digest
    given: Digest | None = None
    """The arguments as the caller sent them, with no defaults. Null once they have been edited."""
    templated: bool | None = None
    """Its arguments hold references to results that were still to come."""
    asked_fingerprint: str
    """What the caller must send in order to use it, whatever the edits."""
    fingerprint: str
    edited_by: str | None = None
    replaced_by: str | None = None
    """The person whose edit made the next version."""
    requirements: list[dict[str, Any]] = Field(sa_type=JSON)
    preview: Digest | None = None
    preview_facts: Digest | None = None
    """The facts that its dry run gave, if any. Only these, and not the text, must match when it runs."""
    facts: Digest | None = None
    """What Sayso had looked up when people were last asked."""
    undo_after: float | None = None
    undo_after_asked: float | None = None
    """Seconds until the call is undone: as its card shows, and as its script asked."""
    preview_changed: bool = False
    asked_again: Digest | None = None
    """Why people are being asked a second time."""
    state: ProposalState = Field(sa_type=StoredText(ProposalState))
    refusal: Digest | None = None
    """Why it was refused, withdrawn or undeliverable."""
    refusal_code: Code | None = Field(default=None, sa_type=StoredText(Code))
    created_at: float
    expires_at: float
    escalate_at: float | None = None
    decided_at: float | None = None


class Vote(OfRun, table=True):
    __tablename__ = "votes"
    __table_args__ = (
        Index("ix_votes_voter", "voter", "at"),
        Index("ix_votes_at", "at", "lineage"),
        _partial("ix_votes_once", text("void IS NULL"), "proposal_id", "voter", "decision", unique=True),
        Index("ix_votes_proposal_id", "proposal_id"),
    )

    proposal_id: str = Field(foreign_key="proposals.id")
    lineage: str = Field(index=True)
    voter: str
    name: str
    decision: Decision = Field(sa_type=StoredText(Decision))
    reason: Digest | None = None
    at: float
    click: str | None = None
    """The key of the click that cast it."""
    void: bool | None = None
    """Set once it no longer counts."""
    despite: list[str] | None = Field(default=None, sa_type=JSON)
    """The tools whose calls may fail or be skipped without this approval being asked for again."""


class Hold(OfRun, table=True):
    """A card's remaining calls were held, because an earlier step did not go as planned."""

    __tablename__ = "holds"

    card_id: str = Field(foreign_key="cards.id", index=True)
    revision: int
    """The card's revision, as the hold left it."""
    position: int
    """The position of the call that had come to the gate."""
    reason: Digest
    tools: list[str] = Field(sa_type=JSON)
    """The tools of the steps that went wrong. Empty if nobody may choose to carry on past more like them."""
    approvers: list[str] = Field(sa_type=JSON)
    """Those whose approvals were voided."""
    voided: list[str] = Field(sa_type=JSON)
    """The ids of those approvals. Carrying on renews these, and no others."""
    at: float


class Question(OfRun, table=True):
    """It has the id of its `ask_user` call."""

    __tablename__ = "questions"
    __table_args__ = (Index("ix_questions_state", "state", "expires_at"), _sparse("questions", "answer_key"))

    question: Digest
    state: QuestionState = Field(sa_type=StoredText(QuestionState))
    answer: Digest | None = None
    answer_key: str | None = None
    expires_at: float


class File(OfRun, table=True):
    """A file that a script saved."""

    __tablename__ = "files"

    id: CallId = Field(primary_key=True, sa_type=StoredText(CallId))
    name: str
    content: Digest
    """In base64."""


class Attachment(OfRun, table=True):
    """A file that came with a run's task."""

    __tablename__ = "attachments"
    __table_args__ = (Index("ix_attachments_same_as", "same_as"),)

    position: int
    description: Digest
    """Its name, and whatever else the model is told of it."""
    content: Digest | None = None
    """In base64. Null where it could not be had."""
    encoding: str | None = None
    """Null unless it is text."""
    sheets: Digest
    """The tables that were found in it."""
    document: Digest | None = None
    """A PDF's or a picture's text, and the pictures of its pages."""
    key: str | None = None
    """The same for two files that read the same."""
    same_as: str | None = None
    """An earlier attachment in the thread that is this very file, and holds its content."""


class Event(Record, table=True):
    __tablename__ = "events"
    __table_args__ = (_partial("ix_events_standalone", STANDALONE_EVENT, "at"), _WITHOUT_ROWID)

    chain: str = Field(primary_key=True)
    """A run's id, or "global"."""
    seq: int = Field(primary_key=True, sa_type=BigInteger)
    at: float
    kind: EventKind = Field(sa_type=StoredText(EventKind))
    actor: str | None = None
    subject: str | None = None
    """The row that it made or changed, as "table:id". `data` is then the columns that it set."""
    data: str
    hash: str


class SealedLength(Record, table=True):
    """How long a run's chain was at one of its seals, and so where its next seal's events begin."""

    __tablename__ = "sealed_lengths"
    __table_args__ = _WITHOUT_ROWID

    run_id: str = Field(primary_key=True)
    length: int = Field(primary_key=True, sa_type=BigInteger)


class Payload(Record, table=True):
    __tablename__ = "payloads"

    chain: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    body: str
    """JSON text."""


class Secret(Record, table=True):
    """The name and the value of one secret argument of a run. It is erased with the run's payloads."""

    __tablename__ = "secrets"

    run_id: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    body: str


class Salt(Record, table=True):
    """The one random value that keys the digests of snapshots and settings."""

    __tablename__ = "salts"

    id: str = Field(primary_key=True)
    value: str


class Snapshot(Record, table=True):
    """Something that many runs share, such as a prompt or the tool catalogue."""

    __tablename__ = "snapshots"
    __table_args__ = (Index("ix_snapshots_kind", "kind", "stored_at"),)

    digest: str = Field(primary_key=True)
    kind: str
    body: str
    stored_at: float


class Spend(Record, table=True):
    """What one call takes from a rule's budget."""

    __tablename__ = "spends"
    __table_args__ = (Index("ix_spends_account", "account", "at"),)

    holder: str = Field(primary_key=True)
    """The call's lineage, or else its id."""
    account: str
    amount: float
    at: float | None = None
    """Null while the call waits, so that it cannot age out of the window."""


class Freeze(Record, table=True):
    """A time during which writes are held. It is kept afterwards, since approvals do not age meanwhile."""

    __tablename__ = "freezes"

    id: str = Field(primary_key=True)
    tools: str
    """A glob."""
    actor: str
    frozen_at: float
    thawed_at: float | None = None


class Alert(Record, table=True):
    """Something that the admins must hear of, and that belongs to no run."""

    __tablename__ = "alerts"

    id: str = Field(primary_key=True)
    """Names what happened, so that it is told once however many processes meet it."""
    text: str
    due_at: float | None
    """Null once the admins have been told."""
    timed_undo: str | None = None
    held: bool | None = None
    """The timed undo that it is about, and whether a freeze holds that. With no `held`, it has no button."""


class TimedUndo(Record, table=True):
    """When a write that was made for a limited time must be undone. It has the id of that call."""

    __tablename__ = "timed_undos"
    __table_args__ = (_sparse("timed_undos", "look_at"),)

    id: str = Field(primary_key=True)
    run_id: str = Field(index=True)
    requester: str
    tool: str
    due_at: float
    look_at: float | None
    """When the sweeper next looks at it. Null once it has been dealt with."""
    undo_run: str | None = None
    """The run that last tried to undo the write."""
    runs: int = 0
    tries: int = 0
    """How many runs have tried to undo the write: in all, and since the undo last fell due."""


class Stamp(Record, table=True):
    """The one row by which Sayso tells its database from a restored copy: see `store/stamps.py`."""

    __tablename__ = "stamps"

    id: str = Field(primary_key=True)
    value: int = Field(sa_type=BigInteger)


class Timing(Record, table=True):
    """Since when a schedule has had its present times. No earlier slot counts as missed."""

    __tablename__ = "timings"

    id: str = Field(primary_key=True)
    """The schedule's name."""
    cron: str
    time_zone: str
    since: float


class AskedSchedule(Record, table=True):
    """A task that a person has scheduled. The row goes when it is stopped, or has no time left."""

    __tablename__ = "asked_schedules"

    id: str = Field(primary_key=True)
    user: str
    channel: str
    thread_ts: str | None = None
    task: str
    """The text itself, since a schedule can outlive the payloads of the run that made it."""
    confirmed: bool | None = None
    """Its person approved those very words on a card."""
    cron: str | None = None
    """Null for a task that runs once."""
    time_zone: str
    next_at: float


class Draft(Record, table=True):
    """What one person has entered about a run's cards, and has not yet had counted."""

    __tablename__ = "drafts"

    run_id: str = Field(primary_key=True)
    user: str = Field(primary_key=True)
    unticked: list[str] = Field(default_factory=list, sa_type=JSON)
    """Lineages, so that an untick outlives an edit."""
    reason: Digest | None = None
    """What they wrote with a decline that was refused."""


class Notice(Record, table=True):
    """Something that Slack should show. A second notice of the same thing merges with the first."""

    __tablename__ = "notices"
    __table_args__ = (Index("ix_notices_due_at", "due_at"),)

    kind: str = Field(primary_key=True)
    subject: str = Field(primary_key=True)
    run_id: str = Field(index=True)
    version: int = 1
    created_at: float
    due_at: float
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


class Post(Record, table=True):
    """A message that the bot has posted, or has begun to post."""

    __tablename__ = "posts"
    __table_args__ = (_sparse("posts", "ts", "channel"),)

    id: str = Field(primary_key=True)
    run_id: str = Field(index=True)
    kind: str
    subject: str
    channel: str
    thread_ts: str | None = None
    ts: str | None = None
    """Null until Slack is known to have it."""
    marker: str
    """What the message can be recognised by in Slack."""
    rendering: str
    """A fingerprint of what it shows; empty while that is not known."""
    sent_at: float
    settles_at: float
    """Until then, a message that cannot be found may still be on its way."""
    deleted: bool = False
    note: str = ""
    """On a run's first message, why the run is not where it was asked for."""


class Arrival(Record, table=True):
    """Something that the bot has acknowledged to Slack. Once it is handled, only its key is kept."""

    __tablename__ = "inbox"
    __table_args__ = (_sparse("inbox", "due_at"), _sparse("inbox", "claim"), _sparse("inbox", "lane"))

    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    body: str | None = None
    lane: str | None = None
    """Those in one lane are handled in the order in which they arrived."""
    received_at: float = Field(index=True)
    due_at: float | None = None
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


class Token(Record, table=True):
    """What lets an outside program make calls for one person. A revoked token's name may be used again."""

    __tablename__ = "tokens"
    __table_args__ = (_partial("ix_tokens_name", text("revoked_at IS NULL"), "name", unique=True),)

    id: str = Field(primary_key=True)
    name: str
    secret_hash: str = Field(unique=True)
    user: str
    tools: list[str] = Field(sa_type=JSON)
    """Globs."""
    created_at: float
    expires_at: float | None = None
    revoked_at: float | None = None


class OAuthEntry(Record, table=True):
    """One value of the MCP SDK's OAuth store, such as a server's tokens."""

    __tablename__ = "oauth_entries"

    id: str = Field(primary_key=True)
    encrypted: str
    expires_at: float | None = None


class SignIn(Record, table=True):
    """A person's own account, from a time on. The latest has tokens in `oauth_entries`."""

    __tablename__ = "sign_ins"

    user: str = Field(primary_key=True)
    service: str = Field(primary_key=True)
    connected_at: float = Field(primary_key=True)
    account: str | None = None
    """A digest that stands for the account. If its service did not say which it is, a random value."""
    declared: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    """The service's settings at the time."""
    disconnected_at: float | None = None


class SignInWait(Record, table=True):
    """A run waits for its requester to connect an account."""

    __tablename__ = "sign_in_waits"

    run_id: str = Field(primary_key=True)
    service: str = Field(primary_key=True)
    since: float


class Person(Record, table=True):
    __tablename__ = "people"
    __table_args__ = (Index("ix_people_email", "email"),)

    id: str = Field(primary_key=True)
    name: str
    standing: Standing = Field(sa_type=StoredText(Standing))
    time_zone: str = "UTC"
    email: str | None = None
    """In lower case. Slack gives it only to an app with the scope users:read.email."""
    refreshed_at: float


class UserGroup(Record, table=True):
    __tablename__ = "user_groups"

    id: str = Field(primary_key=True)
    members: list[str] = Field(sa_type=JSON)
    refreshed_at: float


metadata = Record.metadata
runs = Run.__table__
messages = Message.__table__
scripts = Script.__table__
calls = Call.__table__
cards = Card.__table__
proposals = Proposal.__table__
votes = Vote.__table__
holds = Hold.__table__
questions = Question.__table__
files = File.__table__
attachments = Attachment.__table__
events = Event.__table__
sealed_lengths = SealedLength.__table__
payloads = Payload.__table__
secrets = Secret.__table__
snapshots = Snapshot.__table__
spends = Spend.__table__
drafts = Draft.__table__
freezes = Freeze.__table__
alerts = Alert.__table__
timed_undos = TimedUndo.__table__
stamps = Stamp.__table__
timings = Timing.__table__
asked_schedules = AskedSchedule.__table__
notices = Notice.__table__
posts = Post.__table__
inbox = Arrival.__table__
tokens = Token.__table__
oauth_entries = OAuthEntry.__table__
sign_ins = SignIn.__table__
sign_in_waits = SignInWait.__table__
people = Person.__table__
user_groups = UserGroup.__table__

CHAINED = (runs, messages, scripts, calls, cards, proposals, votes, holds, questions, files, attachments)
"""Each row of these is what its events add up to."""
ADDED_LATER = {"runs": {"kind": RunKind.AGENT}}
"""What a migration put in a new column of those tables' old rows, where that is not null."""

configure_mappers()  # A constructor would do this, but a process may load a row before it makes one.
