"""Unticks: a no that its person can take back until someone approves the card. Everyone sees it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sayso.approvals import proposals
from sayso.ledger.ledger import Ledger
from sayso.policy import seats
from sayso.policy.people import People
from sayso.store.notices import Kind
from sayso.store.states import UNSETTLED, ProposalState
from sayso.store.tables import Draft, Proposal, Run
from sayso.store.transaction import Transaction

_MAY_COME_BACK = (ProposalState.WITHDRAWN, ProposalState.SENT_BACK)


class Unticks:
    """A run's unticks, as they were when this was made."""

    def __init__(self, tx: Transaction, people: People, run: Run) -> None:
        self._people = people
        self._requester = run.requester
        self._by_lineage: dict[str, list[str]] = defaultdict(list)
        for draft in tx.where(Draft, run_id=run.id):
            for lineage in draft.unticked:
                self._by_lineage[lineage].append(draft.user)

    def of(self, proposal: Proposal) -> list[str]:
        """Those who have unticked a call that may yet run, and who could decline it."""
        users = self._by_lineage.get(proposal.lineage, ()) if proposal.state in UNSETTLED else ()
        return sorted(
            user
            for user in users
            if not seats.why_not_vote(self._people, proposals.requirements(proposal), user, self._requester)
        )


def draft_of(tx: Transaction, run_id: str, user: str) -> Draft:
    return tx.first(Draft, run_id=run_id, user=user) or Draft(run_id=run_id, user=user)


def store(ledger: Ledger, user: str, ticks: Mapping[str, bool]) -> None:
    """`ticks` says, by lineage, whether the person now has each call ticked."""
    draft = draft_of(ledger.tx, ledger.run.id, user)
    before = set(draft.unticked)
    after = {lineage for lineage in before | ticks.keys() if not ticks.get(lineage)}
    if after != before:
        draft.unticked = sorted(after)
        ledger.tx.upsert(draft)
    for lineage in after ^ before:
        ledger.notify(Kind.CARD, proposals.versions(ledger.tx, lineage)[-1].card_id)


def carry_over(ledger: Ledger, opened: Sequence[Proposal]) -> None:
    """Keep the unticks of calls that are listed anew: on a revision, or because their defaults changed."""
    relisted = {(each.tool, each.given): each.lineage for each in opened if each.given}
    for draft in ledger.tx.where(Draft, run_id=ledger.run.id):
        for old in (proposals.versions(ledger.tx, lineage)[-1] for lineage in draft.unticked):
            if old.state in _MAY_COME_BACK and (new := relisted.get((old.tool, old.given or ""))):
                store(ledger, draft.user, {new: False})
