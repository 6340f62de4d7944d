"""Whose account a new sign-in is for, where its issuer speaks OpenID Connect. Plain OAuth does not say."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jwt
from mcp.client.oauth import AuthorizationServerMetadata, Tokens

from sayso.base.canonical import fingerprint
from sayso.tools.definition import ToolError
from sayso.tools.http.exchange import exchange
from sayso.tools.results import parsed_if_json

_TIMEOUT = 15.0


@dataclass(frozen=True)
class Identity:
    """What the issuer says of an account. A part that it did not give is empty."""

    issuer: str
    subject: str
    username: str
    email: str
    """Also empty if the issuer says that it is not verified, since anyone could then have typed it."""

    @property
    def id(self) -> str:
        """The same for every sign-in to this account."""
        return fingerprint([self.issuer, self.subject])

    @property
    def name(self) -> str:
        return self.username or self.email or self.subject

    def belongs_to(self, login: str | None, email: str | None) -> bool:
        """The login that an admin gave the person decides. With none, their email in Slack does."""
        if not self.subject:
            return False
        if login:
            return login == self.subject or login.lower() in (self.username.lower(), self.email)
        return bool(email) and email == self.email


def scopes_for_identity(server: AuthorizationServerMetadata) -> list[str]:
    """Empty if the issuer does not say who has signed in."""
    if "openid" not in server.scopes_supported and not _userinfo_endpoint(server):
        return []
    return ["openid", *(each for each in ("email", "profile") if each in server.scopes_supported)]


def identity_of(server: AuthorizationServerMetadata, tokens: Tokens) -> Identity | None:
    """None only if the issuer never says. The scopes decide nothing, since anyone can edit a link."""
    if not scopes_for_identity(server):
        return None
    claims = _userinfo(server, tokens) | _id_token(tokens)
    subject, username, email = (str(claims.get(key) or "") for key in ("sub", "preferred_username", "email"))
    unverified = claims.get("email_verified") in (False, "false")
    return Identity(server.issuer, subject, username, "" if unverified else email.lower())


def _id_token(tokens: Tokens) -> dict[str, Any]:
    """It came straight from the token endpoint, so TLS stands in for its signature (OpenID Core, 3.1.3.7)."""
    try:
        return jwt.decode(tokens.extra.get("id_token", ""), options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return {}


def _userinfo(server: AuthorizationServerMetadata, tokens: Tokens) -> dict[str, Any]:
    """Some issuers give the email only here. Others refuse a token that is meant for another server."""
    if url := _userinfo_endpoint(server):
        with suppress(ToolError, OSError):
            reply = exchange("GET", url, {"Authorization": f"Bearer {tokens.access_token}"}, None, _TIMEOUT)
            if reply.status == 200 and isinstance(claims := parsed_if_json(reply.text), dict):
                return claims
    return {}


def _userinfo_endpoint(server: AuthorizationServerMetadata) -> str:
    """Empty unless it is as safe a place for a token as the issuer itself."""
    url = str(server.model_dump().get("userinfo_endpoint") or "")
    return url if url.startswith(("https://", f"{server.issuer.rstrip('/')}/")) else ""
