"""The shape of `sayso.toml`: the whole file, and the sections that have no module of their own."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from sayso.config.cron import Cron, check_expression
from sayso.config.policy_sections import Approvals, Fact, Rule
from sayso.config.tool_sections import Email, Headers, HttpTool, McpServer, OpenApi, SlackPost, SqlDatabase
from sayso.config.tool_settings import ToolSections, ToolSettings, merged
from sayso.config.units import Duration, Size
from sayso.config.values import (
    REQUESTER,
    USER_GROUP_ID,
    USER_ID,
    Channel,
    Count,
    LongPeriod,
    Names,
    Period,
    Section,
    TextFile,
    TimeZone,
    ToolName,
    Variable,
)

MAX_INSTRUCTIONS = 20_000

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
"""A name that an expression can write after a dot."""


class ModelConfig(Section):
    provider: Literal["anthropic", "openai", "openai-compatible"]
    name: str = Field(min_length=1)
    base_url: str | None = Field(None, pattern=r"^https?://")
    api_key_env: Variable | None = None
    max_tokens: Count = 16_000
    """The longest reply, thinking included."""
    timeout: Period = 900
    """For one whole attempt. It fits the default `max_tokens` at 18 tokens a second."""
    retry_for: Duration = 300
    """How long an outage or a rate limit is ridden out before the run fails."""
    hosted_scripts: bool = False
    headers: Headers = {}
    reasoning: bool | None = None
    """Whether an OpenAI model reasons. Unset, its name decides."""
    vision: bool | None = None

    @property
    def sees_pictures(self) -> bool:
        return self.provider != "openai-compatible" if self.vision is None else self.vision

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError('openai-compatible needs base_url, such as "http://127.0.0.1:11434/v1"')
        if self.hosted_scripts and self.provider != "anthropic":
            raise ValueError("hosted_scripts works only with the anthropic provider")
        return self


def _short_enough(file: TextFile) -> TextFile:
    if len(file.text) > MAX_INSTRUCTIONS:
        raise ValueError(
            f"{file.path} is {len(file.text):,} characters long, and the limit is {MAX_INSTRUCTIONS:,}: "
            "the model reads it at every step"
        )
    return file


Instructions = Annotated[TextFile, AfterValidator(_short_enough)]


class ChannelConfig(Section):
    instructions: Instructions


class Limits(Section):
    steps: Count = 20
    run_calls: Count = 2000
    run_approvals: Count = 1000
    run_tokens: Count | None = None
    script_calls: Count = 50
    script_cpu: Period = 10
    script_time: Period = 60
    script_sleep: Duration = 24 * 3600
    script_memory: Annotated[Size, Field(ge=16 * 1024**2)] = 256 * 1024**2
    tool_timeout: Period = 60
    warm_wait: Duration = 300
    user_runs: Count = 20
    user_schedules: Count = 10
    listed_tools: Count = 40
    """With more tools than this, the model sees names only and activates what it needs."""
    token_rate: Count = 600
    token_open_calls: Count = 10
    token_approvals: Count = 60
    token_repeats: Period = 600

    def overridden(self, own: dict[str, Any] | None) -> Self:
        """`own` are the limits that a run has from its playbook."""
        return self.model_copy(update=own) if own else self


class Worker(Section):
    threads: int = Field(8, ge=1, le=256)
    lease: Annotated[Duration, Field(ge=1)] = 15
    """How long a silent worker keeps its runs."""
    grace: Duration = 20
    """How long a worker that is told to stop lets running tools go on."""


def host_and_port(address: str) -> tuple[str, int]:
    """Raises ValueError. Port 0 is any free one."""
    parts = urlsplit(f"//{address}")
    if parts.netloc != address or not parts.hostname or parts.port is None:
        raise ValueError('write a host and a port, such as "127.0.0.1:8800"')
    return parts.hostname, parts.port


class Api(Section):
    LONGEST_HOLD: ClassVar[int] = 60

    listen: str = "127.0.0.1:8800"
    hold: Annotated[Duration, Field(le=LONGEST_HOLD)] = 4
    """How long a request waits for its call. The least patient client known gives up after 5 s."""
    self_service: bool = False
    """Whether people may make tokens for their own coding agents, in Slack."""

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        host_and_port(self.listen)
        return self


class Audit(Section):
    retain: LongPeriod | None = None
    """Erase the payloads of runs that ended longer ago than this."""


class Playbook(Section, serialize_by_alias=True):
    script: TextFile
    description: str = Field(pattern=r"\S", max_length=300)
    users: Names | None = None
    declared: dict[str, JsonValue] = Field({}, alias="schema")
    limits: Limits = Limits()
    """Only the keys that it sets count."""

    @field_validator("limits")
    @classmethod
    def _sets_only_playbook_limits(cls, limits: Limits) -> Limits:
        if others := sorted(limits.model_fields_set - set(_PLAYBOOK_LIMITS)):
            raise ValueError(f"a playbook can set {', '.join(_PLAYBOOK_LIMITS)}, and not {others[0]}")
        return limits

    @property
    def inputs_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {}, "additionalProperties": False} | self.declared


_PLAYBOOK_LIMITS = (
    "run_calls",
    "run_approvals",
    "script_calls",
    "script_cpu",
    "script_time",
    "script_sleep",
    "script_memory",
)


class Unattended(Section):
    """What a schedule or a trigger starts, as whom, and where."""

    playbook: str | None = None
    inputs: dict[str, JsonValue] = {}
    task: str | None = Field(None, pattern=r"\S")
    user: str
    channel: Channel

    @model_validator(mode="after")
    def _starts_one_thing(self) -> Self:
        if (self.playbook is None) == (self.task is None):
            raise ValueError("give either playbook or task")
        if self.task and self.inputs:
            raise ValueError("inputs go with a playbook; a task says everything in its words")
        if not USER_ID.fullmatch(self.user):
            raise ValueError("user is the member id of the one person that it runs as, such as U0123ABCD")
        return self


class Schedule(Unattended):
    cron: Annotated[str, AfterValidator(check_expression)]
    time_zone: TimeZone

    @property
    def timing(self) -> Cron:
        return Cron(self.cron, self.time_zone)


class Trigger(Unattended):
    """`when`, `key` and each of the `inputs` are expressions over the webhook's `body`."""

    secret_env: Variable
    when: str | None = None
    key: str | None = None
    inputs: dict[str, str] = {}  # type: ignore[assignment]


