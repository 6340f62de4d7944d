"""The shape of `sayso.toml`."""

import re
from collections.abc import Iterator
from email.utils import getaddresses
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sayso.config.cron import Cron, check_expression, check_zone
from sayso.config.units import STORED, Duration, Size, refuse_months

MAX_INSTRUCTIONS = 20_000
REQUESTER = "requester"
USER_ID = re.compile(r"[UW][A-Z0-9]{2,}")
USER_GROUP_ID = re.compile(r"S[A-Z0-9]{2,}")
CHANNEL_ID = re.compile(r"[CGD][A-Z0-9]{2,}")


def _channel(value: str) -> str:
    if not CHANNEL_ID.fullmatch(value):
        raise ValueError(
            f"{value!r} is not a channel id such as C0123ABCD; Slack shows it in the channel's details"
        )
    return value


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        # The value is not repeated: it is often the secret itself.
        raise ValueError("give the name of an environment variable, and keep its value in .env")
    return value


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone such as "Europe/Berlin"') from None
    return name


TimeZone = Annotated[str, AfterValidator(_time_zone)]
Channel = Annotated[str, AfterValidator(_channel)]
Variable = Annotated[str, AfterValidator(_variable)]
Count = Annotated[int, Field(ge=1, le=1_000_000_000)]
Period = Annotated[Duration, Field(gt=0)]
LongPeriod = Annotated[Period, BeforeValidator(refuse_months)]
Names = Annotated[list[str], Field(min_length=1)]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class TextFile(BaseModel, frozen=True):
    """Written as a path. It is read with sayso.toml, so the policy in force holds its text."""

    path: str
    text: str

    @model_validator(mode="before")
    @classmethod
    def _read(cls, value: object, info: ValidationInfo) -> object:
        """The context is a function from a path to its text. With none, only the syntax is checked."""
        if info.context == STORED:
            return value
        if not isinstance(value, str):
            raise ValueError("write the path of a file, in quotes")
        return {"path": value, "text": info.context(value) if info.context else ""}


class ModelConfig(Section):
    provider: Literal["anthropic", "openai", "openai-compatible"]
    name: str = Field(min_length=1)
    base_url: str | None = Field(None, pattern=r"^https?://")
    api_key_env: Variable | None = None
    max_tokens: Count = 16_000
    """The longest reply, thinking included."""
    timeout: Period = 900
    """Of a whole attempt. It fits the default `max_tokens` at 18 tokens a second."""
    retry_for: Duration = 300
    """How long an outage or a rate limit is ridden out before the run fails."""
    hosted_scripts: bool = False

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError('openai-compatible needs base_url, such as "http://127.0.0.1:11434/v1"')
        if self.hosted_scripts and self.provider != "anthropic":
            raise ValueError("hosted_scripts works only with the anthropic provider")
        return self


class Approvals(Section):
    approvers: Names
    channel: Channel | None = None
    quorum: Count = 1
    expires: Period = 72 * 3600
    editable: bool = True
    approve_own_edits: bool = True
    rehearse: bool = True


class Budget(Section):
    sum: str | None = None
    max: float = Field(ge=0)
    per: Literal["requester", "run", "everyone"] = "requester"
    by: str | None = None
    """One total is kept for each value of this expression."""
    window: LongPeriod = 24 * 3600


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
    show: dict[Annotated[str, Field(min_length=1, max_length=80)], str] = Field({}, max_length=10)


