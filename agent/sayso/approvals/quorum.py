"""Whose approval a proposal needs under the rules now in force, and whether it has it."""

from collections.abc import Iterable, Sequence
from typing import Any

from sayso import notices
from sayso.approvals import proposals
from sayso.ledger.ledger import Ledger
from sayso.policy.catalogue import call_fingerprint
from sayso.policy.judge import Judge, Verdict
from sayso.policy.people import People
from sayso.policy.rules import Requirement
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Proposal, Vote
from sayso.tools.definition import ToolSpec


def stored_requirements(proposal: Proposal) -> list[Requirement]:
    return [Requirement.model_validate(requirement) for requirement in proposal.requirements]


def judge_again(
    ledger: Ledger, judge: Judge, tool: ToolSpec, arguments: dict[str, Any], proposal: Proposal
) -> tuple[Verdict, list[Requirement]]:
    """The verdict on these arguments, and the requirements of every version that the proposal has had.

    So an edit can add approvers and never sheds any. What has been asked stays asked, even where the
    rules would now let the call run.
    """
    verdict = judge.verdict(tool, arguments, holder=proposal.lineage)
    history = proposals.versions(ledger, proposal.lineage) if proposal.version > 1 else [proposal]
    judged = call_fingerprint(tool.name, arguments)
    others = dict.fromkeys(version.arguments for version in history if version.fingerprint != judged)
    verdicts = [judge.verdict(tool, ledger.value(other), holder=proposal.lineage) for other in others]
    asked = [each.requirement for each in (*verdicts, verdict) if each.requirement]
    distinct = {(each.audience, each.preview): each for each in asked}
    return verdict, list(distinct.values()) or stored_requirements(proposal)


def present_requirements(
    ledger: Ledger, judge: Judge, tool: ToolSpec | None, proposal: Proposal
) -> list[Requirement]:
    """As they were last stored, if the tool has left the catalogue."""
    if not tool:
        return stored_requirements(proposal)
    return judge_again(ledger, judge, tool, ledger.value(proposal.arguments), proposal)[1]


def why_not_vote(
    people: People, requirements: Iterable[Requirement], user: str, requester: str
) -> str | None:
    reasons = [people.why_not_approve(requirement.approvers, user, requester) for requirement in requirements]
    return reasons[0] if all(reasons) else None


def approvals_under(
    people: People, requirement: Requirement, votes: Iterable[Vote], requester: str
) -> list[Vote]:
    """The approvals that count, which are those of people who may still give them."""
    return [
        vote
        for vote in votes
        if vote.decision == Decision.APPROVE
        and not people.why_not_approve(requirement.approvers, vote.voter, requester)
    ]


def is_met(ledger: Ledger, people: People, proposal: Proposal, requirements: Iterable[Requirement]) -> bool:
    votes = ledger.tx.where(Vote, proposal_id=proposal.id)
    return all(
        len(approvals_under(people, each, votes, ledger.run.requester)) >= each.quorum
        for each in requirements
    )


def recount(ledger: Ledger, people: People, proposal: Proposal, requirements: Sequence[Requirement]) -> None:
    """Make an open or approved proposal whichever of the two its votes now earn."""
    met = is_met(ledger, people, proposal, requirements)
    changes: dict[str, Any] = {}
    if proposals.audience_of(requirements) != proposals.audience_of(stored_requirements(proposal)):
        changes["requirements"] = [requirement.model_dump(mode="json") for requirement in requirements]
    if met and proposal.state == ProposalState.OPEN:
        changes |= {"state": ProposalState.APPROVED, "decided_at": ledger.now}
    elif not met and (changes or proposal.state == ProposalState.APPROVED):
        changes |= {
            "state": ProposalState.OPEN,
            "asked_again": ledger.put("The rules or the approvers have changed since this was first asked."),
            "expires_at": ledger.now + min(requirement.expires for requirement in requirements),
            "decided_at": None,
        }
        notices.post(
            ledger.tx, notices.Kind.REMINDER, proposal.card_id, ledger.run.id, notices.Priority.MESSAGE
        )
    if changes:
        ledger.update(Proposal, proposal, "proposal.approved" if met else "proposal.reopened", **changes)
        proposals.announce(ledger, proposal.card_id)
