"""The states and kinds of rows. These strings are stored, so they never change."""

from enum import StrEnum
from typing import Literal

Scope = Literal["read", "write"]


class RunKind(StrEnum):
    """A run's kind decides which driver works on it."""

    AGENT = "agent"
    PLAYBOOK = "playbook"
    OUTSIDE = "outside"
    UNDO = "undo"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (RunState.QUEUED, RunState.RUNNING, RunState.WAITING)


class CallState(StrEnum):
    PENDING = "pending"
    """Waits for approval, for a freeze to end, or for a busy service."""
    EXECUTING = "executing"
    FINISHED = "finished"


class Resolution(StrEnum):
    HAPPENED = "happened"
    DID_NOT_HAPPEN = "did_not_happen"


class ProposalState(StrEnum):
    PREPARING = "preparing"
    """Its dry run has yet to be computed."""
    OPEN = "open"
    APPROVED = "approved"
    USED = "used"
    DECLINED = "declined"
    SENT_BACK = "sent_back"
    """Someone asked for changes. Unlike a declined call, it may be listed again."""
    EXPIRED = "expired"
    UNDELIVERABLE = "undeliverable"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """The gate turned the call down, whatever the votes."""
    WITHDRAWN = "withdrawn"
    """What the request was based on has changed. People are asked again if the call is still made."""
    REPLACED = "replaced"
    LAPSED = "lapsed"
    """It was listed, and the call was never made."""
    DISCARDED = "discarded"
    """It was an edit whose dry run failed. The version before it stands."""


UNUSED = (ProposalState.PREPARING, ProposalState.OPEN, ProposalState.APPROVED)
UNSETTLED = (*UNUSED, ProposalState.WITHDRAWN)
"""The states of a proposal whose call may yet run."""
TURNED_DOWN = (
    ProposalState.DECLINED,
    ProposalState.SENT_BACK,
    ProposalState.EXPIRED,
    ProposalState.UNDELIVERABLE,
    ProposalState.CANCELLED,
    ProposalState.REFUSED,
)


class Decision(StrEnum):
    APPROVE = "approve"
    DECLINE = "decline"
    REQUEST_CHANGES = "request_changes"
    EDIT = "edit"


