"""Every key of `policy-tests.toml`."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sayso.config.policy_sections import Role
from sayso.config.values import USER_GROUP_ID, USER_ID, Channel, Count, Section, SomePeople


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
    """The requester's member id. Every test needs one."""
    channel: Channel | None = None
    """Where the task is asked. Without it, rules with `channels` are skipped."""
    caller: str | None = None
    """The token or playbook that the call comes by."""
    time: Annotated[datetime, BeforeValidator(_moment)] | None = None
    """Such as `2026-03-02T09:30:00`, in the configuration's `time_zone` unless it has an offset."""


class PolicyTest(Circumstances):
    name: str | None = None
    """What to print."""
    tool: str
    """The tool to call."""
    arguments: JsonObject = {}
    """Its arguments. TOML has no null, so this, `facts` and `preview` may also be JSON text."""
    facts: JsonObject = {}
    """What each fact's read returns, by name."""
    preview: JsonObject | None = None
    """The facts of the dry run."""
    outside: list[str] = []
    """The arguments that came from outside text."""
    spent: dict[str, Annotated[float, Field(ge=0)]] = {}
    """By rule, what has already gone from the budget."""

    expect: Literal["allow", "approve", "deny", "not_permitted", "no_approver", "invalid_arguments"]
    """The verdict. "deny" is a refusal by a rule with that action, and the last three are other refusals'
    error codes."""
    rule: str | None = None
    """The rule that should decide: its name, such as "rules[3]", or "default"."""
    approvers: SomePeople | None = None
    """Who should be asked, in any order."""
    quorum: Count | None = None
    """How many it should take."""
    require: Annotated[list[Role], Field(min_length=1)] | None = None
    """The roles that it should take."""

    @model_validator(mode="after")
    def _only_approval_has_approvers(self) -> Self:
        if self.expect != "approve" and (self.approvers or self.quorum or self.require):
            raise ValueError('approvers, quorum and require go only with expect = "approve"')
        return self


class McpTool(Section):
    declared: JsonObject = Field({"type": "object"}, alias="schema")
    """A JSON Schema for its arguments. By default it takes any."""


class PolicyTests(Section):
    defaults: Circumstances = Circumstances()
    """For the tests that lack these keys."""
    people: dict[Member, Literal["member", "guest", "bot", "external", "deactivated"]] = {}
    """By member id: "guest", "bot", "external" or "deactivated". Everyone else is a full "member"."""
    emails: dict[Annotated[str, AfterValidator(str.lower)], Member] = {}
    """Whose each address is: `"ann@example.com" = "U0ANN"`."""
    user_groups: dict[Annotated[str, AfterValidator(_user_group)], list[Member]] = {}
    """The members of Slack's user groups: `S0FINANCE = ["U0FAY"]`. A group that is left out, and only
    approves, counts as large enough."""
    mcp: dict[str, dict[str, McpTool]] = {}
    """Declares an MCP tool, by its server and the server's own name for it, since no server is asked."""
    tests: list[PolicyTest] = []
    """Each test is judged alone, as the first call of a new run."""
