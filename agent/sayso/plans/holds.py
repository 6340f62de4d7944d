"""Holding the rest of a list, and asking whether to carry on, when an earlier step has gone wrong.

People approve a list trusting that its earlier writes happen: a delete must not run if its backup failed.
"""

from dataclasses import dataclass

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.ledger.ledger import Ledger
from sayso.plans.following import Plan, may_be_write, was_listed
from sayso.plans.steps import Step
from sayso.store.ids import new_id
from sayso.store.states import TURNED_DOWN, UNUSED, EventKind, ProposalState
from sayso.store.tables import Call, Card, Hold, Proposal, Vote
from sayso.tools.own import RUN_SCRIPT

_MAX_MISHAPS_TOLD = 3


@dataclass(frozen=True)
class _Mishap:
    tool: str
    what: str
    after: int
    """It was known once the call at this position had ended."""
    turned_down: Proposal | None = None
    in_doubt: bool = False
    foreseen_at: float | None = None
    """When a rehearsal first found that the call would be refused."""


def hold_if_off_plan(assessor: Assessor, plan: Plan, call: Call) -> bool:
    """If a step before this pending call went wrong, close the steps that needed it and hold the others.

    Returns whether the call's proposal may have changed.
    """
    ledger, listed = assessor.ledger, was_listed(call)
    skipped = plan.skipped_before(call.listed_as or call.fingerprint or "") if listed else []
    if not skipped and not plan.unconfirmed:
        return False
    orphans = plan.orphans(skipped)
    mishaps = [mishap for ended in plan.unconfirmed for mishap in _failures(ledger, ended)]
    mishaps += [_skip(ledger, call, step) for step in skipped if step.key not in orphans]
    for key in sorted(orphans.union(step.key for step in skipped)):
        lifecycle.move_all(ledger, _listed(ledger, call, key), Move.LAPSE)
    if listed and mishaps:
        for card in ledger.tx.where(Card, run_id=ledger.run.id):
            if news := [mishap for mishap in mishaps if not _is_known(ledger, card, mishap)]:
                _hold(assessor, card, call, news)
    return True


def _failures(ledger: Ledger, call: Call) -> list[_Mishap]:
    """A script among a reply's calls has gone wrong if it failed, or if any of its writes did."""
    inside = (
        ledger.tx.where(Call, run_id=call.run_id, batch=call.id, rehearsal=False)
        if call.tool == RUN_SCRIPT.name
        else []
    )
    mishaps = []
    for failed in (*filter(may_be_write, inside), call):
        if failed.outcome not in RAN and not _is_harmless_repeat(ledger, failed):
            in_doubt = failed.outcome == Code.OUTCOME_UNKNOWN
            fate = "may not have gone through" if in_doubt else "did not go through"
            said = Outcome(failed.outcome, ledger.text(failed.result) or "").message.partition("\n")[0]
            proposal = proposals.latest(ledger.tx, failed.lineage)
            turned_down = proposal if proposal and proposal.state in TURNED_DOWN else None
            what = f"An earlier call, {failed.tool}, {fate}: {said[:200]}"
            foreseen_at = _foreseen_at(ledger, failed)
            mishaps.append(_Mishap(failed.tool, what, call.position, turned_down, in_doubt, foreseen_at))
    return mishaps


def _is_harmless_repeat(ledger: Ledger, call: Call) -> bool:
    """Whether it was refused for repeating a call that ran, or one whose failure is already reported."""
    if call.outcome != Code.DUPLICATE_CALL or not call.fingerprint:
        return False
    same = ledger.tx.where(Call, run_id=call.run_id, fingerprint=call.fingerprint)
    return any(
        each.outcome in RAN or (each.batch == call.batch and each.outcome != Code.DUPLICATE_CALL)
        for each in same
    )


def _foreseen_at(ledger: Ledger, call: Call) -> float | None:
    if call.executed_at or call.lineage:
        return None
    same = {name: getattr(call, name) for name in ("run_id", "batch", "tool", "arguments", "outcome")}
    return min((each.requested_at for each in ledger.tx.where(Call, rehearsal=True, **same)), default=None)


