"""A proposal's life: every move that it can make, with its effects. Nothing else sets its state."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, Flag, auto
from functools import partial

from sayso.approvals import changing_facts, proposals, twins, unticks
from sayso.base.outcomes import Code, Outcome
from sayso.ledger.ledger import Ledger, StaleChange
from sayso.on_call import freezes
from sayso.policy import budgets
from sayso.policy.assess import Allow, Ask
from sayso.policy.cases import Case
from sayso.policy.evidence import Changing, Evidence
from sayso.policy.rules import Requirement
from sayso.store.ids import CallId, new_id
from sayso.store.notices import Kind
from sayso.store.states import TURNED_DOWN, UNSETTLED, UNUSED, EventKind
from sayso.store.states import ProposalState as State
from sayso.store.tables import Card, Proposal, Vote

REMIND_AFTER = 0.75
"""The share of a card's lifetime after which its approvers are reminded."""


_UNDECIDED = (State.PREPARING, State.OPEN)
_DECLINABLE = (*UNSETTLED, State.SENT_BACK)
"""A decline that comes just after a request for changes keeps its call off the revision."""


class Effect(Flag):
    NONE = 0
    SHOW = auto()
    """The card in Slack is brought up to date."""
    REVISE = auto()
    """The card gets a new revision, so clicks on older buttons and windows no longer count."""
    REMIND = auto()
    """The approvers are notified, which a change to a message does not do."""
    WAKE = auto()
    """The run is woken."""
    RELEASE = auto()
    """Its share of a budget is given back."""

    ASK = SHOW | REVISE
    CLOSE = SHOW | REVISE | RELEASE


class Move(Enum):
    """Each is: the states that it may start from, the state that it leads to, its event and its effects."""

    PREPARE = (State.PREPARING,), State.OPEN, EventKind.PROPOSAL_PREPARED, Effect.ASK
    APPROVE = (State.OPEN,), State.APPROVED, EventKind.PROPOSAL_APPROVED, Effect.SHOW | Effect.WAKE
    REOPEN = (State.OPEN, State.APPROVED), State.OPEN, EventKind.PROPOSAL_REOPENED, Effect.ASK | Effect.REMIND
    HOLD = (State.OPEN, State.APPROVED), State.OPEN, EventKind.PROPOSAL_HELD, Effect.ASK
    USE = (State.APPROVED,), State.USED, EventKind.PROPOSAL_USED, Effect.NONE
    POSTPONE = (State.USED,), State.APPROVED, EventKind.PROPOSAL_POSTPONED, Effect.NONE
    RETURN = (State.USED,), State.WITHDRAWN, EventKind.PROPOSAL_RETURNED, Effect.CLOSE | Effect.WAKE
    REPLACE = (State.OPEN, State.WITHDRAWN), State.REPLACED, EventKind.PROPOSAL_REPLACED, Effect.ASK
    DISCARD = (State.PREPARING,), State.DISCARDED, EventKind.PROPOSAL_DISCARDED, Effect.RELEASE
    RESTORE = (State.REPLACED,), State.OPEN, EventKind.PROPOSAL_RESTORED, Effect.ASK
    WITHDRAW = UNUSED, State.WITHDRAWN, EventKind.PROPOSAL_WITHDRAWN, Effect.CLOSE | Effect.WAKE
    DECLINE = _DECLINABLE, State.DECLINED, EventKind.PROPOSAL_DECLINED, Effect.CLOSE | Effect.WAKE
    SEND_BACK = UNSETTLED, State.SENT_BACK, EventKind.PROPOSAL_SENT_BACK, Effect.CLOSE | Effect.WAKE
    EXPIRE = (State.OPEN,), State.EXPIRED, EventKind.PROPOSAL_EXPIRED, Effect.CLOSE | Effect.WAKE
    BOUNCE = _UNDECIDED, State.UNDELIVERABLE, EventKind.PROPOSAL_UNDELIVERABLE, Effect.CLOSE | Effect.WAKE
    REFUSE = UNSETTLED, State.REFUSED, EventKind.PROPOSAL_REFUSED, Effect.CLOSE | Effect.WAKE
    CANCEL = UNSETTLED, State.CANCELLED, EventKind.PROPOSAL_CANCELLED, Effect.CLOSE
    LAPSE = UNSETTLED, State.LAPSED, EventKind.PROPOSAL_LAPSED, Effect.CLOSE

    def __init__(self, sources: tuple[State, ...], target: State, event: EventKind, effects: Effect) -> None:
        self.sources, self.target, self.event, self.effects = sources, target, event, effects


