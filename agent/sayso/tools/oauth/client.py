"""OAuth for one service: the installation's sign-in, a person's, or client credentials."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from mcp.client.oauth import (
    AuthContext,
    AuthorizationFailedError,
    AuthorizationRequiredError,
    Challenge,
    Discovery,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    OAuthStore,
    PendingAuthorization,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    StoredTokens,
    StoreKey,
    Tokens,
    UserAuth,
    client_credentials,
)

from sayso.base.scrubbing import Scrubber
from sayso.config import ConfigError, Settings
from sayso.tools.oauth.identity import Identity, identity_of, scopes_for_identity
from sayso.tools.oauth.services import OAuthService
from sayso.tools.oauth.token_store import KEY_VARIABLE, TokenStore

_CLIENT_NAME = "Sayso"
_EVERYONE = "installation"
_OFFLINE = "offline_access"

Admit = Callable[[Identity | None], str | None]
"""Is told whose account a sign-in is for, before its tokens are stored. It returns why they may not be."""


class WrongAccount(AuthorizationFailedError):
    """Its message is what `Admit` returned."""


class SignInNeeded(AuthorizationRequiredError):
    """The request was not sent, or the server turned it away unread."""


class OAuthClient:
    """`auth` adds a token to each request, and refreshes it. Using it never opens a browser."""

    def __init__(
        self,
        service: OAuthService,
        settings: Settings,
        redirect_uri: str | None = None,
        admit: Admit | None = None,
    ) -> None:
        self._service, self._declared, self._url = service, service.oauth, service.url
        self._issuer, self._redirect_uri = service.oauth.issuer, redirect_uri
        variable = service.oauth.client_secret_env
        if variable and not self._issuer:
            raise ConfigError(
                f"{service.key}.oauth: client_secret_env needs issuer, the address of the authorization "
                "server. Without it, the MCP server would choose where the secret is sent."
            )
        self._secret = variable and settings.require(variable, f"{service.key}.oauth")
        # With client credentials each process gets its own token, so nothing needs to be stored.
        key = service.oauth.needs_login and settings.get(KEY_VARIABLE)
        self._stored = TokenStore(settings, key) if key else None
        self._app = OAuthApp(
            _CLIENT_NAME,
            store=_Scrubbing(self._stored or InMemoryOAuthStore(), service.key),
            authorization_handler=self._refuse,
            server_settings=self._server_settings,
            steps=_Steps(admit) if service.kind == "mcp" else _ApiSteps(admit),
        )
        self.auth = self._app.auth(self._url, user_id=_EVERYONE)

    def auth_of(self, user: str) -> UserAuth:
        """One person's own. Two sections with one address keep their tokens apart."""
        return self._app.auth(self._url, user_id=user, account=self._service.key)

    def close(self) -> None:
        if self._stored:
            self._stored.close()

    async def _server_settings(self, _: AuthContext) -> ServerSettings:
        declared, client = self._declared, None
        if declared.client_id:
            issuer = await self._find_issuer()
            client = RegisteredClient(issuer=issuer, client_id=declared.client_id, client_secret=self._secret)
        grant = None if declared.needs_login else client_credentials
        scopes = declared.scopes if declared.needs_login else declared.scopes or []
        # MCP names the server in `resource`. The issuers of other APIs may refuse that parameter.
        omitted = {} if self._service.kind == "mcp" else {"resource": None}
        return ServerSettings(
            client=client,
            issuer=self._issuer,
            grant=grant,
            scopes=scopes,
            redirect_uri=self._redirect_uri,
            allow_fixed_redirect_uri=bool(declared.per_person and declared.issuer),
            authorization_params={**declared.authorization_params, **omitted},
            token_params=omitted,
            assume_pkce_support=declared.assume_pkce_support,
        )

    async def _find_issuer(self) -> str:
        if not self._issuer:
            anonymous = OAuthApp(_CLIENT_NAME, store=InMemoryOAuthStore()).auth(self._url, user_id=_EVERYONE)
            self._issuer = (await anonymous.discover()).authorization_server.issuer
        return self._issuer

    async def _refuse(self, auth: UserAuth, challenge: Challenge | None) -> None:
        if auth.user_id != _EVERYONE:
            if challenge and challenge.insufficient_scope:
                raise SignInNeeded(
                    "the requester's sign-in lacks a scope. An admin can add it to oauth.scopes"
                )
            await auth.delete_tokens()  # They may not have expired, and would then still pass for a sign-in.
            raise SignInNeeded("the requester's sign-in has ended")
        status, login = await auth.status(), f"run `sayso login {self._service.name}`"
        if not self._stored:
            why = f"{KEY_VARIABLE} is not set. Give every worker the one that was used to sign in, or {login}"
        elif challenge and challenge.insufficient_scope:
            why = f"the sign-in lacks a scope. Add it to oauth.scopes, and {login}"
        elif status.state == "not_authorized" and not status.failure:
            why = f"nobody has signed in with this {KEY_VARIABLE}. To sign in, {login}"
        else:
            why = f"its sign-in has expired. To renew it, {login}"
        raise SignInNeeded(why)


