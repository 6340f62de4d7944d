"""Which notices go first when Slack's rate limits leave room for only some."""

from enum import IntEnum

from sayso.service import Kind


class Priority(IntEnum):
    DECISION = 0
    MESSAGE = 1
    PROGRESS = 2


PRIORITIES: dict[str, Priority] = {
    Kind.CARD: Priority.DECISION,
    Kind.QUESTION: Priority.DECISION,
    Kind.PROGRESS: Priority.PROGRESS,
    Kind.CARD_PROGRESS: Priority.PROGRESS,
}
"""By kind. Any other is a MESSAGE."""


def priority_of(kind: str) -> Priority:
    return PRIORITIES.get(kind, Priority.MESSAGE)