class QuestionState(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    EXPIRED = "expired"
    UNDELIVERABLE = "undeliverable"
    CANCELLED = "cancelled"


class Standing(StrEnum):
    MEMBER = "member"
    GUEST = "guest"
    BOT = "bot"
    EXTERNAL = "external"
    DEACTIVATED = "deactivated"


class EventKind(StrEnum):
    RUN_REQUESTED = "run.requested"
    RUN_BRIEFED = "run.briefed"
    RUN_PLACED = "run.placed"
    RUN_RUNNING = "run.running"
    RUN_WAITING = "run.waiting"
    RUN_PARKED = "run.parked"
    RUN_RECOVERED = "run.recovered"
    RUN_STEPPED = "run.stepped"
    RUN_ACTIVATED = "run.activated"
    RUN_DOUBTED = "run.doubted"
    RUN_HELD = "run.held"
    RUN_RELEASED = "run.released"
    RUN_LET_THROUGH = "run.let_through"
    RUN_DONE = "run.done"
    RUN_FAILED = "run.failed"
    RUN_CANCELLED = "run.cancelled"
    RUN_REFUSED = "run.refused"
    RUN_ERASED = "run.erased"
    MESSAGE_USER = "message.user"
    MESSAGE_REPLY = "message.reply"
    MESSAGE_RESULTS = "message.results"
    SCRIPT_STARTED = "script.started"
    SCRIPT_PAUSED = "script.paused"
    ATTACHMENT_INHERITED = "attachment.inherited"
    ATTACHMENT_STORED = "attachment.stored"
    FILE_SAVED = "file.saved"
    CALL_REQUESTED = "call.requested"
    CALL_APPROVED = "call.approved"
    CALL_ALLOWED = "call.allowed"
    CALL_RETRIED = "call.retried"
    CALL_POSTPONED = "call.postponed"
    CALL_OPPOSED = "call.opposed"
    CALL_RETURNED = "call.returned"
    CALL_FINISHED = "call.finished"
    CALL_LATE = "call.late"
    CALL_PLANNED = "call.planned"
    CALL_ASSESSED = "call.assessed"
    CALL_ASKED = "call.asked"
    CALL_RESOLVED = "call.resolved"
    CARD_OPENED = "card.opened"
    CARD_REVISED = "card.revised"
    CARD_REMINDER_DUE = "card.reminder_due"
    PROPOSAL_OPENED = "proposal.opened"
    PROPOSAL_CLAIMED = "proposal.claimed"
    PROPOSAL_PREPARED = "proposal.prepared"
    PROPOSAL_APPROVED = "proposal.approved"
    PROPOSAL_REOPENED = "proposal.reopened"
    PROPOSAL_AMENDED = "proposal.amended"
    PROPOSAL_ESCALATED = "proposal.escalated"
    PROPOSAL_EXTENDED = "proposal.extended"
    PROPOSAL_RESTORED = "proposal.restored"
    PROPOSAL_HELD = "proposal.held"
    PROPOSAL_FILLED = "proposal.filled"
    PROPOSAL_USED = "proposal.used"
    PROPOSAL_POSTPONED = "proposal.postponed"
    PROPOSAL_RETURNED = "proposal.returned"
    PROPOSAL_DECLINED = "proposal.declined"
    PROPOSAL_SENT_BACK = "proposal.sent_back"
    PROPOSAL_EXPIRED = "proposal.expired"
    PROPOSAL_UNDELIVERABLE = "proposal.undeliverable"
    PROPOSAL_CANCELLED = "proposal.cancelled"
    PROPOSAL_REFUSED = "proposal.refused"
    PROPOSAL_WITHDRAWN = "proposal.withdrawn"
    PROPOSAL_REPLACED = "proposal.replaced"
    PROPOSAL_LAPSED = "proposal.lapsed"
    PROPOSAL_DISCARDED = "proposal.discarded"
    HOLD_OPENED = "hold.opened"
    PREVIEW_COMPUTED = "preview.computed"
    FACT_FETCHED = "fact.fetched"
    VOTE_APPROVE = "vote.approve"
    VOTE_DECLINE = "vote.decline"
    VOTE_REQUEST_CHANGES = "vote.request_changes"
    VOTE_EDIT = "vote.edit"
    VOTE_VOIDED = "vote.voided"
    QUESTION_ASKED = "question.asked"
    QUESTION_ANSWERED = "question.answered"
    QUESTION_EXPIRED = "question.expired"
    QUESTION_UNDELIVERABLE = "question.undeliverable"
    QUESTION_CANCELLED = "question.cancelled"
    UNDO_GIVEN_UP = "undo.given_up"
    CLICK_REFUSED = "click.refused"
    CANCEL_REFUSED = "cancel.refused"
    CONFIGURATION_CHANGED = "configuration.changed"
    CONFIGURATION_IGNORED = "configuration.ignored"
    DATABASE_RESTORED = "database.restored"
    WRITES_FROZEN = "writes.frozen"
    WRITES_THAWED = "writes.thawed"
    FREEZE_REFUSED = "freeze.refused"
    SCHEDULE_STOPPED = "schedule.stopped"
    TOKEN_CREATED = "token.created"
    TOKEN_REVOKED = "token.revoked"
    MCP_SIGNED_IN = "mcp.signed_in"
    ACCOUNT_CONNECTED = "account.connected"
    ACCOUNT_DISCONNECTED = "account.disconnected"
    AUDIT_KEY_ADDED = "audit.key_added"
    AUDIT_QUERIED = "audit.queried"
    SEAL = "seal"
