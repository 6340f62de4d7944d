"""The other cards of a run that one card waits for or points to."""

from sayso.approvals import revisions
from sayso.plans import steps
from sayso.service.card_views import Related
from sayso.store.states import UNUSED, ProposalState
from sayso.store.tables import Card, Proposal
from sayso.store.transaction import Transaction


def related_cards(tx: Transaction, card_id: str) -> Related:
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
        return one.call_id is not None  # The run has stopped at that call, so it comes first.

    everything.sort(key=lambda each: (place(each), each.id))
    here = [each for each in everything if each.card_id == card_id]
    elsewhere = [each for each in everything if each.card_id != card_id]
    approved = [each for each in here if each.state == ProposalState.APPROVED]
    undecided = (each for each in elsewhere if each.state in (ProposalState.OPEN, ProposalState.PREPARING))
    waits_for = next((each.card_id for each in undecided if approved and precedes(each, approved[-1])), None)
    may_wait = [each.card_id for each in elsewhere if each.state in UNUSED]
    moved_to, moved_from = _cards_with(elsewhere, here, +1), _cards_with(elsewhere, here, -1)
    for old, new in revisions.replacements(tx, run_id).items():
        moved_to += [new] * (old == card_id)
        moved_from += [old] * (new == card_id)
    return Related(waits_for, moved_to, list(dict.fromkeys(may_wait + moved_from)))


def _cards_with(elsewhere: list[Proposal], here: list[Proposal], later_by: int) -> list[str]:
    versions = {(each.lineage, each.version + later_by) for each in here}
    found = (each for each in elsewhere if (each.lineage, each.version) in versions)
    return list(dict.fromkeys(each.card_id for each in found if each.state != ProposalState.DISCARDED))