def move(
    ledger: Ledger,
    proposal: Proposal,
    how: Move,
    why: str | None = None,
    code: Code | None = None,
    *,
    actor: str | None = None,
    requirements: Sequence[Requirement] = (),
    preview: tuple[str, str | None] | None = None,
) -> None:
    """Change a proposal's state, with all the effects of that move.

    If the move opens the proposal, its card shows `why`. Otherwise the caller gets `why` and `code`.
    `preview` is the digests of a dry run's text and of its facts.
    """
    if proposal.state not in how.sources:
        raise StaleChange(f"{proposal.id} is {proposal.state}, so it cannot {how.name}")
    with ledger.changing(proposal, how.event, actor=actor):
        proposal.state = how.target
        if preview:
            proposal.preview, proposal.preview_facts = preview
        if requirements:
            _require(proposal, requirements)
        if how.target == State.OPEN:
            proposal.decided_at = proposal.replaced_by = None
            proposal.asked_again = ledger.put(why) if why else proposal.asked_again
        elif how is Move.REPLACE:
            proposal.replaced_by = actor
        elif how not in (Move.USE, Move.POSTPONE):
            proposal.decided_at = ledger.now
            proposal.refusal, proposal.refusal_code = ledger.put(why) if why else None, code
        if how in (Move.REOPEN, Move.HOLD):
            _restart_clock(ledger, proposal)
    if Effect.RELEASE in how.effects:
        budgets.release(ledger.tx, proposal.lineage)
    is_progress = how in (Move.REFUSE, Move.LAPSE) and _is_under_way(ledger, proposal.card_id)
    revises = Effect.REVISE in how.effects and not is_progress
    if revises and ledger.first_time((Effect.REVISE, proposal.card_id)):
        with ledger.changing(card := ledger.tx.get(Card, proposal.card_id), EventKind.CARD_REVISED):
            card.revision += 1
    if Effect.SHOW in how.effects:
        ledger.notify(Kind.CARD_PROGRESS if is_progress else Kind.CARD, proposal.card_id)
    twins.redraw(ledger, proposal)
    if Effect.REMIND in how.effects:
        ledger.notify(Kind.REMINDER, proposal.card_id)
    if Effect.WAKE in how.effects:
        ledger.wake()


def _is_under_way(ledger: Ledger, card_id: str) -> bool:
    """Whether more of the card's calls are about to run and none is open, so it needs no new buttons."""
    has = partial(ledger.tx.exists, Proposal, run_id=ledger.run.id, card_id=card_id)
    return has(state=State.APPROVED) and not has(state=State.OPEN)


def move_all(
    ledger: Ledger, affected: Iterable[Proposal], how: Move, why: str | None = None, code: Code | None = None
) -> None:
    """Move those of them that can make this move."""
    for proposal in affected:
        if proposal.state in how.sources:
            move(ledger, proposal, how, why, code)


def amend(
    ledger: Ledger, proposal: Proposal, needed: Sequence[Requirement], facts: Evidence | None = None
) -> None:
    """Bring its terms, and the facts that rules read, up to date. Its state and its buttons stay."""
    were = {each.audience for each in proposals.requirements(proposal) if each.escalated}
    escalated = any(each.escalated and each.audience not in were for each in needed)
    with ledger.changing(proposal, EventKind.PROPOSAL_ESCALATED if escalated else EventKind.PROPOSAL_AMENDED):
        _require(proposal, needed)
        if facts:
            changing = Evidence.of(ledger.value(proposal.facts)).changing
            proposal.facts = put_facts(ledger, replace(facts, changing=changing))
    _remind_in_time(ledger, proposal)
    ledger.notify(Kind.CARD, proposal.card_id)
    if escalated:
        ledger.notify(Kind.REMINDER, proposal.card_id)


