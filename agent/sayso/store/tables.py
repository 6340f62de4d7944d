"""The tables.

Times are seconds since the epoch. Text from people, models and tools is never in a row: the row holds the
digest of a payload, so that retention can erase the text and leave the audit chain whole.
"""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import JSON, BigInteger, Index, TextClause, text

from sayso.base.outcomes import Code
from sayso.store.ids import CallId
from sayso.store.records import Record, column, table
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
"""A token's run that has asked for approval. These words too pick an index."""


def _partial(name: str, condition: TextClause, *columns: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


def _sparse(table: str, *columns: str) -> Index:
    """An index without the rows whose first column is null, which are nearly all of them."""
    return _partial(f"ix_{table}_{columns[0]}", text(f"{columns[0]} IS NOT NULL"), *columns)


@table(
    "runs",
    Index("ix_runs_requester", "requester", "created_at"),
    Index("ix_runs_state", "state", "requester"),
    Index("ix_runs_thread", "channel", "thread_ts"),
    _sparse("runs", "wake_at"),
    _sparse("runs", "schedule", "slot"),
    _sparse("runs", "held"),
    _sparse("runs", "lease_until"),
    _sparse("runs", "unsealed_since"),
    _sparse("runs", "submitted", "ended_at"),
    _sparse("runs", "submitted_fingerprint", "ended_at"),
    _partial("ix_runs_token", TOKEN_ASKED, "token", "created_at"),
    _partial("ix_runs_unerased", text("ended_at IS NOT NULL AND erased_at IS NULL"), "ended_at"),
)
class Run(Record):
    """One request and its answer. Its row is also the lock on everything that belongs to it."""

    id: str = column(primary_key=True)
    key: str = column(unique=True)
    """The same key starts nothing twice."""
    kind: RunKind = RunKind.AGENT
    requester: str
    caller: str | None = None
    """The name of the token or the playbook that it came by."""
    token: str | None = None
    submitted: Digest | None = None
    submitted_fingerprint: str | None = None
    """These three are an outside call's: its token's id, its tool and arguments, and what a retry shares."""
    origin: str
    origin_channel: str
    channel: str
    thread_ts: str | None = None
    task: Digest
    context: Digest | None = None
    source: Digest | None = None
    inputs: Digest | None = None
    limits: dict[str, Any] | None = column(default=None, type_=JSON)
    """These three are a playbook's, as they were when it was started."""
    schedule: str | None = None
    slot: float | None = None
    """When its schedule was due."""
    shared: Digest | None = None
    """What came with the task's message, besides its words and files."""
    channel_name: Digest | None = None
    """The name of the channel that it was asked in."""
    instructions: Digest | None = None
    """The admins' instructions, as its model was given them."""
    state: RunState
    briefing: str | None = None
    """The snapshot that holds its prompt."""
    offer: str | None = None
    """The snapshot that holds the tools that it may call. Revision 0001 kept them in the briefing."""
    active_tools: list[str] = field(default_factory=list)
    doubted_tools: list[str] = field(default_factory=list)
    """Each had a call whose outcome is unknown, and needs approval from then on."""
    held: str | None = None
    """The tool whose call a freeze is holding."""
    steps: int = 0
    input_tokens: int = column(default=0, type_=BigInteger)
    output_tokens: int = column(default=0, type_=BigInteger)
    cached_tokens: int = column(default=0, type_=BigInteger)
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

    @property
    def was_skipped(self) -> bool:
        """It stands for a schedule's slot that came while that schedule's last run was unfinished."""
        return bool(self.schedule) and self.state == RunState.CANCELLED and not self.cancelled_by

    @property
    def silent(self) -> bool:
        """An outside call stays out of Slack until it needs a card, or its outcome is unknown."""
        return self.kind == RunKind.OUTSIDE and not (self.approvals or self.doubted_tools)


RUN_BOOKKEEPING = frozenset(
    {"calls", "approvals", "crashes", "lease", "lease_until", "wake_at", "stalled_since"}
    | {"chain_length", "chain_head", "unsealed_since"}
)
"""The columns of a run that change with no event. Every other column of a chained table is on the chain."""


@dataclass(kw_only=True)
class OfRun(Record):
    id: str = column(primary_key=True)
    run_id: str = column(references="runs.id", index=True)


@table("messages")
class Message(OfRun):
    """One turn of the model's history."""

    position: int
    turn: Digest
    created_at: float


@table("scripts")
class Script(OfRun):
    """A script of ours has the id of its `run_script` call. A provider-hosted one has no seed."""

    source: Digest
    seed: str | None = None
    started_at: float


@table(
    "calls",
    Index("ix_calls_requested_at", "requested_at"),
    Index("ix_calls_requester", "requester", "requested_at"),
    Index("ix_calls_tool", "tool", "requested_at"),
    Index("ix_calls_outcome", "outcome", "requested_at"),
    _sparse("calls", "fingerprint", "run_id"),
    _sparse("calls", "edited_fingerprint", "run_id"),
    _sparse("calls", "lineage"),
    _sparse("calls", "late_outcome", "requested_at"),
    # Only calls that waited: one that runs at once has the same two times.
    _partial("ix_calls_waited", text("executed_at > requested_at"), "executed_at", "requested_at"),
)
class Call(OfRun):
    """The audit record of a call, the journal that a replay reads, and the memory of repeats."""

    id: CallId = column(primary_key=True)
    requester: str
    step: int
    batch: CallId
    """The script or the model reply that it came from."""
    script_id: str | None = None
    position: int
    rehearsal: bool = False
    tool: str
    scope: Scope | None = None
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
    plan: Digest | None = None
    """What its batch was expected to do from here on, if people were asked about it."""
    listed_as: str | None = None
    """The key of its step in a plan, where references make that differ from its fingerprint."""
    state: CallState = CallState.PENDING
    outcome: Code = Code.PENDING
    result: Digest | None = None
    """The envelope that the caller read."""
    late_outcome: Code | None = None
    late_result: Digest | None = None
    """The envelope that came after the caller had been told that the outcome was unknown."""
    resolution: Resolution | None = None
    """What a person found, where the outcome was unknown."""
    resolved_by: str | None = None
    resolved_at: float | None = None
    attempts: int = 0
    tool_digest: str | None = None
    idempotent: bool | None = None
    """These two are what was true of its tool at the first attempt."""
    duration_ms: float | None = None
    requested_at: float
    executed_at: float | None = None


@table("cards", _sparse("cards", "remind_at"))
class Card(OfRun):
    revision: int = 1
    """Grows whenever what a click would mean changes. A click names the revision that it saw."""
    incomplete: str | None = None
    """Why more calls may follow the listed ones."""
    plan: Digest | None = None
    asked_by: int | None = None
    """The position in its batch of the call that was at the gate when that plan was made."""
    created_at: float
    remind_at: float | None = None


@table(
    "proposals",
    Index("ix_proposals_state", "state", "expires_at"),
    Index("ix_proposals_run_state", "run_id", "state"),
    Index("ix_proposals_asked", "run_id", "asked_fingerprint"),
    _sparse("proposals", "escalate_at", "state"),
)
class Proposal(OfRun):
    """A request for approval. Its tool, arguments and dry run never change; an edit makes a new one."""

    card_id: str = column(references="cards.id", index=True)
    position: int
    lineage: str = column(index=True)
    """Shared by every version of one request."""
    version: int = 1
    batch: CallId
    call_id: CallId | None = None
    """Null while the call is only listed."""
    tool: str
    tool_digest: str
    arguments: Digest
    templated: bool | None = None
    """Its arguments hold references to results that were still to come."""
    asked_fingerprint: str
    """What the caller must send in order to use it, whatever the edits."""
    fingerprint: str
    edited_by: str | None = None
    replaced_by: str | None = None
    """The person whose edit made the next version."""
    requirements: list[dict[str, Any]]
    preview: Digest | None = None
    preview_facts: Digest | None = None
    """Where its dry run gave facts, only they must stay the same."""
    facts: Digest | None = None
    """What Sayso had looked up when people were last asked."""
    preview_changed: bool = False
    asked_again: Digest | None = None
    """Why people are being asked a second time."""
    state: ProposalState
    refusal: Digest | None = None
    """Why it was refused, withdrawn or undeliverable."""
    refusal_code: Code | None = None
    created_at: float
    expires_at: float
    escalate_at: float | None = None
    decided_at: float | None = None


@table(
    "votes",
    Index("ix_votes_voter", "voter", "at"),
    Index("ix_votes_at", "at", "lineage"),
    _partial("ix_votes_once", text("void IS NULL"), "proposal_id", "voter", "decision", unique=True),
    Index("ix_votes_proposal_id", "proposal_id"),
)
class Vote(OfRun):
    proposal_id: str = column(references="proposals.id")
    lineage: str = column(index=True)
    voter: str
    name: str
    decision: Decision
    reason: Digest | None = None
    at: float
    click: str | None = None
    """The key of the click that cast it."""
    void: bool | None = None
    """Set once it no longer counts."""
    despite: list[str] | None = None
    """The tools whose calls may fail or be skipped without this approval being asked for again."""


@table("holds")
class Hold(OfRun):
    """A card's remaining calls were held, because an earlier step did not go as planned."""

    card_id: str = column(references="cards.id", index=True)
    revision: int
    """The card's revision, as the hold left it."""
    position: int
    """The position of the call that had come to the gate."""
    reason: Digest
    tools: list[str]
    """The tools of the steps that went wrong. Empty if nobody may choose to carry on past more like them."""
    approvers: list[str]
    """Those whose approvals were voided."""
    voided: list[str]
    """The ids of those approvals. Carrying on renews these, and no others."""
    at: float


@table("questions", Index("ix_questions_state", "state", "expires_at"), _sparse("questions", "answer_key"))
class Question(OfRun):
    """It has the id of its `ask_user` call."""

    question: Digest
    state: QuestionState
    answer: Digest | None = None
    answer_key: str | None = None
    expires_at: float


@table("files")
class File(OfRun):
    """A file that a script saved."""

    id: CallId = column(primary_key=True)
    name: str
    content: Digest
    """In base64."""


@table("attachments")
class Attachment(OfRun):
    """A file that came with a run's task."""

    position: int
    description: Digest
    """Its name, and whatever else the model is told of it."""
    content: Digest | None = None
    """In base64. Null where it could not be had."""
    encoding: str | None = None
    """Null unless it is text."""
    sheets: Digest
    """The tables that were found in it."""


@table("events", _partial("ix_events_standalone", STANDALONE_EVENT, "at"), sqlite_with_rowid=False)
class Event(Record):
    chain: str = column(primary_key=True)
    """A run's id, or "global"."""
    seq: int = column(primary_key=True, type_=BigInteger)
    at: float
    kind: EventKind
    actor: str | None = None
    subject: str | None = None
    """The row that it made or changed, as "table:id". `data` is then the columns that it set."""
    data: str
    hash: str


@table("sealed_lengths", sqlite_with_rowid=False)
class SealedLength(Record):
    """How long a run's chain was at one of its seals, and so where its next seal's events begin."""

    run_id: str = column(primary_key=True)
    length: int = column(primary_key=True, type_=BigInteger)


@table("payloads")
class Payload(Record):
    chain: str = column(primary_key=True)
    digest: str = column(primary_key=True)
    body: str
    """JSON text."""


@table("snapshots", Index("ix_snapshots_kind", "kind", "stored_at"))
class Snapshot(Record):
    """Something that many runs share, such as a prompt or the tool catalogue."""

    digest: str = column(primary_key=True)
    kind: str
    body: str
    stored_at: float


@table("spends", Index("ix_spends_account", "account", "at"))
class Spend(Record):
    """What one call takes from a rule's budget."""

    holder: str = column(primary_key=True)
    """The call's lineage, or else its id."""
    account: str
    amount: float
    at: float | None = None
    """Null while the call waits, so that it cannot age out of the window."""


@table("freezes")
class Freeze(Record):
    """A time during which writes are held. It is kept afterwards, since approvals do not age meanwhile."""

    id: str = column(primary_key=True)
    tools: str
    """A glob."""
    actor: str
    frozen_at: float
    thawed_at: float | None = None


@table("timings")
class Timing(Record):
    """Since when a schedule has had its present times. No earlier slot counts as missed."""

    id: str = column(primary_key=True)
    """The schedule's name."""
    cron: str
    time_zone: str
    since: float


@table("drafts")
class Draft(Record):
    """What one person has entered about a run's cards, and has not yet had counted."""

    run_id: str = column(primary_key=True)
    user: str = column(primary_key=True)
    unticked: list[str] = field(default_factory=list)
    """Lineages, so that an untick outlives an edit."""
    reason: Digest | None = None
    """What they wrote with a decline that was refused."""


@table("notices", Index("ix_notices_due_at", "due_at"))
class Notice(Record):
    """Something that Slack should show. A second notice of the same thing merges with the first."""

    kind: str = column(primary_key=True)
    subject: str = column(primary_key=True)
    run_id: str = column(index=True)
    version: int = 1
    created_at: float
    due_at: float
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


@table("posts", _sparse("posts", "ts", "channel"))
class Post(Record):
    """A message that the bot has posted, or has begun to post."""

    id: str = column(primary_key=True)
    run_id: str = column(index=True)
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


@table("inbox", _sparse("inbox", "due_at"), _sparse("inbox", "claim"), _sparse("inbox", "lane"))
class Arrival(Record):
    """Something that the bot has acknowledged to Slack. Once it is handled, only its key is kept."""

    kind: str = column(primary_key=True)
    key: str = column(primary_key=True)
    body: str | None = None
    lane: str | None = None
    """Those in one lane are handled in the order in which they arrived."""
    received_at: float = column(index=True)
    due_at: float | None = None
    attempts: int = 0
    claim: str | None = None
    claimed_until: float | None = None


@table("tokens", _partial("ix_tokens_name", text("revoked_at IS NULL"), "name", unique=True))
class Token(Record):
    """What lets an outside program make calls for one person. A revoked token's name may be used again."""

    id: str = column(primary_key=True)
    name: str
    secret_hash: str = column(unique=True)
    user: str
    tools: list[str]
    """Globs."""
    created_at: float
    expires_at: float | None = None
    revoked_at: float | None = None


@table("oauth_entries")
class OAuthEntry(Record):
    """One value of the MCP SDK's OAuth store, such as a server's tokens."""

    id: str = column(primary_key=True)
    encrypted: str
    expires_at: float | None = None


@table("people")
class Person(Record):
    id: str = column(primary_key=True)
    name: str
    standing: Standing
    time_zone: str = "UTC"
    refreshed_at: float


@table("user_groups")
class UserGroup(Record):
    id: str = column(primary_key=True)
    members: list[str]
    refreshed_at: float


runs = Run.table
messages = Message.table
scripts = Script.table
calls = Call.table
cards = Card.table
proposals = Proposal.table
votes = Vote.table
holds = Hold.table
questions = Question.table
files = File.table
attachments = Attachment.table
events = Event.table
sealed_lengths = SealedLength.table
payloads = Payload.table
snapshots = Snapshot.table
spends = Spend.table
freezes = Freeze.table
timings = Timing.table
notices = Notice.table
posts = Post.table
inbox = Arrival.table
tokens = Token.table
oauth_entries = OAuthEntry.table
people = Person.table
user_groups = UserGroup.table

CHAINED = (runs, messages, scripts, calls, cards, proposals, votes, holds, questions, files, attachments)
"""Each row of these is what its events add up to."""
ADDED_LATER = {"runs": {"kind": RunKind.AGENT}}
"""What a migration put in a new column of those tables' old rows, where that is not null."""
