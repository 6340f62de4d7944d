"""The rule for going on: a step runs only if every earlier one went as the card showed, or someone has since
said to carry on.

People approve a list trusting in its earlier writes: a delete must not run if its backup failed. An approved
step is held by voiding the approvals that were given before the mishap. A step that a rule allows has no
approvals to void, so it goes by those of the next approved step, or is asked about itself.
"""

from collections.abc import Sequence

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.audience import Audience, Viewer
from sayso.approvals.lifecycle import Move
from sayso.base.outcomes import Code, Outcome
from sayso.ledger.ledger import Ledger
from sayso.plans.error_paths import is_on_error_path
from sayso.plans.following import PastStep, Plan, may_write, position_of, was_shown_in_advance
from sayso.plans.steps import Step
from sayso.policy.assess import Allow, Ask, Refuse, Verdict
from sayso.policy.rules import Requirement
from sayso.store.ids import new_id
from sayso.store.states import TURNED_DOWN, UNUSED, EventKind, ProposalState
from sayso.store.tables import Call, Card, Hold, Proposal, Vote
from sayso.store.transaction import Transaction

_MAX_MISHAPS_TOLD = 3


# Approved steps


def hold_if_off_plan(assessor: Assessor, plan: Plan, call: Call) -> bool:
    """If a step before this pending call went wrong, close the steps that needed it and hold the others.

    Returns whether the call's proposal may have changed.
    """
    ledger, tx = assessor.ledger, assessor.ledger.tx
    step = plan.step_of(call, ledger.value)
    if not (mishaps := plan.mishaps_before(call, step)) or not _has_unused_approvals(ledger):
        return False
    lost = {mishap.key for mishap in mishaps if mishap.key}
    for key in sorted(lost | plan.dependents(lost)):
        lifecycle.move_all(ledger, _listed(tx, call, key), Move.LAPSE)
    if was_shown_in_advance(call, step):
        for card in tx.where(Card, run_id=ledger.run.id):
            if _waiver(card, mishaps) in plan.waived:
                continue  # Or each failure in a long list would read all of its votes again.
            if news := [each for each in mishaps if not _is_known(ledger, plan, call, card, each)]:
                _hold(assessor, plan, card, call, news)
    return True


def _is_known(ledger: Ledger, plan: Plan, call: Call, card: Card, mishap: PastStep) -> bool:
    """Whether everyone who has approved the card's remaining calls could already see the mishap."""
    tx = ledger.tx
    if (card.asked_by or 0) >= mishap.known_from or plan.foresaw(tx, card.plan, mishap):
        return True
    holds = tx.where(Hold, card_id=card.id)
    if any(hold.position >= mishap.known_from for hold in holds):
        return True
    # People can see that a call was turned down before the batch has come to it.
    if not (closed := _proposal_of(tx, call, mishap)) or closed.state not in TURNED_DOWN:
        return False
    closed_at = closed.decided_at or ledger.now
    if closed.card_id != card.id:
        return any(shown_at > closed_at for shown_at in (card.created_at, *(hold.at for hold in holds)))
    if card.plan and closed.state == ProposalState.DECLINED:
        return True  # The decline itself voided the approvals that followed it.
    if plan.approved_from.get(shown := (card.id, card.revision), 0) < closed_at:
        times = (vote.at for each in _remaining(tx, card) for vote in proposals.approvals(tx, each))
        plan.approved_from[shown] = min(times, default=max(ledger.now, closed_at))
    return plan.approved_from[shown] >= closed_at


def _waiver(card: Card, mishaps: list[PastStep]) -> tuple[str, int, tuple[str, ...]]:
    """The key for `Plan.waived`. It names no tool if an outcome is unknown, since that cannot be waived."""
    tools = () if any(map(_is_in_doubt, mishaps)) else sorted({each.tool for each in mishaps})
    return card.id, card.revision, tuple(tools)


