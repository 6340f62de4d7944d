"""Finding proposals, and reading what they hold."""

from collections.abc import Callable, Iterable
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


def on_card(tx: Transaction, card_id: str) -> list[Proposal]:
    """The card's calls in order, each in the last version that it had there."""
    last = {each.lineage: each for each in _in_order(tx.where(Proposal, card_id=card_id))}
    return sorted(last.values(), key=lambda each: each.position)


def listed(tx: Transaction, run_id: str, batch: str, **which: str) -> list[Proposal]:
    """The batch's calls that have been asked about and not yet made, or just those with the given columns."""
    gone = (ProposalState.REPLACED, ProposalState.DISCARDED, ProposalState.LAPSED)
    found = tx.where(Proposal, run_id=run_id, batch=batch, **which)
    return [proposal for proposal in found if not proposal.call_id and proposal.state not in gone]


def referencing(
    shown: Iterable[Proposal], sources: Iterable[Proposal], arguments_of: Callable[[Proposal], Any]
) -> list[Proposal]:
    """Those of a card's proposals that reference one of the sources, directly or through others."""
    keys, found = {each.asked_fingerprint for each in sources}, []
    for each in shown if keys else ():
        if each.templated and keys & references.sources(arguments_of(each)):
            keys.add(each.asked_fingerprint)
            found.append(each)
    return found


def approvals(tx: Transaction, proposal: Proposal) -> list[Vote]:
    """Those that have not been voided."""
    votes = tx.where(Vote, proposal_id=proposal.id)
    return [vote for vote in votes if vote.decision == Decision.APPROVE and not vote.void]


def requirements(proposal: Proposal) -> list[Requirement]:
    """As they were when it was last assessed."""
    return [Requirement.model_validate(requirement) for requirement in proposal.requirements]


def audience(needed: Iterable[Requirement]) -> frozenset[object]:
    return frozenset(requirement.audience for requirement in needed)


def _in_order(found: Iterable[Proposal]) -> list[Proposal]:
    kept = (each for each in found if each.state != ProposalState.DISCARDED)
    return sorted(kept, key=lambda each: each.version)