def _remind_in_time(ledger: Ledger, proposal: Proposal) -> None:
    """Bring the card's reminder forward if the proposal would now expire before it."""
    card = ledger.tx.get(Card, proposal.card_id)
    if card.remind_at and card.remind_at > proposal.expires_at:
        with ledger.changing(card, EventKind.CARD_REVISED):
            card.remind_at = card.created_at + (proposal.expires_at - card.created_at) * REMIND_AFTER


def expire_if_due(ledger: Ledger, proposal: Proposal) -> None:
    """Close an open proposal whose time is up. If it ran out during a freeze, restart it instead."""
    if proposal.state != State.OPEN or proposal.expires_at > ledger.now:
        return
    if not freezes.seconds_frozen(ledger.tx, proposal, proposal.expires_at - 1, proposal.expires_at):
        why = "The request expired before it was approved, so it did not run."
        move(ledger, proposal, Move.EXPIRE, why, Code.EXPIRED)
        return
    with ledger.changing(proposal, EventKind.PROPOSAL_EXTENDED):
        _restart_clock(ledger, proposal)
    ledger.notify(Kind.CARD, proposal.card_id)


def _restart_clock(ledger: Ledger, proposal: Proposal) -> None:
    proposal.expires_at = ledger.now + min(each.expires for each in proposals.requirements(proposal))


def put_facts(ledger: Ledger, facts: Evidence) -> str | None:
    return ledger.put(facts.stored) if facts.stored else None


def _require(proposal: Proposal, needed: Sequence[Requirement]) -> None:
    if proposal.requirements:  # A shorter lifetime counts from when the clock last started.
        lifetime = min(each.expires for each in proposals.requirements(proposal))
        if (shorter := min(each.expires for each in needed)) < lifetime:
            started = max(proposal.created_at, proposal.expires_at - lifetime)
            proposal.expires_at = min(proposal.expires_at, started + shorter)
    proposal.requirements = [each.model_dump(mode="json") for each in needed]
    waits = [each.escalate_after for each in needed if each.escalate_after and not each.escalated]
    proposal.escalate_at = proposal.created_at + min(waits) if waits else None


def void(ledger: Ledger, votes: Iterable[Vote], card_id: str) -> None:
    for vote in votes:
        with ledger.changing(vote, EventKind.VOTE_VOIDED):
            vote.void = True
        ledger.notify(Kind.CARD, card_id)


def refusal_of(ledger: Ledger, proposal: Proposal | None) -> Outcome | None:
    """What a call is told if its proposal has been turned down for good."""
    if proposal and proposal.refusal_code and proposal.state in TURNED_DOWN:
        return Outcome.error(proposal.refusal_code, ledger.value(proposal.refusal))
    return None


def changes_requested(ledger: Ledger, batch: str) -> Outcome | None:
    """What every further call of a batch is told, once a card of it, or of a script in it, was sent back."""
    if not ledger.run.approvals:
        return None
    sent_back = ledger.tx.where(Proposal, run_id=ledger.run.id, state=State.SENT_BACK)
    own = (each for each in sent_back if f"{each.batch}.".startswith(f"{batch}."))
    return refusal_of(ledger, next(own, None))


@dataclass(frozen=True)
class Candidate:
    """A call to ask about: one that is waiting at the gate, or one that a rehearsal found."""

    case: Case
    verdict: Allow | Ask
    previewed: bool
    """A worker must prepare it before people can decide, as by making its dry run."""
    call_id: CallId | None = None
    earlier: Proposal | None = None
    """The version that it replaces."""

    @property
    def requirements(self) -> Sequence[Requirement]:
        return self.verdict.requirements


