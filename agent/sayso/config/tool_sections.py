"""The sections of `sayso.toml` that add tools."""

import re
from email.utils import getaddresses
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from sayso.config.units import Duration
from sayso.config.values import Channel, Expression, Names, Period, Section, Variable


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


def _address_with_key(url: str) -> str:
    """Its query may name variables, since some MCP servers take their key nowhere else."""
    place, mark, query = url.partition("?")
    _address(place + mark + query.replace("${", "{"))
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


_OWN_PARAMETERS = {
    *("client_id", "code_challenge", "code_challenge_method", "redirect_uri"),
    *("resource", "response_type", "scope", "state"),
}


class WithHeaders(Section):
    headers: Headers = {}
    """Sent with every request. `${NAME}` stands for a variable."""
    person_headers: Annotated[dict[str, Expression], AfterValidator(_headers)] = {}
    """Headers that name the requester: `{ Sudo = "person.logins.gitea" }`."""

    @model_validator(mode="after")
    def _sets_each_header_once(self) -> Self:
        shared = {*map(str.lower, self.headers)}
        if both := [name for name in self.person_headers if name.lower() in shared]:
            raise ValueError(f"{both[0]} is in both headers and person_headers; remove one")
        return self


class OAuth(Section):
    client_id: str | None = Field(None, min_length=1)
    """A client that you registered. By default Sayso registers itself."""
    client_secret_env: Variable | None = None
    """Holds the client's secret. Sayso then uses the client credentials grant, and nobody signs in."""
    scopes: list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] | None = None
    """The scopes to ask for, in place of the server's choice. A sign-in adds `offline_access` if the issuer
    has it."""
    issuer: Address | None = None
    """The authorization server's address. Required with a secret, which is sent nowhere else."""
    login: bool = False
    """Whether a person signs in although the client has a secret."""
    per_person: bool = False
    """Whether each person signs in, so that a call uses its requester's own account."""
    authorization_params: dict[str, str] = {}
    """Added to the sign-in address. Google gives a refresh token only with `{ access_type = "offline", prompt
    = "consent" }`."""
    assume_pkce_support: bool = False
    """Whether to use PKCE although the issuer's metadata omits it, as Entra's does."""

    @property
    def needs_login(self) -> bool:
        return self.login or self.per_person or not self.client_secret_env

    @model_validator(mode="after")
    def _names_the_client(self) -> Self:
        if self.client_secret_env and not self.client_id:
            raise ValueError("client_secret_env needs client_id")
        if own := _OWN_PARAMETERS & self.authorization_params.keys():
            raise ValueError(f"remove {min(own)} from authorization_params, since Sayso sets it itself")
        return self


class WebApi(WithHeaders):
    oauth: OAuth | None = None
    """Has each person sign in. It needs `per_person = true` and `issuer`."""

    @model_validator(mode="after")
    def _signs_each_person_in(self) -> Self:
        if self.oauth and not (self.oauth.per_person and self.oauth.issuer):
            raise ValueError("an API's oauth needs per_person = true, and issuer, the authorization server")
        if self.oauth and "authorization" in map(str.lower, self.headers | self.person_headers):
            raise ValueError("oauth takes the place of an Authorization header")
        return self