_OF_APPROVAL = frozenset(
    {"approvers", "quorum", "require", "escalate", "channel", "expires", "preview"}
    | {"editable", "approve_own_edits"}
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
    approvers: Names | None = None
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

    @model_validator(mode="after")
    def _fits_action(self) -> Self:
        ignored = self.model_fields_set & _OF_APPROVAL
        if self.action != "approve" and ignored:
            raise ValueError(f'{", ".join(sorted(ignored))} can be set only where action = "approve"')
        if self.action == "deny" and self.budget:
            raise ValueError("a denied call spends nothing: put the budget on the rule that allows the call")
        if self.require and (self.approvers or self.quorum):
            raise ValueError("with require, give approvers and quorum inside each of its entries")
        return self

    def approver_lists(self) -> Iterator[tuple[str, list[str]]]:
        """Each with its key inside the rule."""
        yield "approvers", self.approvers or []
        for number, role in enumerate(self.require or [], 1):
            yield f"require[{number}].approvers", role.approvers
        yield "escalate.to", self.escalate.to if self.escalate else []


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('write a whole address, such as "https://api.example.com/path"')
    if "@" in parts.netloc or "${" in url:
        raise ValueError('credentials go in headers, such as { Authorization = "Bearer ${API_TOKEN}" }')
    if "{" in parts.netloc:
        raise ValueError("the host is fixed; an argument can go in the path or the query")
    if re.search(r"[\s#]", url):
        raise ValueError("write a space as %20 and # as %23")
    return url


OWN_HEADERS = ("host", "content-length", "transfer-encoding", "idempotency-key")


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise ValueError(f"{name!r} is not the name of a header")
        if name.lower() in OWN_HEADERS:
            raise ValueError(f"remove {name}, which Sayso sets itself")
    return headers


Address = Annotated[str, AfterValidator(_address)]
Headers = Annotated[dict[str, str], AfterValidator(_headers)]


class OAuth(Section):
    client_id: str | None = Field(None, min_length=1)
    client_secret_env: Variable | None = None
    scopes: list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] | None = None
    issuer: Address | None = None
    login: bool = False
    """A person signs in, although the client has a secret."""

    @property
    def needs_login(self) -> bool:
        return self.login or not self.client_secret_env

    @model_validator(mode="after")
    def _names_the_client(self) -> Self:
        if self.client_secret_env and not self.client_id:
            raise ValueError("client_secret_env needs client_id")
        return self


