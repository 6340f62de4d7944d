"""Stage 3: decide whether a pending call may run, from its votes and today's policy and tool."""

from dataclasses import dataclass, replace

from sayso.approvals import changing_facts, lifecycle, proposals
from sayso.approvals.assessor import Assessor
from sayso.approvals.lifecycle import Candidate, Move
from sayso.approvals.shown import Part, Shown, binding, unlike
from sayso.base.outcomes import Code, Outcome
from sayso.gate import beginning, sign_ins
from sayso.gate.check import Checked
from sayso.gate.evidence.previews import DryRun
from sayso.gate.finish import finish
from sayso.gate.journal import Journal
from sayso.gate.toolbox import Toolbox
from sayso.ledger.ledger import Ledger
from sayso.plans import holds, references
from sayso.policy import budgets
from sayso.policy.assess import Allow, Ask, Refuse, endless
from sayso.policy.cases import Case
from sayso.requests import Cleared, Frozen, Pending
from sayso.store.states import EventKind, ProposalState
from sayso.store.tables import Call, Proposal
from sayso.tools.inverses import NO_UNDO


@dataclass(frozen=True)
class Unasked:
    """Nobody has been asked yet, or they must be asked again."""

    candidate: Candidate


@dataclass(frozen=True)
class Unconfirmed:
    """Approved, provided that its dry run still says the same."""

    proposal: Proposal


class Changed:
    """The proposal or the policy has changed since the call was checked, so check it again."""


NextStep = Outcome | Cleared | Pending | Unasked | Unconfirmed | Changed


def authorize(
    assessor: Assessor,
    toolbox: Toolbox,
    journal: Journal,
    call: Call,
    checked: Checked,
    dry_run: DryRun | None,
) -> NextStep:
    ledger, case = assessor.ledger, checked.case
    proposal = proposals.latest(ledger.tx, call.lineage)
    turned_down = lifecycle.refusal_of(ledger, proposal) or lifecycle.changes_requested(ledger, call.batch)
    if turned_down:
        return finish(ledger, call, turned_down)
    if (proposal and proposal.id) != (checked.proposal and checked.proposal.id):
        return Changed()
    if isinstance(case, Refuse):
        if case.code == Code.INVALID_ARGUMENTS and proposal and proposal.state == ProposalState.PREPARING:
            return Pending()  # If an edit is to blame, preparing it puts the earlier version back.
        assessor.note_policy(call, case)
        return _refuse(ledger, call, case)
    if holds.hold_if_off_plan(assessor, journal.plan, call):
        proposal = proposals.latest(ledger.tx, call.lineage)
    assessor.note_policy(call, verdict := assessor.assess(case, proposal, call))
    if not proposal and isinstance(verdict, Allow):
        if not (given_the_plan := holds.verdict_on_allowed(ledger, journal.plan, call, verdict)):
            return Pending()
        verdict = given_the_plan
    if isinstance(verdict, Refuse):
        return _refuse(ledger, call, verdict, case)
    if not proposal and isinstance(verdict, Allow):
        return beginning.begin(ledger, call, case, verdict, EventKind.CALL_ALLOWED)
    previewed = toolbox.previewer(call.tool, verdict.requirements) is not None
    undo_after = case.undo_after(verdict.rule)
    if not proposal or proposal.state == ProposalState.WITHDRAWN:
        if checked.stored_facts:
            return Changed()
        _count_as_asked(ledger, call, verdict)
        return Unasked(Candidate(case, verdict, previewed, call.id, proposal))
    dry_run = dry_run if dry_run and dry_run.proposal_id == proposal.id else None
    if dry_run and dry_run.outcome.code != Code.OK:
        return finish(ledger, call, dry_run.refusal)
    if undo_after and not case.policy.undo_for(call.tool):
        facts = dry_run.facts if dry_run else ledger.value(proposal.preview_facts)
        if obstacle := (facts or {}).get(NO_UNDO):
            return _refuse(ledger, call, endless(obstacle, verdict.rule), case)
    shown = Shown.of(ledger.tx, proposal)
    due = _as_it_would_run(proposal, shown, checked, case, dry_run, previewed=previewed)
    if not checked.stored_facts:
        due = replace(due, undo_after=undo_after)
    if due.digest != shown.digest and (step := _ask_again(ledger, call, proposal, case, shown, due)):
        return step
    if proposal.state == ProposalState.PREPARING:
        return Pending()
    unconfirmed = proposal.preview and not dry_run
    # If a changed dry run is why it needs more approvals, people must see the new one.
    outgrown = isinstance(verdict, Ask) and proposal.state == ProposalState.APPROVED and case.evidence.preview
    if outgrown and unconfirmed:
        return Unconfirmed(proposal)
    _recount(assessor, proposal, verdict, case)
    if isinstance(verdict, Ask):
        # Its new terms may have ended it just now, and then nothing would wake the run.
        return Changed() if proposal.state == ProposalState.EXPIRED else Pending()
    if checked.stored_facts:
        return Changed()
    used = [case.tool, *toolbox.reads_for(case)]
    if sign_ins.may_be_another_account(ledger.tx, call.requester, used, proposal.created_at):
        why = "The requester signed in again after this was first shown, perhaps as another account."
        return _withdraw(ledger, proposal, [Part.ACCOUNT], why, Code.INVALID_ARGUMENTS)
    if beginning.is_frozen(
        ledger, case.tool
    ):  # Before the approval is used up. `begin` then gets the same answer.
        return Frozen()
    if unconfirmed:
        return Unconfirmed(proposal)
    lifecycle.move(ledger, proposal, Move.USE)
    tried = shown.evidence.earlier.facts if shown.evidence.earlier else None
    return beginning.begin(
        ledger, call, case, verdict, EventKind.CALL_APPROVED, dry_run.facts if dry_run else tried
    )


