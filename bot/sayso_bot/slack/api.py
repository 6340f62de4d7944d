"""Slack's Web API, with every failure sorted into "try again" or "never"."""

import asyncio
import ipaddress
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.proxy_env_variable_loader import load_http_proxy_from_env
from slack_sdk.web.async_client import AsyncWebClient

from sayso.config import ConfigError, Settings

Json = dict[str, Any]

TIMEOUT = 10
NO_AUTOLINK = {"parse": "none"}
"""Slack would otherwise make a link of anything in a message's `text` that looks like a domain."""
INERT = NO_AUTOLINK | {"unfurl_links": False, "unfurl_media": False}
"""Also stops Slack fetching each link for a preview, with whatever a model put in its address."""

_UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120)
_SLACKS_OWN_FAULT = {"internal_error", "fatal_error", "request_timeout", "service_unavailable"}
_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
}
# A bad token counts here so that messages wait for a new one instead of being dropped.
_TRANSIENT = {
    *("ratelimited", "rate_limited", "org_login_required", "team_added_to_org"),
    *("update_failed", "external_channel_migrating", *_BAD_TOKEN),
}


class SlackRefused(Exception):
    """Slack said no, and asking again would get the same answer."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class SlackUnavailable(Exception):
    """Slack failed or is limiting calls, so the same call may work later."""

    def __init__(self, code: str, *, retry_after: float = 0, may_have_happened: bool = False) -> None:
        super().__init__(code)
        self.code = code
        self.retry_after = retry_after
        self.may_have_happened = may_have_happened


@dataclass(frozen=True)
class Identity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str | None
    url: str
    """The workspace's address, with a closing slash."""


class Slack:
    identity: Identity

    def __init__(self, client: AsyncWebClient, session: aiohttp.ClientSession) -> None:
        self.client = client
        self._session = session
        self._paused_until: dict[str, float] = {}
        self._recent: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=100))

    async def call(self, method: str, **arguments: Any) -> Json:
        """One attempt. After a 429, calls that share its limit fail unsent until Slack's wait is over."""
        limit = _limit_of(method, arguments.get("channel"))
        self.check_allowed(method, arguments.get("channel"))
        self._recent[method].append(time.monotonic())
        given = {name: value for name, value in arguments.items() if value is not None}
        # Only the methods that take blocks, views or files are sure to accept a JSON body.
        body: Json = {"json" if method.startswith(("chat.", "views.", "files.complete")) else "params": given}
        try:
            return dict((await self.client.api_call(method, **body)).data)  # type: ignore[arg-type]
        except SlackApiError as error:
            response = error.response
            status = getattr(response, "status_code", None) or response.status
            failure = _classify(status, getattr(response, "data", None), response.headers)
            if isinstance(failure, SlackUnavailable) and failure.retry_after:
                self._paused_until[limit] = time.monotonic() + failure.retry_after
            raise failure from None
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(error) from None

    def check_allowed(self, method: str, channel: str | None = None) -> None:
        """Raises SlackUnavailable while a 429's wait lasts."""
        if wait := self.pause_left(method, channel):
            raise SlackUnavailable("ratelimited", retry_after=wait)

    def pause_left(self, method: str, channel: str | None = None) -> float:
        return max(0, self._paused_until.get(_limit_of(method, channel), 0) - time.monotonic())

    def calls_in_last_minute(self, method: str) -> int:
        since = time.monotonic() - 60
        return sum(at > since for at in self._recent[method])

    async def messages(self, channel: str, thread_ts: str | None, **window: Any) -> AsyncIterator[Json]:
        """A thread's messages, oldest first, or with no thread the channel's, newest first."""
        method = "conversations.replies" if thread_ts else "conversations.history"
        cursor = None
        while True:
            page = await self.call(method, channel=channel, ts=thread_ts, limit=200, cursor=cursor, **window)
            for message in page["messages"]:
                yield message
            if not (cursor := next_cursor(page)):
                return

    async def open_dm(self, user: str) -> str:
        return str((await self.call("conversations.open", users=user))["channel"]["id"])

    async def socket_url(self, app_token: str) -> str:
        """An address for one Socket Mode connection. Raises ConfigError."""
        link = await _first_contact(
            "SLACK_APP_TOKEN", lambda: self.call("apps.connections.open", token=app_token)
        )
        return str(link["url"])

    async def respond(self, response_url: str, message: Json) -> None:
        await self._post(response_url, json=message)

    async def upload_file(self, name: str, content: bytes) -> str:
        """Returns the file's id. Nobody sees it until it is shared."""
        target = await self.call("files.getUploadURLExternal", filename=name, length=len(content))
        await self._post(target["upload_url"], data=content, timeout=_UPLOAD_TIMEOUT)
        return str(target["file_id"])

    async def share_file(self, file_id: str, name: str, channel: str, thread_ts: str | None) -> None:
        files = [{"id": file_id, "title": name}]
        await self.call("files.completeUploadExternal", files=files, channel_id=channel, thread_ts=thread_ts)

    async def send_file(self, user: str, name: str, content: bytes) -> None:
        """Send the file to the person by DM."""
        dm = await self.open_dm(user)
        await self.share_file(await self.upload_file(name, content), name, dm, None)

    async def _post(self, url: str, **request: Any) -> None:
        try:
            async with self._session.post(
                url, proxy=proxy_for(url), allow_redirects=False, **request
            ) as response:
                if response.status != 200:
                    raise _classify(response.status, {"error": f"http_{response.status}"}, response.headers)
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(error) from None


