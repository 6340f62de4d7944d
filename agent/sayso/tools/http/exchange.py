"""One HTTP request, sent once, with a clear line between "never sent" and "may have arrived"."""

import functools
import re
import ssl
import time
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2

from sayso import ToolError
from sayso.base.canonical import encode
from sayso.base.retry_after import seconds_in

MAX_RESPONSE_BYTES = 4 * 1024**2
_LONGEST_CONNECT = 10
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]*))', re.IGNORECASE)


@dataclass(frozen=True)
class Body:
    media_type: str
    content: bytes

    @classmethod
    def of_json(cls, value: Any, media_type: str = "application/json") -> Self:
        return cls(media_type, encode(value).encode())


@dataclass(frozen=True)
class Reply:
    status: int
    location: str | None
    text: str
    unread: str | None = None
    """Why `text` is not the body, if it is not. The status still says how the request ended."""
    headers: httpx2.Headers = field(default_factory=httpx2.Headers)

    @property
    def next_page(self) -> str | None:
        """The address in `Link`. httpx2's own parser cuts it at a `;`, and misses `rel="next last"`."""
        for address, parameters in _LINK.findall(self.headers.get("link", "")):
            if any(
                "next" in (quoted + bare).lower().split() for quoted, bare in _RELATION.findall(parameters)
            ):
                return str(address)
        return None

    @property
    def retry_after(self) -> float | None:
        """In seconds."""
        return seconds_in(self.headers.get("retry-after"))


def exchange(method: str, url: str, headers: dict[str, str], body: Body | None, timeout: float) -> Reply:
    """Follows no redirect. ToolError means never sent; TimeoutError and ConnectionError mean maybe."""
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise ToolError(f"The request was not sent: {error}") from None
    sent = httpx2.Headers(headers)
    if body:
        sent.setdefault("Content-Type", body.media_type)
    deadline = time.monotonic() + timeout
    # Connecting gives up first, so that a host which is down is known to have received nothing.
    timeouts = httpx2.Timeout(timeout, connect=min(timeout / 2, _LONGEST_CONNECT))
    try:
        # A client for each call: no cookie passes from one person's run to another's, and no
        # connection that the server has since closed leaves a write in doubt.
        with (
            httpx2.Client(timeout=timeouts, verify=_trusted_certificates()) as client,
            client.stream(method, address, headers=sent, content=body.content if body else None) as response,
        ):
            return _read(response, deadline)
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        raise ToolError(f"The request was not sent: {error}") from None
    except httpx2.TimeoutException:
        raise TimeoutError(f"The server did not answer within {timeout:g} s.") from None
    except httpx2.RequestError as error:
        raise ConnectionError(f"The connection broke before the server answered: {error}") from None


def _read(response: httpx2.Response, deadline: float) -> Reply:
    reply = functools.partial(
        Reply, response.status_code, response.headers.get("location"), headers=response.headers
    )
    body = bytearray()
    try:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                return reply("", f"The response is larger than {MAX_RESPONSE_BYTES // 1024**2} MB.")
            if time.monotonic() > deadline:
                return reply("", "The response came too slowly.")
    except httpx2.RequestError as error:
        return reply("", f"The response broke off: {error}")
    encoding = response.encoding or "utf-8"
    try:
        return reply(body.decode(encoding).removeprefix("\ufeff"))
    except (UnicodeError, LookupError):
        kind = response.headers.get("content-type", "of no stated type")
        return reply(body.decode(errors="replace"), f"The response is not {encoding} text: it is {kind}.")


@functools.cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
