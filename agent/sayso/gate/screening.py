"""Steps 1 to 3: count, resolve, judge. Nothing is written here, so a rehearsal can ask the same questions."""

import difflib
from typing import Any

import sqlalchemy as sa

from sayso.approvals import proposals
from sayso.config.schema import Limits
from sayso.gate import handles
from sayso.gate.own_tools import MAX_SCRIPT_BYTES, OWN_TOOLS, RUN_SCRIPT
from sayso.gate.requests import Cleared, Request
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
from sayso.outcomes import RAN, Code, Outcome
from sayso.policy.catalogue import call_fingerprint
from sayso.policy.judge import Judge, Verdict, denial
from sayso.store import tables
from sayso.store.states import ProposalState
from sayso.store.tables import Call, Proposal, calls
from sayso.tools.arguments import InvalidArguments, validate
from sayso.tools.definition import ToolSpec

_REMEMBERED = {
    Code.PENDING: "is still under way",
    Code.DECLINED: "was declined",
    Code.EXPIRED: "expired without a decision",
    Code.OUTCOME_UNKNOWN: "may have run",
    **dict.fromkeys(RAN, "has already run"),
}
_SAME_CALLS = sa.union_all(
    *(
        sa.select(calls.c.id, calls.c.outcome).where(
            column == sa.bindparam("fingerprint"), calls.c.run_id == sa.bindparam("run_id")
        )
        for column in (calls.c.fingerprint, calls.c.edited_fingerprint)
    )
)
_SAME_PROPOSALS = sa.select(tables.proposals.c.state, tables.proposals.c.refusal_code).where(
    tables.proposals.c.run_id == sa.bindparam("run_id"),
    sa.or_(
        tables.proposals.c.asked_fingerprint == sa.bindparam("fingerprint"),
        tables.proposals.c.fingerprint == sa.bindparam("fingerprint"),
    ),
)


class Screening:
    """What the steps found. Each field is filled in by the step that learns it."""

    def __init__(self, ledger: Ledger, toolbox: Toolbox, judge: Judge, request: Request) -> None:
        self._ledger = ledger
        self._toolbox = toolbox
        self._judge = judge
        self._request = request
        self._limits = toolbox.policy.config.limits
        self.tool: ToolSpec | None = None
        self.arguments: dict[str, Any] | None = None
        self.verdict = Verdict(None)
        self.fingerprint: str | None = None
        """Set where the call may not repeat."""
        self.listed: Proposal | None = None
        """The proposal that foresaw this call."""
        self.refusal = (
            past_cap(self._limits, request, ledger.run.calls) or self._resolve() or self._judge_call()
        )

    @property
    def needs_approval(self) -> bool:
        # What people were asked about goes by their answer, even if a rule would now let it through.
        return bool(self.verdict.requirement or self.listed)

    def cleared(self, call: Call) -> Cleared:
        """For a call that was neither refused nor needs approval."""
        assert self.tool
        assert self.arguments is not None
        return Cleared(call, self.tool, self.arguments)

    def _resolve(self) -> Outcome | None:
        request, offer = self._request, self._toolbox.offer
        self.tool = tool = self._toolbox.spec(request.name)
        if not tool or tool.name not in offer.names:
            return self._not_offered()
        if offer.on_demand and tool.name not in OWN_TOOLS and tool.name not in self._ledger.run.active_tools:
            return Outcome.error(Code.NOT_ACTIVE, f"{tool.name} is not active. Call activate_tools first.")
        hosted_and_closed = request.caller == "hosted script" and tool.name not in offer.hosted
        if hosted_and_closed or (request.caller == "script" and tool.direct_only):
            return _direct_only(tool)
        if request.busy:
            return Outcome.error(Code.SANDBOX_BUSY, "Too many scripts are waiting. Make this call directly.")
        try:
            self.arguments = checked_arguments(self._ledger, tool, request)
        except InvalidArguments as error:
            return Outcome.error(Code.INVALID_ARGUMENTS, str(error))
        return None

    def _not_offered(self) -> Outcome:
        tool, judge = self.tool, self._judge
        if tool and not judge.policy.may_ever_use(tool, judge.people, judge.requester):
            rule = judge.policy.outlook(tool, judge.people, judge.requester)[-1]
            self.verdict = Verdict(rule.label)
            return Outcome.error(Code.NOT_PERMITTED, denial(rule))
        return no_such_tool(self._toolbox, self._request.tool)

    def _judge_call(self) -> Outcome | None:
        ledger, tool, arguments = self._ledger, self.tool, self.arguments
        assert tool
        assert arguments is not None
        fingerprint = call_fingerprint(tool.name, arguments)
        foreseen = proposals.foreseen(ledger, self._request.batch, asked_fingerprint=fingerprint)
        self.listed = next(iter(foreseen), None)
        self.verdict = self._judge.verdict(
            tool, arguments, holder=self.listed.lineage if self.listed else None
        )
        if self.verdict.refusal:
            return Outcome.error(Code.NOT_PERMITTED, self.verdict.refusal)
        if tool.scope == "write" or self.needs_approval or not self.verdict.repeatable:
            self.fingerprint = fingerprint
            if repeat := repeated(ledger, fingerprint) or self._turned_down_unmade(fingerprint):
                return repeat
        return self._may_ask(tool) if self.needs_approval else None

    def _turned_down_unmade(self, fingerprint: str) -> Outcome | None:
        """A listed call may have been declined or have expired although its script never got that far."""
        run = self._ledger.run
        if self.listed or not run.approvals:
            return None
        for proposal in self._ledger.tx.fetch(
            _SAME_PROPOSALS, {"fingerprint": fingerprint, "run_id": run.id}
        ):
            if proposal["state"] in (ProposalState.DECLINED, ProposalState.EXPIRED):
                return duplicate(_REMEMBERED[proposal["refusal_code"]])
        return None

    def _may_ask(self, tool: ToolSpec) -> Outcome | None:
        if self._request.caller == "hosted script":
            return _direct_only(tool)
        if self._ledger.run.approvals >= self._limits.run_approvals:
            message = (
                f"A run may ask for {self._limits.run_approvals} approvals. Stop, and report what is left."
            )
            return Outcome.error(Code.APPROVAL_LIMIT, message)
        if self.verdict.requirement and (nobody := self._judge.why_no_approver([self.verdict.requirement])):
            return Outcome.error(Code.NO_APPROVER, nobody)
        return None


