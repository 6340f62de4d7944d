"""`approvers_from`: turning what a rule's expression gave into the people who are asked."""

from dataclasses import dataclass
from typing import Any

from sayso.config.values import USER_ID
from sayso.policy.people import People
from sayso.policy.rules import Requirement

MOST = 20
"""The most approvers that a lookup may give, since each may get a direct message."""


@dataclass(frozen=True)
class NobodyFound:
    why: str
    """A sentence without its full stop. It quotes no fact, since the model reads it and erasure misses it."""


def requirement_for(
    need: Requirement, given: Any, people: People, requester: str
) -> Requirement | NobodyFound:
    """The rule's requirement for one call. `given` is the value of its `approvers_from`."""
    found, lack = _members(given, people, requester)
    resolved: dict[str, Any] = {"approvers_from": "", "by_dm": False}
    if need.quorum <= len(found) <= MOST:
        resolved |= {"approvers": tuple(sorted(found)), "looked_up": True}
        return need.model_copy(update=resolved | ({"by_dm": True, "channel": None} if need.by_dm else {}))
    if len(found) > MOST:
        lack = f"more than {MOST} people"
    elif found:
        lack = f"fewer people than the quorum of {need.quorum}"
    why = f"Sayso could not find who should approve this, because {need.approvers_from} gives {lack}"
    if not need.approvers:
        return NobodyFound(why)
    why = f"{need.why} {why}, so it goes to the rule's own approvers."
    return need.model_copy(update=resolved | {"why": why})


def _members(given: Any, people: People, requester: str) -> tuple[set[str], str]:
    """The full members among those given, and what was wrong with the last entry that was left out.

    An id that the bot has not looked up is kept. The bot looks it up before it posts the card.
    """
    found, lack = set(), "nobody"
    for entry in given if isinstance(given, list) else [given]:
        if not (entry := entry.strip() if isinstance(entry, str) else entry):
            continue
        if not isinstance(entry, str) or not ("@" in entry or USER_ID.fullmatch(entry)):
            lack = "neither a Slack member id nor an email"
        elif not (user := people.with_email(entry) if "@" in entry else entry):
            lack = "an email that Sayso does not know from Slack"
        elif user == requester:
            lack = "the requester"
        elif unfit := people.assuming_members().why_not_member(user):
            lack = f"someone who {unfit}"
        else:
            found.add(user)
    return found, lack
