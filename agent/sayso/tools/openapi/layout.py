"""One operation's arguments: their schema, and where each goes in the request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from sayso import ToolError
from sayso.config.tool_sections import OWN_HEADERS
from sayso.tools.http.exchange import Body
from sayso.tools.http.placeholders import in_header, in_path
from sayso.tools.openapi.document import Document, Node, Operation, Unusable
from sayso.tools.openapi.encoding import Style
from sayso.tools.openapi.schemas import ArgumentSchemas, unique_name

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_JSON = re.compile(r"application/([\w.-]+\+)?json\b")
_FORM = "application/x-www-form-urlencoded"
_NEVER_ARGUMENTS = frozenset({"accept", "content-type", "authorization", "cookie", *OWN_HEADERS})
_OF_A_PLAIN_OBJECT = frozenset({"type", "description", "properties", "required", "additionalProperties"})


@dataclass(frozen=True)
class Parameter:
    argument: str
    place: str
    name: str
    style: Style


def json_type(content: Node) -> str | None:
    return next((each for each in content if _JSON.match(each)), None)


def _pairs(given: list[tuple[str, Style, Any]], names: Collection[str]) -> list[tuple[str, str]]:
    """An exploded object's keys stand beside `names`, and could override a value that a rule has read."""
    pairs = []
    for name, style, value in given:
        for key, text in style.pairs(name, value):
            if key != name and key in names:
                raise ToolError(f"The request was not sent: {name} cannot hold {key}, another parameter.")
            pairs.append((key, text))
    return pairs


