"""Approving, declining and asking for changes. Each click is one transaction under the run's lock.

A yes counts only for the card as it is now. A no counts wherever it can: from any screen, for every call
that has not been edited since that screen and has not begun.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa

from sayso.approvals import lifecycle, proposals, revisions, sweeps, unticks
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code
from sayso.base.refusals import Cause, Refused
from sayso.ledger.chain import record_global
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy import seats
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import said_to_them
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.notices import Kind
from sayso.store.states import CallState, Decision, EventKind, ProposalState, RunKind
from sayso.store.tables import Call, Card, Hold, Proposal, Vote, events
from sayso.store.transaction import Transaction

MAX_REASON = 3000
"""A longer reason is cut, and its decline still counts."""
UNKNOWN_CARD = Refused(
    Cause.NOT_FOUND, "This request is not known here. It may belong to another installation of Sayso."
)

_STALE = Refused(Cause.STALE, "This card has changed since you saw it. Read it again, then decide.")
_REPEATED = Refused(Cause.REPEATED, "You have already approved this request.")
_NOTHING_TO_RENEW = Refused(
    Cause.NOT_ALLOWED,
    "Carry on only renews the approvals that this hold paused, and yours is not among them. "
    "Read the call on its card, and decide there.",
)
_EDITED = Refused(
    Cause.STALE, "This call has been edited since you saw it, so it was not declined. Read it, then decide."
)
_ALREADY_SENT_BACK = Refused(
    Cause.STALE,
    "Changes have already been asked for. If it is still needed, there will be a new card.",
)
_CHANGES = (
    "{name} asked for changes, so this call and those after it did not run. Make the calls again with "
    "those changes, including any that stay the same and have not run. They wrote: {words}"
)
_PASSED = (ProposalState.APPROVED, ProposalState.USED)
_NOT_OPEN = {
    ProposalState.PREPARING: (Cause.UNAVAILABLE, "It is still being prepared. Try again in a moment."),
    ProposalState.EXPIRED: (Cause.TOO_LATE, "This request has expired."),
    ProposalState.CANCELLED: (Cause.TOO_LATE, "This request was closed, because its run has ended."),
    ProposalState.LAPSED: (Cause.TOO_LATE, "This request is no longer needed."),
    ProposalState.WITHDRAWN: (
        Cause.TOO_LATE,
        "This request was withdrawn. If it is still needed, there will be a new card.",
    ),
    ProposalState.SENT_BACK: (_ALREADY_SENT_BACK.code, _ALREADY_SENT_BACK.reason),
    ProposalState.REPLACED: (
        Cause.STALE,
        "This request has been replaced by a newer version. Look at the card again.",
    ),
}


@dataclass(frozen=True)
class Click:
    ticket: str
    user: str
    approve: bool
    reason: str = ""
    unticked: Collection[int] = ()
    """The numbers of the calls that the person's screen showed as unticked, by them or by others."""
    key: str | None = None
    """A click that is handled again with the same key is counted once."""
    carry_on: Literal["once", "always"] | None = None
    """Set for a click on a hold's message. With "always", those tools may fail again with no new hold."""
    changes: bool = False
    """The reason asks for changes. In a run with no model to make them, the click is a decline."""
    hand_over: Callable[[Ledger], str] | None = None
    """Stores the files of a request for changes, if that counts. Returns what the model is told of them."""
    private: bool = False
    """The reason was written where the card's readers cannot see it, so only the model gets it."""


@dataclass
class Counted:
    """What a click did, by the calls' numbers on the card."""

    approved: list[int] = field(default_factory=list)
    declined: list[int] = field(default_factory=list)
    sent_back: list[int] = field(default_factory=list)
    missed: dict[int, Refused] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    """The calls that were declined because someone else had unticked them, with that person's name."""
    outdated: bool = False
    """The card had changed since the person saw it, or a call that they declined had been approved."""


def ticket_of(card: Card) -> str:
    """What a card's buttons carry. It names exactly the proposals that the card showed."""
    return f"{card.id}.{card.revision}"


def ticket_of_hold(hold: Hold) -> str:
    """What the buttons of a hold's message carry: its card's ticket, as the hold left that card."""
    return f"{hold.card_id}.{hold.revision}"


def find_card(db: Database, ticket: str) -> Card | None:
    with db.read() as tx:
        return tx.find(Card, ticket.partition(".")[0]) if ticket.isprintable() else None


