"""Stage 2: count a new call, see that its caller may use the tool, assess it, and put it on record."""

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.base.canonical import call_fingerprint
from sayso.base.outcomes import Code, Outcome
from sayso.config.schema import Limits
from sayso.gate import beginning
from sayso.gate.check import Checked
from sayso.gate.finish import finish
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
from sayso.plans import holds
from sayso.plans.following import Plan
from sayso.policy import budgets
from sayso.policy.assess import Allow, Ask, Refuse, Verdict, denial, past_limit
from sayso.policy.cases import Case
from sayso.policy.history import is_remembered
from sayso.requests import Cleared, Frozen, Request
from sayso.store.states import EventKind, RunKind
from sayso.store.tables import Call

SKIPPED = (
    "An earlier call of this call_each did not go through, so this one was not made. "
    "Make it again only if it is still right."
)


def admit(
    assessor: Assessor, toolbox: Toolbox, request: Request, checked: Checked, plan: Plan
) -> tuple[Call, Outcome | Cleared | Frozen | None]:
    """Returns the stored call and what came of it, which is None if `authorize` must decide."""
    ledger, run = assessor.ledger, assessor.ledger.run
    call = new_call(assessor, toolbox, request)
    script_cap = past_script_cap(assessor, request)
    case = past_run_cap(assessor.limits, request, run.calls) or screen(assessor, toolbox, request, checked)
    run.calls += 1
    if isinstance(case, Refuse):
        return call, record(ledger, call, None, script_cap or case)
    call.listed_as = case.call.listed_as
    # A call that is already on a card waits for that answer, even if a rule would now let it through.
    if listed := proposals.latest(ledger.tx, checked.lineage):
        call.valid, call.rule = True, proposals.requirements(listed)[-1].rule
        call.lineage, call.fingerprint = listed.lineage, call_fingerprint(case.tool.name, checked.sent)
        call.for_origins = proposals.is_for_origins(listed) or None
        run.approvals += 1
        ledger.insert(call, EventKind.CALL_REQUESTED)
        with ledger.changing(listed, EventKind.PROPOSAL_CLAIMED):
            listed.call_id = call.id
        return call, None
    stopped = lifecycle.changes_requested(ledger, call.batch)
    verdict = Refuse(stopped.code, stopped.message) if stopped else assessor.assess(case)
    by_a_rule = isinstance(verdict, Ask) and not verdict.for_origins
    if by_a_rule and request.caller == "hosted script":
        verdict = Refuse(Code.DIRECT_ONLY, _direct_only(request), verdict.rule)
    if script_cap and not isinstance(verdict, Ask):
        return call, record(ledger, call, None, script_cap)
    call.valid = True
    held = isinstance(verdict, Allow) and holds.may_be_held(ledger, plan, call)
    if isinstance(verdict, Allow) and is_skipped(ledger, plan, request, call):
        verdict = Refuse(Code.SKIPPED, SKIPPED, verdict.rule)
    return call, record(ledger, call, case, verdict, held=held)


def is_skipped(ledger: Ledger, plan: Plan, request: Request, call: Call) -> bool:
    """Whether an earlier write of its `call_each` did not go through, and no card has listed this one."""
    return request.after_failure and not plan.step_of(call, ledger.value)


def past_run_cap(limits: Limits, request: Request, earlier_calls: int) -> Refuse | None:
    """The refusal for a run that has made too many calls. A `call_each` that would not fit gets it whole."""
    if earlier_calls + request.followers < limits.run_calls:
        return None
    advice = "Stop, and report what is left to do. It needs a new task, or an admin to raise run_calls."
    if (left := limits.run_calls - earlier_calls - 1) > 0:
        advice = f"This call_each was not begun, since only {left} are left. A new script can use those."
    return past_limit(Code.RUN_CALL_LIMIT, f"A run may make {limits.run_calls} calls", advice)


