"""Sending a tool's HTTP request, and turning the answer into a result or an error."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from sayso import Context, ToolError, TryAgain
from sayso.base.retry_after import means_later
from sayso.base.scrubbing import Scrubber
from sayso.store.states import Scope
from sayso.tools.credentials import Headers
from sayso.tools.definition import NotFound, host_of
from sayso.tools.http.exchange import Body, Reply, exchange
from sayso.tools.results import parsed_if_json

if TYPE_CHECKING:
    from sayso.tools.oauth.personal import PersonalAccounts

_MOST_REDIRECTS = 5
_SEE_OTHER = 303
_UNAUTHORIZED = 401
_NOT_FOUND = 404
_CONFLICT = 409
_LONGEST_QUOTE = 1000
_ABOUT_THE_REST = re.compile(
    r"next-?(page|token|offset|link)|total-?(count|pages|results)?$|cursor|continuation|has-?more"
    r"|content-range|-location$"
)
"""The names of headers which say that the body is not all there is."""


def result_schema(body: dict[str, Any], *, paged: bool) -> dict[str, Any]:
    """The schema of what `Sender.send` returns."""
    always = {"status": {"type": "integer"}, "body": body}
    properties = always | ({"next": {"type": "string"}} if paged else {})
    return {"type": "object", "properties": properties, "required": list(always)}


def _result(reply: Reply) -> dict[str, Any]:
    body = parsed_if_json(reply.text) if reply.text and not reply.unread else None
    more = {
        "next": reply.next_page,
        "headers": {name: value for name, value in reply.headers.items() if _ABOUT_THE_REST.search(name)},
        "location": reply.location,
        "note": reply.unread,
    }
    return {"status": reply.status, "body": body} | {name: value for name, value in more.items() if value}


@dataclass(frozen=True)
class Sender:
    scope: Scope
    timeout: float
    scrubber: Scrubber
    headers: Headers
    idempotent: bool = False
    see_other: bool = False
    """Whether the operation declares that it answers 303 when it has succeeded."""
    accounts: "PersonalAccounts | None" = None
    """Set if each request carries its requester's own token."""

    def send(
        self, method: str, url: str, headers: dict[str, str], body: Body | None, context: Context
    ) -> dict[str, Any]:
        """`headers` are those of this one request. The section's are added, and win."""
        headers = headers | self.headers.for_call(context, with_key=self.scope == "write")

        def ask(token: str | None) -> Reply:
            signed = headers | ({"Authorization": f"Bearer {token}"} if token else {})
            if self.scope == "read":
                return self._read(method, url, signed, body)
            return exchange(method, url, signed, body, self.timeout)

        reply = ask(token := self.accounts.token(context.requester) if self.accounts else None)
        if self.accounts and reply.status == _UNAUTHORIZED:  # It was turned away, so it changed nothing.
            reply = ask(self.accounts.token(context.requester, rejected=token))
        if failure := self._failure(reply.status):
            said = f"a redirect to {reply.location}, not followed" if reply.location else reply.text
            # Scrubbed before it is cut: half of a secret would no longer be recognised.
            detail = self.scrubber.text(said)[:_LONGEST_QUOTE]
            message = f"{host_of(url)} answered {reply.status}: {detail}"
            later = means_later(reply.status, self.scope)
            raise TryAgain(reply.retry_after, message) if later else failure(message)
        if reply.unread and self.scope == "read":
            raise ToolError(reply.unread)
        return _result(reply)

    def _read(self, method: str, url: str, headers: dict[str, str], body: Body | None) -> Reply:
        """Only reads follow redirects, and only within one scheme, host and port."""
        for _ in range(_MOST_REDIRECTS + 1):
            try:
                reply = exchange(method, url, headers, body, self.timeout)
            except ConnectionError as error:
                raise ToolError(str(error)) from None
            if not (300 <= reply.status < 400 and reply.location):
                break
            following = urljoin(url, reply.location)
            if urlsplit(following)[:2] != urlsplit(url)[:2]:
                break
            url = following
            if reply.status not in (307, 308):
                method, body = "GET", None
        return reply

    def _failure(self, status: int) -> type[Exception] | None:
        """What to raise for this status: ToolError only where nothing can have changed."""
        if 200 <= status < 300:
            return None
        if self.scope == "read":
            return NotFound if status == _NOT_FOUND else ToolError
        if status == _SEE_OTHER and self.see_other:  # Otherwise it may as well lead to a login page.
            return None
        # When an idempotency key is sent again, a conflict means that the first attempt is still under way.
        refused = 400 <= status < 500 and not (status == _CONFLICT and self.idempotent)
        return ToolError if refused else RuntimeError
