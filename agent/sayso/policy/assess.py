"""May this call run now? This is the only answer, and it is computed from plain values alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sayso.base.outcomes import RAN, Code, Outcome
from sayso.config.units import describe_duration
from sayso.config.values import REQUESTER
from sayso.policy import seats
from sayso.policy.budgets import Charge
from sayso.policy.cases import Case
from sayso.policy.found_approvers import NobodyFound, requirement_for
from sayso.policy.people import People
from sayso.policy.rules import CompiledRule, Requirement, describe_approvers, describe_budget
from sayso.policy.tokens import TokenHistory
from sayso.tools.definition import ToolSpec

REMEMBERED = {
    Code.PENDING: "is still under way",
    Code.DECLINED: "was declined",
    Code.EXPIRED: "expired without a decision",
    Code.OUTCOME_UNKNOWN: "may or may not have succeeded",
    **dict.fromkeys(RAN, "has already succeeded"),
}
"""The outcomes after which the same call is refused. One that certainly never ran may be made again."""

_UNVOUCHED = "It would need no approval, but outside text may have chosen where it goes or what it acts on."
_PERSONAL = "It would need no approval, but it could pass on what the requester's own account has read."
_SHOWN_TO_OTHERS = (
    "It may hold what your own account has read, so you see it first. "
    "If you approve, its approvers will be shown it, and will decide."
)


@dataclass(frozen=True)
class Asked:
    """What people have already been asked about a call."""

    requirements: Sequence[Requirement]
    earlier: Sequence[Case] = ()
    """The other arguments that it has had, before or between edits."""
    approvals: Mapping[str, float] = field(default_factory=dict)
    """By voter, how many seconds ago they approved. Time under a freeze is left out."""
    waited: float = 0
    """Seconds since this version was put to them."""
    editors: Collection[str] = ()
    requester_agreed: bool = False
    """They approved it, perhaps on a card that has been withdrawn so as to ask its approvers."""


@dataclass(frozen=True)
class History:
    """What has happened in the run that bears on a call."""

    doubted: bool = False
    """An earlier call of its tool has an unknown outcome."""
    repeat: Code | None = None
    """How the same call ended, if that is remembered."""
    approvals: int = 0
    """How many approvals the rules have asked for in the run. Zero if this call is one of them."""
    other_approvals: int = 0
    """All that the run has asked for, those for origins too, but without this call."""
    asked: Asked | None = None
    own_limits: dict[str, Any] | None = None
    """The limits that the run's playbook sets."""
    token: TokenHistory = field(default_factory=TokenHistory)


@dataclass(frozen=True)
class Refuse:
    code: Code
    reason: str
    rule: CompiledRule | None = None
    denied: bool = False
    """The rule's action is "deny". Other refusals have the same code."""
    limit: str = ""
    """The limit that the call met, as a sentence without its full stop."""

    @property
    def outcome(self) -> Outcome:
        return Outcome.error(self.code, self.reason)


@dataclass(frozen=True)
class Allow:
    rule: CompiledRule
    charge: Charge | None
    requirements: Sequence[Requirement] = ()
    """The requirements that its votes meet. There are none if the rule alone allows it."""


@dataclass(frozen=True)
class Ask:
    rule: CompiledRule
    charge: Charge | None
    requirements: Sequence[Requirement]
    """Every one must have all its seats filled."""
    outdated: Sequence[str] = ()
    """The voters whose approval is too old to count."""

    @property
    def for_origins(self) -> bool:
        return all(need.for_origins for need in self.requirements)


Verdict = Refuse | Allow | Ask


