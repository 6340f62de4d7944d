"""The status of each call on a card, and whether to show its arguments as asked or as sent."""

from collections.abc import Callable
from typing import Any

from sayso.audit.jobs import APPROVAL_ONLY
from sayso.audit.known_outcomes import known_outcome
from sayso.base.outcomes import RAN, Code, Outcome
from sayso.on_call.resolving import FINDINGS
from sayso.plans import references
from sayso.service.card_views import Status
from sayso.store.states import ProposalState
from sayso.store.tables import Call, Person, Proposal, Run
from sayso.store.transaction import Transaction

Sees = Callable[[str | None], bool]
"""`Audience.includes`, for the readers of one card."""


_RENAMED = {
    ProposalState.OPEN: Status.WAITING,
    ProposalState.REPLACED: Status.MOVED,
    ProposalState.LAPSED: Status.NOT_NEEDED,
}
_NEVER_BEGUN = {
    Code.DECLINED: Status.DECLINED,
    Code.CHANGES_REQUESTED: Status.SENT_BACK,
    Code.EXPIRED: Status.EXPIRED,
    Code.CANCELLED: Status.CANCELLED,
    Code.SKIPPED: Status.SKIPPED,
}


def sees_sources(arguments: Any, sees: Sees) -> bool:
    """Whether the results that fill these arguments' references may be shown."""
    return all(map(sees, references.sources(arguments)))


def shown_arguments(tx: Transaction, proposal: Proposal, sees: Sees) -> tuple[dict[str, Any], bool]:
    """The arguments as shown, or as sent once the call has run; and whether they contain references."""
    listed = tx.payload(proposal.run_id, proposal.arguments) or {}
    if proposal.templated and proposal.state == ProposalState.USED and sees_sources(listed, sees):
        call = tx.get(Call, proposal.call_id or "")
        return tx.payload(call.run_id, call.executed_arguments) or {}, False
    return listed, bool(proposal.templated)


def status_of(tx: Transaction, run: Run, proposal: Proposal) -> tuple[Status, str]:
    if proposal.state != ProposalState.USED:
        status = _RENAMED.get(proposal.state) or Status(proposal.state)
        if status == Status.SENT_BACK:
            return status, ""  # Its words are for the model, and may come from a card of other approvers.
        why = run.reason if status == Status.CANCELLED and run.cancelled_by else proposal.refusal
        return status, tx.payload(run.id, why) or ""
    call = tx.get(Call, proposal.call_id or "")
    if run.token and call.tool in APPROVAL_ONLY and call.outcome in RAN:
        return Status.GRANTED, ""
    return status_of_call(tx, call)


def status_of_call(tx: Transaction, call: Call) -> tuple[Status, str]:
    code = known_outcome(call)
    if call.resolution and call.resolved_by and not call.late_outcome:
        resolver = tx.find(Person, call.resolved_by)
        found = f"{resolver.name if resolver else call.resolved_by} found that {FINDINGS[call.resolution]}"
        return Status.DONE if code in RAN else Status.FAILED, f"Its outcome was unknown, and {found}."
    if code == Code.CHANGES_REQUESTED:
        return Status.SENT_BACK, ""
    if code == Code.PENDING or code in RAN:
        return Status.RUNNING if code == Code.PENDING else Status.DONE, ""
    envelope = tx.payload_text(call.run_id, call.late_result or call.result)
    detail = Outcome(code, envelope).message if envelope else ""
    if not call.executed_at:
        return _NEVER_BEGUN.get(code, Status.REFUSED), detail
    return Status.UNKNOWN if code == Code.OUTCOME_UNKNOWN else Status.FAILED, detail
