"""Who may be shown a call's text: its arguments, facts, results and reasons.

The text belongs where the call's card was posted or, if it had no card, in its run's thread. Those who may
see the call in the audit log can open it in private. Anywhere else, only its tool and its outcome appear.
Once a run uses its requester's own account, its thread is their DM, even before the bot has moved it there.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import sqlalchemy as sa

from sayso.approvals import proposals
from sayso.policy.people import People
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal, Run, Vote, runs
from sayso.store.transaction import Transaction

Place = str | None
"""A channel's id, a member's id for their DM, or None for the run's own thread."""


@dataclass(frozen=True)
class Viewer:
    """Where text is about to go: to places, to a person, or both, as in a prompt whose answer is posted."""

    places: frozenset[Place] = frozenset()
    """Each place in which it will be posted."""
    user: str | None = None
    """The person for whom it is opened."""
    is_auditor: bool = False
    approvers: frozenset[Hashable] = frozenset()
    """For a card, who decides it. It tells nothing of a call that others decide, even in the same channel."""

    @classmethod
    def of_cards(cls, shown: Iterable[Proposal]) -> Self:
        """The readers of the cards that show these proposals."""
        alike = {repr(each.requirements): each for each in shown}  # A long list has few kinds of them.
        needed = [need for each in alike.values() for need in proposals.requirements(each)]
        return cls(
            frozenset(place for need in needed for place in need.places), approvers=proposals.audience(needed)
        )

    @classmethod
    def person(cls, people: People, user: str, answered_in: Iterable[Place] = ()) -> Self:
        return cls(frozenset(answered_in), user, people.may_audit(user))


THREAD = Viewer(frozenset({None}))
"""The readers of a run's own thread."""


def personal_tools(tx: Transaction, run: Run) -> set[str]:
    """The tools whose results, being for the requester alone, this run's model may have been given."""
    known = runs.c.id == run.id
    if run.is_in_dm and run.thread_ts:  # There, a follow-up is told of the runs before it.
        known = (runs.c.channel == run.channel) & (runs.c.thread_ts == run.thread_ts) | known
    found = tx.execute(sa.select(runs.c.personal_tools).where(known, runs.c.personal)).scalars()
    return {name for names in found for name in names or ()}


class Audience:
    """The audience of each call of one run. It lives for one transaction."""

    def __init__(self, tx: Transaction, run: Run) -> None:
        self._tx, self._run = tx, run

    def includes(self, viewer: Viewer, call: str | None) -> bool:
        """Whether the viewer may be shown a call's text.

        `call` is its lineage or its step's key. One that names no proposal stands for a call with no card.
        """
        run, asked = self._run, self._proposals.get(call, [])
        if run.undoes and viewer.places:
            if not asked and not self._includes_all_undone(viewer):
                return False
        elif viewer.user == run.requester and viewer.places <= THREAD.places:
            return True  # The model that answers them in this thread has had all of it.
        if viewer.user and not (viewer.is_auditor or viewer.user == run.requester):
            voted = (self._tx.exists(Vote, lineage=each.lineage, voter=viewer.user) for each in asked)
            if not any(voted):
                return False
        if not asked and run.is_public:
            return True
        own = Viewer.of_cards(asked) if asked else THREAD
        if asked and not viewer.approvers <= own.approvers:
            return False
        return self._channels(viewer.places) <= self._channels(own.places)

    def _includes_all_undone(self, viewer: Viewer) -> bool:
        """An undo's calls repeat the text of the run that it undoes. Without a card, they go no further."""
        places = frozenset[Place](self._channels(viewer.places))
        is_private = self._run.is_in_dm and places == {self._run.channel}
        undone, readers = self._undone, Viewer(places)
        return is_private or all(undone.includes(readers, call) for call in (None, *undone._proposals))

    @cached_property
    def _undone(self) -> "Audience":
        return Audience(self._tx, self._tx.get(Run, self._run.undoes or ""))

    def _channels(self, places: Iterable[Place]) -> set[str]:
        run = self._run
        thread = run.requester if run.personal and not run.is_in_dm else run.channel
        return {place or thread for place in places}

    @cached_property
    def _proposals(self) -> dict[str | None, list[Proposal]]:
        found: dict[str | None, list[Proposal]] = {}
        for each in self._tx.where(Proposal, run_id=self._run.id):
            if each.state != ProposalState.DISCARDED:
                for name in (each.lineage, each.asked_fingerprint):
                    found.setdefault(name, []).append(each)
        return found
