"""Calls as the record has them: what was asked, what the gate said, and how long each used a budget."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.approvals.proposals import requirements
from sayso.audit.reading import Found, pages, start_of_payload, whole
from sayso.base.outcomes import Code
from sayso.gate.finish import TOOK_NO_EFFECT
from sayso.policy.evidence import Evidence
from sayso.store.database import Database
from sayso.store.states import UNUSED, EventKind, ProposalState
from sayso.store.tables import Proposal, Run, Snapshot, calls, cards, events, payloads, proposals, runs
from sayso.store.transaction import Transaction
from sayso.what_if.rulings import ALLOW, APPROVE, Ruling

_REFUSALS = (Code.NOT_PERMITTED, Code.DUPLICATE_CALL, Code.APPROVAL_LIMIT, Code.NO_APPROVER)
_VERDICT_CHANGES = (
    EventKind.CALL_ASSESSED,
    EventKind.CALL_ASKED,
    EventKind.PROPOSAL_REOPENED,
    EventKind.PROPOSAL_AMENDED,
)

_ARGUMENTS = sa.func.coalesce(calls.c.executed_arguments, calls.c.arguments)
_CALLS = sa.select(
    calls,
    sa.select(start_of_payload())
    .where(payloads.c.chain == calls.c.run_id, payloads.c.digest == _ARGUMENTS)
    .scalar_subquery()
    .label("arguments_text"),
).where(~calls.c.rehearsal)


@dataclass(frozen=True)
class PastCall:
    row: Found
    """A row of `calls`."""
    run: Run
    versions: Sequence[Proposal]
    """The versions of its proposal, in order. There are none if nobody was asked."""

    @property
    def was_listed(self) -> bool:
        """People were asked about it along with an earlier call of its batch."""
        return self.row.lineage not in (None, self.row.id)

    @property
    def edit(self) -> Proposal | None:
        return self.versions[-1] if self.versions and self.versions[-1].edited_by else None

    @property
    def undo_after_asked(self) -> float | None:
        """When its caller wanted it undone. That is on record only if people were asked."""
        return self.versions[0].undo_after_asked if self.versions else None

    @property
    def is_of_a_token(self) -> bool:
        """An outside caller made it directly, and not from a script."""
        return bool(self.run.token) and not self.row.script_id

    @property
    def refusal(self) -> str | None:
        """Its outcome, if nobody was asked."""
        return None if self.versions else self.row.outcome

    @property
    def ruling(self) -> Ruling | None:
        """None if it was refused before any rule was read."""
        row = self.row
        if self.versions:
            need = requirements(self.versions[0])[-1]
            return Ruling(APPROVE, need.rule, need)
        if not row.rule:
            return None
        if row.lineage or row.outcome == Code.DIRECT_ONLY:  # It needed approval, and got no card.
            return Ruling(APPROVE, row.rule)
        return Ruling(row.outcome if row.outcome in _REFUSALS and not row.executed_at else ALLOW, row.rule)

    @property
    def failed(self) -> bool:
        """It began, and its tool said that nothing was changed."""
        return bool(self.row.executed_at) and (self.row.late_outcome or self.row.outcome) in TOOK_NO_EFFECT

    def reserved_until(self, window: float) -> float:
        """When it stopped counting against a budget with this window."""
        row = self.row
        if row.executed_at:
            return float(row.executed_at + ((row.duration_ms or 0) / 1000 if self.failed else window))
        if self.versions:
            return closed_at(self.versions[-1])
        return math.inf if row.outcome == Code.PENDING else float(row.requested_at)

    def was_judged_again(self, db: Database) -> bool:
        """Whether its verdict changed while it waited. `ruling` is then the later one."""
        if self.row.executed_at == self.row.requested_at and not self.versions:
            return False
        subjects = [f"{calls.name}:{self.row.id}", *(f"{proposals.name}:{each.id}" for each in self.versions)]
        found = sa.exists().where(
            events.c.chain == self.run.id, events.c.kind.in_(_VERDICT_CHANGES), events.c.subject.in_(subjects)
        )
        with db.read() as tx:
            return bool(tx.execute(sa.select(found)).scalar())

    def arguments(self, db: Database) -> tuple[Any, bool]:
        """The arguments as first asked, and whether the gate had loaded their handles."""
        row = self.row
        if self.versions and not self.versions[0].templated:
            return stored(db, row.run_id, self.versions[0].arguments), True
        text = whole(db, row.run_id, row.executed_arguments or row.arguments, row.arguments_text)
        return json.loads(text or "null"), bool(row.executed_arguments)

    def evidence(self, db: Database) -> Evidence:
        if self.versions:
            return evidence_of(db, self.versions[0], self.row.facts)
        return Evidence.of(stored(db, self.run.id, self.row.facts))


def closed_at(proposal: Proposal) -> float:
    """When a proposal whose call never began gave up its share of a budget."""
    return math.inf if proposal.state in UNUSED else proposal.decided_at or proposal.created_at


def evidence_of(db: Database, proposal: Proposal, otherwise: str | None = None) -> Evidence:
    """The proposal's evidence, with its card's dry run even if no rule read that at the time."""
    facts = stored(db, proposal.run_id, proposal.facts or otherwise) or {}
    preview = facts.get("preview") or stored(db, proposal.run_id, proposal.preview_facts)
    return Evidence.of(facts if preview is None else facts | {"preview": preview})


def stored(db: Database, run_id: str, digest: str | None) -> Any:
    if not digest:
        return None
    with db.read() as tx:
        return tx.payload(run_id, digest)


def groups_of(db: Database, policy: str | None) -> dict[str, list[str]] | None:
    """The `[groups]` of the policy with this digest. None if it is not on record."""
    with db.read() as tx:
        found = tx.where(Snapshot, digest=policy) if policy else []
    return json.loads(found[0].body)["policy"].get("groups", {}) if found else None


def past_calls(db: Database, *conditions: sa.ColumnElement[bool]) -> Iterator[PastCall]:
    """Oldest first, without rehearsals."""
    for rows in pages(db, _CALLS.where(*conditions), (calls.c.requested_at, calls.c.id)):
        with db.read() as tx:
            found = tx.select(Run, sa.select(runs).where(runs.c.id.in_({row.run_id for row in rows})))
            versions = _versions(tx, [row.lineage for row in rows if row.lineage])
        by_id = {run.id: run for run in found}
        yield from (PastCall(row, by_id[row.run_id], versions.get(row.lineage, ())) for row in rows)


def listed_with(db: Database, asking: PastCall) -> dict[str, Proposal]:
    """By lineage and in order, the later calls that were first put to people along with this one."""
    row = asking.row
    its_cards = sa.select(cards.c.id).where(
        cards.c.run_id == row.run_id, cards.c.asked_by == row.position, cards.c.plan.is_not(None)
    )
    first_versions = sa.select(proposals).where(
        proposals.c.card_id.in_(its_cards),
        proposals.c.batch == row.batch,
        proposals.c.lineage == proposals.c.id,
    )
    with db.read() as tx:
        found = tx.select(Proposal, first_versions.order_by(proposals.c.position))
    return {each.lineage: each for each in found}


def _versions(tx: Transaction, lineages: Sequence[str]) -> dict[str, list[Proposal]]:
    kept = sa.select(proposals).where(
        proposals.c.lineage.in_(lineages), proposals.c.state != ProposalState.DISCARDED
    )
    versions = defaultdict(list)
    for proposal in tx.select(Proposal, kept.order_by(proposals.c.version)) if lineages else ():
        versions[proposal.lineage].append(proposal)
    return versions