def decide(db: Database, in_force: PolicyInForce, click: Click) -> Counted | Refused:
    """Approve the card's ticked calls and decline the others, decline them all, or send them back."""
    if not (card := find_card(db, click.ticket)):
        return refuse_click(db, click.ticket, click.user, UNKNOWN_CARD)

    def count(assessor: Assessor) -> Counted | Refused:
        ledger = assessor.ledger
        if counted := _counted_before(ledger, card.id, click):
            return counted
        sweeps.expire(ledger)
        ballot = _Ballot(assessor, card.id, click)
        result = ballot.send_back() if click.changes and ledger.run.kind == RunKind.AGENT else ballot.cast()
        if isinstance(result, Refused):
            record_refusal(ledger, card.id, click.user, result.reason)
        elif result.missed:
            record_refusal(ledger, card.id, click.user, call_by_call(result.missed))
        if click.reason:
            keep = isinstance(result, Refused) or _EDITED in result.missed.values()
            _keep_reason(ledger, click.user, click.reason if keep else "")
        return result

    return assessing(db, in_force, card.run_id, count)


def count_late_no(assessor: Assessor, proposal: Proposal, user: str) -> None:
    """Decline a call that was under way when this person said no, and has since been put back."""
    click = Click(ticket_of(assessor.ledger.tx.get(Card, proposal.card_id)), user, approve=False)
    _Ballot(assessor, proposal.card_id, click).tick({proposal.position: False})


def set_ticks(
    db: Database, in_force: PolicyInForce, ticket: str, user: str, ticks: Mapping[int, bool]
) -> Counted:
    """Store which calls the person has ticked, by their numbers on the card.

    A call that has been approved meanwhile waits for no further click, so unticking it declines it at once.
    """
    if not (card := find_card(db, ticket)):
        return Counted()
    click = Click(ticket, user, approve=False)
    return assessing(db, in_force, card.run_id, lambda each: _Ballot(each, card.id, click).tick(ticks))


def refuse_click(db: Database, ticket: str, user: str, refused: Refused) -> Refused:
    """Audit a click that is turned down before it gets to `decide`."""
    if card := find_card(db, ticket):
        with open_ledger(db, card.run_id) as ledger:
            record_refusal(ledger, card.id, user, refused.reason)
    else:
        record_global(db, EventKind.CLICK_REFUSED, {"card": None, "reason": refused.reason}, actor=user)
    return refused


def record_refusal(ledger: Ledger, card_id: str, user: str, reason: str) -> None:
    ledger.append(EventKind.CLICK_REFUSED, {"card": card_id, "reason": reason}, actor=user)


def record_vote(
    assessor: Assessor,
    proposal: Proposal,
    user: str,
    decision: Decision,
    reason: str = "",
    key: str | None = None,
    despite: list[str] | None = None,
) -> None:
    ledger = assessor.ledger
    vote = Vote(
        id=new_id("vote"),
        run_id=ledger.run.id,
        proposal_id=proposal.id,
        lineage=proposal.lineage,
        voter=user,
        name=assessor.people.name(user),
        decision=decision,
        reason=ledger.put(reason) if reason else None,
        at=ledger.now,
        click=key,
        despite=despite,
    )
    ledger.insert(vote, EventKind(f"vote.{decision}"), actor=user)
    ledger.notify(Kind.CARD, proposal.card_id)


def ask_again_after(ledger: Ledger, changed: Proposal, shown: Iterable[Proposal], how: str) -> None:
    """Void the approvals of the calls after `changed`: they assumed that it would run as it was shown."""
    for later in shown:
        follows = later.position > changed.position and later.state in Move.REOPEN.sources
        if follows and (votes := proposals.approvals(ledger.tx, later)):
            lifecycle.void(ledger, votes, later.card_id)
            why = f"Call {changed.position} was {how} after this had been approved."
            lifecycle.move(ledger, later, Move.REOPEN, why)


def why_closed(tx: Transaction, proposal: Proposal) -> Refused:
    if known := _NOT_OPEN.get(proposal.state):
        return Refused(*known)
    if proposal.state == ProposalState.DECLINED:
        verb, votes = "declined", tx.where(Vote, proposal_id=proposal.id, decision=Decision.DECLINE)
    elif proposal.state in _PASSED:
        verb, votes = "approved", proposals.approvals(tx, proposal)
    else:
        return Refused(Cause.TOO_LATE, "This request is closed, and the call did not run.")
    names = " and ".join(vote.name for vote in sorted(votes, key=lambda vote: vote.at))
    return Refused(Cause.TOO_LATE, f"This request was already {verb} by {names}.")