def assess(case: Case, people: People, history: History, spent: Mapping[str, float]) -> Verdict:
    """`spent` has, by account, what other calls have taken from each budget that the cases could draw on."""
    if fault := case.policy.fault:
        return Refuse(Code.NOT_PERMITTED, fault)
    if case.asker.is_timed_undo:  # It was decided with its write, and outlives that write's requester.
        return (
            Refuse(*case.evidence.failure) if case.evidence.failure else Allow(case.policy.timed_undo, None)
        )
    if unfit := people.why_not_start(case.asker.requester):
        return Refuse(Code.NOT_PERMITTED, f"The requester {unfit}.")
    if history.token.stopped:
        return Refuse(Code.NOT_PERMITTED, history.token.stopped)
    if case.evidence.failure:
        return Refuse(*case.evidence.failure)
    ruling = _by_the_rules(case, people, history, spent)
    if not isinstance(ruling, Refuse) and case.undo_after(ruling.rule):
        ruling = _with_timed_undo(case, people, ruling)
    if isinstance(ruling, Refuse):
        return ruling
    rule, needed = ruling.rule, ruling.requirements
    if asked := history.asked:
        # An edit can add approvers and never sheds any, and what was asked stays asked if the rules relax.
        rulings = [*(_by_the_rules(each, people, history, spent) for each in asked.earlier), ruling]
        every = (need for each in rulings if isinstance(each, Ask) for need in each.requirements)
        distinct = {(need.audience, need.preview, need.approve_own_edits): need for need in every}
        needed = [_by_now(need, asked) for need in distinct.values() or asked.requirements]
        editors = seats.editors_to_second(people, needed, asked.editors, case.asker.requester)
        needed = [need.model_copy(update={"editors": editors}) for need in needed]
    # A card for a target's origin must not bring a refusal that the call would otherwise not get.
    by_a_rule = not all(need.for_origins for need in needed)
    turned_down = needed and history.repeat in (Code.DECLINED, Code.EXPIRED)
    if history.repeat and (by_a_rule or turned_down or runs_once(case, rule)):
        return duplicate(history.repeat, rule)
    if history.token.declined:
        lately = describe_duration(case.policy.config.limits.token_repeats)
        reason = f"The same call was declined in the past {lately}. Do not repeat it."
        return Refuse(Code.DUPLICATE_CALL, reason, rule)
    if not needed:
        return ruling
    if by_a_rule and (too_much := _why_not_ask(case, history)):
        return replace(too_much, rule=rule)
    verdict = _by_the_votes(case, people, Ask(rule, ruling.charge, needed), asked.approvals if asked else {})
    if isinstance(verdict, Ask) and _needs_leave_to_show(case, needed, asked):
        return replace(verdict, requirements=[_leave_to_show(need) for need in needed])
    return verdict


def runs_once(case: Case, rule: CompiledRule) -> bool:
    return case.tool.scope == "write" or not rule.settings.repeatable


def duplicate(earlier: Code, rule: CompiledRule | None) -> Refuse:
    reason = f"The same call {REMEMBERED[earlier]} in this run. Do not repeat it."
    return Refuse(Code.DUPLICATE_CALL, reason, rule)


def denial(rule: CompiledRule, past_budget: str = "") -> Refuse:
    reason = f"{past_budget}The rule “{rule.label}” denies this call."
    return Refuse(Code.NOT_PERMITTED, reason, rule, denied=True)


def endless(why: str, rule: CompiledRule) -> Refuse:
    """The refusal of a write that is meant to last for a limited time, and cannot be undone."""
    return Refuse(Code.NOT_PERMITTED, f"It is to be undone by itself, and it could not be: {why}.", rule)


def past_limit(code: Code, limit: str, advice: str = "") -> Refuse:
    return Refuse(code, f"{limit}. {advice}".rstrip(), limit=limit)


