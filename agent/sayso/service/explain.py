"""What the gate would do with one call under a configuration. Nothing is run, stored or spent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel

from sayso.config import Config
from sayso.outcomes import Code
from sayso.policy.judge import Judge
from sayso.policy.people import People
from sayso.policy.rules import Policy, Requirement, describe_budget
from sayso.store.database import Database
from sayso.store.states import Standing
from sayso.store.tables import Person
from sayso.store.transaction import Transaction
from sayso.tools.arguments import parse, validate
from sayso.tools.definition import ToolSpec


@dataclass(frozen=True)
class Explanation:
    arguments: dict[str, Any]
    """With their defaults filled in."""
    rule: str | None
    refusal: tuple[Code, str] | None
    requirement: Requirement | None
    charge: tuple[float, str] | None
    """How much it would take, and of which budget."""
    assumed_member: bool
    """The requester has not been looked up, and was taken for a full member."""
    has_budget: bool
    unread_groups: list[str]
    """User groups whose members are not known, and could change the verdict."""


class _AssumingMember(People):
    """The bot looks a requester up when they first ask. Until then, this takes them for a full member."""

    def __init__(self, tx: Transaction, config: Config, requester: str) -> None:
        super().__init__(tx, config)
        self._requester = requester
        self.assumes = tx.find(Person, requester) is None

    def person(self, user: str) -> Person | None:
        if user == self._requester and self.assumes:
            return Person(id=user, name=user, standing=Standing.MEMBER, refreshed_at=0)
        return super().person(user)


def explain(db: Database | None, policy: Policy, tool: ToolSpec, arguments: str, user: str) -> Explanation:
    """With no database, nobody is known and no budget is spent. Raises InvalidArguments."""
    checked, rules = validate(tool, parse(arguments)), policy.covering(tool)
    named = [*(policy.config.users or [])]
    for rule in rules:
        named += [*(rule.settings.users or []), *(rule.requirement.approvers if rule.requirement else [])]
    with db.read() if db else _empty_tables() as tx:
        judge = Judge(tx, policy, user)
        judge.people = people = _AssumingMember(tx, policy.config, user)
        verdict = judge.verdict(tool, checked)
        refusal = (Code.NOT_PERMITTED, verdict.refusal) if verdict.refusal else None
        if verdict.requirement and (nobody := judge.why_no_approver([verdict.requirement])):
            refusal = Code.NO_APPROVER, nobody
        charge = None
        if verdict.charge:
            charged = next(rule for rule in rules if rule.label == verdict.rule)
            charge = verdict.charge.amount, describe_budget(charged.settings)
        return Explanation(
            arguments=checked,
            rule=verdict.rule,
            refusal=refusal,
            requirement=verdict.requirement,
            charge=charge,
            assumed_member=people.assumes,
            has_budget=any(rule.settings.budget for rule in rules),
            unread_groups=people.unread_groups(named),
        )


@contextmanager
def _empty_tables() -> Iterator[Transaction]:
    engine = sa.create_engine("sqlite://")
    try:
        SQLModel.metadata.create_all(engine)
        with engine.connect() as connection:
            yield Transaction(connection)
    finally:
        engine.dispose()
