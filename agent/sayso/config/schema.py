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
    Expression,
    LongPeriod,
    People,
    Period,
    Section,
    SomePeople,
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
    """Whose API to speak. Ollama, vLLM, Gemini and gateways are "openai-compatible"."""
    name: str = Field(min_length=1)
    """The provider's id for the model."""
    base_url: str | None = Field(None, pattern=r"^https?://")
    """Where requests go; required for "openai-compatible". Redirects are not followed."""
    api_key_env: Variable | None = None
    """Holds the key. The default is `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`, and no key for
    "openai-compatible"."""
    max_tokens: Count = 16_000
    """The longest reply, thinking included."""
    timeout: Period = 900
    """The longest attempt. The default fits 16,000 tokens at 18 a second."""
    retry_for: Duration = 300
    """How long Sayso retries through an outage or a rate limit before the run fails."""
    hosted_scripts: bool = False
    """Whether Anthropic runs the model's scripts, in place of Sayso's sandbox."""
    headers: Headers = {}
    """Sent with every request. `${NAME}` stands for a variable."""
    reasoning: bool | None = None
    """Whether an "openai" model reasons. By default it does, unless its name starts with `gpt-3` or
    `gpt-4`."""
    vision: bool | None = None
    """Whether the model is shown pictures and PDF pages. By default it is, except for "openai-compatible"."""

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
    """Added to the top-level `instructions`, with the same limit."""


class Limits(Section):
    steps: Count = 20
    """Model calls per run."""
    run_calls: Count = 2000
    """Tool calls per run, refused ones included."""
    run_approvals: Count = 1000
    """Calls that need approval, per run."""
    run_tokens: Count | None = None
    """Input and output tokens per run. By default there is no limit."""
    script_calls: Count = 50
    """A script's calls that need no approval; a `call_each` counts once. A playbook has this limit only if
    its own `limits` set it."""
    script_cpu: Period = 10
    """A script's CPU time."""
    script_time: Period = 60
    """A script's elapsed time, not counting waits for tools and people."""
    script_sleep: Duration = 24 * 3600
    """How long a script may sleep, in all."""
    script_memory: Annotated[Size, Field(ge=16 * 1024**2)] = 256 * 1024**2
    """A script's memory."""
    tool_timeout: Period = 60
    """How long a call may take, if its tool has no timeout of its own."""
    warm_wait: Duration = 300
    """How long a waiting script stays alive before it is put away, to be replayed later."""
    user_runs: Count = 20
    """Unfinished runs per person, not counting API calls or schedules' runs. Each trigger has as many
    again."""
    listed_tools: Count = 40
    """With more tools than this, the model sees only their names, and activates those that it needs."""
    token_rate: Count = 600
    """A token's or a trigger's requests a minute, counted by each API process."""
    token_open_calls: Count = 10
    """A token's unfinished calls."""
    token_approvals: Count = 60
    """A token's calls an hour that ask for approval. A script counts once."""
    token_repeats: Period = 600
    """For how long a token's identical call counts as a retry, and a declined one is refused."""

    def overridden(self, own: dict[str, Any] | None) -> Self:
        """`own` are the limits that a run has from its playbook."""
        return self.model_copy(update=own) if own else self


class Worker(Section):
    threads: int = Field(8, ge=1, le=256)
    """Runs that it works on at once, besides those that wait for the model."""
    lease: Annotated[Duration, Field(ge=1)] = 15
    """How long a silent worker keeps its runs before another takes them."""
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
    """The host and port of `sayso api`."""
    hold: Annotated[Duration, Field(le=LONGEST_HOLD)] = 4
    """How long a request waits before it is answered "not done yet". Some clients give up after five
    seconds."""
    self_service: bool = False
    """Whether people may make tokens for their own coding agents, with `/sayso token NAME`."""

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        host_and_port(self.listen)
        return self


class Audit(Section):
    retain: LongPeriod | None = None
    """Erases the text of runs that ended longer ago than this, such as "365d". By default nothing is
    erased."""


