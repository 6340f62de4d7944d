"""Tools that `sayso.toml` switches on. Each is a plugin function that holds only its own credentials."""

from collections.abc import Iterator

from sayso.config import Settings
from sayso.tools.definition import Tool


def builtin_tools(settings: Settings) -> Iterator[Tool]:
    """Each module is imported only where it is configured."""
    config = settings.config
    if config.slack_post:
        from sayso.tools.builtins.slack_post import slack_post_tool

        yield slack_post_tool(config.slack_post, settings)
    if config.email:
        from sayso.tools.builtins.smtp import email_tool

        yield email_tool(config.email, settings)
    for name, declared in config.http.items():
        from sayso.tools.http.tool import http_tool

        yield http_tool(name, declared, settings)
    for name in config.sql:
        from sayso.tools.sql.tools import sql_tools

        yield from sql_tools(name, settings)