def _skip(ledger: Ledger, call: Call, step: Step) -> _Mishap:
    turned_down = next((each for each in _listed(ledger, call, step.key) if each.state in TURNED_DOWN), None)
    what = f"An earlier call, {step.tool}, was expected and has not been made."
    return _Mishap(step.tool, what, (step.dropped_by or call.position) - 1, turned_down)


def _listed(ledger: Ledger, call: Call, key: str) -> list[Proposal]:
    return proposals.listed(ledger.tx, call.run_id, call.batch, asked_fingerprint=key)


def _is_known(ledger: Ledger, card: Card, mishap: _Mishap) -> bool:
    """Whether everyone who has approved the card's remaining calls could already see the mishap."""
    if mishap.foreseen_at is not None and mishap.foreseen_at <= card.created_at:
        return True
    closed = mishap.turned_down
    if closed and closed.card_id == card.id:
        if card.plan and closed.state == ProposalState.DECLINED:
            return True  # The decline itself voided the approvals that followed it.
        votes = (vote for each in _remaining(ledger, card) for vote in proposals.approvals(ledger.tx, each))
        if all(vote.at >= (closed.decided_at or ledger.now) for vote in votes):
            return True
    return (card.asked_by or 0) > mishap.after or any(
        hold.position > mishap.after or (closed and hold.at > (closed.decided_at or ledger.now))
        for hold in ledger.tx.where(Hold, card_id=card.id)
    )


def _remaining(ledger: Ledger, card: Card) -> list[Proposal]:
    return [each for state in UNUSED for each in ledger.tx.where(Proposal, card_id=card.id, state=state)]


def _hold(assessor: Assessor, card: Card, call: Call, mishaps: list[_Mishap]) -> None:
    ledger = assessor.ledger
    tools = [] if any(each.in_doubt for each in mishaps) else sorted({each.tool for each in mishaps})
    why = _describe(ledger, call, card, mishaps)
    voided: list[Vote] = []
    held: list[Proposal] = []
    for proposal in (each for each in _remaining(ledger, card) if each.batch == call.batch):
        # Every version's, since the one before an edit comes back if the edit's dry run fails.
        versions = proposals.versions(ledger.tx, proposal.lineage)
        votes = [vote for version in versions for vote in proposals.approvals(ledger.tx, version)]
        lost = [vote for vote in votes if not (tools and set(tools) <= set(vote.despite or ()))]
        lifecycle.void(ledger, lost, card.id)
        voided += [vote for vote in lost if vote.proposal_id == proposal.id]
        if (lost or not votes) and proposal.state != ProposalState.PREPARING:
            lifecycle.move(ledger, proposal, Move.HOLD, why)
            held.append(proposal)
    for proposal in held:
        if tools and proposals.approvals(ledger.tx, proposal):
            assessor.recount(proposal)
    if held:
        hold = Hold(
            id=new_id("hold"),
            run_id=ledger.run.id,
            card_id=card.id,
            revision=ledger.tx.get(Card, card.id).revision,
            position=call.position,
            reason=ledger.put(why),
            tools=tools,
            approvers=sorted({vote.voter for vote in voided}),
            voided=[vote.id for vote in voided],
            at=ledger.now,
        )
        ledger.insert(hold, EventKind.HOLD_OPENED)


def _describe(ledger: Ledger, call: Call, card: Card, mishaps: list[_Mishap]) -> str:
    """What went wrong, and which calls on other cards were turned down, so those cause no second hold."""
    told = [*dict.fromkeys(each.what for each in mishaps)]
    if len(told) > _MAX_MISHAPS_TOLD:
        told[_MAX_MISHAPS_TOLD:] = [f"{len(mishaps) - _MAX_MISHAPS_TOLD} more went wrong too."]
    ahead = [
        each.tool
        for state in TURNED_DOWN
        for each in proposals.listed(ledger.tx, call.run_id, call.batch, state=state)
        if each.card_id != card.id
    ]
    if ahead:
        told.append(f"On other cards, {len(ahead)} more will not run: {', '.join(sorted(set(ahead)))}.")
    return " ".join(told)
