"""The order of the steps. Every call of a run comes through here, whoever made it."""

from collections.abc import Callable

from sayso import notices
from sayso.approvals import proposals
from sayso.gate import approval, execution, previews
from sayso.gate.approval import Unasked, Unconfirmed
from sayso.gate.foresight import Foresight
from sayso.gate.journal import Journal
from sayso.gate.previews import DryRun
from sayso.gate.recording import finish, record_request
from sayso.gate.requests import Cleared, Pending, Request
from sayso.gate.screening import Screening
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.outcomes import Outcome
from sayso.policy.judge import Judge
from sayso.store.states import CallState, ProposalState, RunState
from sayso.store.tables import Call, Proposal

LookAhead = Callable[[Foresight], None]
"""Shows the gate the calls that are expected after this one."""


class Gate:
    def __init__(self, lease: Lease, toolbox: Toolbox) -> None:
        self.lease = lease
        self.toolbox = toolbox

    def present(
        self, request: Request, journal: Journal, look_ahead: LookAhead
    ) -> Outcome | Cleared | Pending:
        """Take a call through steps 1 to 4, as far as it can go now. Presenting it again repeats nothing."""
        if journal.has(request):
            return journal.outcome(request) or self._carry_on(request, look_ahead)
        with self.lease.ledger() as ledger:
            judge = Judge.of_run(ledger.tx, self.toolbox.policy, ledger.run)
            screening = Screening(ledger, self.toolbox, judge, request)
            call = record_request(ledger, request, screening)
            if screening.refusal:
                return finish(ledger, call, screening.refusal)
        journal.add(call)
        if call.state == CallState.PENDING:
            return self._carry_on(request, look_ahead)
        return screening.cleared(call)

    def execute(self, cleared: Cleared) -> Outcome:
        """Step 5."""
        return execution.execute(self.lease, self.toolbox, cleared)

    def _carry_on(self, request: Request, look_ahead: LookAhead) -> Outcome | Cleared | Pending:
        """Tools and scripts never run inside a transaction, so each such job means another look."""
        dry_run: DryRun | None = None
        while True:
            unprepared: list[Proposal] = []
            with self.lease.ledger() as ledger:
                step = self._next_step(ledger, request, dry_run)
                if isinstance(step, Pending):
                    unprepared = ledger.tx.where(
                        Proposal, run_id=ledger.run.id, state=ProposalState.PREPARING
                    )
                set_waiting(ledger, isinstance(step, Pending) and not unprepared)
            if unprepared:
                previews.prepare(self.lease, self.toolbox, unprepared)
            elif isinstance(step, Unasked):
                self._ask(request, step, look_ahead)
            elif isinstance(step, Unconfirmed):
                dry_run = previews.compute(self.lease, self.toolbox, step.proposal)
            else:
                return step

    def _next_step(self, ledger: Ledger, request: Request, dry_run: DryRun | None) -> approval.NextStep:
        call = ledger.tx.get(Call, request.id)
        if call.state == CallState.FINISHED:
            return execution.stored_outcome(ledger, call)
        if call.state == CallState.EXECUTING:
            return execution.recover(ledger, self.toolbox, call)
        return approval.check(ledger, self.toolbox, request, call, dry_run)

    def _ask(self, request: Request, unasked: Unasked, look_ahead: LookAhead) -> None:
        foresight = Foresight(self.lease, self.toolbox, unasked.candidate)
        if unasked.rehearse:
            look_ahead(foresight)
        with self.lease.ledger() as ledger:
            proposals.open_cards(ledger, request.batch, foresight.candidates, foresight.incomplete)


def set_waiting(ledger: Ledger, waiting: bool) -> None:
    """Call this in the transaction that looked for a decision, so that no wake-up falls between the two."""
    if waiting:
        ledger.keep(wake_at=None, stalled_since=None)
    state = RunState.WAITING if waiting else RunState.RUNNING
    if ledger.run.state != state:
        # Left to wait with mere progress, the run's status would contradict its card or question.
        pressing = RunState.WAITING in (state, ledger.run.state)
        priority = notices.Priority.MESSAGE if pressing else notices.Priority.PROGRESS
        ledger.change_run(f"run.{state}", state=state)
        notices.post(ledger.tx, notices.Kind.RUN, ledger.run.id, ledger.run.id, priority)