def _hold(assessor: Assessor, plan: Plan, card: Card, call: Call, mishaps: list[PastStep]) -> None:
    ledger, tx = assessor.ledger, assessor.ledger.tx
    *_, tools = waiver = _waiver(card, mishaps)
    if waiver in plan.waived:
        return
    if not (remaining := [each for each in _remaining(tx, card) if each.batch == call.batch]):
        return
    why = _describe(ledger, call, remaining[0], mishaps)
    voided: list[Vote] = []
    held: list[Proposal] = []
    for proposal in remaining:
        votes = proposals.approvals_of_all_versions(tx, proposal)
        lost = [vote for vote in votes if not (tools and set(tools) <= set(vote.despite or ()))]
        lifecycle.void(ledger, lost, card.id)
        voided += [vote for vote in lost if vote.proposal_id == proposal.id]
        if (lost or not votes) and proposal.state != ProposalState.PREPARING:
            lifecycle.move(ledger, proposal, Move.HOLD, why)
            held.append(proposal)
    for proposal in held:
        if tools and proposals.approvals(tx, proposal):
            assessor.recount(proposal)
    if held:
        hold = Hold(
            id=new_id("hold"),
            run_id=ledger.run.id,
            card_id=card.id,
            revision=tx.get(Card, card.id).revision,
            position=position_of(call),
            reason=ledger.put(why),
            tools=[*tools],
            approvers=sorted({vote.voter for vote in voided}),
            voided=[vote.id for vote in voided],
            at=ledger.now,
        )
        ledger.insert(hold, EventKind.HOLD_OPENED)
    elif all(each.state == ProposalState.APPROVED for each in remaining):
        plan.waived.add(waiver)


def _describe(ledger: Ledger, call: Call, held: Proposal, mishaps: list[PastStep]) -> str:
    """The hold's reason. It also names calls turned down on other cards, so they cause no second hold."""
    told, audience = [], Audience(ledger.tx, ledger.run)
    for mishap in mishaps[:_MAX_MISHAPS_TOLD]:
        if mishap.call and audience.includes(Viewer.of_cards([held]), mishap.call.lineage):
            said = Outcome(mishap.call.outcome, ledger.text(mishap.call.result) or "").message
            first_line = said.partition("\n")[0]
            asked = _proposal_of(ledger.tx, call, mishap)
            here = asked.position if asked and asked.card_id == held.card_id else None
            told.append(f"{_in_brief(mishap, here)}: {first_line[:200]}")
        else:
            told.append(f"{_in_brief(mishap)}.")
    told = [*dict.fromkeys(told)]
    if len(mishaps) > _MAX_MISHAPS_TOLD:
        told.append(f"{len(mishaps) - _MAX_MISHAPS_TOLD} more went wrong too.")
    if ahead := [each.tool for each in _turned_down_ahead(ledger.tx, call) if each.card_id != held.card_id]:
        told.append(f"On other cards, {len(ahead)} more will not run: {', '.join(sorted(set(ahead)))}.")
    return " ".join(told)


# Steps that a rule allows


def may_be_held(ledger: Ledger, plan: Plan, call: Call) -> bool:
    """Whether a new call that a rule allows must pass `verdict_on_allowed` first."""
    if not may_write(call.tool, call.scope) or (call.script_id and not plan.steps):
        return False
    plan.catch_up(ledger.tx)
    step = plan.step_of(call, ledger.value)
    return bool(
        plan.mishaps_before(call, step) or plan.withheld or (step and (step.will_not_run or plan.edited))
    )


def verdict_on_allowed(ledger: Ledger, plan: Plan, call: Call, allowed: Allow) -> Verdict | None:
    """What becomes of a call that a rule allows, given the steps before it. None while a hold is open.

    `hold_if_off_plan` must have come first.
    """
    tx = ledger.tx
    if not may_be_held(ledger, plan, call):
        return allowed
    step = plan.step_of(call, ledger.value)
    mishaps = plan.mishaps_before(call, step)
    if call.fingerprint and call.fingerprint in plan.withheld and not step:
        return Refuse(Code.SKIPPED, "The same call was skipped, because an earlier one did not go through.")
    if not (asking := plan.asking) or not (step or call.script_id):
        # A script has seen the failure and chosen this call. The model wrote it without having seen that.
        return _skip(mishaps, allowed) if mishaps and not call.script_id else allowed
    news = [
        each
        for each in mishaps
        if each.known_from > position_of(asking) and not plan.foresaw(tx, asking.plan, each)
    ]
    if not step:
        in_doubt = news and not is_on_error_path(ledger, plan, call)
        return _ask_despite(tx, news[0], asking, allowed) if in_doubt else allowed
    if not news and plan.edited:  # It may speak of the values from before the edit.
        return ask_after(
            _deciders(tx, plan.edited), allowed, f"An earlier call, {plan.edited.tool}, was edited."
        )
    if not news:
        why = "An earlier card said that it would not run."
        return ask_after(_deciders(tx, asking), allowed, why) if step.will_not_run else allowed
    # This step may belong with a call that was turned down, and approving the rest does not settle that.
    turned_down = any(_was_turned_down(each.call) for each in news if each.call)
    if approved := _next_asked(ledger, plan, call, step):
        if approved.state != ProposalState.APPROVED:
            return None
        if not turned_down and not step.will_not_run:
            return allowed
    elif turned_down or _turned_down_ahead(tx, call):
        return _skip(news, allowed)
    return _ask_despite(tx, news[0], asking, allowed)


