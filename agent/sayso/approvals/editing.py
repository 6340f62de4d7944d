"""An edit is a new proposal: validated, assessed, and with no votes."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from sayso.approvals import lifecycle, proposals, sweeps, twins, voting
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Candidate, Move
from sayso.audit import secrets
from sayso.base.outcomes import Code, Outcome
from sayso.base.refusals import Cause, Refused
from sayso.ledger.ledger import Ledger
from sayso.plans import references, steps
from sayso.policy import budgets, catalogue, seats
from sayso.policy.assess import Refuse
from sayso.policy.cases import Identity
from sayso.policy.evidence import Evidence
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import said_to_them
from sayso.schemas.arguments import InvalidArguments, parse, validate
from sayso.schemas.incomplete import validate_incomplete
from sayso.store.database import Database
from sayso.store.ids import new_id
from sayso.store.notices import Kind
from sayso.store.states import TURNED_DOWN, Decision, EventKind, ProposalState
from sayso.store.tables import Card, Proposal, Vote
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec
from sayso.tools.secret_arguments import secrets_in


def edit(db: Database, in_force: PolicyInForce, proposal_id: str, user: str, text: str) -> Refused | None:
    """`text` is the whole new object of arguments, as JSON."""
    with db.read() as tx:
        found = tx.find(Proposal, proposal_id) if proposal_id.isprintable() else None
        tool = catalogue.published(tx).get(found.tool) if found else None
        before = tx.payload(found.run_id, found.arguments) if found else None
    if not found:
        return voting.refuse_click(db, "", user, voting.UNKNOWN_CARD)
    if not tool:
        why = f"The tool {found.tool} is not available at the moment, so an edit cannot be checked."
        return Refused(Cause.UNAVAILABLE, why)
    try:
        new = parse(text)
        arguments = _with_references(tool, new, before) if found.templated else validate(tool.schema, new)
    except InvalidArguments as error:
        return Refused(Cause.INVALID, error.in_plain_words, next(iter(error.for_people)))

    def save(assessor: Assessor) -> Refused | None:
        ledger = assessor.ledger
        sweeps.expire(ledger)
        proposal = ledger.tx.get(Proposal, proposal_id)
        if not (refused := _why_not_edit(assessor, proposal, user)):
            named = assessor.policy.config.tool_settings(tool.name).secret
            secrets.note(ledger.tx, proposal.run_id, secrets_in(arguments, tool.schema, named))
            refused = _replace(assessor, proposal, tool, arguments, user)
        if refused and refused.code != Cause.INVALID:
            voting.record_refusal(ledger, proposal.card_id, user, refused.reason)
        return refused

    return assessing(db, in_force, found.run_id, save)


def undo(assessor: Assessor, edited: Proposal, failure: Outcome) -> bool:
    """If an edit made this proposal, which has failed a check, put back the version before it."""
    ledger = assessor.ledger
    *before, _ = proposals.versions(ledger.tx, edited.lineage)
    if not before or not (editor := (earlier := before[-1]).replaced_by):
        return False
    lifecycle.move(ledger, edited, Move.DISCARD, failure.message, failure.code)
    edits = ledger.tx.where(Vote, proposal_id=earlier.id, decision=Decision.EDIT)
    lifecycle.void(ledger, [vote for vote in edits if not vote.void], earlier.card_id)
    why = f"An edit by {assessor.people.name(editor)} was not kept, because {why_undone(failure.code)}."
    lifecycle.move(ledger, earlier, Move.RESTORE, why)
    shown = proposals.on_card(ledger.tx, earlier.card_id)
    lifecycle.void(ledger, _overtaken(ledger, earlier, shown), earlier.card_id)
    voting.ask_again_after(ledger, earlier, shown, "put back as it was")
    _ask_other_cards_again(ledger, earlier, "put back as it was")
    if edited.call_id != earlier.call_id:
        with ledger.changing(earlier, EventKind.PROPOSAL_CLAIMED):
            earlier.call_id = edited.call_id
    if not isinstance(verdict := assessor.reassess(earlier), Refuse):
        budgets.reserve(ledger.tx, earlier.lineage, verdict.charge)
    ledger.notify(Kind.EDIT_FAILED, edited.id)
    return True


def why_undone(code: Code | None) -> str:
    if code == Code.INVALID_ARGUMENTS:
        return "its tool cannot take those arguments"
    failed = code in (Code.TOOL_FAILED, Code.TOOL_TIMEOUT, Code.UNKNOWN_TOOL)
    return "its dry run failed" if failed else "the rules do not allow it, or a fact could not be had"


def describe(ledger: Ledger, proposal: Proposal) -> dict[str, Any]:
    """Who edited the proposal, and how it differs from what was first asked."""
    original = proposals.versions(ledger.tx, proposal.lineage)[0]
    edits = ledger.tx.where(Vote, lineage=proposal.lineage, decision=Decision.EDIT)
    names, by_argument = {vote.voter: vote.name for vote in edits}, authors(ledger.tx, proposal)
    changes = differences(ledger.value(original.arguments), ledger.value(proposal.arguments))
    editors = [*dict.fromkeys(user for name in changes for user in by_argument.get(name, ()))]
    if len(editors) > 1:
        for name in changes.keys() & by_argument.keys():
            changes[name]["by"] = " and ".join(names[user] for user in by_argument[name])
    return {
        "by": " and ".join(names[user] for user in editors or [proposal.edited_by or ""]),
        "changes": changes,
    }


def authors(tx: Transaction, proposal: Proposal) -> dict[str, list[str]]:
    """By argument, the ids of those who have changed it, up to this version."""
    found: dict[str, list[str]] = {}
    for earlier, later in pairwise(proposals.versions(tx, proposal.lineage)):
        if (editor := earlier.replaced_by) and later.version <= proposal.version:
            before, after = (tx.payload(each.run_id, each.arguments) or {} for each in (earlier, later))
            for name in differences(before, after):
                found[name] = [*dict.fromkeys([*found.get(name, ()), editor])]
    return found


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By argument, its "from" and its "to"; one of them is missing where it was added or removed."""
    sides = {
        name: {side: values[name] for side, values in (("from", before), ("to", after)) if name in values}
        for name in before | after
    }
    return {
        name: side for name, side in sides.items() if len(side) == 1 or repr(side["from"]) != repr(side["to"])
    }


