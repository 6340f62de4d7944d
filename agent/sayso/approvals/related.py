"""How a card stands to the other cards of its run."""

from dataclasses import dataclass

from sayso.approvals import steps
from sayso.store.database import Database
from sayso.store.states import ProposalState
from sayso.store.tables import Card, Proposal


@dataclass(frozen=True)
class Related:
    """Each is the id of a card."""

    waits_for: str | None
    """It has an undecided call that comes before this card's approved ones."""
    moved_to: list[str]
    """They have the next versions of calls that were here."""
    pointing_here: list[str]
    """They may wait for this card, or have a call that moved to it, so they are shown again when it is."""


def related_cards(db: Database, card_id: str) -> Related:
    with db.snapshot() as tx:
        run_id = tx.get(Card, card_id).run_id
        plans = {card.id: card.plan for card in tx.where(Card, run_id=run_id)}
        if len(plans) == 1:
            return Related(None, [], [])
        order = {step.key: number for number, step in enumerate(steps.load(tx, run_id, plans[card_id]))}
        everything = tx.where(Proposal, run_id=run_id)

    def place(proposal: Proposal) -> int:
        return order.get(proposal.asked_fingerprint, 0)

    def precedes(one: Proposal, other: Proposal) -> bool:
        if plans[one.card_id] == plans[other.card_id] and one.batch == other.batch:
            return place(one) < place(other)
        return one.call_id is not None  # It is the call at which the run has stopped.

    everything.sort(key=lambda each: (place(each), each.id))
    here = [each for each in everything if each.card_id == card_id]
    elsewhere = [each for each in everything if each.card_id != card_id]
    approved = [each for each in here if each.state == ProposalState.APPROVED]
    undecided = (each for each in elsewhere if each.state in (ProposalState.OPEN, ProposalState.PREPARING))
    waits_for = next((each.card_id for each in undecided if approved and precedes(each, approved[-1])), None)
    may_wait = [each.card_id for each in elsewhere if each.state == ProposalState.APPROVED]
    moved_to, moved_from = _cards_with(elsewhere, here, +1), _cards_with(elsewhere, here, -1)
    return Related(waits_for, moved_to, list(dict.fromkeys(may_wait + moved_from)))


def _cards_with(elsewhere: list[Proposal], here: list[Proposal], later_by: int) -> list[str]:
    versions = {(each.lineage, each.version + later_by) for each in here}
    found = (each for each in elsewhere if (each.lineage, each.version) in versions)
    return list(dict.fromkeys(each.card_id for each in found if each.state != ProposalState.DISCARDED))
