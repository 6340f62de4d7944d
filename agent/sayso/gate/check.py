"""Stage 1, outside the lock: check a call's arguments, look up its facts and origins, and match the rules."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from sayso.approvals import proposals
from sayso.approvals.audience import personal_tools
from sayso.audit import secrets
from sayso.base.canonical import call_fingerprint, leaves
from sayso.base.outcomes import Code
from sayso.config.units import parse_duration
from sayso.gate import handles, sign_ins
from sayso.gate.evidence.lookups import Lookups
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Toolbox
from sayso.ledger.lease import Lease
from sayso.plans import filling, references
from sayso.plans.following import Plan
from sayso.plans.references import Reference
from sayso.policy.accounts import NoAccount
from sayso.policy.assess import Refuse
from sayso.policy.cases import NO_END, Asker, Case, Identity
from sayso.policy.evidence import Evidence, Origin
from sayso.policy.history import judge_alone
from sayso.requests import Request
from sayso.schemas.arguments import InvalidArguments, validate
from sayso.schemas.incomplete import validate_incomplete
from sayso.store.states import ProposalState
from sayso.store.tables import Proposal
from sayso.tools.definition import SignInRequired, ToolSpec
from sayso.tools.secret_arguments import secrets_in


@dataclass(frozen=True)
class Checked:
    case: Case | Refuse
    proposal: Proposal | None = None
    """Set if people have been asked about the call. The case then has the arguments that they were shown."""
    sent: dict[str, Any] | None = None
    """The arguments of a new call as its caller sent them, with the schema's defaults."""
    stored_facts: bool = False
    """The evidence is the proposal's stored copy. It must be looked up afresh before the call can run."""

    @property
    def lineage(self) -> str | None:
        return self.proposal.lineage if self.proposal else None


def check(
    lease: Lease, toolbox: Toolbox, request: Request, journal: Journal, lookups: Lookups | None = None
) -> Checked:
    """Pass `lookups` to share reads among the calls of a list."""
    checked = _with_facts(lease, toolbox, request, journal, lookups)
    if isinstance(case := checked.case, Case) and not checked.stored_facts:
        # No condition reads origins, so the rules need not be matched again.
        origins = _origins(lease, toolbox, request, case, checked.proposal)
        after_personal = _after_personal(lease, case, origins)
        case.evidence = replace(case.evidence, origins=origins, after_personal=after_personal)
    return checked


def _after_personal(lease: Lease, case: Case, origins: tuple[Origin, ...]) -> bool:
    """A tool's own earlier results do not count, since they come from where the call goes."""
    may_need_a_card = origins or any(match.rule.requirement for match in case.matches)
    if not (case.asker.is_steerable and (case.tool.scope == "write" or may_need_a_card)):
        return False
    with lease.db.read() as tx:
        return bool(personal_tools(tx, lease.claimed) - {case.tool.name})


def _is_denied_before_sign_in(lease: Lease, toolbox: Toolbox, case: Case) -> bool:
    """Whether the call would use a personal account, and the rules deny it whatever that could look up."""
    if not any(match.rule.settings.action == "deny" for match in case.matches):
        return False
    if not any(tool.personal for tool in (case.tool, *toolbox.reads_for(case))):
        return False
    with lease.db.read() as tx:
        verdict = judge_alone(tx, case)
    return isinstance(verdict, Refuse) and verdict.denied


def _origins(
    lease: Lease, toolbox: Toolbox, request: Request, case: Case, proposal: Proposal | None
) -> tuple[Origin, ...]:
    if not (targets := case.targets):
        return ()
    with lease.db.read() as tx:
        if proposal and proposal.edited_by:
            return Evidence.of(tx.payload(lease.run_id, proposal.facts)).origins
        trail = toolbox.trails.of(tx, lease.run_id, case.policy, toolbox.spec)
        by_handle = handles.KEY in request.payload
        return trail.origins(tx, targets, request.id, by_handle=by_handle, leaders=request.leaders)


