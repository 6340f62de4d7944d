"""Which notices go first when Slack's rate limits leave room for only some."""

from enum import IntEnum

from sayso.store.notices import Kind
from sayso_bot.slack.api import Slack


class Priority(IntEnum):
    DECISION = 0
    MESSAGE = 1
    WAITING = 2
    """An edit that can wait: a card's new warning, or a run's status that has been put off before."""
    PROGRESS = 3


PRIORITIES: dict[str, Priority] = {
    Kind.CARD: Priority.DECISION,
    Kind.QUESTION: Priority.DECISION,
    Kind.TWIN: Priority.WAITING,
    Kind.PROGRESS: Priority.PROGRESS,
    Kind.CARD_PROGRESS: Priority.PROGRESS,
}
"""By kind. Any other is a MESSAGE."""


ALLOWANCES = {Priority.WAITING: 40, Priority.PROGRESS: 20}
"""Slack allows 50 edits a minute. After this many, such edits wait, and decisions get the rest."""


def edits_left(slack: Slack, priority: Priority) -> int:
    return ALLOWANCES[priority] - slack.calls_in_last_minute("chat.update")
