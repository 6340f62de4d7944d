"""Every key of `policy-tests.toml`."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sayso.config.policy_sections import Role
from sayso.config.values import USER_GROUP_ID, USER_ID, Channel, Count, Names, Section


def _member(value: str) -> str:
    if not USER_ID.fullmatch(value):
        raise ValueError(f"{value!r} is not a Slack member id such as U0123ABCD")
    return value


def _user_group(value: str) -> str:
    if not USER_GROUP_ID.fullmatch(value):
        raise ValueError(f"{value!r} is not a user group's id such as S0123ABCD")
    return value


def _json_object(value: object) -> object:
    """TOML has no null, so JSON text will do too."""
    try:
        value = json.loads(value if isinstance(value, str) else json.dumps(value, allow_nan=False))
    except TypeError:
        raise ValueError("JSON has no dates or times, so write those in quotes") from None
    except ValueError as error:
        raise ValueError(f"this is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError("write a table, such as { amount = 5 }")
    return value


def _moment(value: object) -> datetime:
    if not isinstance(value, datetime):
        raise ValueError("write a date and a time without quotes, such as 2026-03-02T09:30:00")
    if not 1970 <= value.year < 9999:
        raise ValueError(f"the year must be from 1970 to 9998, and this is {value.year}")
    return value


Member = Annotated[str, AfterValidator(_member)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_json_object)]


class Circumstances(Section):
    user: Member | None = None
    channel: Channel | None = None
    caller: str | None = None
    time: Annotated[datetime, BeforeValidator(_moment)] | None = None


class PolicyTest(Circumstances):
    name: str | None = None
    tool: str
    arguments: JsonObject = {}
    facts: JsonObject = {}
    preview: JsonObject | None = None
    outside: list[str] = []
    """The arguments that came from outside text."""
    spent: dict[str, Annotated[float, Field(ge=0)]] = {}
    """By the name of the rule whose budget it is."""

    expect: Literal["allow", "approve", "deny", "not_permitted", "no_approver", "invalid_arguments"]
    rule: str | None = None
    approvers: Names | None = None
    quorum: Count | None = None
    require: Annotated[list[Role], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _only_approval_has_approvers(self) -> Self:
        if self.expect != "approve" and (self.approvers or self.quorum or self.require):
            raise ValueError('approvers, quorum and require go only with expect = "approve"')
        return self


class McpTool(Section):
    declared: JsonObject = Field({"type": "object"}, alias="schema")


class PolicyTests(Section):
    defaults: Circumstances = Circumstances()
    people: dict[Member, Literal["member", "guest", "bot", "external", "deactivated"]] = {}
    emails: dict[Annotated[str, AfterValidator(str.lower)], Member] = {}
    """Whose each address is, for `approvers_from` and `person.email`."""
    user_groups: dict[Annotated[str, AfterValidator(_user_group)], list[Member]] = {}
    mcp: dict[str, dict[str, McpTool]] = {}
    """By server, and then by the server's own name for the tool."""
    tests: list[PolicyTest] = []
