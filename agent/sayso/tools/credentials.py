"""Which variables the configuration hands to whom."""

import os
import re
from collections.abc import Iterator, Mapping

from sayso.base.scrubbing import Scrubber
from sayso.config import ConfigError, Settings

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$\{|(^|\s)\$[A-Z_]")
_SAYSOS_OWN = re.compile(r"(SAYSO|SLACK)_.*|(DATABASE|REDIS)_URL|(ANTHROPIC|OPENAI)_API_KEY|PORT")


def scrubber_for(settings: Settings) -> Scrubber:
    """Covers what looks secret, and every variable that a tool or the model is given."""
    return Scrubber.of_environment(settings.environ, also=_handed_out(settings))


def export_for_plugins(settings: Settings) -> None:
    """Plugins and their libraries read `os.environ`, so it gains `.env`, less Sayso's own variables."""
    for name, value in settings.environ.items():
        if not _SAYSOS_OWN.fullmatch(name) and not os.environ.get(name):
            os.environ[name] = value


def expand_variables(template: str, settings: Settings, key: str) -> str:
    """A header's text with each `${NAME}` replaced. `key` is its place in the configuration."""
    if _MISWRITTEN_VARIABLE.search(_VARIABLE.sub("", template)):
        raise ConfigError(f"{key}: write a variable as ${{NAME}}, with only its name in the braces.")
    expanded = _VARIABLE.sub(lambda match: settings.require(match[1], key), template)
    if not re.fullmatch(r"[ -~]*", expanded):
        raise ConfigError(
            f"{key}: a header takes one line of ASCII. Check it and the variables that it names."
        )
    return expanded


def expand_headers(headers: Mapping[str, str], settings: Settings, key: str) -> dict[str, str]:
    return {name: expand_variables(value, settings, f"{key}.{name}") for name, value in headers.items()}


def _handed_out(settings: Settings) -> Iterator[str]:
    config = settings.config
    single = [config.model.api_key_env] if config.model else []
    if config.slack_post:
        single.append(config.slack_post.token_env)
    if config.email:
        # The user name is usually the sender's address, which results must be able to show.
        single.append(config.email.password_env)
    yield from filter(None, single)
    for server in config.mcp.values():
        yield from server.env
        if server.oauth and server.oauth.client_secret_env:
            yield server.oauth.client_secret_env
    for sections in (config.mcp, config.http, config.openapi):
        for section in sections.values():
            yield from _VARIABLE.findall(" ".join(section.headers.values()))
