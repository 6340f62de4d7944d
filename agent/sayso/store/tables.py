"""The tables.

Times are seconds since the epoch. Text from people, models and tools is never in a row: the row holds the
digest of a payload, so that retention can erase the text and leave the audit chain whole.
"""

from typing import Any

from sqlalchemy import JSON, BigInteger, Index, Table, TextClause, text
from sqlmodel import Field, SQLModel

Digest = str
"""Names a payload of the same run."""

STANDALONE_EVENT = text("subject IS NULL AND kind <> 'seal'")
"""An event that changes no row, such as a refused click. A query needs these very words to use its index."""


def _partial(name: str, condition: TextClause, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


def _sparse(table: str, *columns: str) -> Index:
    """An index without the rows whose first column is null, which are nearly all of them."""
    return _partial(f"ix_{table}_{columns[0]}", text(f"{columns[0]} IS NOT NULL"), *columns)


class Run(SQLModel, table=True):
    """One request and its answer. Its row is also the lock on everything that belongs to it."""

    __tablename__ = "runs"
    __table_args__ = (
        Index("ix_runs_requester", "requester", "created_at"),
        Index("ix_runs_state", "state", "requester"),
        Index("ix_runs_thread", "channel", "thread_ts"),
        _sparse("runs", "wake_at"),
        _sparse("runs", "lease_until"),
        _sparse("runs", "unsealed_since"),
        _partial("ix_runs_unerased", text("ended_at IS NOT NULL AND erased_at IS NULL"), "ended_at"),
    )

    id: str = Field(primary_key=True)
    key: str = Field(unique=True)
    """The same key starts nothing twice."""
    requester: str
    origin: str
    origin_channel: str
    channel: str
    thread_ts: str | None = None
    task: Digest
    context: Digest | None = None
    state: str
    briefing: str | None = None
    """The snapshot that holds its prompt and its tool catalogue."""
    active_tools: list[str] = Field(default=[], sa_type=JSON)
    doubted_tools: list[str] = Field(default=[], sa_type=JSON)
    """Each had a call whose outcome is unknown, and needs approval from then on."""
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
    """From when the run should be moving; null while it waits for people."""
    stalled_since: float | None = None
    chain_length: int = 0
    chain_head: str = ""
    unsealed_since: float | None = None


RUN_BOOKKEEPING = frozenset(
    {"calls", "approvals", "crashes", "lease", "lease_until", "wake_at", "stalled_since"}
    | {"chain_length", "chain_head", "unsealed_since"}
)
"""The columns of a run that change with no event. Every other column of a chained table is on the chain."""


class OfRun(SQLModel):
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
    )

    requester: str
    step: int
    batch: str
    """The script or the model reply that it came from."""
    script_id: str | None = None
    position: int
    rehearsal: bool = False
    tool: str
    scope: str | None = None
    arguments: Digest
    """As produced: an object, or the text itself where it was not one."""
    executed_arguments: Digest | None = None
    valid: bool = False
    rule: str | None = None
    fingerprint: str | None = None
    """Of the tool and its arguments; null where the call may repeat."""
    edited_fingerprint: str | None = None
    lineage: str | None = None
    """Names its proposals and their votes; null where it needed no approval."""
    state: str
    outcome: str
    result: Digest | None = None
    """The envelope that the caller read."""
    late_outcome: str | None = None
    late_result: Digest | None = None
    """The envelope that came after the caller had been told that the outcome was unknown."""
    attempts: int = 0
    duration_ms: float | None = None
    requested_at: float
    executed_at: float | None = None


class Card(OfRun, table=True):
    __tablename__ = "cards"
    __table_args__ = (_sparse("cards", "remind_at"),)

    revision: int = 1
    """Grows whenever the card gains something to approve. A click names the revision that it saw."""
    incomplete: str | None = None
    """Why more calls may follow the listed ones."""
    created_at: float
    remind_at: float | None = None


class Proposal(OfRun, table=True):
    """A request for approval. Its tool, arguments and dry run never change; an edit makes a new one."""

    __tablename__ = "proposals"
    __table_args__ = (Index("ix_proposals_state", "state", "expires_at"),)

    card_id: str = Field(foreign_key="cards.id", index=True)
    position: int
    lineage: str = Field(index=True)
    """Shared by every version of one request."""
    version: int = 1
    batch: str
    call_id: str | None = None
    """Null while the call is only foreseen."""
    tool: str
    tool_digest: str
    arguments: Digest
    asked_fingerprint: str
    """What the caller must send in order to use it, whatever the edits."""
    fingerprint: str
    edited_by: str | None = None
    replaced_by: str | None = None
    """The person whose edit made the next version."""
    requirements: list[dict[str, Any]] = Field(sa_type=JSON)
    preview: Digest | None = None
    preview_changed: bool = False
    asked_again: Digest | None = None
    """Why people are being asked a second time."""
    state: str
    refusal: Digest | None = None
    """Why it was refused, withdrawn or undeliverable."""
    refusal_code: str | None = None
    created_at: float
    expires_at: float
    decided_at: float | None = None


