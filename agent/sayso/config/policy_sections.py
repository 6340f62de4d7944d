"""The sections of `sayso.toml` that decide calls: approvals, facts and rules."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from sayso.config.values import (
    Channel,
    Count,
    Expression,
    LongPeriod,
    Names,
    Period,
    Section,
    SomePeople,
    ToolName,
)


class Approvals(Section):
    approvers: SomePeople
    """Who may approve. List "requester" to let people approve their own runs' calls."""
    channel: Channel | None = None
    """Where cards go. Required unless the requester is the only approver."""
    quorum: Count = 1
    """How many different approvers it takes."""
    expires: Period = 72 * 3600
    """How long a card or a question waits, and how long an approval lasts."""
    editable: bool = True
    """Whether a call may be edited on its card. A token's call may be only if its own rule says so."""
    approve_own_edits: bool = False
    """Whether an editor's approval is enough, with no second person."""
    rehearse: bool = True
    """Whether scripts are rehearsed, so that a loop's calls share one card."""


class Budget(Section):
    sum: Expression | None = None
    """What one call spends. By default each counts 1. The rule does not match a negative amount."""
    max: float | Expression
    """The cap."""
    per: Literal["requester", "run", "everyone"] = "requester"
    """Whose total it is."""
    by: Expression | None = None
    """Keeps a separate total for each value of this, such as `args.order`."""
    window: LongPeriod | None = 24 * 3600
    """How far back the total goes, or "forever"."""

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
    approvers: SomePeople
    """The people in the role."""
    quorum: Count = 1
    """How many of them it takes."""


class Escalation(Section):
    after: Period
    """How long the card waits first."""
    to: SomePeople
    """People who are then told, and may decide too."""


class Fact(Section):
    tools: Names
    """Globs for the tools whose calls need it."""
    read: ToolName
    """The read tool that has it."""
    arguments: dict[str, Expression] = {}
    """That tool's arguments, such as `{ id = "args.order" }`."""
    optional: bool = False
    """Whether the fact is `null` when an HTTP or OpenAPI read gets a 404. Any other failure refuses the
    call."""
    show: dict[Annotated[str, Field(min_length=1, max_length=80)], Expression] = Field({}, max_length=10)
    """Labels and values for the card."""


_APPROVAL_KEYS = frozenset(
    {"approvers", "quorum", "require", "escalate", "channel", "expires", "preview"}
    | {"editable", "approve_own_edits", "why", "approvers_from"}
)


class Rule(Section):
    name: str | None = Field(None, min_length=1, max_length=80)
    """A unique name for cards and the audit log. The default is `rules[N]`, from 1."""
    tools: Names
    """Globs for the tools that it matches. Letter case counts."""
    scope: Literal["read", "write"] | None = None
    """Matches only reads, or only writes."""
    users: SomePeople | None = None
    """Matches only these people's runs."""
    channels: Annotated[list[Channel], Field(min_length=1)] | None = None
    """Matches only tasks that were asked in these channels."""
    when: Expression | None = None
    """Matches only if this is true. A condition that cannot be evaluated refuses the call."""
    action: Literal["allow", "approve", "deny"]
    """Run the call, ask first, or refuse it. The keys about cards and approvers go only with "approve"."""
    why: str | None = Field(None, min_length=1, max_length=200)
    """Tells approvers why they are asked, in place of the rule's name and condition."""
    approvers: SomePeople | None = None
    """Replaces `approvals.approvers`."""
    approvers_from: Expression | None = Field(None, min_length=1)
    """Gives each call's approvers: a member id, an email, or a list of up to 20. If too few are found, the
    rule's own `approvers` are asked. Not with `require`."""
    quorum: Count | None = None
    """Replaces `approvals.quorum`."""
    require: Annotated[list[Role], Field(min_length=1)] | None = None
    """Several roles that must all approve, in place of `approvers` and `quorum`."""
    escalate: Escalation | None = None
    """Brings in more people when a card waits. Not for a card that goes by DM."""
    approve_own_edits: bool | None = None
    """Replaces `approvals.approve_own_edits`."""
    channel: Channel | None = None
    """Replaces `approvals.channel`. Without it, the people whom `approvers_from` gives are asked by DM."""
    expires: Period | None = None
    """Replaces `approvals.expires`."""
    editable: bool | None = None
    """Replaces `approvals.editable`."""
    repeatable: bool = True
    """`false` refuses a repeated read in one run, as `duplicate_call`."""
    rehearse: bool | None = None
    """`false` keeps these calls out of rehearsals. `true` does not override `approvals.rehearse`."""
    references: bool = True
    """`false` asks about a call only once all its real values are known."""
    preview: str | None = None
    """The name of a plugin's preview function, in place of the tool's own."""
    budget: Budget | None = None
    """A cap on the calls that the rule matches. Past it, the next rule decides. Not with "deny"."""
    undo_after: Period | None = None
    """Sayso undoes the call this long after it ran, at the latest. Not with "deny"."""
    any_target: bool = False
    """With "allow": whether a call runs even if nothing vouches for its targets."""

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