@asynccontextmanager
async def connected(settings: Settings) -> AsyncIterator[Slack]:
    """Raises ConfigError if the bot token is missing or rejected, or Slack cannot be reached."""
    token = require_token(settings, "SLACK_BOT_TOKEN")
    base_url = api_url(settings)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT)) as session:
        # The SDK's own retry sends a message again after a dropped connection, which can post it twice.
        client = AsyncWebClient(token, base_url, TIMEOUT, session=session, retry_handlers=[])
        client.proxy = proxy_for(base_url)
        slack = Slack(client, session)
        me = await _first_contact("SLACK_BOT_TOKEN", lambda: slack.call("auth.test"))
        if not me.get("bot_id"):
            raise ConfigError("SLACK_BOT_TOKEN is not a bot's token. Use the one that starts with xoxb-.")
        slack.identity = Identity(
            me["user_id"], me["bot_id"], me["team_id"], me.get("enterprise_id"), me["url"].rstrip("/") + "/"
        )
        yield slack


def next_cursor(page: Json) -> str | None:
    return page.get("response_metadata", {}).get("next_cursor") or None


def api_url(settings: Settings) -> str:
    return (settings.get("SLACK_API_URL") or AsyncWebClient.BASE_URL).rstrip("/") + "/"


def proxy_for(url: str) -> str | None:
    """Left to itself, the SDK ignores NO_PROXY, and asks the proxy even for a loopback address."""
    host = ""
    try:
        host = urlsplit(url).hostname or ""
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    return None if is_loopback or proxy_bypass(host) else load_http_proxy_from_env()


def require_token(settings: Settings, variable: str) -> str:
    token = settings.require(variable, "the Slack bot")
    if not (token.isascii() and token.isprintable()):
        raise ConfigError(f"{variable} holds a character that no token has. Copy it again from Slack.")
    return token


async def _first_contact(variable: str, call: Callable[[], Awaitable[Json]]) -> Json:
    """Make the first call with a token, riding out a short outage."""
    for pause in (0, 0.25, 0.5, 1, 2, 4):
        await asyncio.sleep(pause)
        try:
            return await call()
        except (SlackRefused, SlackUnavailable) as error:
            code = error.code
            if code in _BAD_TOKEN or (isinstance(error, SlackRefused) and not code.startswith("http_")):
                raise ConfigError(
                    f"Slack rejected {variable} ({code}). Copy it again from the app's settings in Slack."
                ) from None
    raise ConfigError(f"Slack cannot be reached ({code}). Check the network, and SLACK_API_URL if it is set.")


def _limit_of(method: str, channel: str | None) -> str:
    return f"{method} {channel}" if method == "chat.postMessage" else method


def _classify(status: int, body: object, headers: Mapping[str, str]) -> SlackRefused | SlackUnavailable:
    code = body.get("error") if isinstance(body, dict) else None
    if status == 429:
        wait = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
        return SlackUnavailable("ratelimited", retry_after=max(1, int(wait)) if wait.isdecimal() else 5)
    if status >= 500 or not code or code in _SLACKS_OWN_FAULT or code.startswith("Received a response"):
        return SlackUnavailable(
            code if code in _SLACKS_OWN_FAULT else f"http_{status}", may_have_happened=True
        )
    return SlackUnavailable(code) if code in _TRANSIENT else SlackRefused(code)


def _unreachable(error: Exception) -> SlackUnavailable:
    if isinstance(error, TimeoutError):
        return SlackUnavailable("timeout", retry_after=TIMEOUT / 2, may_have_happened=True)
    never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.InvalidURL)
    return SlackUnavailable(type(error).__name__, may_have_happened=not never_sent)
