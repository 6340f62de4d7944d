"""Finding, opening and replacing proposals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sayso import notices
from sayso.ledger.ledger import Ledger
from sayso.outcomes import Code
from sayso.policy import budgets
from sayso.policy.budgets import Charge
from sayso.policy.catalogue import call_fingerprint, tool_digest
from sayso.policy.rules import Requirement
from sayso.store.ids import new_id
from sayso.store.states import ProposalState
from sayso.store.tables import Card, Proposal
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

REMIND_AFTER = 0.75
"""Of a card's lifetime."""


@dataclass(frozen=True)
class Candidate:
    """A call to ask about: one that is waiting at the gate, or one that is foreseen."""

    tool: ToolSpec
    arguments: dict[str, Any]
    requirements: Sequence[Requirement]
    charge: Charge | None
    previewed: bool
    call_id: str | None = None
    earlier: Proposal | None = None
    """The version that it replaces."""

    @property
    def audience(self) -> frozenset[object]:
        return audience_of(self.requirements)


def audience_of(requirements: Sequence[Requirement]) -> frozenset[object]:
    return frozenset(requirement.audience for requirement in requirements)


def versions(ledger: Ledger, lineage: str) -> list[Proposal]:
    return sorted(ledger.tx.where(Proposal, lineage=lineage), key=lambda proposal: proposal.version)


def on_card(tx: Transaction, card_id: str) -> list[Proposal]:
    """The card's calls in order, each in the last version that it had there."""
    by_version = sorted(tx.where(Proposal, card_id=card_id), key=lambda proposal: proposal.version)
    return sorted({each.lineage: each for each in by_version}.values(), key=lambda each: each.position)


def latest(ledger: Ledger, lineage: str | None) -> Proposal | None:
    return next(reversed(versions(ledger, lineage)), None) if lineage else None


def listed_at(ledger: Ledger, proposal: Proposal) -> float:
    """When the gate last asked about it, whatever edits have followed."""
    history = versions(ledger, proposal.lineage) if proposal.edited_by else [proposal]
    asked_again = [later for earlier, later in pairwise(history) if not earlier.replaced_by]
    return [history[0], *asked_again][-1].created_at


def foreseen(ledger: Ledger, batch: str, **which: str) -> list[Proposal]:
    """The batch's listed calls that have not been made yet, or just those with the given columns."""
    if not ledger.run.approvals:
        return []
    gone = (ProposalState.REPLACED, ProposalState.LAPSED)
    listed = ledger.tx.where(Proposal, run_id=ledger.run.id, batch=batch, **which)
    return [proposal for proposal in listed if not proposal.call_id and proposal.state not in gone]


def open_cards(ledger: Ledger, batch: str, candidates: Sequence[Candidate], incomplete: str | None) -> None:
    """Ask about the candidates, on one card for each audience."""
    groups: dict[frozenset[object], list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.audience, []).append(candidate)
    for group in groups.values():
        lifetime = min(requirement.expires for candidate in group for requirement in candidate.requirements)
        card = ledger.insert(
            Card,
            "card.opened",
            id=new_id("card"),
            incomplete=incomplete if len(candidates) > 1 else None,
            created_at=ledger.now,
            remind_at=ledger.now + lifetime * REMIND_AFTER,
        )
        for position, candidate in enumerate(group, 1):
            add_proposal(ledger, card.id, position, batch, candidate, expires_at=ledger.now + lifetime)
        # A card with dry runs is announced once they have been computed.
        if not any(candidate.previewed for candidate in group):
            announce(ledger, card.id)


def add_proposal(
    ledger: Ledger, card_id: str, position: int, batch: str, candidate: Candidate, *, expires_at: float
) -> None:
    id, earlier = new_id("prop"), candidate.earlier
    fingerprint = call_fingerprint(candidate.tool.name, candidate.arguments)
    history: dict[str, Any] = {"lineage": candidate.call_id or id, "asked_fingerprint": fingerprint}
    if earlier:
        history = {
            "lineage": earlier.lineage,
            "asked_fingerprint": earlier.asked_fingerprint,
            "version": earlier.version + 1,
            "edited_by": earlier.replaced_by or earlier.edited_by,
            "asked_again": earlier.refusal,
            "preview_changed": earlier.preview_changed or earlier.refusal_code == Code.PREVIEW_CHANGED,
        }
        if earlier.state != ProposalState.REPLACED:
            ledger.update(Proposal, earlier, "proposal.replaced", state=ProposalState.REPLACED)
        announce(ledger, earlier.card_id)
    ledger.insert(
        Proposal,
        "proposal.opened",
        id=id,
        card_id=card_id,
        position=position,
        batch=batch,
        call_id=candidate.call_id,
        tool=candidate.tool.name,
        tool_digest=tool_digest(candidate.tool),
        arguments=ledger.put(candidate.arguments),
        fingerprint=fingerprint,
        requirements=[requirement.model_dump(mode="json") for requirement in candidate.requirements],
        state=ProposalState.PREPARING if candidate.previewed else ProposalState.OPEN,
        created_at=ledger.now,
        expires_at=expires_at,
        **history,
    )
    budgets.hold(ledger.tx, history["lineage"], candidate.charge)


def revise(ledger: Ledger, card_id: str) -> None:
    """The card has something new to approve, so the buttons already out there must not."""
    card = ledger.tx.get(Card, card_id)
    ledger.update(Card, card, "card.revised", revision=card.revision + 1)


def announce(ledger: Ledger, card_id: str, priority: notices.Priority = notices.Priority.DECISION) -> None:
    notices.post(ledger.tx, notices.Kind.CARD, card_id, ledger.run.id, priority)