def _count_as_asked(ledger: Ledger, call: Call, verdict: Allow | Ask) -> None:
    if not call.lineage:  # A rule had allowed it, and a freeze or an earlier step then stopped it.
        with ledger.changing(call, EventKind.CALL_ASKED):
            call.lineage, call.rule = call.id, verdict.rule.label
            call.for_origins = (isinstance(verdict, Ask) and verdict.for_origins) or None
        ledger.run.approvals += 1
    # Withdrawing a proposal released its share of the budget. Reserve that before later calls take it.
    budgets.reserve(ledger.tx, call.lineage, verdict.charge)


def _refuse(ledger: Ledger, call: Call, refusal: Refuse, case: Case | None = None) -> Outcome:
    if case and case.evidence.stored:
        with ledger.changing(call, EventKind.CALL_ASSESSED):
            call.facts = lifecycle.put_facts(ledger, case.evidence)
    rule = refusal.rule.label if refusal.rule else None
    return finish(ledger, call, refusal.outcome, rule=rule)


def _as_it_would_run(
    proposal: Proposal, shown: Shown, checked: Checked, case: Case, dry_run: DryRun | None, *, previewed: bool
) -> Shown:
    """What a card would show now. A part that has not been looked up afresh yet is taken to be as it was."""
    said = binding(dry_run.outcome.result, dry_run.facts) if dry_run else shown.dry_run
    if previewed and not said and proposal.state != ProposalState.PREPARING:
        said = "one that is still to be made"
    evidence = shown.evidence if checked.stored_facts else case.evidence
    if not shown.evidence.title:  # It needed a reference's value, or an admin has only since written one.
        evidence = replace(evidence, title="")
    if not shown.earlier:  # People approved it without knowing the earlier state.
        evidence = replace(evidence, earlier=None)
    # Only a target that the card vouched for, and that nothing vouches for now, is a reason to ask again.
    doubted = {(each.path, each.link) for each in evidence.origins if not each.vouched}
    still = (each for each in shown.evidence.origins if (each.path, each.link) not in doubted)
    evidence = replace(evidence, origins=tuple(still))
    return Shown(case.tool.digest, case.call.shown_fingerprint, evidence, said, shown.undo_after)


def _ask_again(
    ledger: Ledger, call: Call, proposal: Proposal, case: Case, shown: Shown, due: Shown
) -> NextStep | None:
    """Withdraw a proposal that is no longer as it was shown. None if its card warned of this change."""
    excused = changing_facts.excused(ledger, proposal, case)
    shown, due = shown.without_facts(excused), due.without_facts(excused)
    if not (parts := shown.parts_unlike(due)):
        return None
    unsteady = changing_facts.unsteady(ledger, proposal, case) if Part.FACTS in parts else []
    dry_run_changed = Part.DRY_RUN in parts and shown.dry_run is not None
    if unsteady or (dry_run_changed and proposal.preview_changed):
        what = _facts_named(unsteady) if unsteady else "what it would do"
        message = f"It did not run, because {what} changed twice while it waited for approval."
        return _refuse(ledger, call, Refuse(Code.PREVIEW_CHANGED, message), case)
    facts = _facts_named(unlike(shown.evidence.shown, due.evidence.shown))
    what = " and ".join(facts if part is Part.FACTS else part for part in parts)
    why = f"{what[0].upper()}{what[1:]} changed after this was first shown."
    code = Code.PREVIEW_CHANGED if dry_run_changed else Code.INVALID_ARGUMENTS
    return _withdraw(ledger, proposal, parts, why, code)


def _withdraw(ledger: Ledger, proposal: Proposal, changed: list[Part], why: str, code: Code) -> Changed:
    others = _likely_changed_too(ledger, proposal, changed)
    lifecycle.move(ledger, proposal, Move.WITHDRAW, why, code)
    lifecycle.move_all(ledger, others, Move.WITHDRAW, why, Code.INVALID_ARGUMENTS)
    return Changed()


def _likely_changed_too(ledger: Ledger, proposal: Proposal, parts: list[Part]) -> list[Proposal]:
    """The calls to look at afresh and put on the same new card, so that one more click covers them all."""
    listed = proposals.listed(ledger.tx, ledger.run.id, proposal.batch)
    if proposal.templated and parts == [Part.ARGUMENTS]:  # A result that no reference may stand for.
        results = references.sources(ledger.value(proposal.arguments))
        templated = (each for each in listed if each.templated)
        return [each for each in templated if results & references.sources(ledger.value(each.arguments))]
    old_tool = proposal.tool_digest if Part.TOOL in parts else None
    return [each for each in listed if each.card_id == proposal.card_id or each.tool_digest == old_tool]


def _facts_named(labels: list[str]) -> str:
    return f"the fact{'s' * (len(labels) > 1)} " + ", ".join(f"“{label}”" for label in labels)


def _recount(assessor: Assessor, proposal: Proposal, verdict: Allow | Ask, case: Case) -> None:
    """If this approval no longer suffices, recount the rest of its card too, so that one click will do."""
    reopens = proposal.state == ProposalState.APPROVED and isinstance(verdict, Ask)
    assessor.recount(proposal, verdict, case.evidence)
    if reopens:
        rest = assessor.ledger.tx.where(Proposal, card_id=proposal.card_id, state=ProposalState.APPROVED)
        for other in rest:
            assessor.recount(other)
