"""The states that rows move through. These strings are stored, so they never change."""

from enum import StrEnum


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
    """Needs approval, and has not got it yet."""
    EXECUTING = "executing"
    FINISHED = "finished"


class ProposalState(StrEnum):
    PREPARING = "preparing"
    """Its dry run has yet to be computed."""
    OPEN = "open"
    APPROVED = "approved"
    USED = "used"
    DECLINED = "declined"
    EXPIRED = "expired"
    UNDELIVERABLE = "undeliverable"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """The gate turned the call down, whatever the votes."""
    WITHDRAWN = "withdrawn"
    """What it rested on has changed. It is asked again if the call is still made."""
    REPLACED = "replaced"
    LAPSED = "lapsed"
    """It was listed, and the call was never made."""


UNUSED = (ProposalState.PREPARING, ProposalState.OPEN, ProposalState.APPROVED)


class Decision(StrEnum):
    APPROVE = "approve"
    DECLINE = "decline"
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
