"""Variables in the value of a header or in an address's query, written as `${NAME}`."""

import re
from urllib.parse import quote

from sayso.config.errors import ConfigError
from sayso.config.loading import Settings

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$\{|(^|\s)\$[A-Z_]")


def expand_variables(text: str, settings: Settings, key: str) -> str:
    """A header's text with each `${NAME}` replaced. `key` is its place in the configuration."""
    _check_spelling(text, key)
    expanded = VARIABLE.sub(lambda match: settings.require(match[1], key), text)
    if not re.fullmatch(r"[ -~]*", expanded):
        raise ConfigError(
            f"{key}: a header takes one line of ASCII. Check it and the variables that it names."
        )
    return expanded


def expand_address(url: str, settings: Settings, key: str) -> str:
    """Each value is escaped, so that it stays one parameter."""
    _check_spelling(url, key)
    return VARIABLE.sub(lambda match: quote(settings.require(match[1], key).strip(), safe=""), url)


def _check_spelling(text: str, key: str) -> None:
    if _MISWRITTEN_VARIABLE.search(VARIABLE.sub("", text)):
        raise ConfigError(f"{key}: write a variable as ${{NAME}}, with only its name in the braces.")