def _with_references(tool: ToolSpec, edited: dict[str, Any], before: Any) -> dict[str, Any]:
    had = {(each.source, each.path) for each in references.within(before)}
    if not had.issuperset((each.source, each.path) for each in references.within(edited)):
        raise InvalidArguments("An edit can keep or remove a reference, and cannot add one.")
    return validate_incomplete(tool.schema, edited, references.stand_ins(edited))


def _ask_other_cards_again(ledger: Ledger, changed: Proposal, how: str) -> None:
    """Void the approvals of the later steps that are on other cards, since they depend on `changed` too."""
    tx, key = ledger.tx, changed.asked_fingerprint
    planned = [step.key for step in steps.load(tx, changed.run_id, tx.get(Card, changed.card_id).plan)]
    earlier = set(planned[: planned.index(key) + 1]) if key in planned else {key}
    for later in proposals.listed(tx, changed.run_id, changed.batch):
        if later.card_id != changed.card_id and later.asked_fingerprint not in earlier:
            votes = proposals.approvals(tx, later) if later.state in Move.REOPEN.sources else []
            lifecycle.void(ledger, votes, later.card_id)
            why = f"An earlier call on another card, {changed.tool}, was {how}."
            if votes or later.templated:
                lifecycle.move_all(ledger, [later], Move.REOPEN if votes else Move.HOLD, why)


def _overtaken(ledger: Ledger, restored: Proposal, shown: list[Proposal]) -> list[Vote]:
    """The restored version's approvals that were given before an earlier call was edited or turned down.

    That change would have voided them, had this version not been replaced at the time.
    """
    changes = [
        each.decided_at if each.state in TURNED_DOWN else each.created_at
        for each in shown
        if each.position < restored.position
    ]
    last_change = max(filter(None, changes), default=0)
    return [vote for vote in proposals.approvals(ledger.tx, restored) if vote.at < last_change]


def _why_not_edit(assessor: Assessor, proposal: Proposal, user: str) -> Refused | None:
    people, requester = assessor.people, assessor.ledger.run.requester
    if proposal.state != ProposalState.OPEN:
        return voting.why_closed(assessor.ledger.tx, proposal)
    if isinstance(verdict := assessor.reassess(proposal), Refuse):
        return Refused(Cause.NOT_ALLOWED, verdict.reason)
    if not all(requirement.editable for requirement in verdict.requirements):
        return Refused(Cause.NOT_ALLOWED, "The rule for this call does not allow edits.")
    if user == requester:
        unfit = people.why_not_start(user)
    else:
        unfit = seats.why_not_vote(people, verdict.requirements, user, requester)
    if unfit:
        return Refused(Cause.NOT_ALLOWED, f"You cannot edit this request: {said_to_them(unfit)}.")
    return None


def _replace(
    assessor: Assessor, proposal: Proposal, tool: ToolSpec, arguments: dict[str, Any], user: str
) -> Refused | None:
    ledger = assessor.ledger
    case = assessor.case(replace(Identity.of(proposal, tool, arguments), edited=True))
    if case.call.fingerprint == proposal.fingerprint:
        return Refused(Cause.INVALID, "Nothing was changed.")
    old, shown = ledger.value(proposal.arguments), Evidence.of(ledger.value(proposal.facts))
    origins = assessor.policy.targets_of(tool).after_edit(old, arguments, shown.origins)
    case.evidence = replace(case.evidence, origins=origins)
    if isinstance(verdict := assessor.assess(case, proposal, editor=user), Refuse):
        return Refused(Cause.NOT_ALLOWED, verdict.reason)
    needed = verdict.requirements
    previewed = bool(proposal.preview) or any(requirement.preview for requirement in needed)
    if previewed and case.call.unfilled:
        return Refused(
            Cause.NOT_ALLOWED, "It would need a dry run, which cannot use a value that is still to come."
        )
    unprepared = previewed or case.lacks_evidence or tool.checked_in_worker
    candidate = Candidate(case, verdict, unprepared, proposal.call_id, proposal)
    voting.record_vote(assessor, proposal, user, Decision.EDIT)
    lifecycle.move(ledger, proposal, Move.REPLACE, actor=user)
    voting.ask_again_after(ledger, proposal, proposals.on_card(ledger.tx, proposal.card_id), "edited")
    _ask_other_cards_again(ledger, proposal, "edited")
    if proposals.audience(needed) == proposals.audience(proposals.requirements(proposal)):
        expires_at = min(proposal.expires_at, *(ledger.now + each.expires for each in needed))
        edited = lifecycle.open_proposal(
            ledger, new_id("prop"), candidate, proposal.card_id, proposal.position, proposal.batch, expires_at
        )
        twins.redraw(ledger, edited)
        if proposals.approvals(ledger.tx, proposal):
            ledger.notify(Kind.REMINDER, proposal.card_id)  # Their votes were on the old version.
    else:
        card = ledger.tx.get(Card, proposal.card_id)
        lifecycle.open_cards(ledger, proposal.batch, [candidate], card.plan, card.asked_by, None)
    if unprepared:
        ledger.wake()  # Only a worker can check it with its tool, compute its dry run, or look up its facts.
    return None
