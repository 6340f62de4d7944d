"""Gathering from a run's ledger what `assess` needs, and keeping proposals in step with its verdicts."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial
from typing import TypeVar

import sqlalchemy as sa

from sayso.approvals import lifecycle, proposals
from sayso.approvals.lifecycle import Move
from sayso.approvals.unticks import Unticks
from sayso.base.canonical import digest
from sayso.base.outcomes import Code
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger, open_ledger
from sayso.on_call import freezes
from sayso.plans import steps
from sayso.policy import budgets, catalogue, declines, tokens
from sayso.policy.assess import Allow, Ask, Asked, History, Refuse, Verdict
from sayso.policy.cases import Asker, Case, Identity
from sayso.policy.evidence import Evidence
from sayso.policy.history import ending_in, judge
from sayso.policy.in_force import PolicyInForce
from sayso.policy.people import People
from sayso.policy.rules import Requirement
from sayso.store.database import Database
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Call, Card, Proposal, Run, Vote, calls
from sayso.tools.definition import ToolSpec

T = TypeVar("T")

_ASSESSED_AGAIN = (ProposalState.OPEN, ProposalState.APPROVED, ProposalState.REPLACED)

_Matched = dict[Hashable, Case]
"""The cases that were made outside the lock, because a rule for their tool loops."""


class _Unmatched(Exception):
    """A case is needed whose rules loop, so it must be made outside the lock."""

    def __init__(self, match: Callable[[], object]) -> None:
        self.match = match
        """Makes the case, and keeps it for the transaction's next try."""


