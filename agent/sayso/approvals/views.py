"""Cards as they stand now, with everything that is needed to show one."""

import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from sayso.approvals import voting
from sayso.approvals.editing import differences
from sayso.approvals.proposals import on_card, requirements, versions
from sayso.outcomes import RAN, Code, Outcome
from sayso.policy import catalogue
from sayso.policy.assess import counting
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.policy.rules import Requirement
from sayso.store.database import Database
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Call, Card, Proposal, Run, Vote, calls, proposals, runs
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

DAY = 86400


class Status(StrEnum):
    PREPARING = "preparing"
    """Its dry run is being computed, so it cannot be decided yet."""
    WAITING = "waiting"
    APPROVED = "approved"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"
    DECLINED = "declined"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNDELIVERABLE = "undeliverable"
    REFUSED = "refused"
    WITHDRAWN = "withdrawn"
    """It is asked again, on another card, if it is still needed."""
    MOVED = "moved"
    """Its next version is on another card."""
    NOT_NEEDED = "not needed"


_RENAMED = {
    ProposalState.OPEN: Status.WAITING,
    ProposalState.REPLACED: Status.MOVED,
    ProposalState.LAPSED: Status.NOT_NEEDED,
}


@dataclass(frozen=True)
class Tally:
    requirement: Requirement
    approvers: list[str]
    """User ids, user-group ids and "requester", with the configuration's group names resolved."""
    approvals: list[Vote]


@dataclass(frozen=True)
class Item:
    """One call on a card."""

    proposal: Proposal
    tool: ToolSpec | None
    """None if the tool has left the catalogue."""
    arguments: dict[str, Any]
    preview: Any
    """What the dry run said, where `proposal.preview` is set."""
    status: Status
    detail: str
    """For a call that did not succeed, why not. It may hold a tool's or a person's words."""
    asked_again: str | None
    changes: dict[str, dict[str, Any]]
    """What edits changed; see `differences`."""
    tallies: list[Tally]
    """Every one must reach its quorum."""
    votes: list[Vote]
    ran_before: Call | None
    """The same call, if it ran or may have run in the past day."""
    editor: str | None
    """The name of the last person to edit it."""
    reason: str
    """What the person who declined it wrote."""


@dataclass(frozen=True)
class CardView:
    card: Card
    ticket: str
    run: Run
    task: str
    items: list[Item]
    requester_name: str

    @property
    def waiting(self) -> list[Item]:
        return [item for item in self.items if item.status == Status.WAITING]

    @property
    def channels(self) -> list[str | None]:
        """Where its approvers look for it. None is the run's thread."""
        return list(dict.fromkeys(tally.requirement.channel for item in self.items for tally in item.tallies))


def view_card(db: Database, in_force: PolicyInForce, card_id: str) -> CardView:
    """Raises LookupError if there is no such card."""
    with db.snapshot() as tx:
        card = tx.get(Card, card_id)
        run = tx.get(Run, card.run_id)
        shown = on_card(tx, card_id)
        people, tools = People.stored(tx, in_force.read(tx).config), catalogue.published(tx)
        items = [_item(tx, people, run, proposal, tools.get(proposal.tool)) for proposal in shown]
        task = tx.payload(run.id, run.task) or ""
        return CardView(card, voting.ticket_of(card), run, task, items, people.name(run.requester))


def card_of_proposal(db: Database, proposal_id: str) -> Card | None:
    with db.read() as tx:
        proposal = tx.find(Proposal, proposal_id) if proposal_id.isprintable() else None
        return tx.get(Card, proposal.card_id) if proposal else None


@dataclass(frozen=True)
class Access:
    """What to offer one person. A vote or an edit is checked again when it is made."""

    read: bool
    decide: bool
    edit: bool


def access_to(db: Database, in_force: PolicyInForce, view: CardView, user: str) -> Access:
    requester = view.run.requester
    with db.read() as tx:
        people = People.stored(tx, in_force.read(tx).config)
        asked = [tally.requirement for item in view.items for tally in item.tallies]
        decide = bool(asked) and not voting.why_not_vote(people, asked, user, requester)
        own = user == requester and not people.why_not_start(user)
        audits = people.may_audit(user)
    return Access(read=decide or own or audits, decide=decide, edit=decide or own)