def _with_facts(
    lease: Lease, toolbox: Toolbox, request: Request, journal: Journal, lookups: Lookups | None
) -> Checked:
    """Validate the call, see that its requester is signed in where needed, and add its evidence."""
    checked = _validated(lease, toolbox, request, journal)
    _note_secrets(lease, toolbox, request, checked)
    case, proposal, call = checked.case, checked.proposal, journal.get(request)
    # Only a call that could begin now waits for a sign-in, so no undecided call and no retry does.
    could_begin = not _uses_stored(checked) and not (call and call.attempts)
    if isinstance(case, Case) and could_begin and case.tool.name in toolbox.offer.names:
        if case.evidence.failure or _is_denied_before_sign_in(lease, toolbox, case):
            return checked
        try:
            toolbox.require_sign_in(case.tool.name, lease.requester)
        except SignInRequired as needed:
            return Checked(Refuse(Code.NOT_PERMITTED, sign_ins.wait_for(lease, needed)), proposal)
    if isinstance(case, Refuse) or not case.lacks_evidence:
        return checked
    if proposal and _uses_stored(checked):
        with lease.db.read() as tx:
            facts = Evidence.of(tx.payload(lease.run_id, proposal.facts))
        return replace(checked, case=replace(case, evidence=facts), stored_facts=True)
    if call and call.attempts:
        return checked  # A retry goes by the facts of its first attempt.
    if not call and case.tool.name not in toolbox.offer.names:
        return checked  # It is refused whatever the facts.
    return replace(checked, case=(lookups or Lookups(lease, toolbox)).complete(case))


def _note_secrets(lease: Lease, toolbox: Toolbox, request: Request, checked: Checked) -> None:
    """Store secret arguments for masking, even if the call is refused or rehearsed: views show those too."""
    tool = toolbox.spec(request.name)
    found = toolbox.secrets_in(tool, request.parsed) if tool else secrets_in(request.parsed, {})
    if isinstance(case := checked.case, Case) and case.arguments != request.parsed:
        found |= toolbox.secrets_in(case.tool, case.arguments)
    if found:
        with lease.db.write() as tx:
            secrets.note(tx, lease.run_id, found)


def look_ahead(
    lease: Lease, toolbox: Toolbox, requests: Iterable[Request], journal: Journal, lookups: Lookups
) -> None:
    """Fetch side by side the facts that `check` will want for these calls."""
    policy, cases = toolbox.in_force.last_seen, []
    for request in requests:
        tool = toolbox.spec(request.name)
        if tool and tool.name in toolbox.offer.names and policy.reads_for(tool):
            checked = _validated(lease, toolbox, request, journal)
            if isinstance(checked.case, Case) and checked.case.lacks_evidence and not _uses_stored(checked):
                _note_secrets(lease, toolbox, request, checked)
                if not _is_denied_before_sign_in(lease, toolbox, checked.case):
                    cases.append(checked.case)
    lookups.fetch_ahead(cases)


def _uses_stored(checked: Checked) -> bool:
    """While people have not decided, a call goes by the evidence that they are shown."""
    proposal = checked.proposal
    return proposal is not None and proposal.state not in (ProposalState.APPROVED, ProposalState.WITHDRAWN)


def _validated(lease: Lease, toolbox: Toolbox, request: Request, journal: Journal) -> Checked:
    """The call with the arguments that people were shown, or as it was sent if nobody was asked."""
    call, proposal, given, sent = journal.get(request), None, None, None
    key = call.listed_as if call else None
    if journal.has_asked:
        with lease.db.read() as tx:
            journal.plan.catch_up(tx)
            proposal = proposals.latest(tx, call.lineage) if call else None
    if not (tool := toolbox.spec(request.name)):
        return Checked(toolbox.no_such_tool(request.tool), proposal)
    try:
        if not proposal:
            given = _given(lease, request)
            sent = _fitted(tool, toolbox.account(lease, tool).pins | given, request.has_references)
            key, proposal = (key, None) if call else _listing(lease, journal.plan, request, sent)
            if (step := journal.plan.step(key)) and step.role == "allowed" and step.given is not None:
                # It runs with the defaults that its card showed, even if a deploy has changed them since.
                shown = journal.plan.fill(step.arguments or {}) if step.templated else step.arguments or {}
                sent = _fitted(tool, shown, request.has_references)
        if proposal:
            identity = _shown(lease, toolbox, tool, proposal, journal)
        else:
            assert sent is not None
            identity = replace(identify(toolbox, tool, sent, request.has_references), given=given)
        if identity.unfilled and not request.has_references:  # No tool is ever handed a marker.
            raise InvalidArguments("a reference in them could not be filled.")
        identity = replace(identity, listed_as=key, undo_after=_undo_after(request))
        return Checked(new_case(lease, toolbox, identity), proposal, sent)
    except NoAccount as lack:
        return Checked(Refuse(Code.NOT_PERMITTED, str(lack)), proposal)
    except InvalidArguments as error:
        prefix = "The tool does not take the arguments as they now stand: " if proposal or call else ""
        return Checked(Refuse(Code.INVALID_ARGUMENTS, f"{prefix}{error}"), proposal)


