"""The order of the stages. Every call of a run comes through here, whoever made it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sayso.approvals import lifecycle
from sayso.approvals.assessor import Assessor, assessing
from sayso.approvals.lifecycle import Candidate
from sayso.audit.known_outcomes import undoing
from sayso.base.outcomes import Code, Outcome
from sayso.gate import admit, beginning, execute, pacing, retrying
from sayso.gate.authorize import Changed, NextStep, Unasked, Unconfirmed, authorize
from sayso.gate.check import Checked, check, look_ahead
from sayso.gate.evidence import preparing, previews
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.evidence.previews import DryRun
from sayso.gate.finish import finish, stored_outcome
from sayso.gate.journal import Journal
from sayso.gate.rehearsing import RehearsalStages
from sayso.gate.run_state import set_waiting
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.on_call.freezes import set_frozen
from sayso.plans import following
from sayso.plans.rehearsal import Rehearsal, TooBig, earlier_reads
from sayso.policy.cases import Case
from sayso.requests import Cleared, Frozen, Pending, Postponed, Request
from sayso.store.states import CallState, ProposalState
from sayso.store.tables import Call, Proposal
from sayso.store.transaction import Transaction
from sayso.tools.definition import ToolSpec

Rehearse = Callable[[Rehearsal], Rehearsal | None]
"""Shows the rehearsal the calls that are expected after this one. It may return a better one instead."""


class _NeedsTurn(Exception):
    """The call could begin, but has a rate. Its transaction is rolled back, to count it outside the lock."""

    def __init__(self, tool: ToolSpec) -> None:
        self.tool = tool


class _NeedsMore(Exception):
    """The call at this index cannot begin at once. The transaction is rolled back, and made without it."""

    def __init__(self, index: int) -> None:
        self.index = index


class Gate:
    def __init__(self, lease: Lease, toolbox: Toolbox) -> None:
        self.lease = lease
        self.toolbox = toolbox

    def present(
        self, request: Request, journal: Journal, rehearse: Rehearse | None = None
    ) -> Outcome | Cleared | Pending:
        """Take a call as far as it can go now, short of executing. Presenting it again repeats nothing.

        Raises TooBig for a call of a script that could not finish, and has changed nothing yet.
        Raises Postponed if the call, or a fact or a dry run for it, must wait for a rate or a busy service.
        """
        if outcome := journal.outcome(request):
            return outcome
        lease, toolbox = self.lease, self.toolbox
        checked = check(lease, toolbox, request, journal)
        dry_run: DryRun | None = None
        has_turn = False
        # Schemas, tools and scripts never run under the lock, so each such job means another transaction.
        while True:
            look = partial(self._look, request, journal, checked, dry_run, has_turn)
            try:
                call, step, unprepared = assessing(lease.db, toolbox.in_force, lease, look)
            except _NeedsTurn as needed:
                self._take_turn(needed.tool, checked, dry_run)
                has_turn = True
                continue
            except Postponed:
                self.prepare_edits()
                raise
            if call:
                journal.add(call)
            dry_run, has_turn = None, False  # Each is good only for the very next look.
            if unprepared:
                preparing.prepare(lease, toolbox, unprepared)
            elif isinstance(step, Changed):
                checked = check(lease, toolbox, request, journal)
            elif isinstance(step, Unasked):
                assert call
                self._ask(call, journal, step.candidate, rehearse)
            elif isinstance(step, Unconfirmed):
                dry_run = previews.compute(lease, toolbox, step.proposal)
            else:
                return step

    def prepare_edits(self) -> None:
        """Before a wait, look up the dry runs and facts of later calls that people have edited."""
        with self.lease.db.read() as tx:
            unprepared = _unprepared(tx, self.lease.run_id)
        if unprepared:
            preparing.prepare(self.lease, self.toolbox, unprepared)

    def present_together(
        self, requests: Sequence[Request], journal: Journal, may_begin: Callable[[], bool]
    ) -> list[Outcome | Cleared]:
        """Take new calls through the same stages in one transaction, as far as each is cleared at once.

        A refusal ends the group. So does a call that needs more, which is left untouched for `present`.
        """
        lease, toolbox = self.lease, self.toolbox
        group = self._check_together(requests, journal)
        dry_run, has_turn = None, False
        if len(group) == 1:
            request, checked = group[0]
            if (listed := checked.proposal) and listed.preview and listed.state == ProposalState.APPROVED:
                dry_run = previews.compute(lease, toolbox, listed)
            if isinstance(checked.case, Case) and (has_turn := self._has_rate(request.name)):
                self._take_turn(checked.case.tool, checked, dry_run)

        def look(assessor: Assessor) -> list[tuple[Call, Outcome | Cleared]]:
            passed: list[tuple[Call, Outcome | Cleared]] = []
            for request, checked in group:
                try:
                    call, step, _ = self._look(request, journal, checked, dry_run, has_turn, assessor)
                except _NeedsTurn:
                    raise _NeedsMore(len(passed)) from None
                if not call or not isinstance(step, Outcome | Cleared):
                    raise _NeedsMore(len(passed))
                passed.append((call, step))
                if isinstance(step, Outcome):
                    break
            if not may_begin():
                raise _NeedsMore(0)
            return passed

        while group:
            try:
                passed = assessing(lease.db, toolbox.in_force, lease, look)
            except _NeedsMore as stop:
                del group[stop.index :]
                continue
            for call, _ in passed:
                journal.add(call)
            return [step for _, step in passed]
        return []

    def _check_together(self, requests: Sequence[Request], journal: Journal) -> list[tuple[Request, Checked]]:
        """Check the leading calls that may share a transaction. One with a rate or a dry run goes alone."""
        lease, toolbox = self.lease, self.toolbox
        if any(self._has_rate(each.name) or toolbox.previewer(each.name, ()) for each in requests):
            requests = requests[:1]
        look_ahead(lease, toolbox, requests, journal, lookups := Lookups(lease, toolbox))
        previous = journal.previous(requests[0]) if requests else None
        key = previous.step_key if previous else None
        group: list[tuple[Request, Checked]] = []
        for request in requests:
            checked = check(lease, toolbox, request, journal, lookups)
            if not isinstance(case := checked.case, Case):
                return group or ([] if request.beside else [(request, checked)])
            is_step = checked.proposal or case.tool.scope == "write"
            if request.beside and is_step and not journal.plan.comes_next(case.call.listed_as, after=key):
                break
            if case.call.edited:
                break
            if checked.proposal and checked.proposal.preview:
                return group or [(request, checked)]
            group.append((request, checked))
            key = case.call.listed_as
        return group

    def is_plain_read(self, name: str) -> bool:
        """Whether it is a read that `present_together` clears with no lookup, and no wait for a turn."""
        tool, policy = self.toolbox.spec(name), self.toolbox.in_force.last_seen
        return bool(tool and tool.scope == "read" and not policy.facts_for(tool) and not self._has_rate(name))

    def _has_rate(self, tool: str) -> bool:
        return bool(self.toolbox.pacer and self.toolbox.pacer.rate_section(tool))

    def run(self, cleared: Cleared, on_failure: Callable[[], None]) -> Outcome | execute.Ran:
        """The first half of `execute`, for any thread. Give what it returns to `record`."""
        return execute.run(self.lease, self.toolbox, cleared, on_failure)

    def take_back(self, cleared: Cleared) -> None:
        """For a call that has been cleared and will not be run now. It must pass the gate again."""
        beginning.take_back(self.lease, cleared.call)

    def record(self, results: Sequence[Outcome | execute.Ran]) -> list[Outcome]:
        return execute.record_all(self.lease, results)

    def execute(self, cleared: Cleared) -> Outcome:
        """Run the tool. The outcome is on record before it is returned. Raises Postponed if it is busy."""
        return execute.execute(self.lease, self.toolbox, cleared)

    def _take_turn(self, tool: ToolSpec, checked: Checked, dry_run: DryRun | None) -> None:
        pacer, policy = self.toolbox.pacer, self.toolbox.in_force.last_seen
        assert pacer
        # Evidence that counts against the same rate would take the call's turn each time that it resumed.
        reads = {pacer.rate_section(name) for name in policy.reads_for(tool)}
        previewed = dry_run or (isinstance(checked.case, Case) and checked.case.evidence.preview is not None)
        shares_rate = previewed or pacer.rate_section(tool.name) in reads
        pacer.wait_for_turn(tool, pacing.LONGEST_STAY if shares_rate else pacing.MOMENT)

    def _check_time(self, cleared: Cleared, now: float, has_turn: bool) -> None:
        """Raise, and so roll back, if it is too soon for the call to begin."""
        tool = cleared.tool
        if (at := cleared.call.retry_at) and at > now:
            raise Postponed(pacing.busy(tool.name, at))
        if not has_turn and not tool.is_own and self._has_rate(tool.name):
            raise _NeedsTurn(tool)

    def _look(
        self,
        request: Request,
        journal: Journal,
        checked: Checked,
        dry_run: DryRun | None,
        has_turn: bool,
        assessor: Assessor,
    ) -> tuple[Call | None, NextStep, list[Proposal]]:
        """One transaction of `present`: the call, its next step, and the proposals that need a dry run."""
        ledger = assessor.ledger
        call, step = self._next_step(assessor, request, journal, checked, dry_run)
        if isinstance(step, Cleared):
            self._check_time(step, ledger.now, has_turn)
        set_frozen(ledger, request.tool if isinstance(step, Frozen) else None)
        unprepared = _unprepared(ledger.tx, ledger.run.id) if isinstance(step, Pending) else []
        set_waiting(ledger, isinstance(step, Pending) and not unprepared)
        return call, step, unprepared

    def _next_step(
        self, assessor: Assessor, request: Request, journal: Journal, checked: Checked, dry_run: DryRun | None
    ) -> tuple[Call | None, NextStep]:
        ledger = assessor.ledger
        # A policy that was published a moment ago may want other facts.
        if isinstance(checked.case, Case) and checked.case.policy is not assessor.policy:
            return None, Changed()
        if request.undoes:
            checked = _once_only(ledger, request, checked)
        if journal.get(request):
            call = ledger.tx.get(Call, request.id)
        else:
            call, passed = admit.admit(assessor, self.toolbox, request, checked, journal.plan)
            if passed:
                return call, passed
        match call.state:
            case CallState.PENDING:
                # An allowed call is pending here if its service was busy, and others have failed since.
                if not call.lineage and admit.is_skipped(ledger, journal.plan, request, call):
                    return call, finish(ledger, call, Outcome.error(Code.SKIPPED, admit.SKIPPED))
                return call, authorize(assessor, self.toolbox, journal, call, checked, dry_run)
            case CallState.EXECUTING:
                return call, retrying.try_again(assessor, self.toolbox, call)
            case CallState.FINISHED:
                return call, stored_outcome(ledger, call)

    def _ask(self, call: Call, journal: Journal, candidate: Candidate, rehearse: Rehearse | None) -> None:
        lease, plan = self.lease, journal.plan
        with lease.db.read() as tx:
            plan.catch_up(tx)
            reads = earlier_reads(tx, plan, call)
        stages = RehearsalStages(lease, self.toolbox, journal, candidate.case)
        rehearsal = Rehearsal(stages, plan, call, candidate, reads)
        if rehearse and candidate.verdict.rule.rehearse:
            try:
                rehearsal = rehearse(rehearsal) or rehearsal
            except Postponed as postponed:
                pacer = self.toolbox.pacer
                if postponed.wait.for_sign_in or (pacer and pacer.place.stopping.is_set()):
                    raise
                rehearsal.fall_short("a tool was too busy for the rest to be listed")
        if rehearsal.cap and call.script_id and not plan.has_written:
            raise TooBig(rehearsal)
        with lease.ledger() as ledger:
            following.store(ledger, call, plan.revised(ledger, call, rehearsal.planned()))
            lifecycle.open_cards(
                ledger, call.batch, rehearsal.candidates, call.plan, call.position, rehearsal.incomplete
            )


def _once_only(ledger: Ledger, request: Request, checked: Checked) -> Checked:
    """Refuse an undo's call if another run has begun to undo the same write. The lock orders the two."""
    ledger.tx.lock(f"undo of {request.undoes}")
    refusal, other = request.refusal, undoing(ledger.tx, request.undoes or "")
    if other and other.id != request.id:
        refusal = Code.DUPLICATE_CALL, "It was left alone: another run has undone it, or may have."
    if not refusal or not isinstance(case := checked.case, Case):
        return checked
    return replace(checked, case=replace(case, evidence=replace(case.evidence, failure=refusal)))


def _unprepared(tx: Transaction, run_id: str) -> list[Proposal]:
    return tx.where(Proposal, run_id=run_id, state=ProposalState.PREPARING)
