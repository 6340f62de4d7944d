"""Writing values into a query, a form, a path or a header, in OpenAPI's styles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from sayso.tools.definition import ToolError
from sayso.tools.http.placeholders import as_text
from sayso.tools.openapi.document import Node, Unusable

_SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|", "deepObject": ","}


@dataclass(frozen=True)
class Style:
    name: str
    """One of OpenAPI's, or "json"."""
    explode: bool = False

    @classmethod
    def of(cls, node: Node, usual: str) -> Self:
        """Of a parameter, or of a form field's encoding."""
        if "content" in node or "json" in node.get("contentType", ""):
            return cls("json")
        if (name := node.get("style", usual)) not in _SEPARATORS:
            raise Unusable(f"the style {name!r} is not supported")
        return cls(name, bool(node.get("explode", name == "form")))

    def pairs(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        """For a query or a form. A null is left out."""
        if value is None:
            return
        if self.name == "deepObject":
            yield from _bracketed(name, value)
        elif self.explode and isinstance(value, dict):
            yield from ((key, as_text(item)) for key, item in value.items() if item is not None)
        elif self.explode and isinstance(value, list):
            yield from ((name, as_text(item)) for item in value if item is not None)
        else:
            yield name, self.text(value)

    def text(self, value: Any) -> str:
        if self.name == "json" or not isinstance(value, dict | list):
            return as_text(value)
        separator = _SEPARATORS[self.name]
        pieces = [*value, *value.values()] if isinstance(value, dict) else value
        if any(separator in as_text(piece) for piece in pieces):
            raise ToolError(
                f"The request was not sent: an item holds {separator!r}, so it would arrive as two."
            )
        if isinstance(value, dict):
            joint = "=" if self.explode else ","
            value = [f"{key}{joint}{as_text(item)}" for key, item in value.items()]
        return separator.join(map(as_text, value))


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)