def past_cap(limits: Limits, request: Request, earlier_calls: int) -> Outcome | None:
    """Step 1. `earlier_calls` are those of the whole run."""
    if request.script_id and request.position > limits.script_calls:
        message = f"A script may make {limits.script_calls} calls. Do the rest in another script."
        return Outcome.error(Code.SCRIPT_CALL_LIMIT, message)
    if earlier_calls >= limits.run_calls:
        message = f"A run may make {limits.run_calls} calls. Stop, and report what is left to do."
        return Outcome.error(Code.RUN_CALL_LIMIT, message)
    return None


def checked_arguments(ledger: Ledger, tool: ToolSpec, request: Request) -> dict[str, Any]:
    """The arguments as they would run. Raises InvalidArguments."""
    if request.cut_off:
        raise InvalidArguments(
            "The reply was cut off, so this call may be incomplete. Send it again, shorter."
        )
    if isinstance(arguments := request.parsed, InvalidArguments):
        raise arguments
    if handles.KEY in request.payload:
        arguments = handles.resolve(ledger.tx, ledger.run.id, arguments)
    arguments = validate(tool, arguments)
    if tool is RUN_SCRIPT and len(arguments["code"].encode()) > MAX_SCRIPT_BYTES:
        raise InvalidArguments(f"code: a script can be at most {MAX_SCRIPT_BYTES // 1024} KB.")
    return arguments


def repeated(ledger: Ledger, fingerprint: str, *, other_than: str | None = None) -> Outcome | None:
    """A call that definitely never ran is no obstacle to asking again."""
    for call in ledger.tx.fetch(_SAME_CALLS, {"fingerprint": fingerprint, "run_id": ledger.run.id}):
        if call["id"] != other_than and call["outcome"] in _REMEMBERED:
            return duplicate(_REMEMBERED[call["outcome"]])
    return None


def duplicate(fate: str = "has already run") -> Outcome:
    return Outcome.error(Code.DUPLICATE_CALL, f"The same call {fate} in this run. Do not repeat it.")


def no_such_tool(toolbox: Toolbox, name: str) -> Outcome:
    if toolbox.registry.is_waiting_for(name):
        return Outcome.error(
            Code.UNKNOWN_TOOL, f"{name} is not available, because its server cannot be reached."
        )
    close = difflib.get_close_matches(name, [other for other in toolbox.offer.names if other != name], 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return Outcome.error(Code.UNKNOWN_TOOL, f"There is no tool named {name}.{hint}")


def _direct_only(tool: ToolSpec) -> Outcome:
    return Outcome.error(Code.DIRECT_ONLY, f"{tool.name} cannot be called from a script. Call it directly.")
