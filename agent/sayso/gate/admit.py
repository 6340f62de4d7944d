"""Stage 2: count a new call, see that its caller may use the tool, assess it, and put it on record."""

from sayso.approvals import lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.base.canonical import call_fingerprint
from sayso.base.outcomes import Code, Outcome
from sayso.config.schema import Limits
from sayso.gate import execute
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
from sayso.store.states import EventKind
from sayso.store.tables import Call


def admit(
    assessor: Assessor, toolbox: Toolbox, request: Request, checked: Checked, plan: Plan
) -> tuple[Call, Outcome | Cleared | Frozen | None]:
    """Returns the stored call and what came of it, which is None if `authorize` must decide."""
    ledger, run = assessor.ledger, assessor.ledger.run
    call = new_call(assessor, toolbox, request)
    case = past_cap(assessor.limits, request, run.calls) or screen(assessor, toolbox, request, checked)
    run.calls += 1
    if isinstance(case, Refuse):
        return call, record(ledger, call, None, case)
    call.listed_as = case.call.listed_as
    # A call that is already on a card waits for that answer, even if a rule would now let it through.
    if listed := proposals.latest(ledger.tx, checked.lineage):
        call.valid, call.rule = True, proposals.requirements(listed)[-1].rule
        call.lineage, call.fingerprint = listed.lineage, call_fingerprint(case.tool.name, checked.sent)
        run.approvals += 1
        ledger.insert(call, EventKind.CALL_REQUESTED)
        with ledger.changing(listed, EventKind.PROPOSAL_CLAIMED):
            listed.call_id = call.id
        return call, None
    stopped = lifecycle.changes_requested(ledger, call.batch)
    verdict = Refuse(stopped.code, stopped.message) if stopped else assessor.assess(case)
    if isinstance(verdict, Ask) and request.caller == "hosted script":
        verdict = Refuse(Code.DIRECT_ONLY, _direct_only(request), verdict.rule)
    call.valid = True
    held = isinstance(verdict, Allow) and holds.may_be_held(ledger, plan, call)
    return call, record(ledger, call, case, verdict, held=held)


def past_cap(limits: Limits, request: Request, earlier_calls: int) -> Refuse | None:
    """`earlier_calls` are those of the whole run."""
    if request.script_id and request.position > limits.script_calls:
        limit = f"A script may make {limits.script_calls} calls"
        return past_limit(Code.SCRIPT_CALL_LIMIT, limit, "Do the rest in another script.")
    if earlier_calls >= limits.run_calls:
        limit = f"A run may make {limits.run_calls} calls"
        return past_limit(Code.RUN_CALL_LIMIT, limit, "Stop, and report what is left to do.")
    return None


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
        call.fingerprint = case.call.as_sent
    match verdict:
        case Allow() if held:
            ledger.insert(call, EventKind.CALL_REQUESTED)
            budgets.reserve(ledger.tx, call.id, verdict.charge)
            return None
        case Allow():
            assert case
            return execute.begin(ledger, call, case, verdict, EventKind.CALL_REQUESTED)
        case Ask():
            call.lineage = call.id
            ledger.run.approvals += 1
            ledger.insert(call, EventKind.CALL_REQUESTED)
            budgets.reserve(ledger.tx, call.id, verdict.charge)
            return None
        case Refuse():
            ledger.insert(call, EventKind.CALL_REQUESTED)
            return finish(ledger, call, verdict.outcome)


def _direct_only(request: Request) -> str:
    return f"{request.tool} cannot be called from a script. Call it directly."