class Vote(OfRun, table=True):
    __tablename__ = "votes"
    __table_args__ = (
        Index("ix_votes_voter", "voter", "at"),
        Index("ix_votes_once", "proposal_id", "voter", "decision", unique=True),
    )

    proposal_id: str = Field(foreign_key="proposals.id")
    lineage: str = Field(index=True)
    voter: str
    name: str
    decision: str
    reason: Digest | None = None
    at: float


class Question(OfRun, table=True):
    """It has the id of its `ask_user` call."""

    __tablename__ = "questions"
    __table_args__ = (Index("ix_questions_state", "state", "expires_at"), _sparse("questions", "answer_key"))

    question: Digest
    state: str
    answer: Digest | None = None
    answer_key: str | None = None
    expires_at: float


class File(OfRun, table=True):
    """A file that a script saved."""

    __tablename__ = "files"

    name: str
    content: Digest
    """In base64."""


class Event(SQLModel, table=True):
    __tablename__ = "events"
    __table_args__ = (_partial("ix_events_standalone", STANDALONE_EVENT, "at"), {"sqlite_with_rowid": False})

    chain: str = Field(primary_key=True)
    """A run's id, or "global"."""
    seq: int = Field(primary_key=True, sa_type=BigInteger)
    at: float
    kind: str
    actor: str | None = None
    subject: str | None = None
    """The row that it made or changed, as "table:id". `data` is then the columns that it set."""
    data: str
    hash: str


class Payload(SQLModel, table=True):
    __tablename__ = "payloads"

    chain: str = Field(primary_key=True)
    digest: str = Field(primary_key=True)
    body: str
    """JSON text."""


class Snapshot(SQLModel, table=True):
    """Something that many runs share, such as a prompt or the tool catalogue."""

    __tablename__ = "snapshots"
    __table_args__ = (Index("ix_snapshots_kind", "kind", "stored_at"),)

    digest: str = Field(primary_key=True)
    kind: str
    body: str
    stored_at: float


class Spend(SQLModel, table=True):
    """What one call takes from a rule's budget."""

    __tablename__ = "spends"
    __table_args__ = (Index("ix_spends_account", "account", "at"),)

    holder: str = Field(primary_key=True)
    """The call's lineage, or else its id."""
    account: str
    amount: float
    at: float | None = None
    """Null while the call waits, so that it cannot age out of the window."""


class Notice(SQLModel, table=True):
    """Something that Slack should show. A second notice of the same thing merges with the first."""

    __tablename__ = "notices"
    __table_args__ = (Index("ix_notices_priority", "priority", "created_at"),)

    kind: str = Field(primary_key=True)
    subject: str = Field(primary_key=True)
    run_id: str = Field(index=True)
    priority: int
    version: int = 1
    created_at: float
    due_at: float
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


class Post(SQLModel, table=True):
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


class Arrival(SQLModel, table=True):
    """Something that the bot has acknowledged to Slack. Once it is handled, only its key is kept."""

    __tablename__ = "inbox"
    __table_args__ = (_sparse("inbox", "due_at"), _sparse("inbox", "claim"))

    kind: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    body: str | None = None
    received_at: float = Field(index=True)
    due_at: float | None = None
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


class Person(SQLModel, table=True):
    __tablename__ = "people"

    id: str = Field(primary_key=True)
    name: str
    standing: str
    time_zone: str = "UTC"
    refreshed_at: float


class UserGroup(SQLModel, table=True):
    __tablename__ = "user_groups"

    id: str = Field(primary_key=True)
    members: list[str] = Field(sa_type=JSON)
    refreshed_at: float


def table_of(model: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[str(model.__tablename__)]


runs = table_of(Run)
messages = table_of(Message)
scripts = table_of(Script)
calls = table_of(Call)
cards = table_of(Card)
proposals = table_of(Proposal)
votes = table_of(Vote)
questions = table_of(Question)
files = table_of(File)
events = table_of(Event)
payloads = table_of(Payload)
snapshots = table_of(Snapshot)
spends = table_of(Spend)
notices = table_of(Notice)
posts = table_of(Post)
inbox = table_of(Arrival)
people = table_of(Person)
user_groups = table_of(UserGroup)

CHAINED = (runs, messages, scripts, calls, cards, proposals, votes, questions, files)
"""Each row of these is what its events add up to."""
