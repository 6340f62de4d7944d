"""The one error for a set-up that cannot work."""


class ConfigError(Exception):
    """Names the file, key or variable at fault, and the fix. It is shown without a traceback."""