def call_by_call(refusals: Mapping[int, Refused]) -> str:
    """Lines such as "Calls 2, 3: why". `refusals` are by the calls' numbers on the card."""
    numbers: dict[str, list[str]] = {}
    for number, refused in sorted(refusals.items()):
        numbers.setdefault(refused.reason, []).append(str(number))
    return "\n".join(
        f"Call{'s' if len(each) > 1 else ''} {', '.join(each)}: {reason}" for reason, each in numbers.items()
    )


def _keep_reason(ledger: Ledger, user: str, reason: str) -> None:
    draft = unticks.draft_of(ledger.tx, ledger.run.id, user)
    draft.reason = ledger.put(reason[:MAX_REASON]) if reason and not ledger.run.erased_at else None
    ledger.tx.upsert(draft)


def _counted_before(ledger: Ledger, card_id: str, click: Click) -> Counted | None:
    if not click.key or not (votes := ledger.tx.where(Vote, run_id=ledger.run.id, click=click.key)):
        return None
    counted, cast = Counted(), {vote.lineage: vote for vote in votes}
    for each in proposals.on_card(ledger.tx, card_id):
        if (vote := cast.get(each.lineage)) and vote.voter != click.user:
            counted.left_out[each.position] = vote.name
        elif vote:
            lists = {Decision.APPROVE: counted.approved, Decision.REQUEST_CHANGES: counted.sent_back}
            lists.get(vote.decision, counted.declined).append(each.position)
    return counted


def _opened_since(tx: Transaction, card: Card, revision: int) -> set[str]:
    """The ids of the run's proposals that were opened after the card had left that revision behind."""
    of_interest = events.c.kind.in_([EventKind.CARD_REVISED, EventKind.PROPOSAL_OPENED])
    history = sa.select(events.c.subject, events.c.data).where(events.c.chain == card.run_id, of_interest)
    reached, opened = 1, set()
    for subject, data in tx.execute(history.order_by(events.c.seq)):
        table, _, id = subject.partition(":")
        if id == card.id:
            reached = json.loads(data).get("revision", reached)
        elif reached > revision and table == Proposal.__tablename__:
            opened.add(id)
    return opened