def _ask_despite(tx: Transaction, mishap: PastStep, asking: Call, allowed: Allow) -> Ask:
    needed = _deciders(tx, mishap.call) or _deciders(tx, asking)
    return ask_after(needed, allowed, f"{_in_brief(mishap)}.")


def ask_after(earlier: Sequence[Requirement], allowed: Allow, why: str) -> Ask:
    """Put a step that a rule allows to the people who decided an earlier one."""
    terms = {"rule": allowed.rule.label, "why": why, "preview": None, "escalated": False}
    needed = [each.model_copy(update=terms) for each in earlier]
    return Ask(allowed.rule, allowed.charge, needed)


def _deciders(tx: Transaction, call: Call | None) -> list[Requirement]:
    proposal = proposals.latest(tx, call.lineage) if call else None
    return proposals.requirements(proposal) if proposal else []


def _skip(mishaps: list[PastStep], allowed: Allow) -> Refuse:
    reason = f"{_in_brief(mishaps[0])}, so this call was not made. Make it again only if it is still right."
    return Refuse(Code.SKIPPED, reason, allowed.rule)


def _next_asked(ledger: Ledger, plan: Plan, call: Call, step: Step) -> Proposal | None:
    """The proposal of the next step that is approved, or may yet be."""
    if not _has_unused_approvals(ledger):
        return None
    asked = (each for each in plan.after(step) if each.role == "asked")
    listed = (proposal for each in asked for proposal in _listed(ledger.tx, call, each.key))
    return next((proposal for proposal in listed if proposal.state in UNUSED), None)


# Shared by both


def _in_brief(mishap: PastStep, number: int | None = None) -> str:
    """`number` is the call's, if it is on the reader's card."""
    if not mishap.call:
        return f"An earlier call, {mishap.tool}, was expected and has not been made"
    fate = "may not have gone through" if _is_in_doubt(mishap) else "did not go through"
    which = f"Call {number}" if number else "An earlier call"
    return f"{which}, {mishap.tool}, {fate}"


def _is_in_doubt(mishap: PastStep) -> bool:
    return mishap.call is not None and mishap.call.outcome == Code.OUTCOME_UNKNOWN


def _was_turned_down(call: Call) -> bool:
    return call.outcome == Code.SKIPPED or bool(call.lineage and not call.executed_at)


def _proposal_of(tx: Transaction, call: Call, mishap: PastStep) -> Proposal | None:
    if mishap.call:
        return proposals.latest(tx, mishap.call.lineage)
    return next(iter(_listed(tx, call, mishap.key or "")), None)


def _listed(tx: Transaction, call: Call, key: str) -> list[Proposal]:
    return proposals.listed(tx, call.run_id, call.batch, asked_fingerprint=key)


def _turned_down_ahead(tx: Transaction, call: Call) -> list[Proposal]:
    return [
        each for state in TURNED_DOWN for each in proposals.listed(tx, call.run_id, call.batch, state=state)
    ]


def _remaining(tx: Transaction, card: Card) -> list[Proposal]:
    return [each for state in UNUSED for each in tx.where(Proposal, card_id=card.id, state=state)]


def _has_unused_approvals(ledger: Ledger) -> bool:
    return any(ledger.tx.exists(Proposal, run_id=ledger.run.id, state=state) for state in UNUSED)