def open_cards(
    ledger: Ledger,
    batch: CallId,
    candidates: Sequence[Candidate],
    plan: str | None,
    asked_by: int | None,
    incomplete: str | None,
) -> None:
    """Ask about the candidates, on one card for each audience."""
    if changes_requested(ledger, batch):
        return  # Someone sent an earlier card back during the rehearsal.
    first = candidates[0]
    by_the_list = changing_facts.with_the_list(ledger, first.earlier, first.case) if first.earlier else {}
    groups: dict[frozenset[object], list[Candidate]] = {}
    for candidate in candidates:
        if candidate.earlier and ledger.tx.get(Proposal, candidate.earlier.id).state == State.DECLINED:
            continue  # Someone declined it on its old card during the rehearsal.
        groups.setdefault(proposals.audience(candidate.requirements), []).append(candidate)
    opened = []
    for group in groups.values():
        lifetime = min(requirement.expires for candidate in group for requirement in candidate.requirements)
        card = Card(
            id=new_id("card"),
            run_id=ledger.run.id,
            incomplete=incomplete,
            plan=plan,
            asked_by=asked_by,
            created_at=ledger.now,
            remind_at=ledger.now + lifetime * REMIND_AFTER,
        )
        ledger.insert(card, EventKind.CARD_OPENED)
        # The audit list goes by these ids for calls that were listed together and never made.
        ids, expires_at = sorted(new_id("prop") for _ in group), ledger.now + lifetime
        for position, (id, candidate) in enumerate(zip(ids, group, strict=True), 1):
            new = open_proposal(ledger, id, candidate, card.id, position, batch, expires_at, by_the_list)
            opened.append(new)
        # A card with dry runs is shown once they have been computed.
        if not any(candidate.previewed for candidate in group):
            ledger.notify(Kind.CARD, card.id)
    # Last, so as to see the cards of a run that was listing the same calls at the same time.
    twins.redraw(ledger, *opened)
    unticks.carry_over(ledger, opened)


def open_proposal(
    ledger: Ledger,
    id: str,
    candidate: Candidate,
    card_id: str,
    position: int,
    batch: CallId,
    expires_at: float,
    by_the_list: Mapping[str, Changing] | None = None,
) -> Proposal:
    """`by_the_list` has the labels of the facts that the list's own writes have been seen to change."""
    case, earlier = candidate.case, candidate.earlier
    changing = changing_facts.marks(ledger, earlier, case, by_the_list or {}) if earlier else {}
    proposal = Proposal(
        id=id,
        run_id=ledger.run.id,
        card_id=card_id,
        position=position,
        lineage=candidate.call_id or id,
        batch=batch,
        call_id=candidate.call_id,
        tool=case.tool.name,
        scope=case.tool.scope,
        tool_digest=case.tool.digest,
        arguments=ledger.put(case.arguments),
        given=None if case.call.given is None else ledger.put(case.call.given),
        templated=bool(case.call.unfilled) or None,
        asked_fingerprint=case.call.step_key,
        fingerprint=case.call.fingerprint,
        requirements=[],
        undo_after=case.undo_after(candidate.verdict.rule),
        undo_after_asked=case.call.undo_after,
        facts=put_facts(ledger, replace(case.evidence, changing=changing)),
        state=State.PREPARING if candidate.previewed else State.OPEN,
        created_at=ledger.now,
        expires_at=expires_at,
    )
    _require(proposal, candidate.requirements)
    if case.account.name:
        ledger.run.personal = True
    if earlier:
        proposal.lineage, proposal.asked_fingerprint = earlier.lineage, earlier.asked_fingerprint
        proposal.version = earlier.version + 1
        proposal.edited_by = earlier.replaced_by or earlier.edited_by
        proposal.given = None if proposal.edited_by else earlier.given
        proposal.asked_again = earlier.refusal
        proposal.preview_changed = earlier.preview_changed or earlier.refusal_code == Code.PREVIEW_CHANGED
        move_all(ledger, [earlier], Move.REPLACE)
    ledger.insert(proposal, EventKind.PROPOSAL_OPENED)
    budgets.reserve(ledger.tx, proposal.lineage, candidate.verdict.charge)
    return proposal