class McpServer(Section):
    command: Names | None = None
    env: list[Variable] = []
    url: Address | None = None
    headers: Headers = {}
    oauth: OAuth | None = None
    reads: list[str] = []
    timeout: Period | None = None
    connect_timeout: Period = 30
    """How long it may take to start, or to list its tools."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and self.env:
            raise ValueError("env goes with command; a server at a url takes headers")
        if self.command and self.headers:
            raise ValueError("headers go with url; a command takes env")
        if self.oauth and (self.command or "authorization" in map(str.lower, self.headers)):
            raise ValueError("oauth goes with url, and takes the place of an Authorization header")
        return self


class SlackPost(Section):
    channels: list[Channel] = Field(min_length=1)
    token_env: Variable = "SLACK_BOT_TOKEN"


class Email(Section):
    ADDRESS: ClassVar[str] = r"^[A-Za-z0-9_'+=&-]+(\.[A-Za-z0-9_'+=&-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$"

    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]+$")
    port: int = Field(587, ge=1, le=65535)
    sender: str
    security: Literal["starttls", "tls", "none"] = "starttls"
    username_env: Variable | None = None
    password_env: Variable | None = None

    @model_validator(mode="after")
    def _can_send(self) -> Self:
        senders = [address for _, address in getaddresses([self.sender])]
        if not (self.sender.isprintable() and len(senders) == 1 and re.fullmatch(self.ADDRESS, senders[0])):
            raise ValueError('sender is one address, such as "Support <support@example.com>"')
        if (self.username_env is None) != (self.password_env is None):
            raise ValueError("give both username_env and password_env, or neither")
        is_local = self.host in ("localhost", "127.0.0.1", "::1")
        if self.password_env and self.security == "none" and not is_local:
            raise ValueError('the password would travel unprotected: set security to "starttls" or "tls"')
        return self


class HttpTool(Section):
    description: str = Field(pattern=r"\S")
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    url: Address
    scope: Literal["read", "write"]
    arguments: dict[str, Any] = Field({"type": "object", "additionalProperties": False}, alias="schema")
    headers: Headers = {}
    idempotent: bool = False
    timeout: Period | None = None


class OpenApi(Section):
    spec: str = Field(min_length=1)
    url: Address
    operations: Names
    reads: list[str] = []
    headers: Headers = {}
    timeout: Period | None = None

    @model_validator(mode="after")
    def _has_a_file_and_a_base(self) -> Self:
        if "://" in self.spec:
            raise ValueError("spec is a file, and nothing is fetched: save the document beside sayso.toml")
        if re.search(r"[?{}]", self.url):
            raise ValueError("url is what the document's paths are added to, with no ? or {variable}")
        return self


class SqlDatabase(Section):
    read_url_env: Variable
    write_url_env: Variable | None = None
    dry_run: bool = False
    max_rows: int = Field(1000, ge=1, le=100_000)
    timeout: Annotated[Duration, Field(ge=0.001, le=3600)] = 10
    """How long the database may spend on one statement, waiting for locks included."""

    @model_validator(mode="after")
    def _has_a_change_to_try(self) -> Self:
        if self.dry_run and not self.write_url_env:
            raise ValueError("dry_run needs write_url_env")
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
    run_calls: Count = 500
    run_approvals: Count = 100
    run_tokens: Count | None = None
    script_calls: Count = 50
    script_cpu: Period = 10
    script_time: Period = 60
    script_memory: Annotated[Size, Field(ge=16 * 1024**2)] = 256 * 1024**2
    tool_timeout: Period = 60
    warm_wait: Duration = 300
    user_runs: Count = 20
    listed_tools: Count = 40
    """With more tools than this, the model sees names only and activates what it needs."""

    def overridden(self, own: dict[str, Any] | None) -> Self:
        """`own` are the limits that a run has from its playbook."""
        return self.model_copy(update=own) if own else self

    token_rate: Count = 600
    token_open_calls: Count = 10
    token_approvals: Count = 60
    token_repeats: Period = 600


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
    def _of_one_script(cls, limits: Limits) -> Limits:
        if others := sorted(limits.model_fields_set - set(_OF_A_PLAYBOOK)):
            raise ValueError(f"a playbook can set {', '.join(_OF_A_PLAYBOOK)}, and not {others[0]}")
        return limits

    @property
    def inputs_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {}, "additionalProperties": False} | self.declared


_OF_A_PLAYBOOK = ("run_calls", "run_approvals", "script_calls", "script_cpu", "script_time", "script_memory")


class Schedule(Section):
    cron: Annotated[str, AfterValidator(check_expression)]
    time_zone: Annotated[str, AfterValidator(check_zone)]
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

    @property
    def timing(self) -> Cron:
        return Cron(self.cron, self.time_zone)


POLICY_KEYS = frozenset(
    {"time_zone", "admins", "auditors", "users", "groups", "approvals", "facts", "rules", "limits"}
    | {"instructions", "channels", "playbooks", "schedules"}
)
"""The keys that every process takes from the policy in force. The others it reads when it starts."""


class Config(Section):
    admins: list[str] = []
    auditors: list[str] = []
    users: list[str] | None = None
    time_zone: TimeZone = "UTC"
    """Of `now` in conditions."""
    plugins: list[str] = []
    instructions: Instructions | None = None
    channels: dict[Channel, ChannelConfig] = {}
    model: ModelConfig | None = None
    groups: dict[str, list[str]] = {}
    approvals: Approvals
    facts: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Fact] = {}
    rules: list[Rule] = []
    playbooks: dict[ToolName, Playbook] = {}
    schedules: dict[ToolName, Schedule] = {}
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
        yield from ((f"schedules.{name}.user", [each.user]) for name, each in self.schedules.items())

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
    def _schedules_known_playbooks(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.playbook is not None and schedule.playbook not in self.playbooks:
                raise ValueError(f"schedules.{name}.playbook: there is no [playbooks.{schedule.playbook}]")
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
        names = [rule.name for rule in self.rules if rule.name]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"rules: two rules are named {min(repeated)!r}; give each its own name")
        return self