def _by_the_rules(case: Case, people: People, history: History, spent: Mapping[str, float]) -> Verdict:
    """What the first rule says that applies to this person and has room in its budget."""
    past_budget = ""
    for match in case.matches:
        rule, charge, error = match.rule, match.charge, match.error
        if (users := rule.settings.users) and not people.lists(users, case.asker.requester):
            if not (unread := people.unread_groups(users)):
                continue
            error = f"the members of {unread[0]} are not known"
        elif match.lacks_evidence and history.asked:
            # A worker will look it up before the call runs. Until then, ask the same people.
            return Ask(rule, None, history.asked.requirements)
        if error:
            return Refuse(
                Code.NOT_PERMITTED, f"The rule “{rule.label}” could not be evaluated: {error}.", rule
            )
        if charge and charge.amount < 0:
            past_budget = f"A negative amount is outside the budget of {describe_budget(rule.settings)}. "
        elif charge and round(spent.get(charge.account, 0) + charge.amount, 9) > charge.cap:
            past_budget = f"It is past the budget of {describe_budget(rule.settings)}. "
        elif rule.settings.action == "deny":
            return denial(rule, past_budget)
        elif need := rule.requirement:
            if rule.approvers_from:
                found = requirement_for(need, match.approvers, people, case.asker.requester)
                if isinstance(found, NobodyFound):
                    reason = f"{found.why}. The rule “{rule.label}” names nobody else, so it is refused."
                    return Refuse(Code.NO_APPROVER, reason, rule)
                need = found
            return _ask(case, rule, charge, need.model_copy(update={"why": past_budget + need.why}))
        elif history.doubted:
            why = "The outcome of an earlier call of this tool in this run is unknown."
            need = case.policy.default_requirement.model_copy(update={"rule": rule.label, "why": why})
            return _ask(case, rule, charge, need)
        elif case.unvouched(rule):
            return _ask(case, rule, charge, _for_origins(case, rule, people, history))
        elif case.evidence.after_personal and case.tool.scope == "write" and not case.tool.is_own:
            return _ask(case, rule, charge, _for_personal_results(case, rule))
        else:
            return Allow(rule, charge)
    raise AssertionError("A default rule matches every call")


def _with_timed_undo(case: Case, people: People, ruling: Allow | Ask) -> Verdict:
    """The verdict on a write with `undo_after`. It covers the undo too, which will later run unasked.

    If the caller set that time, and not the rule, the rules for the undoing tool must also be met.
    """
    policy, rule = case.policy, ruling.rule
    obstacle = "" if policy.undo_for(case.tool.name) else case.evidence.no_undo
    if obstacle or not (inverse := policy.undo_tool(case.tool)):
        return endless(obstacle or f"{case.tool.name} has no undo", rule)
    if rule.settings.undo_after:
        return ruling
    if (undo := policy.undo_for(case.tool.name)) and not undo.needed:
        return endless("with no undo.needed, its undo could take away what was there before", rule)
    needed = {need.audience: need for need in ruling.requirements}
    for its in policy.outlook(ToolSpec.stand_in(inverse), people, case.asker.requester):
        if its.settings.action == "deny":
            reason = f"It is to be undone by {inverse}, which the rule “{its.label}” may deny."
            return Refuse(Code.NOT_PERMITTED, reason, rule)
        if its.approvers_from:  # They are found for one call at a time, and the inverse is yet to be made.
            if its is not rule:
                return endless(f"the rule “{its.label}” looks up the approvers of {inverse}", rule)
        elif need := its.requirement:
            terms = {"why": f"It will be undone by {inverse}, which needs approval.", "preview": None}
            needed.setdefault(
                need.audience, _ask(case, rule, None, need.model_copy(update=terms)).requirements[0]
            )
    return Ask(rule, ruling.charge, [*needed.values()]) if needed else ruling


def _ask(case: Case, rule: CompiledRule, charge: Charge | None, need: Requirement) -> Ask:
    if case.asker.is_token:  # A program takes success to mean that what it sent has run.
        need = need.model_copy(update={"editable": bool(rule.settings.editable)})
    if case.asker.is_undo:  # An edited inverse would be on record as an undo, and not be one.
        need = need.model_copy(update={"editable": False})
    return Ask(rule, charge, [need])


