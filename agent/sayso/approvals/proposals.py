"""Finding proposals, and reading their votes and requirements."""

from collections.abc import Collection, Iterable
from typing import Any

from sayso.plans import references
from sayso.policy.rules import Requirement
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Proposal, Vote
from sayso.store.transaction import Transaction


def versions(tx: Transaction, lineage: str) -> list[Proposal]:
    return _in_order(tx.where(Proposal, lineage=lineage))


def latest(tx: Transaction, lineage: str | None) -> Proposal | None:
    return next(reversed(versions(tx, lineage)), None) if lineage else None


def version_before(tx: Transaction, proposal: Proposal) -> Proposal | None:
    earlier = versions(tx, proposal.lineage) if proposal.version > 1 else []
    return next((each for each in reversed(earlier) if each.version < proposal.version), None)


def on_card(tx: Transaction, card_id: str) -> list[Proposal]:
    """The card's calls in order, each in the last version that it had there."""
    last = {each.lineage: each for each in _in_order(tx.where(Proposal, card_id=card_id))}
    return sorted(last.values(), key=lambda each: each.position)


def listed(tx: Transaction, run_id: str, batch: str, **which: str) -> list[Proposal]:
    """The batch's calls that have been asked about and not yet made, or just those with the given columns."""
    gone = (ProposalState.REPLACED, ProposalState.DISCARDED, ProposalState.LAPSED)
    found = tx.where(Proposal, run_id=run_id, batch=batch, **which)
    return [proposal for proposal in found if not proposal.call_id and proposal.state not in gone]


def referencing(listed: Iterable[tuple[Proposal, Any]], numbers: Collection[int]) -> set[int]:
    """The numbers of a card's calls that use a result of these ones, directly or through others.

    `listed` is the card's calls in order, each with its arguments if they contain references.
    """
    keys: set[str] = set()
    found: set[int] = set()
    for proposal, arguments in listed:
        if keys & references.sources(arguments):
            found.add(proposal.position)
        if proposal.position in found or proposal.position in numbers:
            keys.add(proposal.asked_fingerprint)
    return found


def approvals(tx: Transaction, proposal: Proposal) -> list[Vote]:
    """The votes to approve it that still count."""
    votes = tx.where(Vote, proposal_id=proposal.id)
    return [vote for vote in votes if vote.decision == Decision.APPROVE and not vote.void]


def approvals_of_all_versions(tx: Transaction, proposal: Proposal) -> list[Vote]:
    """What to void before asking again, since the version before an edit returns if the edit fails."""
    return [vote for version in versions(tx, proposal.lineage) for vote in approvals(tx, version)]


def is_for_origins(proposal: Proposal) -> bool:
    """Whether the rules allow the call, and people are asked only because of where its values came from."""
    return all(need.for_origins for need in requirements(proposal))


def requirements(proposal: Proposal) -> list[Requirement]:
    """Whose approval it needed when it was last assessed."""
    return [Requirement.model_validate(requirement) for requirement in proposal.requirements]


def audience(needed: Iterable[Requirement]) -> frozenset[object]:
    """Who decides, and where. Calls share a card only if this is equal."""
    return frozenset(requirement.audience for requirement in needed)


def _in_order(found: Iterable[Proposal]) -> list[Proposal]:
    kept = (each for each in found if each.state != ProposalState.DISCARDED)
    return sorted(kept, key=lambda each: each.version)
