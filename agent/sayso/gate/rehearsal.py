"""The gate as it looks to calls that have not been made yet. It lists those that would need approval."""

import secrets
from collections import Counter
from dataclasses import replace
from enum import Enum, auto

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Candidate
from sayso.gate import admit, execute, plans
from sayso.gate.check import check
from sayso.gate.journal import Journal
from sayso.gate.requests import Cleared, Request
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.outcomes import Code, Outcome
from sayso.policy.assess import Allow, Ask, Refuse, duplicate
from sayso.policy.cases import Case
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal


class Rehearsed(Enum):
    SUPPOSED = auto()
    """Not executed. Carry on as if it had succeeded."""
    END = auto()


class Rehearsal:
    def __init__(self, lease: Lease, toolbox: Toolbox, journal: Journal, first: Candidate) -> None:
        self._lease = lease
        self._toolbox = toolbox
        self._journal = journal
        self._calls = 0
        self._approvals = 0
        self._seen = set(journal.fingerprints)
        self._supposed: set[str] = set()
        self._spent: Counter[str] = Counter()
        self.candidates = [first]
        self.writes: list[str] = []
        """The fingerprints of the writes that come after the first call, in order."""
        self.incomplete: str | None = None
        """Why calls may be missing from the list."""

    def fall_short(self, why: str) -> None:
        self.incomplete = self.incomplete or why

    def skip(self, request: Request, why: str) -> Rehearsed:
        """Count a call that cannot be assessed in advance."""
        self.fall_short(why)
        with self._lease.ledger() as ledger:
            within_caps = self._count(Assessor(ledger, self._toolbox.in_force), request)
        return Rehearsed.SUPPOSED if within_caps else Rehearsed.END

    def consider(self, request: Request) -> Outcome | Rehearsed:
        """Refusals are audited as a rehearsal, and so are a script's free reads. Nothing else is executed."""
        # It gets an id that no real call will. It waits for nobody, so a full sidecar is no obstacle to it.
        request = replace(request, id=request.id.child(f"r{secrets.token_hex(4)}"), busy=False)
        checked = check(self._lease, self._toolbox, request, self._journal)
        with self._lease.ledger() as ledger:
            assessor = Assessor(ledger, self._toolbox.in_force)
            if not self._count(assessor, request):
                return self._end("the limit on calls was reached")
            listed = proposals.latest(ledger.tx, checked.lineage)
            if isinstance(case := admit.screen(assessor, self._toolbox, request, checked), Refuse):
                passed = self._record(assessor, request, None, case)
            else:
                passed = self._consider(assessor, request, case, listed)
        return execute.execute(self._lease, self._toolbox, passed) if isinstance(passed, Cleared) else passed

    def _count(self, assessor: Assessor, request: Request) -> bool:
        """Whether the call is within the caps."""
        earlier_calls = assessor.ledger.run.calls + self._calls
        self._calls += 1
        return not admit.past_cap(assessor.policy.config.limits, request, earlier_calls)

    def _consider(
        self, assessor: Assessor, request: Request, case: Case, listed: Proposal | None
    ) -> Outcome | Cleared | Rehearsed:
        fingerprint = listed.asked_fingerprint if listed else case.asked_fingerprint
        if fingerprint in self._supposed:
            return Outcome.error((again := duplicate(Code.OK, None)).code, again.reason)
        if listed:
            plans.hold_if_step_skipped(assessor.ledger, listed, self._seen)
            if listed.state != ProposalState.WITHDRAWN:
                self._approvals += 1
                return lifecycle.refusal_of(assessor.ledger, listed) or self._suppose(case, fingerprint)
        verdict = assessor.assess(
            case, listed, rehearsed_spend=self._spent, rehearsed_approvals=self._approvals
        )
        if isinstance(verdict, Refuse):
            if verdict.code == Code.APPROVAL_LIMIT:
                return self._end("the limit on approvals was reached")
            return self._record(assessor, request, case, verdict)
        if isinstance(verdict, Ask):
            self._list(case, verdict, listed)
        elif case.tool.scope == "read":
            return self._read(assessor, request, case, verdict)
        if verdict.charge:
            self._spent.update({verdict.charge.account: verdict.charge.amount})
        return self._suppose(case, fingerprint)

    def _list(self, case: Case, ask: Ask, withdrawn: Proposal | None) -> None:
        self._approvals += 1
        if not ask.rule.rehearse:
            self.fall_short(f"calls of {case.tool.name} are asked one at a time")
            return
        previewed = self._toolbox.previewer(case.tool.name, ask.requirements) is not None
        step = len(self.writes)
        self.candidates.append(
            Candidate(case, ask.requirements, ask.charge, previewed, step, None, withdrawn)
        )

    def _suppose(self, case: Case, fingerprint: str) -> Rehearsed:
        self._supposed.add(fingerprint)
        self._seen.add(fingerprint)
        if case.tool.scope == "write":
            self.writes.append(fingerprint)
        return Rehearsed.SUPPOSED

    def _read(
        self, assessor: Assessor, request: Request, case: Case, allow: Allow
    ) -> Outcome | Cleared | Rehearsed:
        if request.caller != "script":
            return Rehearsed.SUPPOSED  # The later calls of a reply cannot depend on it.
        # A budgeted read would be paid for twice.
        if not allow.rule.settings.repeatable or not allow.rule.rehearse or allow.charge:
            return self._end(f"{case.tool.name} may not be rehearsed")
        return self._record(assessor, request, case, allow)

    def _record(
        self, assessor: Assessor, request: Request, case: Case | None, verdict: Allow | Refuse
    ) -> Outcome | Cleared | Rehearsed:
        call = admit.new_call(assessor.ledger, self._toolbox, request, rehearsal=True)
        passed = admit.record(assessor.ledger, call, case, verdict)
        assert passed
        return passed

    def _end(self, why: str) -> Rehearsed:
        self.fall_short(why)
        return Rehearsed.END