class Layout:
    """The fields of a body are arguments like any other. Where they cannot be, the body is one argument."""

    def __init__(self, document: Document, operation: Operation, fixed_headers: Collection[str]) -> None:
        self._document = document
        self._method = operation.method
        self._schemas = ArgumentSchemas(document)
        self._properties: Node = {}
        self._required: list[str] = []
        self._path, _, self._fixed_query = operation.path.partition("#")[0].partition("?")
        self.parameters = list(self._add_parameters(operation, {*map(str.lower, fixed_headers)}))
        self._check_path()
        self.media_type: str | None = None
        self._body_argument: str | None = None
        self._field_names: Collection[str] = ()
        self._field_styles: dict[str, Style] = {}
        if "requestBody" in operation.node:
            # A default that was filled in and sent would overwrite what a PATCH meant to leave alone.
            self._add_body(document.resolve(operation.node["requestBody"]), operation.method != "PATCH")

    @property
    def schema(self) -> Node:
        schema = {"type": "object", "properties": self._properties, "additionalProperties": False}
        optional = {"required": self._required, "$defs": self._schemas.definitions}
        return schema | {keyword: value for keyword, value in optional.items() if value}

    def path(self, arguments: Node) -> str:
        values = {
            each.name: in_path(each.argument, each.style.text(value))
            for each, value in self._given("path", arguments)
        }
        return PLACEHOLDER.sub(lambda match: values.get(match[1]) or in_path(match[1], ""), self._path)

    def query(self, arguments: Node) -> str:
        given = [(each.name, each.style, value) for each, value in self._given("query", arguments)]
        names = {each.name for each in self.parameters if each.place == "query"}
        self._refuse_vanishing_filter(arguments)
        fixed = dict(parse_qsl(self._fixed_query, keep_blank_values=True))
        pairs = _pairs(given, {*names, *fixed})
        return "&".join(filter(None, [self._fixed_query, urlencode(pairs, quote_via=quote)]))

    def headers(self, arguments: Node) -> dict[str, str]:
        return {
            each.name: in_header(each.argument, each.style.text(value)).strip()
            for each, value in self._given("header", arguments)
        }

    def body(self, arguments: Node) -> Body | None:
        if not self.media_type or (self._body_argument and self._body_argument not in arguments):
            return None
        placed = {each.argument for each in self.parameters}
        fields = {name: value for name, value in arguments.items() if name not in placed}
        value = fields[self._body_argument] if self._body_argument else fields
        if not self.media_type.startswith(_FORM):
            return Body.of_json(value, self.media_type)
        given = [(name, self._style(name, item), item) for name, item in value.items()]
        return Body(self.media_type, urlencode(_pairs(given, {*value, *self._field_names})).encode())

    def _refuse_vanishing_filter(self, arguments: Node) -> None:
        """An empty list has no form in a query, and a DELETE with no filter may mean every record."""
        for each, value in self._given("query", arguments) if self._method != "GET" else ():
            is_default = value == self._properties[each.argument].get("default")
            if not is_default and not any(each.style.pairs(each.name, value)):
                raise ToolError(
                    f"The request was not sent: {each.argument} is empty, so it would be left out."
                )

    def _style(self, field: str, value: Any) -> Style:
        usual = Style("json") if isinstance(value, dict) else Style("form", explode=True)
        return self._field_styles.get(field, usual)

    def _given(self, place: str, arguments: Node) -> Iterator[tuple[Parameter, Any]]:
        for each in self.parameters:
            if each.place == place and arguments.get(each.argument) is not None:
                yield each, arguments[each.argument]

    def _add_parameters(self, operation: Operation, fixed_headers: set[str]) -> Iterator[Parameter]:
        listed = [*operation.path_item.get("parameters", []), *operation.node.get("parameters", [])]
        by_place = {(each["in"], str(each["name"])): each for each in map(self._document.resolve, listed)}
        for (place, name), node in by_place.items():
            if place == "header" and name.lower() in _NEVER_ARGUMENTS | fixed_headers:
                continue
            if place not in ("path", "query", "header"):
                if node.get("required") and not (place == "cookie" and "cookie" in fixed_headers):
                    raise Unusable(f"it needs {name} in a {place}, which is not supported")
                continue
            holder = next(iter(node["content"].values())) if "content" in node else node
            schema = self._schemas.convert(holder.get("schema", {}))
            argument = self._add(name, schema, node, required=place == "path" or bool(node.get("required")))
            yield Parameter(argument, place, name, Style.of(node, "form" if place == "query" else "simple"))

    def _check_path(self) -> None:
        if not re.fullmatch(r"/[^\s\\]*", self._path) or {".", ".."} & set(unquote(self._path).split("/")):
            raise Unusable(f"its path {self._path!r} could lead outside the url")
        described = {each.name for each in self.parameters if each.place == "path"}
        if differing := described ^ set(PLACEHOLDER.findall(self._path)):
            raise Unusable(f"its path and its parameters disagree about {{{min(differing)}}}")

    def _add_body(self, body: Node, defaults: bool) -> None:
        content = body["content"]
        self.media_type = json_type(content) or next((t for t in content if t.startswith(_FORM)), None)
        if not self.media_type:
            raise Unusable(f"its body is {' or '.join(content)}, not JSON or a URL-encoded form")
        media = content[self.media_type]
        self._field_styles = {name: Style.of(how, "form") for name, how in media.get("encoding", {}).items()}
        schema = self._schemas.convert(self._document.resolve(media.get("schema", {})), defaults=defaults)
        self._field_names = list(schema.get("properties", {}))
        if self._can_be_spread(schema):
            self._properties |= schema["properties"]
            self._required += [name for name in schema.get("required", []) if name in schema["properties"]]
            return
        if self.media_type.startswith(_FORM):
            schema["type"] = "object"
        self._body_argument = self._add("body", schema, body, required=bool(body.get("required")))

    def _can_be_spread(self, schema: Node) -> bool:
        return (
            "properties" in schema
            and schema.keys() <= _OF_A_PLAIN_OBJECT
            and schema.get("additionalProperties", False) is False
            and all(unique_name(name, self._properties) == name for name in schema["properties"])
        )

    def _add(self, name: str, schema: Node, described: Node, *, required: bool) -> str:
        argument = unique_name(name, self._properties)
        about = {"description": described["description"]} if described.get("description") else {}
        self._properties[argument] = schema | about
        if required:
            self._required.append(argument)
        return argument