class Assessor:
    """Assesses the calls of one run. It lives for one transaction, which `assessing` opens."""

    def __init__(self, ledger: Ledger, in_force: PolicyInForce, matched: _Matched) -> None:
        self.ledger = ledger
        self._matched = matched
        self.policy = in_force.read(ledger.tx)
        self.limits = self.policy.config.limits.overridden(ledger.run.limits)
        self.people = People.stored(ledger.tx, self.policy.config)

    @cached_property
    def _tools(self) -> dict[str, ToolSpec]:
        """The tools that a worker last published."""
        return catalogue.published(self.ledger.tx)

    @cached_property
    def unticks(self) -> Unticks:
        return Unticks(self.ledger.tx, self.people, self.ledger.run)

    def case(self, call: Identity, facts: str | None = None) -> Case:
        """`facts` is the digest of the evidence that was stored for the call."""
        return self._case(call, Evidence.of(self.ledger.value(facts)))

    def _case(self, call: Identity, evidence: Evidence) -> Case:
        """Raises _Unmatched."""
        run = self.ledger.run
        make = partial(Case, self.policy, call, Asker.of(run, self.people.person(run.requester)), evidence)
        if not any(rule.loops for rule in self.policy.covering(call.tool)):
            return make()
        if (key := (self.policy, digest(repr((call, evidence))))) not in self._matched:
            raise _Unmatched(lambda: self._matched.update({key: make()}))
        return self._matched[key]

    def case_of(self, proposal: Proposal, tool: ToolSpec | None = None) -> Case:
        """The case of a stored proposal. A tool that is not available is taken to be a write."""
        tool = tool or self._tools.get(proposal.tool) or ToolSpec.stand_in(proposal.tool)
        return self.case(Identity.of(proposal, tool, self.ledger.value(proposal.arguments)), proposal.facts)

    def assess(
        self,
        case: Case,
        proposal: Proposal | None = None,
        call: Call | None = None,
        *,
        rehearsed_spend: Counter[str] | None = None,
        rehearsed_approvals: int = 0,
        rehearsed_for_origins: int = 0,
        editor: str | None = None,
    ) -> Verdict:
        """Pass the call's own proposal and row, if any, or it would count as a repeat of itself.

        A rehearsal passes what the steps that it has listed so far would spend and ask for.
        """
        ledger, run = self.ledger, self.ledger.run
        if case.policy is not self.policy:
            checked, case = case, self._case(case.call, case.evidence)
            if case.account.name and case.account.name != checked.account.name:
                return Refuse(
                    Code.NOT_PERMITTED, "The requester's account has just changed. Make the call again."
                )
        asked = self._asked(case, proposal, editor, begun=bool(call and call.attempts)) if proposal else None
        approvals = 0 if proposal or (call and call.lineage) else run.approvals + rehearsed_approvals
        if approvals >= self.limits.run_approvals:  # Below the limit, the difference is not worth a query.
            for_origins = sa.select(sa.func.count()).where(calls.c.run_id == run.id, calls.c.for_origins)
            approvals -= ledger.tx.execute(for_origins).scalar_one() + rehearsed_for_origins
        history = History(
            doubted=case.tool.name in run.doubted_tools,
            repeat=declines.in_run(ledger.tx, run.id, case.call, proposal) if run.approvals else None,
            approvals=approvals,
            other_approvals=run.approvals + rehearsed_approvals - bool(call and call.lineage),
            asked=asked,
            own_limits=run.limits,
            token=tokens.history_of(ledger.tx, run, case, ledger.now, asked=asked is not None),
        )
        own_call = call.id if call else proposal.call_id if proposal else None
        holder = proposal.lineage if proposal else own_call or ""
        spent = partial(budgets.spent, ledger.tx, now=ledger.now, except_for=holder)
        foreseen = not own_call and (proposal is not None or rehearsed_spend is not None)
        ending = partial(ending_in, ledger.tx, run, except_for=own_call, proposal=proposal, foreseen=foreseen)
        return judge(case, self.people, history, spent=spent, ending=ending, supposed=rehearsed_spend)

    def note_policy(self, call: Call, verdict: Verdict) -> None:
        """Record that a stored call has been judged again, if the policy has changed in between."""
        if call.policy != self.policy.digest:
            with self.ledger.changing(call, EventKind.CALL_ASSESSED):
                call.policy, call.rule = self.policy.digest, verdict.rule.label if verdict.rule else None

    def reassess(self, proposal: Proposal) -> Verdict:
        return self.assess(self.case_of(proposal), proposal)

    def recount(
        self, proposal: Proposal, verdict: Verdict | None = None, evidence: Evidence | None = None
    ) -> None:
        """Move an open or approved proposal to the state that the rules and its votes now earn it.

        `evidence` is what the verdict went by, if that is newer than what is stored.
        """
        ledger = self.ledger
        verdict, before = verdict or self.reassess(proposal), (proposal.state, proposal.requirements)
        match verdict:
            case Refuse(code, reason) if proposal.templated:  # The real values may fare better.
                lifecycle.move(ledger, proposal, Move.WITHDRAW, reason, code)
            case Refuse(code, reason):
                lifecycle.move(ledger, proposal, Move.REFUSE, reason, code)
            case Allow(requirements=needed) if proposal.state == ProposalState.OPEN:
                lifecycle.move(ledger, proposal, Move.APPROVE, requirements=needed)
            case Ask(requirements=needed) if _went_first(proposal) and not all(n.is_private for n in needed):
                # The approvers get a new card, since this one may list calls that are not for them to see.
                why = "The requester has agreed to show this to its approvers."
                lifecycle.move(ledger, proposal, Move.WITHDRAW, why, Code.INVALID_ARGUMENTS)
            case Ask(requirements=needed, outdated=outdated):
                why = "The rules or the approvers have changed since this was first asked."
                if outdated:
                    why = "It was approved too long ago, and could not run in time."
                    votes = proposals.approvals(ledger.tx, proposal)
                    lifecycle.void(ledger, [one for one in votes if one.voter in outdated], proposal.card_id)
                asked = proposals.requirements(proposal)
                changed = proposals.audience(needed) != proposals.audience(asked)
                if changed and evidence and evidence.differs_from(Evidence.of(ledger.value(proposal.facts))):
                    why = "What Sayso looked up has changed, and it now needs other approvals."
                if changed or proposal.state == ProposalState.APPROVED:
                    if evidence and (evidence.fetched_at or evidence.origins):
                        lifecycle.amend(ledger, proposal, needed, evidence)
                    lifecycle.move(ledger, proposal, Move.REOPEN, why, requirements=needed)
                elif _terms(needed) != _terms(asked):
                    lifecycle.amend(ledger, proposal, needed)
                    lifecycle.expire_if_due(ledger, proposal)
        # An approved call is judged again at the gate. One that is refused or declined is not.
        moved = before != (proposal.state, proposal.requirements)
        if moved and proposal.call_id and not isinstance(verdict, Allow):
            self.note_policy(ledger.tx.get(Call, proposal.call_id), verdict)

    def _asked(self, case: Case, proposal: Proposal, editor: str | None, *, begun: bool) -> Asked:
        ledger = self.ledger
        # A call that has begun was compared with its proposal then.
        shown = proposal.fingerprint if begun else case.call.shown_fingerprint
        history = proposals.versions(ledger.tx, proposal.lineage) if proposal.version > 1 else [proposal]
        others = {each.arguments: each for each in history if each.fingerprint != shown}
        # Votes are on exact arguments, and a proposal that was withdrawn has lost them.
        live = proposal.fingerprint == shown and proposal.state != ProposalState.WITHDRAWN
        # No votes approve a call while it is unticked, even if the rules come to ask for fewer.
        votes = proposals.approvals(ledger.tx, proposal) if live and not self.unticks.of(proposal) else []
        passed_on = proposal.state == ProposalState.WITHDRAWN and _went_first(proposal)
        leave = proposals.approvals(ledger.tx, proposal) if passed_on else votes
        return Asked(
            proposals.requirements(proposal),
            [self.case_of(each, case.tool) for each in others.values()],
            {vote.voter: self._age(proposal, vote) for vote in votes},
            ledger.now - proposal.created_at,
            set(filter(None, [editor, *(each.edited_by for each in history)])),
            requester_agreed=any(vote.voter == ledger.run.requester for vote in leave),
        )

    def _age(self, proposal: Proposal, vote: Vote) -> float:
        """Seconds since the vote, less freezes and the pauses that the card showed before this call."""
        tx, now = self.ledger.tx, self.ledger.now
        age = now - vote.at - freezes.seconds_frozen(tx, proposal, vote.at, now)
        if age < self.policy.shortest_expiry:  # It is young enough, so spare reading a long plan.
            return age
        planned = steps.load(tx, proposal.run_id, tx.get(Card, proposal.card_id).plan)
        return age - steps.pauses_before(planned, proposal.asked_fingerprint)


