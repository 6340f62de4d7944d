"""`sayso audit`: query, show, list and verify the record."""

from sayso.config import ConfigError


def run(words: list[str], *, format: str, seal: str | None) -> int:
    raise ConfigError("`sayso audit` is not available in this build.")