class Playbook(Section, serialize_by_alias=True):
    script: TextFile
    """A Python file of at most 64 KB. Every process reads it."""
    description: str = Field(pattern=r"\S", max_length=300)
    """Shown in lists and on its form."""
    users: SomePeople | None = None
    """Who may start it, if they may also start runs. By default, all of those."""
    declared: dict[str, JsonValue] = Field({}, alias="schema")
    """A JSON Schema for its inputs. `type = "object"` and `additionalProperties = false` are implied."""
    limits: Limits = Limits()
    """Its own `run_calls`, `run_approvals` and `script_*` limits."""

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
    """The playbook to start."""
    inputs: dict[str, JsonValue] = {}
    """The playbook's inputs."""
    task: str | None = Field(None, pattern=r"\S")
    """Words for the model, in place of a playbook."""
    user: str
    """The member id of the person that it runs as."""
    channel: Channel
    """Where its thread goes."""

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
    """Minute, hour, day, month and weekday, as in Debian's cron. `@daily` and seconds are refused."""
    time_zone: TimeZone
    """The zone of those times, such as "America/New_York"."""

    @property
    def timing(self) -> Cron:
        return Cron(self.cron, self.time_zone)


class Trigger(Unattended):
    secret_env: Variable
    """Holds the sender's secret, of at least 16 characters. A new value needs a restart of the API."""
    when: Expression | None = None
    """Nothing starts unless this is true."""
    key: Expression | None = None
    """The same key starts nothing while its run is unfinished, or for ten minutes after. The default is the
    whole body."""
    inputs: dict[str, Expression] = {}  # type: ignore[assignment]
    """The playbook's inputs."""


POLICY_KEYS = frozenset(
    {"time_zone", "admins", "auditors", "users", "groups", "approvals", "facts", "rules", "limits"}
    | {"instructions", "channels", "playbooks", "schedules", "triggers", "tools", "logins"}
)
"""The keys that every process takes from the policy in force. The others it reads when it starts."""


class Config(Section):
    admins: People = []
    """Who may read the whole audit log, cancel and undo other people's runs, and freeze writes."""
    auditors: People = []
    """Who may read the whole audit log, and no more."""
    users: People | None = None
    """Who may start runs. By default, every full member may."""
    time_zone: TimeZone = "UTC"
    """The zone of `now` in conditions and of a script's clock, such as "Europe/Berlin"."""
    plugins: list[str] = []
    """Python files or importable modules that add tools."""
    instructions: Instructions | None = None
    """Standing instructions to the model, up to 20,000 characters. They grant nothing, and whoever starts a
    run can get them repeated, so put no secret there."""
    channels: dict[Channel, ChannelConfig] = {}
    """Settings for the tasks that are asked in one channel."""
    model: ModelConfig | None = None
    """Without a model, Sayso refuses tasks, and serves only playbooks and outside callers."""
    groups: dict[str, list[str]] = {}
    """Each key names a list of member ids and user-group ids, never of other groups: `finance = ["U0123ABCD",
    "S0123ABCD"]`."""
    logins: dict[Identifier, dict[str, Annotated[str, Field(pattern=r"\S")]]] = {}
    """Each person's login in one system, by member id: `U0123ABCD = "ann"`. Expressions read it as
    `person.logins.NAME`."""
    approvals: Approvals
    """The only required section. It applies to a write that no rule matches, and fills in what a rule leaves
    out."""
    facts: dict[Identifier, Fact] = {}
    """Something that Sayso looks up itself, for expressions to read as `facts.NAME`."""
    rules: list[Rule] = []
    """The first rule that matches a call decides it. With none, a read runs and a write needs approval."""
    tools: ToolSections = {}
    """What you know of tools from any source. Where several sections match a tool, a later section's keys
    win."""
    playbooks: dict[ToolName, Playbook] = {}
    """A reviewed script that people start by name, with no model."""
    schedules: dict[ToolName, Schedule] = {}
    """Starts a playbook or a task at set times."""
    triggers: dict[ToolName, Trigger] = {}
    """Lets a webhook at `POST /v1/triggers/NAME` start a playbook or a task. Its expressions read the
    webhook's `body`."""
    mcp: dict[ToolName, McpServer] = {}
    """An MCP server, whose tools are named `NAME_<tool>`. Give either `command` or `url`."""
    slack_post: SlackPost | None = None
    """Adds the write `post_to_slack`."""
    email: Email | None = None
    """Adds the write `send_email`."""
    http: dict[ToolName, HttpTool] = {}
    """Adds one HTTP request as the tool `NAME`."""
    openapi: dict[ToolName, OpenApi] = {}
    """Adds an API's operations as the tools `NAME_<operationId>`."""
    sql: dict[Annotated[ToolName, Field(max_length=57)], SqlDatabase] = {}
    """Adds the tools `NAME_tables`, `NAME_query` and `NAME_change`."""
    limits: Limits = Limits()
    """What one run, script, person or API token may use."""
    worker: Worker = Worker()
    """How each worker process runs."""
    audit: Audit = Audit()
    """How long the audit log keeps text."""
    api: Api | None = None
    """Without this section, which may be empty, no outside caller is served."""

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