def _for_origins(case: Case, rule: CompiledRule, people: People, history: History) -> Requirement:
    """The usual approvers. If they cannot be asked, the requester, whose word would have vouched anyway."""
    terms = {"rule": rule.label, "why": _UNVOUCHED, "for_origins": True}
    usual = case.policy.default_requirement.model_copy(update=terms)
    alone = usual.model_copy(update={"approvers": (REQUESTER,), "quorum": 1, "channel": None})
    if history.asked:
        spared = any(
            each.for_origins and each.audience == alone.audience and not each.goes_first
            for each in history.asked.requirements
        )
    else:
        token = replace(history.token, approvals=history.token.other_approvals)
        spared = bool(_why_not_ask(case, replace(history, approvals=history.other_approvals, token=token)))
    return alone if spared or not seats.could_be_met(people, usual, case.asker.requester) else usual


def _for_personal_results(case: Case, rule: CompiledRule) -> Requirement:
    """Only the requester may see what their own account has read, so only they can pass it on."""
    usual = case.policy.default_requirement
    return Requirement(
        rule=rule.label,
        why=_PERSONAL,
        approvers=(REQUESTER,),
        quorum=1,
        channel=None,
        expires=usual.expires,
        editable=usual.editable,
        for_origins=True,
    )


def _needs_leave_to_show(case: Case, needed: Sequence[Requirement], asked: Asked | None) -> bool:
    """Whether a card would show others what may be the requester's alone, before the requester agreed."""
    if all(need.is_private for need in needed):
        return False
    if not asked:
        return case.evidence.after_personal
    was_shown = not all(need.is_private for need in asked.requirements)
    is_personal = any(each.evidence.after_personal for each in (case, *asked.earlier))
    return is_personal and not (asked.requester_agreed or was_shown)


def _leave_to_show(need: Requirement) -> Requirement:
    return Requirement(
        rule=need.rule,
        why=_SHOWN_TO_OTHERS,
        approvers=(REQUESTER,),
        quorum=1,
        channel=None,
        expires=need.expires,
        editable=False,  # The approvers' card would quote what an edit had taken out.
        preview=need.preview,
        for_origins=need.for_origins,
        goes_first=True,
    )


def _why_not_ask(case: Case, history: History) -> Refuse | None:
    """The limit on approvals that the run or its token has reached, if any."""
    limits = case.policy.config.limits.overridden(history.own_limits)
    if history.approvals >= limits.run_approvals:
        limit = f"A run may ask for {limits.run_approvals} approvals"
        advice = "Stop, and report what is left. It needs a new task, or an admin to raise run_approvals."
        return past_limit(Code.APPROVAL_LIMIT, limit, advice)
    if history.token.approvals >= limits.token_approvals:
        limit = f"A token may ask for approval {limits.token_approvals} times an hour"
        return past_limit(Code.APPROVAL_LIMIT, limit)
    return None


def _by_now(need: Requirement, asked: Asked) -> Requirement:
    """The requirement, escalated if its time has come."""
    was = any(each.escalated and each.audience == need.audience for each in asked.requirements)
    escalated = was or (need.escalate_after is not None and asked.waited >= need.escalate_after)
    return need.model_copy(update={"escalated": escalated})


def _by_the_votes(case: Case, people: People, ask: Ask, approvals: Mapping[str, float]) -> Verdict:
    needed = ask.requirements
    good_for = min(need.expires for need in needed)
    voters = [voter for voter, age in approvals.items() if age <= good_for]
    seated = all(seats.is_met(people, need, voters, case.asker.requester) for need in needed)
    if seated and not seats.unseconded(people, needed, voters, case.asker.requester):
        return Allow(ask.rule, ask.charge, needed)
    for need in needed:
        if not seats.could_be_met(people, need, case.asker.requester):
            reason = (
                f"The rule “{need.rule}” needs {describe_approvers(need)} to approve, "
                "and too few of them are able to. An admin must name more approvers."
            )
            return Refuse(Code.NO_APPROVER, reason, ask.rule)
    return Ask(ask.rule, ask.charge, needed, [voter for voter in approvals if voter not in voters])