class McpServer(WithHeaders):
    command: Names | None = None
    """The program and its arguments, run without a shell in the folder of `sayso.toml`. `${NAME}` is not
    replaced here."""
    env: list[Variable] = []
    """The variables that the command gets, besides `HOME`, `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`."""
    url: Annotated[str, AfterValidator(_address_with_key)] | None = None
    """The server's address, for streamable HTTP or SSE. Its query may hold `${NAME}`."""
    oauth: OAuth | None = None
    """Signs in, in place of a token in `headers`. `{}` is often enough."""
    reads: list[str] = []
    """Names or globs for the server's tools that only read; all others are writes. A glob skips a tool that
    the server marks as a write."""
    timeout: Period | None = None
    """Replaces `limits.tool_timeout`."""
    connect_timeout: Period = 30
    """How long the server may take to start, or to list its tools."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if self.url and self.env:
            raise ValueError("env goes with command; a server at a url takes headers")
        if self.command and (self.headers or self.person_headers):
            raise ValueError("headers go with url; a command takes env")
        if self.oauth and (self.command or "authorization" in map(str.lower, self.headers)):
            raise ValueError("oauth goes with url, and takes the place of an Authorization header")
        if self.oauth and "${" in str(self.url):
            raise ValueError("oauth takes the place of a key in the url")
        return self


class SlackPost(Section):
    channels: list[Channel] = Field(min_length=1)
    """Where it may post. Invite the app to each."""
    token_env: Variable = "SLACK_BOT_TOKEN"
    """Holds the token that the worker posts with."""


class Email(Section):
    ADDRESS: ClassVar[str] = r"^[A-Za-z0-9_'+=&-]+(\.[A-Za-z0-9_'+=&-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$"

    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]+$")
    """The SMTP server."""
    port: int = Field(587, ge=1, le=65535)
    """Its port. "tls" usually needs 465."""
    sender: str
    """The From address."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    """How the connection is encrypted. Certificates are verified. With "none", a login goes only to
    localhost."""
    username_env: Variable | None = None
    """Holds the login's name."""
    password_env: Variable | None = None
    """Holds its password."""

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


class HttpTool(WebApi):
    description: str = Field(pattern=r"\S")
    """Tells the model what the tool does."""
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    """The request's method."""
    url: Address
    """The address. `{name}` in its path, its query or a header stands for an argument."""
    scope: Literal["read", "write"]
    """Whether the request changes anything."""
    arguments: dict[str, Any] = Field({"type": "object", "additionalProperties": False}, alias="schema")
    """A JSON Schema for its arguments. `type = "object"` and `additionalProperties = false` are implied."""
    idempotent: bool = False
    """Whether the server honours the `Idempotency-Key` header, which every write carries."""
    see_other: bool = False
    """Whether the server answers 303 to a write that has succeeded."""
    timeout: Period | None = None
    """Replaces `limits.tool_timeout`."""


class OpenApi(WebApi):
    spec: str = Field(min_length=1)
    """The path of an OpenAPI 3.0 or 3.1 document: JSON if it ends in `.json`, otherwise YAML."""
    url: Address
    """What the document's paths are added to, with any prefix such as `/v1`."""
    operations: Names
    """Globs over `operationId`. Without one, `GET /orders/{id}` is `get_orders_id`."""
    reads: list[str] = []
    """Names or globs for the operations that only read; all others are writes. A glob matches only `GET`,
    `HEAD` and `OPTIONS`."""
    timeout: Period | None = None
    """Replaces `limits.tool_timeout`."""

    @model_validator(mode="after")
    def _has_a_file_and_a_base(self) -> Self:
        if "://" in self.spec:
            raise ValueError("spec is a file, and nothing is fetched: save the document beside sayso.toml")
        if re.search(r"[?{}]", self.url):
            raise ValueError("url is what the document's paths are added to, with no ? or {variable}")
        return self


class SqlDatabase(Section):
    read_url_env: Variable
    """Holds the address for reads: `postgresql://…`, or `sqlite:///file.db` beside `sayso.toml`. In a login,
    write `@` as `%40`, `/` as `%2F` and `%` as `%25`."""
    write_url_env: Variable | None = None
    """Holds the address for changes. Without it there is no `NAME_change`."""
    dry_run: bool | None = None
    """`true` tries every change first, and gives rules `preview`; `false` tries none. By default a change is
    tried only where that is safe."""
    max_rows: int = Field(1000, ge=1, le=100_000)
    """A query that finds more rows fails, as does a change that touches more."""
    timeout: Annotated[Duration, Field(ge=0.001, le=3600)] = 10
    """How long a query or a whole change may take, waiting for locks included."""

    @model_validator(mode="after")
    def _has_a_change_to_try(self) -> Self:
        if self.dry_run and not self.write_url_env:
            raise ValueError("dry_run needs write_url_env")
        return self
