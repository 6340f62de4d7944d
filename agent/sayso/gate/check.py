"""Stage 1, outside the lock: check a call's arguments, fill in their defaults, and match the rules."""

from dataclasses import dataclass
from typing import Any

from sayso.approvals import proposals
from sayso.gate import handles
from sayso.gate.journal import Journal
from sayso.gate.own_tools import MAX_SCRIPT_BYTES, RUN_SCRIPT
from sayso.gate.requests import Request
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.outcomes import Code
from sayso.policy.assess import Refuse
from sayso.policy.cases import Case
from sayso.policy.catalogue import call_fingerprint
from sayso.store.tables import Proposal
from sayso.tools.arguments import InvalidArguments, validate
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Checked:
    case: Case | Refuse
    proposal: Proposal | None = None
    """Where people have been asked about the call. The case then has the arguments that they were shown."""

    @property
    def lineage(self) -> str | None:
        return self.proposal.lineage if self.proposal else None


def check(lease: Lease, toolbox: Toolbox, request: Request, journal: Journal) -> Checked:
    proposal = None
    if (call := journal.get(request)) and call.lineage:
        with lease.db.read() as tx:
            proposal = proposals.latest(tx, call.lineage)
    if not (tool := toolbox.spec(request.name)):
        return Checked(toolbox.no_such_tool(request.tool), proposal)
    try:
        given = None if proposal else _given(lease, tool, request)
        if given is not None and not call and journal.has_asked:
            with lease.db.read() as tx:
                same = call_fingerprint(tool.name, given)
                proposal = next(
                    iter(proposals.listed(tx, lease.run_id, request.batch, asked_fingerprint=same)), None
                )
        if proposal:
            with lease.db.read() as tx:
                shown = tx.payload(lease.run_id, proposal.arguments)
            given = validate(tool, shown)
        assert given is not None
        arguments = toolbox.with_made_defaults(tool, given)
    except InvalidArguments as error:
        prefix = "The tool has changed, and they no longer fit: " if proposal or call else ""
        return Checked(Refuse(Code.INVALID_ARGUMENTS, f"{prefix}{error}"), proposal)
    policy, made = toolbox.in_force.last_seen, arguments is not given
    return Checked(
        Case(policy, tool, arguments, lease.requester, lease.run_id, given if made else None), proposal
    )


def _given(lease: Lease, tool: ToolSpec, request: Request) -> dict[str, Any]:
    """The request's arguments, with their handles loaded. Raises InvalidArguments."""
    if request.cut_off:
        raise InvalidArguments(
            "The reply was cut off, so this call may be incomplete. Send it again, shorter."
        )
    if isinstance(arguments := request.parsed, InvalidArguments):
        raise arguments
    if handles.KEY in request.payload:
        with lease.db.read() as tx:
            arguments = handles.resolve(tx, lease.run_id, arguments)
    arguments = validate(tool, arguments)
    if tool is RUN_SCRIPT and len(arguments["code"].encode()) > MAX_SCRIPT_BYTES:
        raise InvalidArguments(f"code: a script can be at most {MAX_SCRIPT_BYTES // 1024} KB.")
    return arguments
