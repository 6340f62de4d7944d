"""What earlier calls mean for this one. The gate, `explain`, `test` and `replay` all reach `assess` here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from sayso.base.outcomes import RAN, Code
from sayso.policy.assess import REMEMBERED, Ask, History, Verdict, assess, runs_once
from sayso.policy.budgets import Charge
from sayso.policy.cases import Case
from sayso.policy.people import People
from sayso.store.states import ProposalState, RunKind
from sayso.store.tables import Proposal, Run, calls, proposals
from sayso.store.transaction import Transaction, among

_TURNED_DOWN = (Code.DECLINED, Code.EXPIRED)

_RUN, _FINGERPRINT = sa.bindparam("run_id", type_=sa.String), sa.bindparam("fingerprint", type_=sa.String)
_CALLS = sa.select(calls.c.id, calls.c.outcome, calls.c.scope, calls.c.position, calls.c.lineage)
_SAME_CALLS = sa.union_all(
    *(
        _CALLS.where(column == _FINGERPRINT, calls.c.run_id == _RUN)
        for column in (calls.c.fingerprint, calls.c.edited_fingerprint)
    )
)
_SAME_PROPOSALS = sa.select(proposals.c.lineage).where(
    proposals.c.run_id == _RUN,
    proposals.c.state == sa.bindparam("state"),
    sa.or_(proposals.c.asked_fingerprint == _FINGERPRINT, proposals.c.fingerprint == _FINGERPRINT),
)
_LATER_WRITE = sa.exists().where(
    calls.c.run_id == _RUN,
    calls.c.position > sa.bindparam("position"),
    calls.c.scope == sa.literal_column("'write'"),
    among(calls.c.outcome, [*RAN, Code.OUTCOME_UNKNOWN]),
)
_WROTE_AFTER = sa.select(_LATER_WRITE.label("found"))


def is_repeat(kind: RunKind, earlier: Code, *, write_between: bool) -> bool:
    """Whether a call is refused because the same call of its run ended as `earlier`.

    A playbook or an outside program that pauses, resumes and pauses again means all three. A model that
    does so is more likely going round in circles. What people turned down stays turned down for all.
    """
    write_between |= kind == RunKind.UNDO  # Two writes may well have the same inverse.
    deliberate = write_between and kind != RunKind.AGENT and earlier not in _TURNED_DOWN
    return earlier in REMEMBERED and not deliberate


def judge(
    case: Case,
    people: People,
    history: History,
    *,
    spent: Callable[[Charge], float],
    ending: Callable[[str], Code | None] = lambda fingerprint: None,
    supposed: Counter[str] | None = None,
) -> Verdict:
    """Look up the parts of the past that depend on the case, and assess it.

    `ending` says how the run's earlier call with a fingerprint ended. `supposed` has, by account, what the
    earlier calls of a list would spend.
    """
    if not history.repeat and (history.asked or not _is_free_read(case)):
        history = replace(history, repeat=next(filter(None, map(ending, case.call.fingerprints)), None))
    cases = case, *(history.asked.earlier if history.asked else ())
    totals = {charge.account: spent(charge) for each in cases for charge in each.charges}
    supposed = supposed or Counter()
    return assess(case, people, history, {name: total + supposed[name] for name, total in totals.items()})


def judge_alone(tx: Transaction, case: Case) -> Verdict:
    """What the rules say of a call taken by itself: with no earlier call, and no budget spent."""
    return judge(case, People.stored(tx, case.policy.config), History(), spent=lambda _: 0)


def is_remembered(case: Case, verdict: Verdict) -> bool:
    """Whether a later call with the same fingerprint can be refused as a repeat of this one."""
    return isinstance(verdict, Ask) or bool(verdict.rule and runs_once(case, verdict.rule))


def ending_in(
    tx: Transaction,
    run: Run,
    fingerprint: str,
    *,
    except_for: str | None,
    proposal: Proposal | None = None,
    foreseen: bool = False,
) -> Code | None:
    """How another of the run's calls with this fingerprint ended, if that forbids a repeat.

    A `foreseen` call has not been made yet, so another write may still come before it.
    """
    same = {"run_id": run.id, "fingerprint": fingerprint}
    # A no comes first, since a read that has only succeeded may be free to repeat.
    for found in sorted(tx.fetch(_SAME_CALLS, same), key=lambda each: each["outcome"] not in _TURNED_DOWN):
        if found["id"] == except_for:
            continue
        earlier = Code(found["outcome"])
        if earlier in _TURNED_DOWN and _decided_separately(tx, run, proposal, found["lineage"]):
            continue
        between = found["scope"] == "write" and (foreseen or _wrote_after(tx, run, found["position"]))
        if is_repeat(run.kind, earlier, write_between=between):
            return earlier
    # A listed call may have been turned down although its script never got that far.
    for state in (ProposalState.DECLINED, ProposalState.EXPIRED) if run.approvals else ():
        for found in tx.fetch(_SAME_PROPOSALS, same | {"state": state}):
            if not _decided_separately(tx, run, proposal, found["lineage"]):
                return Code(state)
    return None


def _wrote_after(tx: Transaction, run: Run, position: int) -> bool:
    """Whether a later write ran, or may have. A run with no model has at most one script to look in."""
    return bool(tx.fetch(_WROTE_AFTER, {"run_id": run.id, "position": position})[0]["found"])


def _decided_separately(tx: Transaction, run: Run, proposal: Proposal | None, lineage: str | None) -> bool:
    """Whether this call and the turned-down one share a card, where people could untick just one."""
    if not proposal or run.kind == RunKind.AGENT or lineage == proposal.lineage:
        return False
    return tx.exists(Proposal, lineage=lineage, card_id=proposal.card_id)


def _is_free_read(case: Case) -> bool:
    rules = (match.rule for match in case.matches)
    return all(
        not rule.requirement and not runs_once(case, rule) and not case.unvouched(rule) for rule in rules
    )
