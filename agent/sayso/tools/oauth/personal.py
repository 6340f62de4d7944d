"""Each person's own sign-in at one service. Nothing here reaches the installation's tokens."""

import time
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthUnavailableError, UserAuth

from sayso.base import background
from sayso.config import Settings
from sayso.tools.definition import SignInRequired, Tool, ToolError, TryAgain
from sayso.tools.oauth.client import Admit, OAuthClient, explain
from sayso.tools.oauth.services import OAuthService
from sayso.tools.oauth.token_store import KEY_VARIABLE

T = TypeVar("T")

_NOWHERE = "http://127.0.0.1:8976"
"""Where a person's browser ends. Nothing listens there, so only Slack can bring the result to Sayso."""


class PersonalAccounts:
    """Its methods block. `user` is a Slack user id, and must come from a run or from Slack itself."""

    def __init__(self, service: OAuthService, settings: Settings, admit: Admit | None = None) -> None:
        """`start` and `finish` need `admit`."""
        settings.require(KEY_VARIABLE, f"{service.key}.oauth.per_person")
        self._service = service
        # Each issuer needs its own path, or one could be handed another's codes.
        path = service.key if service.oauth.issuer else "{issuer_hash}/callback"
        self._client = OAuthClient(service, settings, f"{_NOWHERE}/{path}", admit)

    def close(self) -> None:
        self._client.close()

    def needed_by(self, tool: Tool) -> Tool:
        """The tool, marked as one that acts as its requester's account here."""
        return replace(tool, spec=replace(tool.spec, personal=self._service.name), sign_in=self.require)

    def auth(self, user: str) -> UserAuth:
        return self._client.auth_of(user)

    def token(self, user: str, rejected: str | None = None) -> str:
        """A token, refreshed if it is old or is the one that was `rejected`. Raises ToolError."""
        auth, service, began = self.auth(user), self._service, time.time()
        try:
            return _wait(auth.get_access_token(rejected_token=rejected))
        except AuthorizationRequiredError:
            if rejected:  # It may not have expired, and would then still pass for a sign-in.
                with suppress(OAuthError):
                    _wait(auth.delete_tokens())
            raise SignInRequired(service.key, service.name, began) from None
        except OAuthUnavailableError as error:
            raise TryAgain(error.retry_after, f"{service.key}: {explain(error)}") from None
        except OAuthError as error:
            raise ToolError(f"{service.key}: {explain(error)}") from None

    def require(self, user: str) -> None:
        """Raises SignInRequired. Any other trouble is left for the call itself to meet."""
        try:
            self.token(user)
        except SignInRequired:
            raise
        except ToolError:
            pass

    def is_connected(self, user: str) -> bool:
        return _wait(self.auth(user).status()).state == "authorized"

    def start(self, user: str) -> str:
        """The address at which the person signs in. Raises OAuthError."""
        return _wait(self.auth(user).start_authorization(session_id=user)).url

    def finish(self, user: str, address: str) -> bool:
        """Raises OAuthError, also if `start` was for someone else. False if the address was used before."""
        return not _wait(self.auth(user).finish_authorization(address, session_id=user)).repeated

    def disconnect(self, user: str) -> bool:
        """Delete the person's tokens. True if the service also revoked them."""
        return _wait(self.auth(user).delete_tokens())


def _wait(work: Coroutine[Any, Any, T]) -> T:
    return background.submit(work).result()