def past_script_cap(assessor: Assessor, request: Request) -> Refuse | None:
    """The refusal for a script that has made too many calls. It does not apply to one that needs approval."""
    run, most = assessor.ledger.run, assessor.limits.script_calls
    counted = request.position - 1 if request.counted is None else request.counted
    uncapped = run.kind == RunKind.PLAYBOOK and "script_calls" not in (run.limits or {})
    if not request.script_id or uncapped or counted < most:
        return None
    advice = "Do the rest in another script."
    if request.caller == "script":
        advice = "Use call_each, which counts as one call, or do the rest in another script."
    return past_limit(Code.SCRIPT_CALL_LIMIT, f"A script may make {most} calls that need no approval", advice)


def screen(assessor: Assessor, toolbox: Toolbox, request: Request, checked: Checked) -> Case | Refuse:
    """Refuses a caller who may not use the tool, before anything is said about the arguments."""
    offer, policy, run = toolbox.offer, assessor.policy, assessor.ledger.run
    if not (tool := toolbox.spec(request.name)) or tool.name not in offer.names:
        if tool and not policy.may_ever_use(tool, assessor.people, run.requester):
            return denial(policy.outlook(tool, assessor.people, run.requester)[-1])
        return toolbox.no_such_tool(request.tool)
    if offer.on_demand and not tool.is_own and tool.name not in run.active_tools:
        return Refuse(Code.NOT_ACTIVE, f"{tool.name} is not active. Call activate_tools first.")
    hosted_and_closed = request.caller == "hosted script" and tool.name not in offer.hosted
    if hosted_and_closed or (request.caller == "script" and tool.direct_only):
        return Refuse(Code.DIRECT_ONLY, _direct_only(request))
    if request.busy:
        return Refuse(Code.SANDBOX_BUSY, "Too many scripts are waiting. Make this call directly.")
    return checked.case


def new_call(assessor: Assessor, toolbox: Toolbox, request: Request, *, rehearsal: bool = False) -> Call:
    ledger, tool = assessor.ledger, toolbox.spec(request.name)
    return Call(
        id=request.id,
        run_id=ledger.run.id,
        requester=ledger.run.requester,
        step=request.step,
        batch=request.batch,
        script_id=request.script_id,
        position=request.position,
        rehearsal=rehearsal,
        leaders=request.leaders or None,
        beside=request.beside,
        undoes=request.undoes,
        tool=request.tool,
        scope=tool.scope if tool else None,
        arguments=ledger.put_text(request.payload),
        policy=assessor.policy.digest,
        requested_at=ledger.now,
    )


def record(
    ledger: Ledger, call: Call, case: Case | None, verdict: Verdict, *, held: bool = False
) -> Outcome | Cleared | Frozen | None:
    """Store a new call as refused, as executing, or as pending. `held` keeps an allowed one pending."""
    call.valid, call.rule = case is not None, verdict.rule.label if verdict.rule else None
    call.facts = lifecycle.put_facts(ledger, case.evidence) if case else None
    if case and not call.rehearsal and is_remembered(case, verdict):
        call.fingerprint = case.call.sent_fingerprint
    match verdict:
        case Allow() if held:
            ledger.insert(call, EventKind.CALL_REQUESTED)
            budgets.reserve(ledger.tx, call.id, verdict.charge)
            return None
        case Allow():
            assert case
            return beginning.begin(ledger, call, case, verdict, EventKind.CALL_REQUESTED)
        case Ask():
            call.lineage, call.for_origins = call.id, verdict.for_origins or None
            ledger.run.approvals += 1
            ledger.insert(call, EventKind.CALL_REQUESTED)
            budgets.reserve(ledger.tx, call.id, verdict.charge)
            return None
        case Refuse():
            ledger.insert(call, EventKind.CALL_REQUESTED)
            return finish(ledger, call, verdict.outcome)


def _direct_only(request: Request) -> str:
    return f"{request.tool} cannot be called from a script. Call it directly."
