"""Cards as they stand now, with everything that is needed to show one."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import count, product
from string import ascii_uppercase
from typing import Any

import sqlalchemy as sa

from sayso import references
from sayso.approvals import steps, voting
from sayso.approvals.editing import differences
from sayso.approvals.proposals import on_card, requirements, versions
from sayso.approvals.resolving import FINDINGS, known_outcome
from sayso.approvals.steps import Step
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.config.values import REQUESTER
from sayso.policy import catalogue, seats
from sayso.policy.evidence import Evidence
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.policy.rules import Requirement, Role
from sayso.references import Reference
from sayso.store.database import Database
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Call, Card, Hold, Person, Proposal, Run, Vote, calls, proposals, runs, votes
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
class Seats:
    """Who may fill one role's seats, and who has."""

    role: Role
    approvers: list[str]
    approvals: list[Vote]


@dataclass(frozen=True)
class Tally:
    requirement: Requirement
    approvers: list[str]
    """User ids, user-group ids and "requester", with the configuration's group names resolved."""
    approvals: list[Vote]
    """Those that fill a seat."""
    roles: list[Seats] = field(default_factory=list)
    """Where the rule has `require`."""
    escalated_to: list[str] = field(default_factory=list)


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
    templated: bool = False
    """Its arguments hold references; see `references.pieces`. Once it has run, they are the real values."""
    facts: Evidence = field(default_factory=Evidence)
    """As they were when people were last asked."""


@dataclass(frozen=True)
class Source:
    """A call that is referenced from a card, and is not on it."""

    key: str
    tool: str
    arguments: dict[str, Any]
    templated: bool
    status: Status | None
    """On its own card. None if a rule allows it."""
    card_id: str | None


@dataclass(frozen=True)
class HoldView:
    hold: Hold
    reason: str
    """What went wrong. It may hold a tool's or a person's words."""
    ticket: str
    """It counts only while it is also the card's."""


@dataclass(frozen=True)
class CardView:
    card: Card
    ticket: str
    run: Run
    task: str
    items: list[Item]
    requester_name: str
    sources: list[Source] = field(default_factory=list)
    later: dict[str, int] = field(default_factory=dict)
    """By tool, how many calls of its plan will be asked about when they are made."""
    holds: list[HoldView] = field(default_factory=list)
    """Oldest first."""

    def label_of(self, reference: Reference) -> str:
        """For example "url from 1". A call that is not on the card goes by a letter, or by several."""
        return f"{reference.name} from {self.names.get(reference.source, '?')}"

    @cached_property
    def names(self) -> dict[str, str]:
        """By key, what the card calls each item and source."""
        numbers = {item.proposal.asked_fingerprint: str(item.proposal.position) for item in self.items}
        letters = ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))
        return numbers | dict(zip((source.key for source in self.sources), letters, strict=False))

    def with_referencing(self, numbers: Iterable[int]) -> set[int]:
        """These calls, and those that reference them, directly or through others."""
        found, keys = set(numbers), set[str]()
        for item in self.items:
            refers = item.templated and keys & references.sources(item.arguments)
            if refers or item.proposal.position in found:
                found.add(item.proposal.position)
                keys.add(item.proposal.asked_fingerprint)
        return found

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
        people, tools = in_force.people(tx), catalogue.published(tx)
        items = [_item(tx, people, run, proposal, tools.get(proposal.tool)) for proposal in shown]
        task = tx.payload(run.id, run.task) or ""
        planned = steps.load(tx, run.id, card.plan)
        later = Counter(step.tool for step in planned if step.role == "later" and step.may_ask)
        holds = [
            HoldView(hold, tx.payload(run.id, hold.reason) or "", voting.ticket_of_hold(hold))
            for hold in sorted(tx.where(Hold, card_id=card.id), key=lambda hold: hold.revision)
        ]
        sources = _sources(tx, run, card, items, planned)
        return CardView(
            card, voting.ticket_of(card), run, task, items, people.name(run.requester), sources, later, holds
        )


def _sources(tx: Transaction, run: Run, card: Card, items: list[Item], planned: list[Step]) -> list[Source]:
    wanted = {key for item in items if item.templated for key in references.sources(item.arguments)}
    here = {item.proposal.asked_fingerprint for item in items if item.status != Status.MOVED}
    found = []
    for step in reversed(planned):  # So that the sources of a source are found too.
        if step.key not in wanted or step.key in here:
            continue
        asked = tx.where(Proposal, run_id=run.id, asked_fingerprint=step.key, batch=items[0].proposal.batch)
        source = Source(step.key, step.tool, step.arguments or {}, step.templated, None, None)
        newest = max(asked, key=lambda each: each.created_at, default=None)
        # A call that a rule was to allow may have been asked about since, and edited.
        if newest and (step.role == "asked" or newest.created_at > card.created_at):
            last = versions(tx, newest.lineage)[-1]
            source = Source(
                step.key, step.tool, *_arguments(tx, last), _status(tx, run, last)[0], last.card_id
            )
        found.append(source)
        wanted |= references.sources(source.arguments) if source.templated else set()
    return found[::-1]


