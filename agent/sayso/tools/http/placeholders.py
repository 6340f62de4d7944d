"""Putting arguments into an HTTP tool's URL and headers, where they can only ever be data."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from sayso import ToolError
from sayso.config import Settings
from sayso.config.tool_sections import HttpTool
from sayso.config.variables import expand_variables
from sayso.tools.credentials import Headers
from sayso.tools.http.exchange import Body

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z0-9_.-]+)\}")
_METHODS_WITH_A_BODY = ("POST", "PUT", "PATCH")


class _Text:
    """Text with placeholders. It is split once, so braces in an argument or a secret mean nothing."""

    def __init__(self, text: str, expand: Callable[[str], str] = str) -> None:
        parts = _PLACEHOLDER.split(text)
        self._literals = [expand(part) for part in parts[::2]]
        self.names: list[str] = parts[1::2]

    def fill(self, arguments: dict[str, Any], encode: Callable[[str, str], str]) -> str:
        values = [encode(name, _single(name, arguments.get(name))) for name in self.names]
        return "".join(literal + value for literal, value in zip(self._literals, [*values, ""], strict=True))


class Placeholders:
    """Where each argument of an `[http.NAME]` tool goes in its request."""

    def __init__(self, declared: HttpTool, settings: Settings, key: str) -> None:
        path, _, query = declared.url.partition("?")
        self._path, self._query = _Text(path), _Text(query)
        self._fixed_parameters = {name.lower() for name, _ in parse_qsl(query, keep_blank_values=True)}
        self._has_body = declared.method in _METHODS_WITH_A_BODY
        self._writes = declared.scope == "write"

        def header(name: str, value: str) -> _Text:
            return _Text(value, lambda text: expand_variables(text, settings, f"{key}.headers.{name}"))

        plain = {name: value for name, value in declared.headers.items() if not _PLACEHOLDER.search(value)}
        self.plain_headers = Headers(plain, settings, f"{key}.headers")
        self._headers = {
            name: header(name, text) for name, text in declared.headers.items() if name not in plain
        }
        self.names = {n for each in (self._path, self._query, *self._headers.values()) for n in each.names}
        """The arguments that a placeholder names. The rest go in the body or the query."""

    def url(self, arguments: dict[str, Any]) -> str:
        path = self._path.fill(arguments, in_path)
        query = self._query.fill(arguments, lambda _, value: quote(value, safe=""))
        if not self._has_body:
            query = "&".join(filter(None, [query, self._more_query(self._rest(arguments))]))
        return f"{path}?{query}" if query else path

    def headers(self, arguments: dict[str, Any]) -> dict[str, str]:
        return {name: value.fill(arguments, in_header).strip() for name, value in self._headers.items()}

    def body(self, arguments: dict[str, Any]) -> Body | None:
        return Body.of_json(self._rest(arguments)) if self._has_body else None

    def _rest(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self.names}

    def _more_query(self, rest: dict[str, Any]) -> str:
        pairs = []
        for name, value in rest.items():
            if name.lower() in self._fixed_parameters:
                raise ToolError(f"{name} is already set in this tool's URL.")
            items = value if isinstance(value, list) else [value]
            texts = [as_text(item) for item in items if item is not None]
            if self._writes and value is not None and not texts:
                raise ToolError(f"{name} is an empty list, so the request would be sent without that filter.")
            pairs += [(name, text) for text in texts]
        return urlencode(pairs, quote_via=quote)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _single(name: str, value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise ToolError(f"{name} must be text, a number or a boolean.")
    return as_text(value)


def in_path(name: str, value: str) -> str:
    # Escaping is not enough for these: proxies decode %2E and %2F, and then resolve the path.
    if not value.strip("/\\") or {".", ".."} & set(re.split(r"[/\\]", value)):
        raise ToolError(f"{name} goes in the URL's path, so it cannot be empty or have a . or .. part.")
    return quote(value, safe="")


def in_header(name: str, value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ToolError(f"{name} goes in a header, so it must be one line of ASCII.")
    return value
