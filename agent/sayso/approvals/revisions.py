"""Revisions: which card replaces one that was sent back for changes, and how the two lists differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sayso.approvals import proposals
from sayso.base.canonical import encode
from sayso.store.states import ProposalState
from sayso.store.tables import Card, Proposal
from sayso.store.transaction import Transaction


def replacements(tx: Transaction, run_id: str) -> dict[str, str]:
    """By the id of each card that was sent back, the id of the model's next card for the same approvers.

    A card for other approvers replaces none, since they may not read the old one.
    """
    sent_back = {each.card_id for each in tx.where(Proposal, run_id=run_id, state=ProposalState.SENT_BACK)}
    if not sent_back:
        return {}
    cards = sorted(tx.where(Card, run_id=run_id), key=lambda card: card.created_at)
    found: dict[str, str] = {}
    latest: dict[frozenset[object], Proposal] = {}
    for first in filter(None, (tx.first(Proposal, card_id=card.id, position=1) for card in cards)):
        before = latest.get(audience := proposals.audience(proposals.requirements(first)))
        if before and before.card_id in sent_back and before.batch != first.batch:
            found[before.card_id] = first.card_id
        latest[audience] = first
    return found


def as_listed_now(tx: Transaction, proposal: Proposal) -> Proposal:
    """The very same call on the latest revision, if this one was sent back and the model listed it again."""
    if proposal.state != ProposalState.SENT_BACK or not proposal.given:
        return proposal
    same = tx.where(Proposal, run_id=proposal.run_id, tool=proposal.tool, given=proposal.given)
    return max((proposal, *same), key=lambda each: (each.batch.order, each.version))


@dataclass(frozen=True)
class Listed:
    """One call of either card."""

    tool: str
    arguments: Mapping[str, Any]
    identity: str
    """The same for two calls that the model wrote alike."""


@dataclass(frozen=True)
class Difference:
    """The calls go by their numbers on their own cards."""

    added: list[int]
    removed: list[int]
    changed: dict[int, int]
    """By its new number, each changed call's old number."""


def compare(old: Mapping[int, Listed], new: Mapping[int, Listed]) -> Difference:
    """A call is changed if it keeps a value that tells it from the others, or is its tool's only one."""
    gone, added = dict(old), dict(new)
    identical = _numbers_by(old, lambda call: [call.identity])
    for number, call in new.items():
        if identical[call.identity]:
            del gone[identical[call.identity].pop(0)], added[number]
    changed: dict[int, int] = {}
    for marks in (_values, lambda call: [call.tool]):
        before, after = _numbers_by(old, marks), _numbers_by(new, marks)
        for mark, numbers in after.items():
            if len(numbers) == len(before[mark]) == 1 and numbers[0] in added and before[mark][0] in gone:
                changed[numbers[0]] = before[mark][0]
                del gone[before[mark][0]], added[numbers[0]]
    return Difference(list(added), list(gone), dict(sorted(changed.items())))


def _values(call: Listed) -> Iterator[Hashable]:
    return ((call.tool, name, encode(value)) for name, value in call.arguments.items())


def _numbers_by(
    calls: Mapping[int, Listed], marks: Callable[[Listed], Iterable[Hashable]]
) -> dict[Hashable, list[int]]:
    numbers: dict[Hashable, list[int]] = defaultdict(list)
    for number, call in calls.items():
        for mark in marks(call):
            numbers[mark].append(number)
    return numbers
