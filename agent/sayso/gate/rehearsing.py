"""The gate's stages as a rehearsal passes them: the same checks, and nothing is executed but a read."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from sayso.approvals.assessor import Assessor, assessing
from sayso.base.outcomes import Outcome
from sayso.gate import admit, execute, lanes
from sayso.gate.check import check, look_ahead
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.plans.rehearsal import Screened
from sayso.policy.assess import Allow, Refuse
from sayso.policy.cases import Case
from sayso.policy.evidence import Evidence
from sayso.policy.rules import Requirement
from sayso.requests import Cleared, Request
from sayso.tools.definition import ToolSpec

T = TypeVar("T")


class RehearsalStages:
    """Implements `plans.rehearsal.Stages`, which says what each method does."""

    def __init__(self, lease: Lease, toolbox: Toolbox, journal: Journal, asking: Case) -> None:
        self._lease = lease
        self._toolbox = toolbox
        self._journal = journal
        self._lookups = Lookups(lease, toolbox)
        self._lookups.remember(asking)

    def tool(self, name: str) -> ToolSpec | None:
        return self._toolbox.spec(name)

    def has_dry_run(self, name: str, requirements: Iterable[Requirement]) -> bool:
        return self._toolbox.previewer(name, requirements) is not None

    def check(self, request: Request) -> Callable[[Assessor], Screened]:
        checked = check(self._lease, self._toolbox, request, self._journal, self._lookups)
        found = self._lookups.of_allowed_step(checked.case) if isinstance(checked.case, Case) else Evidence()

        def screen(assessor: Assessor) -> Screened:
            case = admit.screen(assessor, self._toolbox, request, checked)
            return Screened(case, case is checked.case, checked.sent, checked.lineage, found)

        return screen

    def assessing(self, judge: Callable[[Assessor], T]) -> T:
        return assessing(self._lease.db, self._toolbox.in_force, self._lease, judge)

    def past_run_cap(self, assessor: Assessor, request: Request, supposed: int) -> Refuse | None:
        return admit.past_run_cap(assessor.limits, request, assessor.ledger.run.calls + supposed)

    def past_script_cap(self, assessor: Assessor, request: Request) -> Refuse | None:
        return admit.past_script_cap(assessor, request)

    @property
    def has_facts(self) -> bool:
        policy, tools = self._toolbox.in_force.last_seen, self._toolbox.registry.tools().values()
        return bool(policy.facts) or any(policy.reads_before(tool.spec) for tool in tools)

    def look_ahead(self, requests: Iterable[Request]) -> None:
        look_ahead(self._lease, self._toolbox, requests, self._journal, self._lookups)

    def record(
        self, assessor: Assessor, request: Request, case: Case | None, verdict: Allow | Refuse
    ) -> Outcome | Cleared:
        call = admit.new_call(assessor, self._toolbox, request, rehearsal=True)
        passed = admit.record(assessor.ledger, call, case, verdict)
        assert isinstance(passed, Outcome | Cleared), "only reads and refusals are recorded"
        return passed

    def concurrency(self, name: str) -> int:
        return self._toolbox.concurrency(name)

    def execute(self, reads: list[Cleared]) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}

        def make(read: Cleared) -> None:
            outcomes[read.call.id] = execute.execute(self._lease, self._toolbox, read)

        lanes.for_each(reads, make, len(reads))
        return outcomes