def _undo_after(request: Request) -> float | None:
    if request.is_end:
        return NO_END
    if request.undo_after is None:
        return None
    with suppress(ValueError):
        if seconds := parse_duration(request.undo_after):
            return seconds
    raise InvalidArguments('undo_after takes a number above zero and a unit, such as "30m", "4h" or "7d".')


def _listing(
    lease: Lease, plan: Plan, request: Request, sent: dict[str, Any]
) -> tuple[str | None, Proposal | None]:
    """The key by which the plan knows a new call, and the proposal that lists that step."""
    if not plan.steps and not request.earlier_steps:
        return None, None
    fingerprint = call_fingerprint(request.name, sent, request.has_references)
    as_given = call_fingerprint(request.name, request.parsed, request.has_references)
    if not plan.step(key := plan.key_for(fingerprint, as_given, request.position, request.earlier_steps)):
        return key, None
    with lease.db.read() as tx:
        listed = proposals.listed(tx, lease.run_id, request.batch, asked_fingerprint=key)
    return key, next(iter(listed), None)


def _given(lease: Lease, request: Request) -> dict[str, Any]:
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
    return arguments


def _shown(lease: Lease, toolbox: Toolbox, tool: ToolSpec, proposal: Proposal, journal: Journal) -> Identity:
    """The proposal's arguments, with the references filled from the gate's own journal."""
    with lease.db.read() as tx:
        listed = tx.payload(lease.run_id, proposal.arguments)
    filled = journal.plan.fill(listed) if proposal.templated else listed
    unfilled = bool(proposal.templated and references.unfilled(filled))
    call = identify(toolbox, tool, _fitted(tool, filled, unfilled), unfilled)
    if proposal.templated and call.fingerprint == call_fingerprint(tool.name, filled, unfilled):
        on_card = cache(partial(_values_on_card, lease, proposal.card_id))
        if filling.fills_unseen(tool, listed, partial(_value, journal.plan), on_card):
            call = replace(call, filled_from=proposal.fingerprint)
    return replace(call, edited=bool(proposal.edited_by))


def _value(plan: Plan, reference: Reference) -> Any:
    marker = replace(reference, whole=True).marker
    value = plan.fill({"value": marker})["value"]
    return None if value == marker else value


def _values_on_card(lease: Lease, card_id: str) -> set[Any]:
    with lease.db.read() as tx:
        texts = tx.payload_texts(lease.run_id, (each.arguments for each in proposals.on_card(tx, card_id)))
    return {value for text in texts.values() for _, value in leaves(json.loads(text))}


def new_case(lease: Lease, toolbox: Toolbox, call: Identity) -> Case:
    """A case of this run, whose evidence has not been looked up."""
    return Case(toolbox.in_force.last_seen, call, Asker.of(lease.claimed, lease.person))


def _fitted(tool: ToolSpec, arguments: dict[str, Any], templated: bool) -> dict[str, Any]:
    if templated:
        return validate_incomplete(tool.schema, arguments, references.stand_ins(arguments))
    return validate(tool.schema, arguments)


def identify(toolbox: Toolbox, tool: ToolSpec, sent: dict[str, Any], templated: bool) -> Identity:
    """Raises InvalidArguments for what the tool could not be given."""
    arguments = sent
    if templated:
        # The plugin's types may reject a reference. Its defaults are then shown with the real value.
        with suppress(InvalidArguments):
            arguments = toolbox.with_made_defaults(tool, sent)
        toolbox.check_incomplete(tool, arguments, references.stand_ins(arguments))
    else:
        arguments = toolbox.with_made_defaults(tool, sent)
        toolbox.check(tool, arguments)
    return Identity(tool, arguments, templated, sent)
