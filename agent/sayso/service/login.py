"""Signing the installation in to an MCP server. Importing this loads the SDK."""

import secrets
from collections.abc import Callable
from contextlib import closing

from mcp.client.oauth import OAuthError, UserAuth, authorize_in_browser

from sayso.base import background
from sayso.config import ConfigError, Settings
from sayso.ledger.chain import record_global
from sayso.store.database import Database
from sayso.store.states import EventKind
from sayso.tools.definition import host_of
from sayso.tools.oauth.client import OAuthClient, explain
from sayso.tools.oauth.services import mcp_service

Relay = Callable[[str], str]
"""Has a person open this address elsewhere, and returns the address at which their browser ended up."""


def require_login(settings: Settings, name: str) -> None:
    """Raises ConfigError unless this is a server that a person signs in to."""
    if not (server := settings.config.mcp.get(name)):
        known = ", ".join(each for each, other in settings.config.mcp.items() if other.oauth) or "none"
        raise ConfigError(f"sayso.toml has no [mcp.{name}]. Servers with oauth: {known}.")
    if not server.oauth:
        raise ConfigError(f"mcp.{name} does not use OAuth. Give it a url and `oauth = {{}}`.")
    if not server.oauth.needs_login:
        raise ConfigError(
            f"mcp.{name} uses client credentials, and needs no sign-in. "
            "If a person should sign in with that client, set oauth.login = true."
        )


def sign_in(
    settings: Settings, name: str, port: int, relay: Relay | None = None, *, actor: str
) -> str | None:
    """Through this machine's browser, unless there is a relay. Returns why it failed, if it did."""
    redirect_uri = f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
    with closing(OAuthClient(mcp_service(name, settings.config), settings, redirect_uri)) as client:
        try:
            if relay:
                _relayed(client.auth, relay)
            else:
                background.submit(authorize_in_browser(client.auth)).result()
        except OAuthError as error:
            return explain(error) + (" Choose another --port." if error.reason == "port_unavailable" else "")
    server = {"server": name, "host": host_of(str(settings.config.mcp[name].url))}
    with closing(Database.of(settings)) as db:
        record_global(db, EventKind.MCP_SIGNED_IN, server, actor=actor)
    return None


def _relayed(auth: UserAuth, relay: Relay) -> None:
    session = secrets.token_hex(16)
    request = background.submit(auth.start_authorization(session_id=session)).result()
    background.submit(auth.finish_authorization(relay(request.url), session_id=session)).result()
