"""One operation's arguments: their schema, and where each goes in the request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from sayso.config.tool_sections import OWN_HEADERS
from sayso.tools.http.styles import JSON, SEPARATORS, Style
from sayso.tools.http.template import FORM, BodyLayout, Parameter, Pattern, Template
from sayso.tools.openapi.document import Document, Node, Operation, Unusable
from sayso.tools.openapi.schemas import ArgumentSchemas, unique_name

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_JSON = re.compile(r"application/([\w.-]+\+)?json\b")
_ANY_TYPE = ("*/*", "application/*", "application/*+json")
_JSON_PATCH = "application/json-patch+json"
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_NEVER_ARGUMENTS = frozenset({"accept", "content-type", "authorization", "cookie", *OWN_HEADERS})
_OF_A_PLAIN_OBJECT = frozenset({"type", "description", "properties", "required", "additionalProperties"})


@dataclass(frozen=True)
class Placed:
    argument: str
    place: str
    name: str
    style: Style


def json_type(content: Node) -> str | None:
    return next((each for each in content if _JSON.match(each)), None)


def _style(node: Node, usual: str) -> Style:
    """Of a parameter, or of a form field's encoding."""
    if json_type(node.get("content", {})) or "json" in node.get("contentType", ""):
        return JSON
    if (name := node.get("style", usual)) not in SEPARATORS:
        raise Unusable(f"the style {name!r} is not supported")
    return Style(name, bool(node.get("explode", name == "form")))


class Layout:
    """The fields of a body are arguments like any other. Where they cannot be, the body is one argument."""

    def __init__(self, document: Document, operation: Operation, fixed_headers: Collection[str]) -> None:
        self._document = document
        self._schemas = ArgumentSchemas(document)
        self._properties: Node = {}
        self._required: list[str] = []
        self._path, _, self._fixed_query = operation.path.partition("#")[0].partition("?")
        self.parameters = list(self._add_parameters(operation, {*map(str.lower, fixed_headers)}))
        self._check_path()
        self.body: BodyLayout | None = None
        if "requestBody" in operation.node:
            self._add_body(document.resolve(operation.node["requestBody"]), operation)

    @property
    def schema(self) -> Node:
        schema = {"type": "object", "properties": self._properties, "additionalProperties": False}
        optional = {"required": self._required, "$defs": self._schemas.definitions}
        return schema | {keyword: value for keyword, value in optional.items() if value}

    def template(self, url: str, *, reads: bool) -> Template:
        def placed(place: str) -> dict[str, Placed]:
            return {each.name: each for each in self.parameters if each.place == place}

        parts = PLACEHOLDER.split(self._path)
        return Template(
            Pattern([url + parts[0], *parts[2::2]], [placed("path")[name].argument for name in parts[1::2]]),
            Pattern([self._fixed_query], []),
            {name: Pattern(["", ""], [each.argument]) for name, each in placed("header").items()},
            self.body,
            reads,
            styles={each.argument: each.style for each in self.parameters},
            parameters={each.argument: Parameter(name, each.style) for name, each in placed("query").items()},
        )

    def _add_parameters(self, operation: Operation, fixed_headers: set[str]) -> Iterator[Placed]:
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
            yield Placed(argument, place, name, _style(node, "form" if place == "query" else "simple"))

    def _check_path(self) -> None:
        if not re.fullmatch(r"/[^\s\\]*", self._path) or {".", ".."} & set(unquote(self._path).split("/")):
            raise Unusable(f"its path {self._path!r} could lead outside the url")
        if "}{" in self._path:
            raise Unusable(f"nothing separates two parameters in its path {self._path!r}")
        described = {each.name for each in self.parameters if each.place == "path"}
        if differing := described ^ set(PLACEHOLDER.findall(self._path)):
            raise Unusable(f"its path and its parameters disagree about {{{min(differing)}}}")

    def _add_body(self, body: Node, operation: Operation) -> None:
        listed = self._chosen_type(body["content"])
        media_type = "application/json" if listed in _ANY_TYPE else listed
        media = body["content"][listed]
        declared = self._document.resolve(media.get("schema", {}))
        if media_type == _JSON_PATCH and declared.get("type") == "object" and "properties" not in declared:
            declared = {"type": "array", "items": {"type": "object"}}  # A JSON Patch is always a list.
        is_form, is_merged = media_type.startswith(FORM), "merge-patch" in media_type
        # What a PATCH leaves out stays as it is, so its fields have no defaults.
        schema = self._schemas.convert(declared, defaults=operation.method != "PATCH", nulls=is_merged)
        if not is_form:
            prose = (each.get("description") or "" for each in (operation.node, body))
            self._schemas.allow_documented_nulls(schema, " ".join(prose))
        fields = {name: Parameter(name) for name in schema.get("properties", {})}
        fields |= {
            name: Parameter(name, _style(how, "form")) for name, how in media.get("encoding", {}).items()
        }
        argument = None
        if self._can_be_spread(schema):
            self._properties |= schema["properties"]
            self._required += [name for name in schema.get("required", []) if name in schema["properties"]]
        else:
            schema |= {"type": "object"} if is_form else {}
            argument = self._add("body", schema, body, required=bool(body.get("required")))
        self.body = BodyLayout(media_type, argument, fields)

    def _chosen_type(self, content: Node) -> str:
        def schema_type(media_type: str) -> object:
            return self._document.resolve(content[media_type].get("schema", {})).get("type")

        usable = [
            *(each for each in content if each == _STRATEGIC_PATCH),  # Unlike a plain merge, it keeps lists.
            *filter(_JSON.match, content),
            *(each for each in content if each.startswith(FORM)),
            *(each for each in content if each in _ANY_TYPE and schema_type(each) != "string"),
        ]
        if not usable:
            raise Unusable(f"its body is {' or '.join(content)}, not JSON or a URL-encoded form")
        # Kubernetes gives every kind of patch the schema of an object, which a JSON Patch cannot be.
        return min(usable, key=lambda each: each == _JSON_PATCH and schema_type(each) != "array")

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
