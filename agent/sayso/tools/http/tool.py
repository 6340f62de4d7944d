"""`[http.NAME]`: one request to one host, declared in the configuration."""

from typing import Any

from sayso import Context, tool
from sayso.config import ConfigError, Settings
from sayso.config.tool_sections import HttpTool
from sayso.schemas.arguments import check_schema
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import Tool, host_of, short_hash
from sayso.tools.http.placeholders import Placeholders
from sayso.tools.http.sending import Sender
from sayso.tools.python.functions import as_tool


def http_tool(name: str, declared: HttpTool, settings: Settings) -> Tool:
    key = f"http.{name}"
    places = Placeholders(declared, settings, key)
    schema = _checked_schema(declared, places, key)
    timeout = declared.timeout or settings.config.limits.tool_timeout
    sender = Sender(
        declared.scope,
        timeout,
        scrubber_for(settings),
        places.plain_headers,
        declared.idempotent,
        declared.see_other,
    )

    def request(ctx: Context, **arguments: Any) -> dict[str, Any]:
        url, headers, body = places.url(arguments), places.headers(arguments), places.body(arguments)
        return sender.send(declared.method, url, headers, body, ctx)

    request.__doc__ = declared.description
    declare = tool(
        name=name,
        scope=declared.scope,
        schema=schema,
        timeout=declared.timeout,
        idempotent=declared.idempotent,
    )
    address = short_hash(declared.url, declared.headers)
    return as_tool(declare(request), f"http:{declared.method} {host_of(declared.url)} {address}")


def _checked_schema(declared: HttpTool, places: Placeholders, key: str) -> dict[str, Any]:
    schema = {"type": "object", "additionalProperties": False, **declared.arguments}
    if problem := check_schema(schema):
        raise ConfigError(f"{key}.schema: {problem}.")
    properties = schema.get("properties", {})
    if "ctx" in properties:
        raise ConfigError(f"{key}.schema: an argument cannot be named ctx.")
    defaulted = {name for name, part in properties.items() if isinstance(part, dict) and "default" in part}
    if missing := places.names - defaulted - (properties.keys() & set(schema.get("required", []))):
        raise ConfigError(
            f"{key}: {{{min(missing)}}} needs a value in every call. "
            "Add it to schema.properties, and list it in schema.required or give it a default."
        )
    return schema
