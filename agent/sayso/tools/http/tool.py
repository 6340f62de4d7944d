"""`[http.NAME]`: one request to one host, declared in the configuration."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sayso import Context, tool
from sayso.config import ConfigError, Settings
from sayso.config.tool_sections import HttpTool
from sayso.config.variables import expand_variables
from sayso.schemas.arguments import check_schema
from sayso.tools.credentials import Headers, scrubber_for
from sayso.tools.definition import Tool, host_of, short_hash
from sayso.tools.http.sending import Sender
from sayso.tools.http.source import WebSource
from sayso.tools.http.template import BodyLayout, Pattern, Template
from sayso.tools.python.functions import as_tool

if TYPE_CHECKING:
    from sayso.tools.oauth.personal import PersonalAccounts

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z0-9_.-]+)\}")
_METHODS_WITH_A_BODY = ("POST", "PUT", "PATCH")


class HttpTools(WebSource):
    def __init__(self, settings: Settings) -> None:
        super().__init__("http", settings)
        for name, declared in settings.config.http.items():
            accounts = self.accounts_at(f"http.{host_of(declared.url)}") if declared.oauth else None
            made = _tool(name, declared, settings, accounts)
            self.tools.append(accounts.needed_by(made) if accounts else made)


def _tool(name: str, declared: HttpTool, settings: Settings, accounts: "PersonalAccounts | None") -> Tool:
    key = f"http.{name}"
    template = _template(declared, settings, key)
    plain = {name: text for name, text in declared.headers.items() if name not in template.headers}
    schema = _checked_schema(declared, template, key)
    timeout = declared.timeout or settings.config.limits.tool_timeout
    sender = Sender(
        declared.scope,
        timeout,
        scrubber_for(settings),
        Headers(plain, settings, f"{key}.headers", declared.person_headers),
        declared.idempotent,
        declared.see_other,
        accounts,
    )

    def request(ctx: Context, **arguments: Any) -> dict[str, Any]:
        made = template.fill(arguments)
        return sender.send(declared.method, made.url, made.headers, made.body, ctx)

    request.__doc__ = declared.description
    declare = tool(
        name=name,
        scope=declared.scope,
        schema=schema,
        timeout=declared.timeout,
        idempotent=declared.idempotent,
    )
    address = short_hash(declared.url, declared.headers)
    target = f"http:{declared.method} {host_of(declared.url)} {address}"
    made = as_tool(declare(request), target)
    personal = host_of(declared.url) if declared.person_headers else None
    spec = replace(
        made.spec, personal=personal, person_headers=declared.person_headers, checked_in_worker=True
    )
    return replace(made, spec=spec, check=template.fill, checks_each_argument=True)


def _template(declared: HttpTool, settings: Settings, key: str) -> Template:
    def header(name: str, text: str) -> Pattern:
        pattern = _pattern(text.strip(), key)
        literals = [expand_variables(each, settings, f"{key}.headers.{name}") for each in pattern.literals]
        return replace(pattern, literals=literals)

    address, _, query = declared.url.partition("?")
    return Template(
        _pattern(address, key),
        _pattern(query, key),
        {name: header(name, text) for name, text in declared.headers.items() if _PLACEHOLDER.search(text)},
        BodyLayout("application/json") if declared.method in _METHODS_WITH_A_BODY else None,
        reads=declared.scope == "read",
    )


def _pattern(text: str, key: str) -> Pattern:
    parts = _PLACEHOLDER.split(text)
    if not all(parts[2:-1:2]):
        raise ConfigError(f"{key}: a server cannot tell two placeholders apart if they touch. Make them one.")
    return Pattern(parts[::2], parts[1::2])


def _checked_schema(declared: HttpTool, template: Template, key: str) -> dict[str, Any]:
    schema = {"type": "object", "additionalProperties": False, **declared.arguments}
    if problem := check_schema(schema):
        raise ConfigError(f"{key}.schema: {problem}.")
    properties = schema.get("properties", {})
    if "ctx" in properties:
        raise ConfigError(f"{key}.schema: an argument cannot be named ctx.")
    defaulted = {name for name, part in properties.items() if isinstance(part, dict) and "default" in part}
    if missing := template.in_gaps - defaulted - (properties.keys() & set(schema.get("required", []))):
        raise ConfigError(
            f"{key}: {{{min(missing)}}} needs a value in every call. "
            "Add it to schema.properties, and list it in schema.required or give it a default."
        )
    return schema
