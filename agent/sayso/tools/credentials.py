"""Credentials: which variables each source is given, and the headers that carry them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping

from sayso.base.scrubbing import Scrubber
from sayso.config import Settings
from sayso.config.variables import VARIABLE, expand_variables
from sayso.tools.definition import Context, ToolError

_SAYSOS_OWN = re.compile(r"(SAYSO|SLACK)_.*|(DATABASE|REDIS)_URL|(ANTHROPIC|OPENAI)_API_KEY|PORT")


class Headers:
    """The headers of one section. HTTP, OpenAPI and MCP tools ask for them here at every call."""

    def __init__(
        self, declared: Mapping[str, str], settings: Settings, key: str, per_person: Collection[str] = ()
    ) -> None:
        """`key` is their place in the configuration. Raises ConfigError if a variable is not set."""
        self._per_person = per_person
        self.shared = {
            name: expand_variables(value, settings, f"{key}.{name}").strip()
            for name, value in declared.items()
        }
        """For requests that serve no call, such as listing a server's tools."""

    def for_call(self, context: Context, *, with_key: bool = False) -> dict[str, str]:
        """`with_key` adds the call's idempotency key, by which a server can recognise a second attempt."""
        if not all(context.person_headers.get(name) for name in self._per_person):
            raise ToolError("The request was not sent, because it would not say whose account it uses.")
        own = {name: context.person_headers[name] for name in self._per_person}
        return self.shared | own | ({"Idempotency-Key": context.idempotency_key} if with_key else {})


def scrubber_for(settings: Settings) -> Scrubber:
    """Hides every variable whose name looks secret, and every one that a tool or the model is given."""
    return Scrubber.of_environment(settings.environ, also=_handed_out(settings))


def export_for_plugins(settings: Settings) -> None:
    """Plugins and their libraries read `os.environ`, so it gains `.env`, less Sayso's own variables."""
    for name, value in settings.environ.items():
        if not _SAYSOS_OWN.fullmatch(name) and not os.environ.get(name):
            os.environ[name] = value


def _handed_out(settings: Settings) -> Iterator[str]:
    config = settings.config
    single = [config.model.api_key_env] if config.model else []
    if config.slack_post:
        single.append(config.slack_post.token_env)
    if config.email:
        # The user name is usually the sender's address, which results must be able to show.
        single.append(config.email.password_env)
    yield from filter(None, single)
    if config.model:
        yield from VARIABLE.findall(" ".join(config.model.headers.values()))
    yield from (trigger.secret_env for trigger in config.triggers.values())
    for server in config.mcp.values():
        yield from server.env
        yield from VARIABLE.findall(server.url or "")
    for sections in (config.mcp, config.http, config.openapi):
        for section in sections.values():
            yield from VARIABLE.findall(" ".join(section.headers.values()))
            if section.oauth and section.oauth.client_secret_env:
                yield section.oauth.client_secret_env
