"""The gate as it looks to calls that have not been made yet. It collects those that would need approval."""

import secrets
from dataclasses import replace
from enum import Enum, auto

from sayso.approvals import closing, quorum
from sayso.approvals.proposals import Candidate
from sayso.gate import execution
from sayso.gate.recording import finish, record_request
from sayso.gate.requests import Request
from sayso.gate.screening import Screening, duplicate, past_cap
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.ledger.ledger import Ledger
from sayso.outcomes import Outcome
from sayso.policy.catalogue import call_fingerprint, tool_digest
from sayso.policy.judge import Judge
from sayso.store.states import ProposalState
from sayso.tools.definition import ToolSpec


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

    def skip(self, request: Request, why: str) -> Foreseen:
        """Count a call that cannot be judged in advance."""
        self.fall_short(why)
        with self._lease.ledger() as ledger:
            return Foreseen.SUPPOSED if self._count(ledger, request) else Foreseen.END

    def consider(self, request: Request) -> Outcome | Foreseen:
        """Refusals are audited as a rehearsal, and so are a script's free reads. Nothing else is executed."""
        # It gets an id that no real call will. It waits for nobody, so a full sidecar is no obstacle to it.
        request = replace(request, id=f"{request.id}.r{secrets.token_hex(4)}", busy=False)
        with self._lease.ledger() as ledger:
            if not self._count(ledger, request):
                return self._end("the limit on calls was reached")
            judge = Judge.of_run(ledger.tx, self._toolbox.policy, ledger.run)
            judge.foreseen = self._spent
            screening = Screening(ledger, self._toolbox, judge, request)
            if screening.refusal:
                call = record_request(ledger, request, screening, rehearsal=True)
                return finish(ledger, call, screening.refusal)
            tool, verdict = screening.tool, screening.verdict
            assert tool
            if tool.scope == "write" or screening.needs_approval:
                return self._suppose(ledger, judge, tool, screening)
            if request.caller != "script":
                return Foreseen.SUPPOSED  # The later calls of a reply cannot depend on it.
            # A budgeted read would be paid for twice.
            if not verdict.repeatable or not verdict.rehearse or verdict.charge:
                return self._end(f"{tool.name} may not be rehearsed")
            call = record_request(ledger, request, screening, rehearsal=True)
        return execution.execute(self._lease, self._toolbox, screening.cleared(call))

    def _count(self, ledger: Ledger, request: Request) -> bool:
        """Whether the call is within the caps."""
        earlier_calls = ledger.run.calls + self._calls
        self._calls += 1
        return not past_cap(self._limits, request, earlier_calls)

    def _suppose(
        self, ledger: Ledger, judge: Judge, tool: ToolSpec, screening: Screening
    ) -> Outcome | Foreseen:
        """Count the call as if it had been made, and list it if people have yet to be asked about it."""
        verdict, listed = screening.verdict, screening.listed
        assert screening.fingerprint
        if screening.fingerprint in self._fingerprints:
            return duplicate()
        self._fingerprints.add(screening.fingerprint)
        if screening.needs_approval:
            if ledger.run.approvals + self._approvals >= self._limits.run_approvals:
                return self._end("the limit on approvals was reached")
            self._approvals += 1
        if listed and listed.state != ProposalState.WITHDRAWN:
            return closing.refusal_of(ledger, listed) or Foreseen.SUPPOSED
        charge = verdict.charge
        if screening.needs_approval and verdict.rehearse:
            self.candidates.append(candidate := self._candidate(ledger, judge, tool, screening))
            charge = candidate.charge
        elif screening.needs_approval:
            self.fall_short(f"calls of {tool.name} are asked one at a time")
        if charge:
            self._spent[charge.account] = self._spent.get(charge.account, 0) + charge.amount
        return Foreseen.SUPPOSED

    def _candidate(self, ledger: Ledger, judge: Judge, tool: ToolSpec, screening: Screening) -> Candidate:
        arguments, verdict = screening.arguments or {}, screening.verdict
        requirements = [verdict.requirement] if verdict.requirement else []
        if withdrawn := screening.listed:
            if withdrawn.tool_digest == tool_digest(tool):
                arguments = ledger.value(withdrawn.arguments)  # An edit outlives being asked again.
            verdict, requirements = quorum.judge_again(ledger, judge, tool, arguments, withdrawn)
        previewed = self._toolbox.previewer(tool.name, requirements) is not None
        return Candidate(tool, arguments, requirements, verdict.charge, previewed, earlier=withdrawn)

    def _end(self, why: str) -> Foreseen:
        self.fall_short(why)
        return Foreseen.END
