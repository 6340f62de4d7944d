"""`[http.NAME]`: one request to one host, declared in the configuration."""

from typing import Any
from urllib.parse import urljoin, urlsplit

from sayso import Context, ToolError, tool
from sayso.config import ConfigError, Settings
from sayso.config.schema import HttpTool
from sayso.tools.arguments import check_schema
from sayso.tools.builtins.exchange import Reply, exchange
from sayso.tools.builtins.templates import RequestTemplate
from sayso.tools.credentials import scrubber_for
from sayso.tools.definition import Tool
from sayso.tools.functions import as_tool
from sayso.tools.results import parsed_if_json
from sayso.tools.targets import fingerprint, host_of

_MOST_REDIRECTS = 5
_SEE_OTHER = 303
_CONFLICT = 409
_LONGEST_QUOTE = 1000


def http_tool(name: str, declared: HttpTool, settings: Settings) -> Tool:
    key = f"http.{name}"
    template = RequestTemplate(declared, settings, key)
    schema = _checked_schema(declared, template, key)
    timeout = declared.timeout or settings.config.limits.tool_timeout
    scrub = scrubber_for(settings).text

    def request(ctx: Context, **arguments: Any) -> dict[str, Any]:
        url, headers, body = template.url(arguments), template.headers(arguments), template.body(arguments)
        if declared.scope == "read":
            reply = _read(declared.method, url, headers, body, timeout)
        else:
            headers["Idempotency-Key"] = ctx.idempotency_key
            reply = exchange(declared.method, url, headers, body, timeout)
        if failure := _failure(declared, reply.status):
            # Scrubbed before it is cut: half of a secret would no longer be recognised.
            detail = scrub(f"a redirect to {reply.location}, not followed" if reply.location else reply.text)
            raise failure(f"{host_of(url)} answered {reply.status}: {detail[:_LONGEST_QUOTE]}")
        if reply.unread and declared.scope == "read":
            raise ToolError(reply.unread)
        result = {"status": reply.status, "body": parsed_if_json(reply.text) if reply.text else None}
        return result | {k: v for k, v in (("location", reply.location), ("note", reply.unread)) if v}

    request.__doc__ = declared.description
    declare = tool(
        name=name,
        scope=declared.scope,
        schema=schema,
        timeout=declared.timeout,
        idempotent=declared.idempotent,
    )
    place = fingerprint(declared.url, declared.headers)
    return as_tool(declare(request), f"http:{declared.method} {host_of(declared.url)} {place}")


def _checked_schema(declared: HttpTool, template: RequestTemplate, key: str) -> dict[str, Any]:
    schema = {"type": "object", "additionalProperties": False, **declared.arguments}
    if problem := check_schema(schema):
        raise ConfigError(f"{key}.schema: {problem}.")
    properties = schema.get("properties", {})
    if "ctx" in properties:
        raise ConfigError(f"{key}.schema: an argument cannot be named ctx.")
    defaulted = {name for name, part in properties.items() if isinstance(part, dict) and "default" in part}
    if missing := template.names - defaulted - (properties.keys() & set(schema.get("required", []))):
        raise ConfigError(
            f"{key}: {{{min(missing)}}} needs a value in every call. "
            "Add it to schema.properties, and list it in schema.required or give it a default."
        )
    return schema


def _read(method: str, url: str, headers: dict[str, str], body: Any, timeout: float) -> Reply:
    """Only reads follow redirects, and only within one scheme, host and port."""
    for _ in range(_MOST_REDIRECTS + 1):
        try:
            reply = exchange(method, url, headers, body, timeout)
        except ConnectionError as error:
            raise ToolError(str(error)) from None
        if not (300 <= reply.status < 400 and reply.location):
            break
        following = urljoin(url, reply.location)
        if urlsplit(following)[:2] != urlsplit(url)[:2]:
            break
        url = following
        if reply.status not in (307, 308):
            method, body = "GET", None
    return reply


def _failure(declared: HttpTool, status: int) -> type[Exception] | None:
    """What to raise for this status: ToolError only where nothing can have changed."""
    if 200 <= status < 300:
        return None
    if declared.scope == "read":
        return ToolError
    if status == _SEE_OTHER:  # "Done, and the result is over there."
        return None
    # To a repeated key, a conflict means that the first attempt is still under way.
    refused = 400 <= status < 500 and not (status == _CONFLICT and declared.idempotent)
    return ToolError if refused else RuntimeError
