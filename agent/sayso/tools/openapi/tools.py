"""Choosing a document's operations, and making a tool of each."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from sayso import Context
from sayso.base.canonical import encode
from sayso.config import Settings
from sayso.schemas.arguments import check_schema, validate
from sayso.tools.credentials import Headers, scrubber_for
from sayso.tools.definition import Tool, ToolSpec, host_of, scope_of, short_hash, tool_name
from sayso.tools.http.sending import Sender, result_schema
from sayso.tools.http.source import WebSource
from sayso.tools.http.template import Request, Unfaithful
from sayso.tools.openapi.document import Document, Node, Operation, Unusable
from sayso.tools.openapi.layout import PLACEHOLDER, Layout, json_type
from sayso.tools.openapi.schemas import result_shape, without_defaults
from sayso.tools.openapi.updates import with_earlier_state

_LONGEST_DESCRIPTION = 1000
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, StopIteration, RecursionError)
"""The errors that reading a wrongly shaped part of the document can raise."""


class Api(WebSource):
    """Its `problems` are the operations that were left out, and the globs that match none."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, key = name, f"openapi.{name}"
        super().__init__(key, settings)
        self._declared = declared = settings.config.openapi[name]
        self._headers = Headers(declared.headers, settings, f"{key}.headers", declared.person_headers)
        self._accounts = self.accounts_at(key) if declared.oauth else None
        self._scrubber = scrubber_for(settings)
        self._document = Document(settings.directory / declared.spec, f"{key}.spec")
        self._operations = list(self._document.operations())
        uses = Counter(each.id for each in self._operations)
        self._checked: set[str] = set()
        self.problems = [
            f"{key}.operations: {glob!r} matches no operationId in {declared.spec}."
            for glob in declared.operations
            if not any(fnmatchcase(id, glob) for id in uses)
        ]
        made: dict[tuple[str, str], tuple[Tool, Layout]] = {}
        for operation in self._operations:
            if not any(fnmatchcase(operation.id, glob) for glob in declared.operations):
                continue
            try:
                if uses[operation.id] > 1:
                    raise Unusable("another operation has the same operationId")
                layout = Layout(self._document, operation, declared.headers | declared.person_headers)
                made[operation.method, operation.path] = self._tool(operation, layout), layout
            except Unusable as why:
                self.problems.append(f"{key}: {operation.id} is left out: {why}.")
            except _MALFORMED as error:
                self.problems.append(f"{key}: {operation.id} is left out: it is malformed ({error!r:.100}).")
        for (method, path), (tool, layout) in made.items():
            self.tools.append(with_earlier_state(tool, method, layout, made.get(("GET", path))))

    def _tool(self, operation: Operation, layout: Layout) -> Tool:
        declared, config = self._declared, self._settings.config
        self._check(layout.schema)
        scope = scope_of(
            operation.id, declared.reads, source_says_write=operation.method not in _SAFE_METHODS
        )
        timeout = declared.timeout or config.limits.tool_timeout
        see_other = _declares_see_other(operation)
        sender = Sender(
            scope, timeout, self._scrubber, self._headers, see_other=see_other, accounts=self._accounts
        )
        accepted, shape = self._success(operation)
        has_accept = "accept" in map(str.lower, declared.headers)
        accept = {"Accept": accepted} if accepted and not has_accept else {}

        base = declared.url.rstrip("/")
        template = layout.template(base, reads=scope == "read")
        schema = without_defaults(layout.schema)
        assumed = layout.schema if layout.schema != schema else None

        def request(arguments: dict[str, Any]) -> Request:
            made = template.fill(arguments)
            self._refuse_another_operation(operation, made.url.removeprefix(base).partition("?")[0])
            return made

        def check(arguments: dict[str, Any]) -> None:
            request(arguments)
            if assumed:
                validate(assumed, arguments)  # Rules must be able to see the call with its defaults.

        def invoke(arguments: dict[str, Any], context: Context) -> Any:
            made = request(arguments)
            return sender.send(operation.method, made.url, made.headers | accept, made.body, context)

        places = [(each.argument, each.place, each.name) for each in layout.parameters]
        media_type = layout.body.media_type if layout.body else None
        place = short_hash(declared.url, operation.path, declared.headers, places, media_type)
        spec = ToolSpec(
            name=tool_name(self._name, operation.id, config.openapi),
            description=_description(operation, media_type),
            scope=scope,
            schema=schema,
            target=f"http:{operation.method} {host_of(declared.url)} {place}",
            timeout=declared.timeout,
            returns=result_schema(shape, paged=operation.method == "GET"),
            assumed=assumed,
            checked_in_worker=True,
            personal=self._name if declared.person_headers else None,
            person_headers=declared.person_headers,
        )
        tool = Tool(spec, invoke, check=check, checks_each_argument=True)
        return self._accounts.needed_by(tool) if self._accounts else tool

    def _check(self, schema: Node) -> None:
        """Checking takes most of the time, so a definition that many operations share is checked once."""
        texts = {name: encode(part) for name, part in schema.get("$defs", {}).items()}
        new = {name: True if text in self._checked else schema["$defs"][name] for name, text in texts.items()}
        if problem := check_schema(schema | {"$defs": new}):
            raise Unusable(f"the schema of its arguments cannot be used: {problem}")
        self._checked.update(texts.values())

    def _success(self, operation: Operation) -> tuple[str | None, Node]:
        """The media type and the shape of its JSON answer. An operation works without them."""
        try:
            for status, response in operation.node["responses"].items():
                content = self._document.resolve(response).get("content", {}) if str(status)[0] == "2" else {}
                if media_type := json_type(content):
                    return media_type, result_shape(self._document, content[media_type].get("schema"))
        except (Unusable, *_MALFORMED):
            pass
        return None, {}

    def _refuse_another_operation(self, operation: Operation, path: str) -> None:
        """To the server, /users/{name} with the name "logout" or "ann/ban" may be another operation."""
        reached = re.sub(r"[/\\]+", "/", unquote(path)).rstrip("/").lower()  # As a proxy may pass it on.
        own = _fixed_parts(operation)
        for other in self._operations:
            parts = _fixed_parts(other)
            is_preferred = other.method == operation.method and len("".join(parts)) > len("".join(own))
            if is_preferred and re.fullmatch("[^/]+".join(map(re.escape, parts)), reached):
                raise Unfaithful(f"With these values, the path is that of another operation, {other.id}.")


def _declares_see_other(operation: Operation) -> bool:
    responses = operation.node.get("responses")
    return isinstance(responses, dict) and "303" in map(str, responses)


def _fixed_parts(operation: Operation) -> list[str]:
    """In lower case, since many servers route without regard to case."""
    path = re.split("[?#]", operation.path)[0]
    return PLACEHOLDER.split(path.rstrip("/").lower())[::2]


def _description(operation: Operation, media_type: str | None) -> str:
    parts = (str(operation.node.get(key) or "").strip() for key in ("summary", "description"))
    text = "\n\n".join(dict.fromkeys(filter(None, parts))) or f"{operation.method} {operation.path}"
    text = text if len(text) <= _LONGEST_DESCRIPTION else text[: _LONGEST_DESCRIPTION - 1] + "…"
    # The same body means different things in different kinds of patch.
    return f"{text}\n\nThe body is sent as {media_type}." if "patch" in (media_type or "") else text