def assessing(db: Database, in_force: PolicyInForce, run: Lease | str, work: Callable[[Assessor], T]) -> T:
    """Do the work under the run's lock. A worker gives its lease, and anyone else the run's id.

    A rule that loops can take a second. If the work needs one, it is rolled back and done again once the
    rule has been evaluated. So it must change nothing outside the database until it has assessed.
    """
    if isinstance(run, Lease):
        run_id, lock = run.run_id, run.ledger
    else:
        run_id, lock = run, partial(open_ledger, db, run)
    matched: _Matched = {}
    while True:
        try:
            with lock() as ledger:
                return work(Assessor(ledger, in_force, matched))
        except _Unmatched as unmatched:
            if not matched:
                _match_proposals(db, in_force, run_id, matched)
            unmatched.match()


def _match_proposals(db: Database, in_force: PolicyInForce, run_id: str, matched: _Matched) -> None:
    """Make the cases of all the run's proposals, or each call of a card would cost a rollback."""
    with db.read() as tx:
        assessor = Assessor(Ledger(db, tx, tx.get(Run, run_id)), in_force, matched)
        for proposal in tx.where(Proposal, run_id=run_id):
            if proposal.state in _ASSESSED_AGAIN:
                try:
                    assessor.case_of(proposal)
                except _Unmatched as unmatched:
                    unmatched.match()


def _went_first(proposal: Proposal) -> bool:
    return any(each.goes_first for each in proposals.requirements(proposal))


def _terms(needed: Iterable[Requirement]) -> set[object]:
    return {
        (each.audience, each.escalated, each.editors, each.expires, each.editable, each.goes_first)
        for each in needed
    }
