"""Views that only the front door needs: a person's tools, a call's outcome, and where cards wait."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.approvals import editing, proposals
from sayso.base.refusals import Cause, Refused
from sayso.policy import catalogue, seats
from sayso.policy.people import People, said_to_them
from sayso.policy.rules import CompiledRule, Role, describe_budget
from sayso.runs.core import Core
from sayso.store.database import Database
from sayso.store.states import Decision, ProposalState
from sayso.store.tables import Call, Proposal, Vote
from sayso.tools.definition import ToolSpec
from sayso.tools.own import OWN_TOOLS


@dataclass(frozen=True)
class Term:
    """What one rule would do with one person's call."""

    action: str
    when: str | None
    budget: str | None
    channels: tuple[str, ...]
    roles: tuple[Role, ...] = ()
    """With user ids, user-group ids and "requester". Empty if too few people could approve."""


@dataclass(frozen=True)
class ToolTerms:
    tool: ToolSpec
    terms: tuple[Term, ...]
    """The first that fits a call decides it."""


@dataclass(frozen=True)
class CallView:
    call: Call
    arguments: dict[str, Any]
    """As the tool received them."""
    cards: list[str]
    """The ids of the cards that showed it."""
    approvers: list[str]
    """Those who approved it."""


@dataclass(frozen=True)
class FailedEdit:
    editor: str
    tool: str
    cause: str
    """A phrase, such as "its dry run failed"."""
    why: str
    """What its dry run or the rules said."""
    card_id: str
    """Of the version that stands."""


def view_failed_edit(db: Database, proposal_id: str) -> FailedEdit:
    with db.read() as tx:
        edited = tx.get(Proposal, proposal_id)
        standing = proposals.versions(tx, edited.lineage)[-1]
        why = tx.payload(edited.run_id, edited.refusal) or ""
        return FailedEdit(
            edited.edited_by or "",
            edited.tool,
            editing.why_undone(edited.refusal_code),
            why,
            standing.card_id,
        )


def tools_of(core: Core, user: str) -> list[ToolTerms] | Refused:
    with core.db.read() as tx:
        policy, people = core.in_force.read(tx), core.people(tx)
        if unfit := people.why_not_start(user):
            return Refused(Cause.NOT_ALLOWED, f"You cannot use Sayso's tools: {said_to_them(unfit)}.")
        return [
            ToolTerms(tool, tuple(_term(rule, people, user) for rule in policy.outlook(tool, people, user)))
            for name, tool in sorted(catalogue.published(tx).items())
            if name not in OWN_TOOLS and policy.may_ever_use(tool, people, user)
        ]


def _term(rule: CompiledRule, people: People, user: str) -> Term:
    settings, needs = rule.settings, rule.requirement
    budget = describe_budget(settings) if settings.budget else None
    term = Term(settings.action, settings.when, budget, tuple(settings.channels or ()))
    if not needs or not seats.could_be_met(people, needs, user):
        return term
    # Being listed by id does not let people approve their own calls. Only "requester" does.
    roles = (
        Role(approvers=tuple(id for id in people.ids(role.approvers) if id != user), quorum=role.quorum)
        for role in needs.all_roles
    )
    return replace(term, roles=tuple(roles))


def view_call(db: Database, call_id: str) -> CallView:
    with db.read() as tx:
        call = tx.get(Call, call_id)
        asked = tx.where(Proposal, lineage=call.lineage) if call.lineage else []
        votes = tx.where(Vote, lineage=call.lineage, decision=Decision.APPROVE) if call.lineage else []
        return CallView(
            call,
            tx.payload(call.run_id, call.executed_arguments) or {},
            sorted({proposal.card_id for proposal in asked}),
            sorted({vote.voter for vote in votes if not vote.void}),
        )


def card_channels(db: Database, run_id: str) -> list[str]:
    with db.read() as tx:
        waiting = tx.where(Proposal, run_id=run_id, state=ProposalState.OPEN)
    asked = (requirement for proposal in waiting for requirement in proposals.requirements(proposal))
    return sorted({requirement.channel for requirement in asked if requirement.channel})
