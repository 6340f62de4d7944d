"""The gate as it looks to calls that have not been made yet. It collects those that would need approval."""

from enum import Enum, auto

from sayso.approvals import quorum
from sayso.approvals.proposals import Candidate
from sayso.audit.ledger import Ledger
from sayso.gate import execution
from sayso.gate.approval import refusal_of
from sayso.gate.lease import Lease
from sayso.gate.recording import finish, record_request
from sayso.gate.requests import Cleared, Request
from sayso.gate.screening import Screening, duplicate
from sayso.gate.toolbox import Toolbox
from sayso.outcomes import Outcome
from sayso.policy.catalogue import call_fingerprint, tool_digest
from sayso.policy.judge import Judge
from sayso.store.states import ProposalState


class Foreseen(Enum):
    SUPPOSED = auto()
    """Not executed. Carry on as if it had succeeded."""
    END = auto()


class Foresight:
    def __init__(self, lease: Lease, toolbox: Toolbox, first: Candidate) -> None:
        self._lease = lease
        self._toolbox = toolbox
        self._limits = toolbox.policy.config.limits
        self._calls = 0
        self._approvals = 0
        self._fingerprints = {call_fingerprint(first.tool.name, first.arguments)}
        self._spent: dict[str, float] = {}
        self.candidates = [first]
        self.incomplete: str | None = None
        """Why calls may be missing from the list."""

    def fall_short(self, why: str) -> None:
        self.incomplete = self.incomplete or why

    def skip(self, why: str) -> Foreseen:
        """Count a call that cannot be judged in advance."""
        self._calls += 1
        self.fall_short(why)
        return Foreseen.SUPPOSED

    def consider(self, request: Request, *, read: bool) -> Outcome | Foreseen:
        """With `read`, a free read is executed, and audited as a rehearsal. Nothing else ever is."""
        with self._lease.ledger() as ledger:
            past_script_cap = request.script_id and request.position > self._limits.script_calls
            if past_script_cap or ledger.run.calls + self._calls >= self._limits.run_calls:
                return self._end("the limit on calls was reached")
            self._calls += 1
            judge = Judge.of_run(ledger.tx, self._toolbox.policy, ledger.run)
            judge.foreseen = self._spent
            screening = Screening(ledger, self._toolbox, judge, request)
            if not screening.refusal and (foreseen := self._unexecuted(ledger, judge, screening, read)):
                return foreseen
            if not read:
                return Foreseen.SUPPOSED
            call = record_request(ledger, request, screening, rehearsal=True)
            if screening.refusal:
                return finish(ledger, call, screening.refusal)
        assert screening.tool
        return execution.execute(
            self._lease, self._toolbox, Cleared(call, screening.tool, screening.arguments or {})
        )

    def _unexecuted(
        self, ledger: Ledger, judge: Judge, screening: Screening, read: bool
    ) -> Outcome | Foreseen | None:
        """None for a read that may be rehearsed."""
        tool, verdict = screening.tool, screening.verdict
        assert tool
        if tool.scope == "read" and not screening.needs_approval:
            # A budgeted read would be paid for twice.
            once = not verdict.repeatable or not verdict.rehearse or verdict.charge
            return self._end(f"{tool.name} may not be rehearsed") if once and read else None
        if screening.fingerprint in self._fingerprints:
            return duplicate()
        self._fingerprints.add(screening.fingerprint or "")
        if screening.needs_approval:
            if ledger.run.approvals + self._approvals >= self._limits.run_approvals:
                return self._end("the limit on approvals was reached")
            self._approvals += 1
        if screening.listed and screening.listed.state != ProposalState.WITHDRAWN:
            return refusal_of(ledger, screening.listed) or Foreseen.SUPPOSED
        if charge := verdict.charge:
            self._spent[charge.account] = self._spent.get(charge.account, 0) + charge.amount
        if screening.needs_approval and verdict.rehearse:
            self.candidates.append(self._candidate(ledger, judge, screening))
        elif screening.needs_approval:
            self.fall_short(f"calls of {tool.name} are asked one at a time")
        return Foreseen.SUPPOSED

    def _candidate(self, ledger: Ledger, judge: Judge, screening: Screening) -> Candidate:
        tool, arguments, verdict, earlier = (
            screening.tool,
            screening.arguments or {},
            screening.verdict,
            screening.listed,
        )
        assert tool
        requirements = [verdict.requirement] if verdict.requirement else []
        if earlier:
            if earlier.tool_digest == tool_digest(tool):
                arguments = ledger.value(earlier.arguments)  # An edit outlives being asked again.
            verdict, requirements = quorum.judge_again(ledger, judge, tool, arguments, earlier)
        previewed = self._toolbox.previewer(tool.name, requirements) is not None
        return Candidate(tool, arguments, requirements, verdict.charge, previewed, earlier=earlier)

    def _end(self, why: str) -> Foreseen:
        self.fall_short(why)
        return Foreseen.END
