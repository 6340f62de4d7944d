"""The sections of `sayso.toml` that decide calls: approvals, facts and rules."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from sayso.config.values import Channel, Count, LongPeriod, Names, Period, Section, ToolName


class Approvals(Section):
    approvers: Names
    channel: Channel | None = None
    quorum: Count = 1
    expires: Period = 72 * 3600
    editable: bool = True
    approve_own_edits: bool = False
    rehearse: bool = True


class Budget(Section):
    sum: str | None = None
    max: float | str
    """A number, or an expression."""
    per: Literal["requester", "run", "everyone"] = "requester"
    by: str | None = None
    """One total is kept for each value of this expression."""
    window: LongPeriod | None = 24 * 3600
    """None is written as "forever"."""

    @field_validator("max", mode="before")
    @classmethod
    def _number_or_expression(cls, value: object) -> object:
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf
        if not is_number and not isinstance(value, str):
            raise ValueError('write a number from 0 up, or an expression such as "facts.order.total"')
        return value

    @field_validator("window", mode="before")
    @classmethod
    def _forever(cls, value: object) -> object:
        return None if value == "forever" else value

    @property
    def seconds(self) -> float:
        """For how long a call counts."""
        return self.window or math.inf


class Role(Section):
    approvers: Names
    quorum: Count = 1


class Escalation(Section):
    after: Period
    to: Names


class Fact(Section):
    tools: Names
    read: ToolName
    arguments: dict[str, str] = {}
    optional: bool = False
    """The fact is null if its read is answered with 404."""
    show: dict[Annotated[str, Field(min_length=1, max_length=80)], str] = Field({}, max_length=10)


_APPROVAL_KEYS = frozenset(
    {"approvers", "quorum", "require", "escalate", "channel", "expires", "preview"}
    | {"editable", "approve_own_edits", "why", "approvers_from"}
)


class Rule(Section):
    name: str | None = Field(None, min_length=1, max_length=80)
    tools: Names
    scope: Literal["read", "write"] | None = None
    users: Names | None = None
    channels: Annotated[list[Channel], Field(min_length=1)] | None = None
    """Where the task was asked."""
    when: str | None = None
    action: Literal["allow", "approve", "deny"]
    why: str | None = Field(None, min_length=1, max_length=200)
    """What the card says in place of the condition."""
    approvers: Names | None = None
    approvers_from: str | None = Field(None, min_length=1)
    """An expression that gives member ids or emails. `approvers` are then asked only if it finds nobody."""
    quorum: Count | None = None
    require: Annotated[list[Role], Field(min_length=1)] | None = None
    escalate: Escalation | None = None
    approve_own_edits: bool | None = None
    channel: Channel | None = None
    expires: Period | None = None
    editable: bool | None = None
    repeatable: bool = True
    rehearse: bool | None = None
    references: bool = True
    """Whether a call may be approved while a value in it is still to come."""
    preview: str | None = None
    budget: Budget | None = None
    undo_after: Period | None = None
    """The call is undone by itself, this long after it ran at the latest."""
    any_target: bool = False
    """Whether it also allows a call whose targets nothing vouches for."""

    @model_validator(mode="after")
    def _fits_action(self) -> Self:
        if self.any_target and self.action != "allow":
            raise ValueError('any_target can be set only where action = "allow"')
        ignored = self.model_fields_set & _APPROVAL_KEYS
        if self.action != "approve" and ignored:
            raise ValueError(f'{", ".join(sorted(ignored))} can be set only where action = "approve"')
        if self.action == "deny" and self.budget:
            raise ValueError("a denied call spends nothing: put the budget on the rule that allows the call")
        if self.action == "deny" and self.undo_after:
            raise ValueError("a denied call has nothing to undo: put undo_after on the rule that allows it")
        if self.require and (self.approvers or self.quorum):
            raise ValueError("with require, give approvers and quorum inside each of its entries")
        if self.approvers_from and self.require:
            raise ValueError("approvers_from cannot go with require: use one of them")
        if self.approvers_from and self.escalate and not self.channel:
            raise ValueError("a card that goes by DM cannot escalate: give this rule a channel")
        return self

    def approver_lists(self) -> Iterator[tuple[str, list[str]]]:
        """Each with its key inside the rule."""
        yield "approvers", self.approvers or []
        for number, role in enumerate(self.require or [], 1):
            yield f"require[{number}].approvers", role.approvers
        yield "escalate.to", self.escalate.to if self.escalate else []
