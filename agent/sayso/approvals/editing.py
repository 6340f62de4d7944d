"""An edit is a new proposal: validated, judged, and with no votes."""

from dataclasses import dataclass
from typing import Any

from sayso import notices
from sayso.approvals import closing, proposals, quorum, voting
from sayso.approvals.proposals import Candidate
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.policy import catalogue
from sayso.policy.judge import Judge
from sayso.policy.people import said_to_them
from sayso.policy.rules import Policy
from sayso.store.database import Database
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Proposal, Vote
from sayso.tools.arguments import InvalidArguments, parse, validate


@dataclass(frozen=True)
class EditRefused:
    reason: str
    field: str | None = None
    """The argument at fault, where there is one."""


def edit(db: Database, policy: Policy, proposal_id: str, user: str, arguments: str) -> EditRefused | None:
    """`arguments` is the whole new object, as JSON text."""
    with db.read() as tx:
        found = tx.find(Proposal, proposal_id) if proposal_id.isprintable() else None
    if not found:
        return EditRefused(voting.refuse_click(db, "", user, voting.UNKNOWN_CARD))
    with open_ledger(db, found.run_id) as ledger:
        closing.expire(ledger)
        proposal, judge = ledger.tx.get(Proposal, proposal_id), Judge.of_run(ledger.tx, policy, ledger.run)
        try:
            judged = _why_not_edit(ledger, judge, proposal, user) or _judge_edit(
                ledger, judge, proposal, arguments
            )
        except InvalidArguments as error:
            return EditRefused(str(error), error.field)
        if isinstance(judged, str):
            voting.record_refusal(ledger, proposal.card_id, user, judged)
            return EditRefused(judged)
        voting.record_vote(ledger, proposal, user, judge.people.name(user), Decision.EDIT)
        _replace(ledger, proposal, judged, user)
        return None


def describe(ledger: Ledger, proposal: Proposal) -> dict[str, Any]:
    """Who last edited the proposal, and how it differs from what was first asked."""
    original = proposals.versions(ledger, proposal.lineage)[0]
    edits = ledger.tx.where(Vote, lineage=proposal.lineage, voter=proposal.edited_by, decision=Decision.EDIT)
    changes = differences(ledger.value(original.arguments), ledger.value(proposal.arguments))
    return {"by": edits[0].name, "changes": changes}


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By argument, its "from" and its "to"; one of them is missing where it was added or removed."""
    sides = {
        name: {side: values[name] for side, values in (("from", before), ("to", after)) if name in values}
        for name in before | after
    }
    return {
        name: side for name, side in sides.items() if len(side) == 1 or repr(side["from"]) != repr(side["to"])
    }


def _why_not_edit(ledger: Ledger, judge: Judge, proposal: Proposal, user: str) -> str | None:
    if proposal.state != ProposalState.OPEN:
        return voting.why_closed(ledger, proposal)
    tool = catalogue.published(ledger.tx).get(proposal.tool)
    requirements = quorum.present_requirements(ledger, judge, tool, proposal)
    if not all(requirement.editable for requirement in requirements):
        return "The rule for this call does not allow edits."
    if user == ledger.run.requester:
        unfit = judge.people.why_not_start(user)
    else:
        unfit = quorum.why_not_vote(judge.people, requirements, user, ledger.run.requester)
    return f"You cannot edit this request: {said_to_them(unfit)}." if unfit else None


def _judge_edit(ledger: Ledger, judge: Judge, proposal: Proposal, text: str) -> Candidate | str:
    if not (tool := catalogue.published(ledger.tx).get(proposal.tool)):
        return f"The tool {proposal.tool} is not available at the moment, so an edit cannot be checked."
    arguments = validate(tool, parse(text))
    if catalogue.call_fingerprint(tool.name, arguments) == proposal.fingerprint:
        raise InvalidArguments("Nothing was changed.")
    verdict, requirements = quorum.judge_again(ledger, judge, tool, arguments, proposal)
    if refusal := verdict.refusal or judge.why_no_approver(requirements):
        return refusal
    previewed = bool(proposal.preview) or any(requirement.preview for requirement in requirements)
    return Candidate(tool, arguments, requirements, verdict.charge, previewed, proposal.call_id, proposal)


def _replace(ledger: Ledger, proposal: Proposal, candidate: Candidate, user: str) -> None:
    ledger.update(
        Proposal, proposal, "proposal.replaced", actor=user, state=ProposalState.REPLACED, replaced_by=user
    )
    if candidate.audience == proposals.audience_of(quorum.stored_requirements(proposal)):
        expires_at = min(proposal.expires_at, *(ledger.now + each.expires for each in candidate.requirements))
        proposals.add_proposal(
            ledger, proposal.card_id, proposal.position, proposal.batch, candidate, expires_at=expires_at
        )
        proposals.revise(ledger, proposal.card_id)
        if ledger.tx.where(Vote, proposal_id=proposal.id, decision=Decision.APPROVE):
            # Their votes are void, and a change to a message notifies nobody.
            notices.post(
                ledger.tx, notices.Kind.REMINDER, proposal.card_id, ledger.run.id, notices.Priority.MESSAGE
            )
    else:
        proposals.open_cards(ledger, proposal.batch, [candidate], None)
    if candidate.previewed:
        ledger.wake()  # Only a worker can compute the new dry run.
