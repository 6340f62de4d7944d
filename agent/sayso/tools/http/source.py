"""A source of HTTP or OpenAPI tools, with the personal sign-ins that they use."""

from typing import TYPE_CHECKING

from sayso.config import Settings
from sayso.tools.definition import Source
from sayso.tools.oauth.services import personal_services

if TYPE_CHECKING:
    from sayso.tools.oauth.personal import PersonalAccounts


class WebSource(Source):
    def __init__(self, key: str, settings: Settings) -> None:
        super().__init__(key)
        self._settings = settings
        self._opened: dict[str, PersonalAccounts] = {}

    def accounts_at(self, service: str) -> "PersonalAccounts":
        from sayso.tools.oauth.personal import PersonalAccounts  # The SDK is slow to import.

        if service not in self._opened:
            declared = personal_services(self._settings.config)[service]
            self._opened[service] = PersonalAccounts(declared, self._settings)
        return self._opened[service]

    async def close(self) -> None:
        for accounts in self._opened.values():
            accounts.close()
