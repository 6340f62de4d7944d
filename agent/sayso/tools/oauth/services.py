"""The services that Sayso signs in to. Importing this does not load the SDK."""

import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from sayso.config import Config, ConfigError
from sayso.config.tool_sections import OAuth
from sayso.tools.definition import host_of


@dataclass(frozen=True)
class OAuthService:
    kind: str
    """mcp, openapi or http."""
    name: str
    url: str
    oauth: OAuth

    @property
    def key(self) -> str:
        return f"{self.kind}.{self.name}"

    @property
    def logins(self) -> str:
        """The NAME of the `[logins.NAME]` that says whose each of its accounts is."""
        return re.sub(r"\W", "_", self.name if self.name[0].isalpha() else self.key)

    @property
    def stored(self) -> dict[str, Any]:
        """Enough to find its tokens and revoke them, after its section has changed or gone."""
        return vars(self) | {"oauth": self.oauth.model_dump(exclude_defaults=True)}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["kind"], stored["name"], stored["url"], OAuth.model_validate(stored["oauth"]))


def mcp_service(name: str, config: Config) -> OAuthService:
    server = config.mcp[name]
    assert server.oauth
    return OAuthService("mcp", name, str(server.url), server.oauth)


def personal_services(config: Config) -> dict[str, OAuthService]:
    """Those at which each person signs in, by key. The HTTP tools of one host share a sign-in."""
    found = [mcp_service(name, config) for name, each in config.mcp.items() if each.oauth]
    for name, api in config.openapi.items():
        if api.oauth:
            found.append(OAuthService("openapi", name, api.url, api.oauth))
    for tool in config.http.values():
        if tool.oauth:
            host = host_of(tool.url)
            found.append(OAuthService("http", host, f"{urlsplit(tool.url).scheme}://{host}", tool.oauth))
    services: dict[str, OAuthService] = {}
    for each in found:
        if each.oauth.per_person and services.setdefault(each.key, each) != each:
            raise ConfigError(f"The HTTP tools of {each.name} share a sign-in, so give them the same oauth.")
    return services