POLICY_KEYS = frozenset(
    {"time_zone", "admins", "auditors", "users", "groups", "approvals", "facts", "rules", "limits"}
    | {"instructions", "channels", "playbooks", "schedules", "triggers", "tools", "logins"}
)
"""The keys that every process takes from the policy in force. The others it reads when it starts."""


class Config(Section):
    admins: list[str] = []
    auditors: list[str] = []
    users: list[str] | None = None
    time_zone: TimeZone = "UTC"
    """The zone of `now` in conditions."""
    plugins: list[str] = []
    instructions: Instructions | None = None
    channels: dict[Channel, ChannelConfig] = {}
    model: ModelConfig | None = None
    groups: dict[str, list[str]] = {}
    logins: dict[Identifier, dict[str, Annotated[str, Field(pattern=r"\S")]]] = {}
    """By system, and then by member id."""
    approvals: Approvals
    facts: dict[Identifier, Fact] = {}
    rules: list[Rule] = []
    tools: ToolSections = {}
    playbooks: dict[ToolName, Playbook] = {}
    schedules: dict[ToolName, Schedule] = {}
    triggers: dict[ToolName, Trigger] = {}
    mcp: dict[ToolName, McpServer] = {}
    slack_post: SlackPost | None = None
    email: Email | None = None
    http: dict[ToolName, HttpTool] = {}
    openapi: dict[ToolName, OpenApi] = {}
    sql: dict[Annotated[ToolName, Field(max_length=57)], SqlDatabase] = {}
    limits: Limits = Limits()
    worker: Worker = Worker()
    audit: Audit = Audit()
    api: Api | None = None

    @property
    def hosted_scripts(self) -> bool:
        return bool(self.model and self.model.hosted_scripts)

    def tool_settings(self, tool: str) -> ToolSettings:
        """The `[tools."glob"]` sections that match the tool, merged. A later section's keys win."""
        return merged(self.tools, tool)

    def instructions_for(self, channel: str) -> str:
        """The installation's, then that channel's."""
        own = self.channels.get(channel)
        return "\n\n".join(
            file.text.strip() for file in (self.instructions, own and own.instructions) if file
        ).strip()

    def people_lists(self) -> Iterator[tuple[str, list[str]]]:
        """Every list of people, with its key."""
        yield from (("admins", self.admins), ("auditors", self.auditors), ("users", self.users or []))
        yield from ((f"groups.{name}", members) for name, members in self.groups.items())
        yield "approvals.approvers", self.approvals.approvers
        for number, rule in enumerate(self.rules, 1):
            yield f"rules[{number}].users", rule.users or []
            yield from ((f"rules[{number}].{key}", entries) for key, entries in rule.approver_lists())
        yield from ((f"playbooks.{name}.users", each.users or []) for name, each in self.playbooks.items())
        yield from ((f"{key}.user", [each.user]) for key, each in self.unattended())

    def unattended(self) -> Iterator[tuple[str, Unattended]]:
        """Every schedule and trigger, with its key."""
        yield from ((f"schedules.{name}", each) for name, each in self.schedules.items())
        yield from ((f"triggers.{name}", each) for name, each in self.triggers.items())

    def ids_in(self, entries: Iterable[str]) -> list[str]:
        """A list of people with its group names replaced by their user and user-group ids."""
        return list(dict.fromkeys(id for entry in entries for id in self.groups.get(entry, [entry])))

    def named_ids(self, kind: re.Pattern[str]) -> set[str]:
        """The ids of one kind (`USER_ID` or `USER_GROUP_ID`) that the file names anywhere."""
        return {entry for _, entries in self.people_lists() for entry in entries if kind.fullmatch(entry)}

    @model_validator(mode="after")
    def _names_known_people(self) -> Self:
        for name in self.groups:
            if name == REQUESTER or USER_ID.fullmatch(name) or USER_GROUP_ID.fullmatch(name):
                raise ValueError(f"groups.{name}: that name reads as a person; choose a lower-case one")
        for key, entries in self.people_lists():
            names = set() if key.startswith("groups.") else set(self.groups)
            if key.endswith(".approvers"):
                names.add(REQUESTER)
            for entry in entries:
                if not (entry in names or USER_ID.fullmatch(entry) or USER_GROUP_ID.fullmatch(entry)):
                    known = "".join(f', "{name}"' for name in sorted(names))
                    raise ValueError(
                        f"{key}: unknown person or group {entry!r}. "
                        f"Use a Slack member id (U…), a user-group id (S…){known}"
                    )
        return self

    @model_validator(mode="after")
    def _gives_logins_to_members(self) -> Self:
        for system, logins in self.logins.items():
            if others := [id for id in logins if not USER_ID.fullmatch(id)]:
                raise ValueError(
                    f'logins.{system}: {others[0]!r} is not a member id. Write U0123ABCD = "ann"'
                )
        return self

    @model_validator(mode="after")
    def _starts_known_playbooks(self) -> Self:
        for key, each in self.unattended():
            if each.playbook is not None and each.playbook not in self.playbooks:
                raise ValueError(f"{key}.playbook: there is no [playbooks.{each.playbook}]")
        return self

    @model_validator(mode="after")
    def _gives_cards_a_place(self) -> Self:
        asking = [("approvals", self.approvals.approvers, self.approvals.channel)] + [
            (f"rules[{number}]", approvers, rule.channel or self.approvals.channel)
            for number, rule in enumerate(self.rules, 1)
            for _, approvers in rule.approver_lists()
            if approvers
        ]
        for key, approvers, channel in asking:
            if set(approvers) != {REQUESTER} and not channel:
                raise ValueError(
                    f"{key}.channel: set the id of the channel where these approvers get their cards"
                )
        return self

    @model_validator(mode="after")
    def _names_rules_apart(self) -> Self:
        names = [rule.name for rule in self.rules if rule.name]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"rules: two rules are named {min(repeated)!r}; give each its own name")
        return self