def cards_waiting_for(db: Database, in_force: PolicyInForce, user: str, *, limit: int = 20) -> list[str]:
    """The ids of the cards that this person may decide and has not voted on, the most urgent first."""
    found: dict[str, None] = {}
    undecided = (
        sa.select(proposals.c.id, proposals.c.card_id, proposals.c.requirements, runs.c.requester)
        .join(runs, runs.c.id == proposals.c.run_id)
        .where(proposals.c.state == ProposalState.OPEN)
        .order_by(proposals.c.expires_at)
    )
    with db.read() as tx:
        people = People.stored(tx, in_force.read(tx).config)
        for id, card_id, needed, requester in tx.execute(undecided).all():
            may = any(not people.why_not_approve(each["approvers"], user, requester) for each in needed)
            if (
                may
                and card_id not in found
                and all(v.void for v in tx.where(Vote, proposal_id=id, voter=user))
            ):
                found[card_id] = None
                if len(found) == limit:
                    break
    return list(found)


def _item(tx: Transaction, people: People, run: Run, proposal: Proposal, tool: ToolSpec | None) -> Item:
    arguments = tx.payload(run.id, proposal.arguments) or {}
    original = versions(tx, proposal.lineage)[0] if proposal.edited_by else None
    votes = sorted((v for v in tx.where(Vote, proposal_id=proposal.id) if not v.void), key=lambda v: v.at)
    approving = {vote.voter: vote for vote in votes if vote.decision == Decision.APPROVE}
    status, detail = _status(tx, run, proposal)
    return Item(
        proposal=proposal,
        tool=tool,
        arguments=arguments,
        preview=tx.payload(run.id, proposal.preview),
        status=status,
        detail=detail,
        asked_again=tx.payload(run.id, proposal.asked_again),
        changes=differences(tx.payload(run.id, original.arguments) or {}, arguments) if original else {},
        tallies=[
            Tally(
                each,
                people.ids(each.approvers),
                [approving[id] for id in counting(people, each, approving, run.requester)],
            )
            for each in requirements(proposal)
        ],
        votes=votes,
        ran_before=_ran_before(tx, proposal) if status == Status.WAITING else None,
        editor=people.name(proposal.edited_by) if proposal.edited_by else None,
        reason=next((tx.payload(run.id, vote.reason) or "" for vote in votes if vote.reason), ""),
    )


def _status(tx: Transaction, run: Run, proposal: Proposal) -> tuple[Status, str]:
    if proposal.state != ProposalState.USED:
        status = _RENAMED.get(proposal.state) or Status(proposal.state)
        why = run.reason if status == Status.CANCELLED and run.cancelled_by else proposal.refusal
        return status, tx.payload(run.id, why) or ""
    call = tx.get(Call, proposal.call_id or "")
    code = call.late_outcome or call.outcome
    if code == Code.PENDING or code in RAN:
        return Status.RUNNING if code == Code.PENDING else Status.DONE, ""
    envelope = tx.payload_text(call.run_id, call.late_result or call.result)
    detail = Outcome(code, envelope).message if envelope else ""
    return Status.UNKNOWN if code == Code.OUTCOME_UNKNOWN else Status.FAILED, detail


def _ran_before(tx: Transaction, proposal: Proposal) -> Call | None:
    same = sa.or_(
        sa.and_(calls.c.fingerprint == proposal.fingerprint, calls.c.edited_fingerprint.is_(None)),
        calls.c.edited_fingerprint == proposal.fingerprint,
    )
    recent = tx.select(Call, sa.select(calls).where(same, calls.c.executed_at >= time.time() - DAY))
    ran = [
        call
        for call in recent
        if call.scope == "write" and (call.late_outcome or call.outcome) != Code.TOOL_FAILED
    ]
    return max(ran, key=lambda call: call.executed_at or 0, default=None)
