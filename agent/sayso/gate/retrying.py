"""Trying a call again after an attempt whose outcome is unknown, because of a crash or a timeout."""

from sayso.approvals import proposals
from sayso.approvals.assessor import Assessor
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.gate import beginning, sign_ins
from sayso.gate.finish import INTERRUPTED, finish, stored_outcome, unknown_outcome
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
from sayso.policy.assess import Allow, Refuse
from sayso.policy.cases import Case, Identity
from sayso.policy.evidence import Evidence
from sayso.requests import Cleared, Frozen
from sayso.store.states import CallState, EventKind
from sayso.store.tables import Call

MAX_ATTEMPTS = 3
"""How often an idempotent write is tried, always with the same key."""


def try_again(assessor: Assessor, toolbox: Toolbox, call: Call) -> Outcome | Cleared | Frozen:
    """Retry an interrupted call if that is safe and the rules still allow it. Otherwise end it."""
    ledger, tool = assessor.ledger, toolbox.spec(call.tool)
    arguments = ledger.value(call.executed_arguments)
    if tool and tool.is_own and tool.scope == "read":
        return Cleared(call, tool, arguments)  # A script or a question carries on from where it was.
    changed = f"{INTERRUPTED}, and its tool or its rules have changed since. Make the call again."
    refusal = Refuse(Code.TOOL_FAILED, changed) if tool else toolbox.no_such_tool(call.tool)
    same = tool and tool.scope == call.scope and call.tool_digest in (None, tool.digest)
    if tool and same and (tool.scope == "read" or (tool.idempotent and may_try_again(call))):
        # By the facts of the first attempt, since new ones could show that attempt's own effect.
        proposal = proposals.latest(ledger.tx, call.lineage)
        identity = Identity(tool, arguments, edited=bool(proposal and proposal.edited_by))
        case = assessor.case(identity, call.facts)
        assessor.note_policy(call, verdict := assessor.assess(case, proposal, call))
        if isinstance(verdict, Allow) and not case.lacks_evidence and _is_same_account(ledger, call, case):
            preview = ledger.value(proposal.preview_facts) if proposal else None
            return beginning.begin(ledger, call, case, verdict, EventKind.CALL_RETRIED, preview)
        refusal = verdict if isinstance(verdict, Refuse) else refusal
    if call.scope == "write":
        return finish(ledger, call, unknown_outcome(INTERRUPTED))
    return finish(ledger, call, refusal.outcome)


def _is_same_account(ledger: Ledger, call: Call, case: Case) -> bool:
    """Another account than the first attempt's would not recognise the idempotency key."""
    if case.account.name != Evidence.of(ledger.value(call.facts)).account:
        return False
    if case.tool.scope == "read":
        return True
    return not sign_ins.may_be_another_account(ledger.tx, call.requester, [case.tool], call.executed_at or 0)


def retry_or_finish(
    toolbox: Toolbox, call_id: str, unknown: Outcome, milliseconds: float | None, assessor: Assessor
) -> Outcome | Cleared:
    """`try_again`, for the worker that saw the attempt end as `unknown`."""
    ledger = assessor.ledger
    if (call := ledger.tx.get(Call, call_id)).state == CallState.FINISHED:
        return stored_outcome(ledger, call)
    again = try_again(assessor, toolbox, call)
    # If a freeze stops the retry, the caller still needs an outcome, and "unknown" is the true one.
    return finish(ledger, call, unknown, milliseconds) if isinstance(again, Frozen) else again


def may_try_again(write: Call) -> bool:
    return bool(write.idempotent) and write.attempts < MAX_ATTEMPTS


def given_earlier_attempts(call: Call, outcome: Outcome) -> Outcome:
    """A write's retry that fails leaves its outcome unknown, since the first attempt may have worked."""
    if call.scope == "write" and call.attempts > 1 and outcome.code not in (*RAN, Code.OUTCOME_UNKNOWN):
        return unknown_outcome(f"A first attempt was interrupted, and the next one failed: {outcome.message}")
    return outcome
