"""Reading a card and its calls from the database."""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from sayso.approvals import proposals, revisions, twins, voting
from sayso.approvals.audience import Audience, Viewer
from sayso.approvals.editing import authors, differences
from sayso.approvals.proposals import on_card, requirements, versions
from sayso.approvals.revisions import Listed
from sayso.approvals.shown import Change, Part, changed_values, since_last_asked, since_shown
from sayso.approvals.twins import Twins
from sayso.approvals.unticks import Unticks
from sayso.audit.undos import left_by
from sayso.base.outcomes import Code
from sayso.config.values import REQUESTER
from sayso.plans import steps
from sayso.plans.references import in_words
from sayso.policy import catalogue, seats
from sayso.policy.evidence import Evidence
from sayso.policy.people import People
from sayso.policy.rules import Policy, Requirement
from sayso.service.card_reading.other_steps import other_steps
from sayso.service.card_reading.statuses import Sees, shown_arguments, status_of
from sayso.service.card_views import CardView, HoldView, Item, OtherStep, Revision, Seats, Tally
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Call, Card, Hold, Proposal, Run, Vote
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec
from sayso.tools.inverses import NO_UNDO
from sayso.undo.status import undo_status


def view_card(tx: Transaction, people: People, policy: Policy, card_id: str) -> CardView:
    """It has only the text that belongs where the card is posted. Its secrets are not yet `masked`."""
    card = tx.get(Card, card_id)
    run = tx.get(Run, card.run_id)
    shown = on_card(tx, card_id)
    tools = catalogue.published(tx)
    unticks = Unticks(tx, people, run)
    same = twins.of(tx, [each for each in shown if each.state == ProposalState.OPEN], time.time())
    sees = partial(Audience(tx, run).includes, Viewer.of_cards(shown))
    items = [
        _item(tx, people, run, each, tools.get(each.tool), same.get(each.id, {}), unticks, sees)
        for each in shown
    ]
    items = [_with_undo(tx, policy, item) for item in items]
    task = tx.payload(run.id, run.task) or ""
    planned = steps.load(tx, run.id, card.plan)
    later = Counter(step.tool for step in planned if step.role == "later" and step.may_ask)
    holds = [
        HoldView(hold, tx.payload(run.id, hold.reason) or "", voting.ticket_of_hold(hold))
        for hold in sorted(tx.where(Hold, card_id=card.id), key=lambda hold: hold.revision)
    ]
    others = [
        _step_with_undo(policy, tools.get(step.tool), step)
        for step in other_steps(tx, run, card, items, planned, sees)
    ]
    pauses = {step.key: step.pause for step in planned if step.pause}
    return CardView(
        card,
        voting.ticket_of(card),
        run,
        task,
        items,
        people.name(run.requester),
        others,
        later,
        holds,
        pauses,
        revision=_revision(tx, people, run, card, items, sees),
        left_alone=dict(Counter(f"{each.tool} ({each.reason.in_words})" for each in left_by(tx, run))),
        undo=undo_status(tx, run.id, shown),
    )


def _with_undo(tx: Transaction, policy: Policy, item: Item) -> Item:
    if not item.tool or not policy.undo_tool(item.tool):
        return item
    if policy.undo_for(item.tool.name):
        return replace(item, can_be_undone=True)
    dry_run = tx.payload(item.proposal.run_id, item.proposal.preview_facts) or {}
    obstacle = str(item.facts.no_undo or dry_run.get(NO_UNDO) or "")
    return replace(item, can_be_undone=not obstacle, no_undo=obstacle)


def _step_with_undo(policy: Policy, tool: ToolSpec | None, step: OtherStep) -> OtherStep:
    if not tool or not policy.undo_tool(tool):
        return replace(step, no_undo="")
    obstacle = "" if policy.undo_for(tool.name) else step.no_undo
    return replace(step, can_be_undone=not obstacle, no_undo=obstacle, is_sql=tool.target.startswith("sql:"))


def _revision(
    tx: Transaction, people: People, run: Run, card: Card, items: list[Item], sees: Sees
) -> Revision | None:
    replaced = [old for old, new in revisions.replacements(tx, run.id).items() if new == card.id]
    if not replaced:
        return None
    tools, unticks = catalogue.published(tx), Unticks(tx, people, run)
    sent_back = (each for each in on_card(tx, replaced[0]) if each.state == ProposalState.SENT_BACK)
    old = [
        _item(tx, people, run, each, tools.get(each.tool), {}, unticks, sees)
        for each in sent_back
        if sees(each.lineage)
    ]
    before, after = ({item.proposal.position: _listed(item) for item in each} for each in (old, items))
    asked = (
        (vote.name, item.reason)
        for item in old
        for vote in item.votes
        if vote.decision == Decision.REQUEST_CHANGES
    )
    name, words = next(asked, ("", ""))
    return Revision(name, words, before, after)