class _Ballot:
    """One person's click, on each proposal that it covers."""

    def __init__(self, assessor: Assessor, card_id: str, click: Click) -> None:
        self._assessor = assessor
        self._ledger = ledger = assessor.ledger
        self._click = click
        self._shown = proposals.on_card(ledger.tx, card_id)
        self._holds = ledger.tx.where(Hold, card_id=card_id)
        if click.approve and len(self._shown) == 1:
            # A card of one call has no box to tick again, so its Approve takes back the person's own untick.
            unticks.store(ledger, click.user, {self._shown[0].lineage: True})
        # If the rules have changed and no sweep has been by, this revises the card.
        for each in () if assessor.policy.fault else self._open():
            assessor.recount(each)
        self._card = ledger.tx.get(Card, card_id)
        self._is_stale = click.ticket != ticket_of(self._card)
        revision = click.ticket.partition(".")[2]
        self._revision = int(revision) if revision.isdecimal() else 1
        self._counted = Counted(outdated=self._is_stale)

    def cast(self) -> Counted | Refused:
        click, counted, fault = self._click, self._counted, self._assessor.policy.fault
        no_approval = Refused(Cause.UNAVAILABLE, fault) if fault else _STALE if self._is_stale else None
        unwanted = self._unticked() if click.approve else {each.position: click.user for each in self._shown}
        if no_approval:  # Other people's unticks stay theirs to take back, until an approval counts.
            unwanted = {number: user for number, user in unwanted.items() if user == click.user}
        # Chosen first: a call that a decline reopens had no box to tick, so this click cannot confirm it.
        wanted = [each for each in self._open() if each.position not in unwanted]
        self._decline(unwanted)
        for each in wanted:
            if refused := no_approval or self._why_not_vote(each) or self._follows_unseen_untick(each):
                counted.missed[each.position] = refused
            else:
                self._approve(each)
        if counted.approved or counted.declined or counted.left_out:
            return counted
        closed = () if self._open() else self._shown
        refusals = {each.position: why_closed(self._ledger.tx, each) for each in closed} | counted.missed
        return _as_one(refusals) if refusals else _REPEATED

    def send_back(self) -> Counted | Refused:
        """Close every call of the card's script or reply that has not begun, on whichever card it is."""
        ledger, click, counted = self._ledger, self._click, self._counted
        tx, later = ledger.tx, revisions.replacements(ledger.tx, ledger.run.id)
        card_id = self._card.id
        while card_id in later:  # The screen is so old that the model has revised the list since.
            card_id = later[card_id]
        shown = proposals.on_card(tx, card_id)
        now = {each.position: proposals.versions(tx, each.lineage)[-1] for each in shown}
        if not (unbegun := {n: each for n, each in now.items() if each.state in Move.SEND_BACK.sources}):
            for each in now.values():
                self._oppose(each)
            return _as_one({number: why_closed(tx, each) for number, each in now.items()})
        refusals = {number: self._why_not_vote(each) for number, each in unbegun.items()}
        if click.user != ledger.run.requester and all(refusals.values()):
            return _as_one({number: refused for number, refused in refusals.items() if refused})
        words = click.reason.strip()[:MAX_REASON]
        on_card = "" if click.private else words
        for number, each in now.items():
            if number in unbegun:
                record_vote(self._assessor, each, click.user, Decision.REQUEST_CHANGES, on_card, click.key)
                counted.outdated |= each.state == ProposalState.APPROVED
                counted.sent_back.append(number)
            elif each.state == ProposalState.USED:
                self._note_too_late(number, each)
        why = _CHANGES.format(name=self._assessor.people.name(click.user), words=words)
        said = f"{why}\n{click.hand_over(ledger) if click.hand_over else ''}".strip()
        for each in tx.where(Proposal, run_id=ledger.run.id, batch=shown[0].batch):
            if each.state in Move.SEND_BACK.sources:
                lifecycle.move(ledger, each, Move.SEND_BACK, said, Code.CHANGES_REQUESTED, actor=click.user)
        return counted

    def tick(self, ticks: Mapping[int, bool]) -> Counted:
        tx, user = self._ledger.tx, self._click.user
        touched = [each for each in self._shown if each.position in ticks]
        late = {
            each.position
            for each in touched
            if not ticks[each.position] and proposals.versions(tx, each.lineage)[-1].state in _PASSED
        }
        kept = {each.lineage: ticks[each.position] for each in touched if each.position not in late}
        unticks.store(self._ledger, user, kept)
        if late:
            self._decline(dict.fromkeys(late | self._referencing(late), user))
        return self._counted

    def _open(self) -> Sequence[Proposal]:
        return [each for each in self._shown if each.state == ProposalState.OPEN]

    def _why_not_vote(self, proposal: Proposal) -> Refused | None:
        people, requester = self._assessor.people, self._ledger.run.requester
        if unfit := seats.why_not_vote(people, proposals.requirements(proposal), self._click.user, requester):
            return Refused(Cause.NOT_ALLOWED, f"You cannot decide this request: {said_to_them(unfit)}.")
        return None

    # Saying no

    def _unticked(self) -> dict[int, str]:
        """By number, the calls that an approval leaves out, each with the person in whose name it does."""
        user = self._click.user
        numbers: dict[str, set[int]] = {user: set()}
        for each in self._shown:
            people = self._assessor.unticks.of(each)
            if user in people or (not people and each.position in self._click.unticked):
                numbers[user].add(each.position)
            elif people:
                numbers.setdefault(people[0], set()).add(each.position)
        unwanted: dict[int, str] = {}
        for person, own in numbers.items():
            if own:
                unwanted = dict.fromkeys(own | self._referencing(own), person) | unwanted
        return unwanted

    def _referencing(self, numbers: Collection[int]) -> set[int]:
        """The numbers of the calls that cannot run without these."""
        listed = ((each, each.templated and self._ledger.value(each.arguments)) for each in self._shown)
        return proposals.referencing(listed, numbers)

    def _decline(self, unwanted: Mapping[int, str]) -> None:
        """Decline each of these calls in that person's name, or note why that cannot be done."""
        ledger, counted = self._ledger, self._counted
        unseen = _opened_since(ledger.tx, self._card, self._revision) if unwanted and self._is_stale else ()
        first_on_card: dict[str, Proposal] = {}
        for each in (each for each in self._shown if each.position in unwanted):
            versions = proposals.versions(ledger.tx, each.lineage)
            seen, now = [one for one in versions if one.id not in unseen][-1], versions[-1]
            if seen.card_id != self._card.id:
                continue  # Their screen said that it had moved to another card.
            edited = any(one.replaced_by for one in versions if one.version >= seen.version)
            now = revisions.as_listed_now(ledger.tx, now)
            if now.state not in Move.DECLINE.sources:
                self._note_too_late(each.position, now)
                self._oppose(now)
            elif edited and now.fingerprint != seen.fingerprint:
                counted.missed[each.position] = _EDITED
            elif refused := self._why_not_vote(now):
                counted.missed[each.position] = refused
            else:
                self._record_decline(each.position, now, unwanted[each.position])
                first_on_card.setdefault(now.card_id, now)
        for card_id, first in first_on_card.items():
            ask_again_after(ledger, first, proposals.on_card(ledger.tx, card_id), "declined")

    def _record_decline(self, number: int, proposal: Proposal, user: str) -> None:
        click, counted, name = self._click, self._counted, self._assessor.people.name(user)
        counted.outdated |= proposal.state == ProposalState.APPROVED
        reason = click.reason.strip()[:MAX_REASON]
        record_vote(self._assessor, proposal, user, Decision.DECLINE, reason, click.key)
        why = f"{name} declined this call, so it did not run." + (f" Reason: {reason}" if reason else "")
        lifecycle.move(self._ledger, proposal, Move.DECLINE, why, Code.DECLINED, actor=user)
        if user == click.user:
            counted.declined.append(number)
        else:
            counted.left_out[number] = name

    def _oppose(self, proposal: Proposal) -> None:
        """Keep a no to a call that is under way, since a busy service may yet turn it away."""
        ledger, user = self._ledger, self._click.user
        if proposal.state == ProposalState.USED and proposal.call_id:
            call = ledger.tx.get(Call, proposal.call_id)
            if call.state == CallState.EXECUTING and not call.opposed_by and not self._why_not_vote(proposal):
                with ledger.changing(call, EventKind.CALL_OPPOSED, actor=user):
                    call.opposed_by = user

    def _note_too_late(self, number: int, settled: Proposal) -> None:
        """Tell the person that their no came too late, unless their screen showed the call as settled."""
        held_at = max((hold.at for hold in self._holds if hold.revision <= self._revision), default=0)
        has_begun = settled.state == ProposalState.USED  # The one way to be settled with no new revision.
        if (has_begun or self._is_stale) and (settled.decided_at or 0) >= held_at:
            closed = why_closed(self._ledger.tx, settled)
            too_late = Refused(closed.code, f"{closed.reason} It is too late to stop it.")
            self._counted.missed[number] = too_late if has_begun else closed

    # Saying yes

    def _follows_unseen_untick(self, proposal: Proposal) -> Refused | None:
        """Refuse a call after one that someone else unticked, if this person saw that one ticked.

        Someone who approves a backup and a delete has not approved the delete alone.
        """
        for number in self._counted.left_out:
            if number < proposal.position and number not in self._click.unticked:
                why = f"Not approved, since you expected call {number} to run first."
                return Refused(Cause.STALE, f"{why} Approve again to go on without it.")
        return None

    def _approve(self, proposal: Proposal) -> None:
        click = self._click
        if any(vote.voter == click.user for vote in proposals.approvals(self._ledger.tx, proposal)):
            return
        if (despite := self._carried_on(proposal) if click.carry_on else []) is None:
            self._counted.missed[proposal.position] = _NOTHING_TO_RENEW
            return
        record_vote(self._assessor, proposal, click.user, Decision.APPROVE, "", click.key, despite or None)
        self._assessor.recount(proposal)
        self._counted.approved.append(proposal.position)
        own_edit = any(click.user in need.editors for need in proposals.requirements(proposal))
        if own_edit and proposal.state == ProposalState.OPEN:
            self._ledger.notify(Kind.REMINDER, proposal.card_id)  # It calls in the second person.

    def _carried_on(self, proposal: Proposal) -> list[str] | None:
        """The tools whose failures will not void this approval again.

        None unless the hold voided an approval by this person. If an edit or a decline did, they must read
        the card, since the hold's message shows neither.
        """
        click = self._click
        hold = next((each for each in self._holds if click.ticket == ticket_of_hold(each)), None)
        for vote in self._ledger.tx.where(Vote, proposal_id=proposal.id, voter=click.user):
            if hold and vote.id in hold.voided:
                return sorted({*(hold.tools if click.carry_on == "always" else ()), *(vote.despite or ())})
        return None


def _as_one(refusals: Mapping[int, Refused]) -> Refused:
    first, *others = dict.fromkeys(refusals.values())
    return Refused(first.code, call_by_call(refusals)) if others else first