def explain(error: OAuthError) -> str:
    """Why a sign-in failed. Where the SDK would advise its own settings, this names those of sayso.toml."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let clients register themselves. Register one there with the "
            f"redirect address {error.redirect_uri}, and set oauth.client_id. "
            "If it has a secret, set oauth.client_secret_env, oauth.issuer and oauth.login = true."
        )
    words = str(error).replace("ServerSettings(assume_pkce_support=True)", "oauth.assume_pkce_support = true")
    return words.replace("ServerSettings(issuer=...)", "oauth.issuer") + "."


class _Steps(OAuthSteps):
    def __init__(self, admit: Admit | None) -> None:
        self._admit = admit

    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        """Many issuers give a refresh token only for `offline_access`, so set scopes need it too."""
        scopes = await super().select_scopes(ctx, discovery)
        if self._admit:
            scopes = [*dict.fromkeys([*scopes, *scopes_for_identity(discovery.authorization_server)])]
        offered = _OFFLINE in discovery.authorization_server.scopes_supported
        if scopes and offered and _OFFLINE not in scopes and not ctx.settings.grant:
            scopes.append(_OFFLINE)
        return scopes

    async def finish_authorization(
        self, ctx: StepContext, pending: PendingAuthorization, callback_url: str, /, **params: str | None
    ) -> Tokens:
        tokens = await super().finish_authorization(ctx, pending, callback_url, **params)
        admit, server = self._admit, pending.discovery.authorization_server
        if admit and (why_not := await asyncio.to_thread(lambda: admit(identity_of(server, tokens)))):
            with suppress(OAuthError):
                await self.revoke(ctx, tokens)
            raise WrongAccount(why_not, reason="wrong_account")
        return tokens


class _ApiSteps(_Steps):
    async def discover(self, ctx: StepContext, /) -> Discovery:
        """Told where metadata would be, the SDK does not probe the API with an MCP request."""
        metadata = urljoin(ctx.server_url, "/.well-known/oauth-protected-resource")
        challenge = Challenge(server_url=ctx.server_url, params={"resource_metadata": metadata})
        settings = replace(ctx.settings, resource=ctx.server_url)
        return await super().discover(replace(ctx, challenge=challenge, settings=settings))


@dataclass(frozen=True)
class _Scrubbing:
    """Every token passes through the store before it is used, so this is where scrubbers learn of it."""

    store: OAuthStore
    owner: str

    async def get(self, key: StoreKey, /) -> str | None:
        return self._noted(key, await self.store.get(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self.store.compare_and_set(key, expected, self._noted(key, value), ttl)

    def _noted(self, key: StoreKey, value: str | None) -> str | None:
        if not value or not key.kind.endswith("tokens"):
            return value
        if tokens := StoredTokens.model_validate_json(value).tokens:
            client_secret = tokens.client.client_secret if tokens.client else None
            secrets = tokens.access_token, tokens.refresh_token, client_secret
            # Scrubbers keep only an owner's latest tokens, so each person is an owner.
            user = key.context.user_id if key.context else _EVERYONE
            owner = self.owner if user == _EVERYONE else f"{self.owner} {user}"
            Scrubber.add_issued(owner, filter(None, secrets))
        return value