def _listed(item: Item) -> Listed:
    proposal = item.proposal
    arguments = in_words(item.arguments) if item.templated else item.arguments
    return Listed(proposal.tool, arguments, f"{proposal.tool} {proposal.given or proposal.arguments}")


def _tally(
    people: People, need: Requirement, approving: dict[str, Vote], requester: str, unseconded: list[str]
) -> Tally:
    filled = seats.seated(people, need, approving, requester)
    with_room = seats.roles_with_room(people, need, filled, requester) if need.roles else set()
    roles = [
        Seats(role, people.ids(role.approvers), [approving[id] for id in voters], number in with_room)
        for number, (role, voters) in enumerate(zip(need.all_roles, filled, strict=True))
    ]
    approvals = [vote for role in roles for vote in role.approvals]
    approvers = people.ids([*need.voters, REQUESTER] if unseconded and approvals else need.voters)
    further = people.ids(need.further_approvers)
    return Tally(need, approvers, approvals, roles if need.roles else [], further, unseconded)


def _item(
    tx: Transaction,
    people: People,
    run: Run,
    proposal: Proposal,
    tool: ToolSpec | None,
    same: Twins,
    unticks: Unticks,
    sees: Sees,
) -> Item:
    arguments, templated = shown_arguments(tx, proposal, sees)
    cast = sorted((v for v in tx.where(Vote, proposal_id=proposal.id) if not v.void), key=lambda v: v.at)
    approving = {vote.voter: vote for vote in cast if vote.decision == Decision.APPROVE}
    status, detail = status_of(tx, run, proposal)
    facts, differs = _facts_and_changes(tx, proposal)
    if templated and proposal.state == ProposalState.USED:
        # An error or a fact could quote the private result that filled its reference.
        detail, facts, differs = "", Evidence.of(tx.payload(run.id, proposal.facts)), []
    needed = requirements(proposal)
    unseconded = seats.unseconded(people, needed, approving, run.requester)
    edited = authors(tx, proposal) if proposal.edited_by else {}
    return Item(
        proposal=proposal,
        tool=tool,
        arguments=arguments,
        preview=tx.payload(run.id, proposal.preview),
        status=status,
        detail=detail,
        asked_again=tx.payload(run.id, proposal.asked_again),
        changes=_edits(tx, proposal) if proposal.edited_by else {},
        tallies=[_tally(people, each, approving, run.requester, unseconded) for each in needed],
        votes=cast,
        twins=same,
        editor=people.name(proposal.edited_by) if proposal.edited_by else None,
        reason=next((tx.payload(run.id, vote.reason) or "" for vote in cast if vote.reason), ""),
        templated=templated,
        facts=facts,
        differs=differs,
        unticked_by={user: people.name(user) for user in unticks.of(proposal)},
        authors={name: [*map(people.name, users)] for name, users in edited.items()},
        pinned=[*people.config.tool_settings(proposal.tool).pin],
    )


def _facts_and_changes(tx: Transaction, proposal: Proposal) -> tuple[Evidence, list[Change]]:
    shown = Evidence.of(tx.payload(proposal.run_id, proposal.facts))
    earlier = proposals.version_before(tx, proposal)
    changes = since_last_asked(tx, earlier, proposal) if earlier and not earlier.replaced_by else []
    if not proposal.call_id or proposal.state not in (ProposalState.USED, ProposalState.REFUSED):
        return shown, changes
    if proposal.refusal_code == Code.PREVIEW_CHANGED:
        changes = since_shown(tx, proposal) or changes
    last = Evidence.of(tx.payload(proposal.run_id, tx.get(Call, proposal.call_id).facts))
    if (last.fetched_at or 0) <= (shown.fetched_at or 0):
        return shown, changes
    if proposal.state == ProposalState.USED:
        return last, [] if shown.changing else changes
    of_dry_run = changed_values(Part.DRY_RUN, shown.preview or {}, last.preview or shown.preview or {})
    return last, [*changed_values(Part.FACTS, shown.shown, last.shown), *of_dry_run]


def _edits(tx: Transaction, proposal: Proposal) -> dict[str, dict[str, Any]]:
    original = versions(tx, proposal.lineage)[0]
    before, after = (tx.payload(each.run_id, each.arguments) or {} for each in (original, proposal))
    return differences(before, after)
