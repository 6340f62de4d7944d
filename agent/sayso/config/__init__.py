"""Settings: `sayso.toml` for choices, the environment for secrets and addresses."""

from sayso.config.errors import ConfigError
from sayso.config.loading import Settings, load_settings, parse_config
from sayso.config.schema import Config

__all__ = ["Config", "ConfigError", "Settings", "load_settings", "parse_config"]
