"""Variables in the value of a header, written as `${NAME}`."""

import re

from sayso.config.errors import ConfigError
from sayso.config.loading import Settings

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$\{|(^|\s)\$[A-Z_]")


def expand_variables(text: str, settings: Settings, key: str) -> str:
    """A header's text with each `${NAME}` replaced. `key` is its place in the configuration."""
    if _MISWRITTEN_VARIABLE.search(VARIABLE.sub("", text)):
        raise ConfigError(f"{key}: write a variable as ${{NAME}}, with only its name in the braces.")
    expanded = VARIABLE.sub(lambda match: settings.require(match[1], key), text)
    if not re.fullmatch(r"[ -~]*", expanded):
        raise ConfigError(
            f"{key}: a header takes one line of ASCII. Check it and the variables that it names."
        )
    return expanded