def _arguments(tx: Transaction, proposal: Proposal) -> tuple[dict[str, Any], bool]:
    """As they were shown, or with the real values once it has run; and whether they hold references."""
    if proposal.templated and proposal.state == ProposalState.USED:
        call = tx.get(Call, proposal.call_id or "")
        return tx.payload(call.run_id, call.executed_arguments) or {}, False
    return tx.payload(proposal.run_id, proposal.arguments) or {}, bool(proposal.templated)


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
        people = in_force.people(tx)
        asked = [tally.requirement for item in view.items for tally in item.tallies]
        decide = bool(asked) and not voting.why_not_vote(people, asked, user, requester)
        own = user == requester and not people.why_not_start(user)
        audits = people.may_audit(user)
    return Access(read=decide or own or audits, decide=decide, edit=decide or own)


def cards_waiting_for(db: Database, in_force: PolicyInForce, user: str) -> list[str]:
    """The ids of the cards that this person may approve and has not, the most urgent first."""
    approved = sa.exists().where(
        votes.c.proposal_id == proposals.c.id, votes.c.voter == user, votes.c.void.is_(None)
    )
    undecided = (
        sa.select(proposals.c.card_id, proposals.c.requirements, runs.c.requester)
        .join(runs, runs.c.id == proposals.c.run_id)
        .where(proposals.c.state == ProposalState.OPEN, ~approved)
        .order_by(proposals.c.expires_at, proposals.c.card_id)
    )
    found: dict[str, None] = {}
    with db.read() as tx:
        people = in_force.people(tx)
        for card_id, stored, requester in tx.execute(undecided).all():
            needed = map(Requirement.model_validate, stored)
            if card_id not in found and voting.may_approve(people, needed, user, requester):
                found[card_id] = None
    return list(found)


def _tally(people: People, need: Requirement, approving: dict[str, Vote], requester: str) -> Tally:
    def ids(entries: Iterable[str]) -> list[str]:
        barred = (*need.barred, REQUESTER) if requester in need.barred else need.barred
        return [id for id in people.ids(entries) if id not in barred]

    filled = seats.seated(people, need, approving, requester)
    roles = [
        Seats(role, ids(role.approvers), [approving[id] for id in voters])
        for role, voters in zip(need.all_roles, filled, strict=True)
    ]
    approvals = [vote for role in roles for vote in role.approvals]
    return Tally(need, ids(need.voters), approvals, roles if need.roles else [], ids(need.further_approvers))


def _item(tx: Transaction, people: People, run: Run, proposal: Proposal, tool: ToolSpec | None) -> Item:
    arguments, templated = _arguments(tx, proposal)
    cast = sorted((v for v in tx.where(Vote, proposal_id=proposal.id) if not v.void), key=lambda v: v.at)
    approving = {vote.voter: vote for vote in cast if vote.decision == Decision.APPROVE}
    status, detail = _status(tx, run, proposal)
    return Item(
        proposal=proposal,
        tool=tool,
        arguments=arguments,
        preview=tx.payload(run.id, proposal.preview),
        status=status,
        detail=detail,
        asked_again=tx.payload(run.id, proposal.asked_again),
        changes=_edits(tx, proposal) if proposal.edited_by else {},
        tallies=[_tally(people, each, approving, run.requester) for each in requirements(proposal)],
        votes=cast,
        ran_before=_ran_before(tx, proposal) if status == Status.WAITING else None,
        editor=people.name(proposal.edited_by) if proposal.edited_by else None,
        reason=next((tx.payload(run.id, vote.reason) or "" for vote in cast if vote.reason), ""),
        templated=templated,
        facts=Evidence.of(tx.payload(run.id, proposal.facts)),
    )


def _edits(tx: Transaction, proposal: Proposal) -> dict[str, dict[str, Any]]:
    original = versions(tx, proposal.lineage)[0]
    before, after = (tx.payload(each.run_id, each.arguments) or {} for each in (original, proposal))
    return differences(before, after)


def _status(tx: Transaction, run: Run, proposal: Proposal) -> tuple[Status, str]:
    if proposal.state != ProposalState.USED:
        status = _RENAMED.get(proposal.state) or Status(proposal.state)
        why = run.reason if status == Status.CANCELLED and run.cancelled_by else proposal.refusal
        return status, tx.payload(run.id, why) or ""
    call = tx.get(Call, proposal.call_id or "")
    code = known_outcome(call)
    if call.resolution and call.resolved_by and not call.late_outcome:
        resolver = tx.find(Person, call.resolved_by)
        found = f"{resolver.name if resolver else call.resolved_by} found that {FINDINGS[call.resolution]}"
        return Status.DONE if code in RAN else Status.FAILED, f"Its outcome was unknown, and {found}."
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
    ran = [call for call in recent if call.scope == "write" and known_outcome(call) != Code.TOOL_FAILED]
    return max(ran, key=lambda call: call.executed_at or 0, default=None)
