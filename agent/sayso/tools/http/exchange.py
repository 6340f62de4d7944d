"""One HTTP request, sent once, with a clear line between "never sent" and "may have arrived"."""

import functools
import ssl
import time
from dataclasses import dataclass
from typing import Any, Self

import httpx2

from sayso import ToolError
from sayso.base.canonical import encode
from sayso.tools.http.retry_after import seconds_in

MAX_RESPONSE_BYTES = 4 * 1024**2
_LONGEST_CONNECT = 10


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
    """Why the body is missing, if it is. The status still says how the request ended."""
    retry_after: float | None = None
    """In seconds."""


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
    wait = seconds_in(response.headers.get("retry-after"))
    reply = functools.partial(Reply, response.status_code, response.headers.get("location"), retry_after=wait)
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
    try:
        return reply(body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff"))
    except LookupError:
        return reply(body.decode(errors="replace"))


@functools.cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
