"""Facts that keep changing, such as a balance that each payment of a list lowers.

A changed fact normally sends a call back to its approvers, which would cost a click for every payment. Once
a fact has been seen to change like this, the next card says so beside its value, and only then may it differ.
Rules always go by its fresh value.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from sayso.approvals import proposals
from sayso.approvals.shown import unlike
from sayso.base.canonical import fingerprint
from sayso.ledger.ledger import Ledger
from sayso.policy.cases import Case
from sayso.policy.evidence import Changing, Evidence
from sayso.policy.inspection import arguments_of
from sayso.store.tables import Proposal, calls

_NAMES = (
    "account|beneficiary|card|code|customer|iban|id|no|number|owner|payee|phone|recipient|routing|user|vendor"
)
_NAMES_SOMETHING = re.compile(rf"(?:\b|_|(?<=[a-z])(?=[A-Z]))(?i:{_NAMES})\W*$")
_TIME = r"[\d T/-]*\d:\d\d[\d:.+ -]*[A-Za-z]{0,4}"
_AMOUNT = r"\d+(?:[, ]\d{2,3})*\.\d+|\d+(?:[. ]\d{3})*,\d+|\d{1,3}(?:,\d{3})+"
"""It has one decimal mark at most, which an address such as 10.0.0.1 does not."""
_TIME_OR_AMOUNT = re.compile(rf"{_TIME}|\D{{0,4}}(?:{_AMOUNT})\D{{0,4}}")


def excused(ledger: Ledger, proposal: Proposal, case: Case) -> set[str]:
    """The labels of the facts that have changed in the way that the card said they would."""
    shown = _evidence(ledger, proposal)

    def as_expected(label: str) -> bool:
        how, value = shown.changing.get(label), case.evidence.shown.get(label)
        if how != Changing.WITH_THE_LIST:
            return how == Changing.BY_ITSELF and _is_measure(label, value)
        return _follows_own_write(ledger, proposal, case, label) and (
            _is_measure(label, value) or _was_seen(ledger, proposal, label, shown.shown.get(label), value)
        )

    return set(filter(as_expected, unlike(shown.shown, case.evidence.shown)))


def unsteady(ledger: Ledger, proposal: Proposal, case: Case) -> list[str]:
    """The labels of the facts that have changed twice running, and that no card could excuse."""
    return [
        label
        for label in _changed_twice(ledger, proposal, case)
        if not _is_measure(label, case.evidence.shown.get(label))
        and not _follows_own_write(ledger, proposal, case, label)
    ]


def with_the_list(ledger: Ledger, earlier: Proposal, case: Case) -> dict[str, Changing]:
    """The facts that the list's own writes change, judging by the first call that is asked about again."""
    changed = unlike(_evidence(ledger, earlier).shown, case.evidence.shown)
    own = (label for label in changed if _follows_own_write(ledger, earlier, case, label))
    return dict.fromkeys(own, Changing.WITH_THE_LIST)


def marks(
    ledger: Ledger, earlier: Proposal, case: Case, of_list: Mapping[str, Changing]
) -> dict[str, Changing]:
    """What the next version of a proposal says of its facts, by label."""
    shown = case.evidence.shown
    restless = (
        label for label in _changed_twice(ledger, earlier, case) if _is_measure(label, shown.get(label))
    )
    known = {**of_list, **_evidence(ledger, earlier).changing}
    found = known | dict.fromkeys(restless, Changing.BY_ITSELF)
    return {label: how for label, how in found.items() if label in shown}


def _evidence(ledger: Ledger, proposal: Proposal) -> Evidence:
    return Evidence.of(ledger.value(proposal.facts))


def _changed_twice(ledger: Ledger, proposal: Proposal, case: Case) -> list[str]:
    """The labels that differ between the version before and the proposal, and again in the case."""
    before = proposals.version_before(ledger.tx, proposal)
    if not before or before.replaced_by:
        return []
    first, second = _evidence(ledger, before).shown, _evidence(ledger, proposal).shown
    once = set(unlike(first, second)) & first.keys()
    return [label for label in unlike(second, case.evidence.shown) if label in once]


def _is_measure(label: str, value: Any) -> bool:
    """A number, an amount or a time. A name or an account says who is affected, and must never drift."""
    if _NAMES_SOMETHING.search(label):
        return False
    if isinstance(value, str):
        return len(value) <= 40 and bool(_TIME_OR_AMOUNT.fullmatch(value))
    return type(value) in (int, float)


def _was_seen(ledger: Ledger, proposal: Proposal, label: str, old: Any, new: Any) -> bool:
    """Whether the new value is that of the card's first call or, in a list, the writes' own arguments."""
    if isinstance(old, list) and isinstance(new, list):
        written = {fingerprint(each) for made in _written_since(ledger, proposal) for each in made.values()}
        return {*map(fingerprint, old)} ^ {*map(fingerprint, new)} <= written
    first = ledger.tx.first(Proposal, card_id=proposal.card_id, position=1)
    return first is not None and new == _evidence(ledger, first).shown.get(label)


def _follows_own_write(ledger: Ledger, proposal: Proposal, case: Case, label: str) -> bool:
    """Whether, since the fact was shown, the list has made a write about the thing that it is read from."""
    facts = [fact for fact in case.policy.facts_for(case.tool) if label in fact.show]
    names = {name for fact in facts for each in fact.arguments.values() for name in arguments_of(each)}
    subject = [case.arguments.get(name) for name in names]
    return any(all(each in made.values() for each in subject) for made in _written_since(ledger, proposal))


def _written_since(ledger: Ledger, proposal: Proposal) -> Iterator[dict[str, Any]]:
    """The arguments of the batch's writes, newest first."""
    made = sa.select(calls.c.executed_arguments).where(
        calls.c.run_id == proposal.run_id,
        calls.c.batch == proposal.batch,
        calls.c.scope == "write",
        calls.c.executed_at >= proposal.created_at,
    )
    for digest in ledger.tx.execute(made.order_by(calls.c.position.desc())).scalars().all():
        yield json.loads(ledger.text(digest) or "{}")
