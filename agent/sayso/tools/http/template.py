"""Making a request of a call's arguments. Each part is read back, and must give the arguments again.

JSON can carry any value. A path, a query, a header or a form cannot: an empty list, for one, leaves no trace
in a query, and a DELETE without its filter may mean every record.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, quote, quote_plus, unquote, urlencode

import httpx2

from sayso import ToolError
from sayso.schemas.arguments import InvalidArguments
from sayso.tools.http.exchange import Body
from sayso.tools.http.styles import JSON, REPEATED, SINGLE, Leaves, Style, stem

FORM = "application/x-www-form-urlencoded"


class Unfaithful(InvalidArguments, ToolError):
    """The request would not say what its arguments say. The gate finds this before it asks anyone."""


@dataclass(frozen=True)
class Request:
    url: str
    headers: dict[str, str]
    body: Body | None


@dataclass(frozen=True)
class Pattern:
    """Text with gaps for arguments. It is split once, so braces in an argument or a secret mean nothing."""

    literals: list[str]
    """The text before, between and after the gaps."""
    arguments: list[str]

    def fill(self, values: list[str]) -> str:
        return "".join(literal + value for literal, value in zip(self.literals, [*values, ""], strict=True))

    def read(self, text: str) -> list[str | None]:
        """None for a value whose ends are in doubt, as in `a-b-c` for `{x}-{y}`."""
        if not self.arguments:
            return []
        first, *between, last = self.literals
        inner = text.removeprefix(first).removesuffix(last)
        forwards = _split(inner, between)
        backwards = _split(inner[::-1], [each[::-1] for each in reversed(between)])[::-1]
        return [one if one == other[::-1] else None for one, other in zip(forwards, backwards, strict=True)]


@dataclass(frozen=True)
class Parameter:
    """A name in a query or a form."""

    name: str
    style: Style | None = None

    def style_for(self, value: Any) -> Style:
        return self.style or (JSON if isinstance(value, dict) else REPEATED)


@dataclass(frozen=True)
class BodyLayout:
    media_type: str
    argument: str | None = None
    """The argument that is the whole body. Without one, each argument that has no other place is a field."""
    fields: Mapping[str, Parameter] = field(default_factory=dict)
    """Those that a form declares."""

    def fill(self, arguments: dict[str, Any]) -> Body | None:
        if self.argument and self.argument not in arguments:
            return None
        value = arguments[self.argument] if self.argument else arguments
        if not self.media_type.startswith(FORM):
            return Body.of_json(value, self.media_type)
        return Body(self.media_type, _pairs(value, self.fields, _FORM).encode())


@dataclass(frozen=True)
class Template:
    """Where each argument goes. One that is not named here goes in the body, or in the query if none."""

    address: Pattern
    """The URL up to its query."""
    query: Pattern
    """The part of the query that every request has."""
    headers: Mapping[str, Pattern]
    body: BodyLayout | None
    reads: bool
    styles: Mapping[str, Style] = field(default_factory=dict)
    """By argument, for the gaps that take more than a single value."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    """By argument, the rest of the query."""

    @property
    def in_gaps(self) -> set[str]:
        return {
            name for each in (self.address, self.query, *self.headers.values()) for name in each.arguments
        }

    def fill(self, arguments: dict[str, Any]) -> Request:
        """Raises Unfaithful."""
        in_gaps = self.in_gaps
        rest = {name: value for name, value in arguments.items() if name not in in_gaps}
        in_query = {name: value for name, value in rest.items() if name in self.parameters or not self.body}
        in_body = {name: value for name, value in rest.items() if name not in in_query}
        if self.reads:  # Callers often write null for a filter that they do not want.
            in_query = {name: value for name, value in in_query.items() if value is not None}
        fixed = self._gaps(self.query, arguments, _QUERY)
        query = "&".join(filter(None, [fixed, _pairs(in_query, self.parameters, _QUERY, beside=fixed)]))
        url = self._gaps(self.address, arguments, _PATH) + (f"?{query}" if query else "")
        try:
            httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise Unfaithful(f"The arguments do not fit in a URL: {error}") from None
        headers = {
            name: self._gaps(pattern, arguments, _HEADER).strip()
            for name, pattern in self.headers.items()
            if arguments.keys() >= set(pattern.arguments)
        }
        return Request(url, headers, self.body.fill(in_body) if self.body else None)

    def _gaps(self, pattern: Pattern, arguments: dict[str, Any], place: "_Place") -> str:
        given = [(name, self.styles.get(name, SINGLE), arguments.get(name)) for name in pattern.arguments]
        text = pattern.fill([place.escape(style.write(value)) for _, style, value in given])
        for (name, style, value), piece in zip(given, pattern.read(text), strict=True):
            arrived = None if piece is None else place.receive(piece)
            place.compare(name, style.leaves(value), [] if arrived is None else style.read(arrived, value))
        return text


def _pairs(
    values: dict[str, Any], declared: Mapping[str, Parameter], place: "_Place", beside: str = ""
) -> str:
    """A query or a form. `beside` is a query that it will be added to, whose names it may not use."""
    parameters = {name: Parameter(name) for name in values} | dict(declared)
    given = [
        (name, parameters[name].name, parameters[name].style_for(value)) for name, value in values.items()
    ]
    pairs = [pair for argument, name, style in given for pair in style.write_pairs(name, values[argument])]
    text = urlencode(pairs, quote_via=lambda text, *_: place.escape(str(text)))

    fixed = {name.lower() for name in parse_qs(beside, keep_blank_values=True)}
    received = {k: v for k, v in parse_qs(text, keep_blank_values=True).items() if k.lower() not in fixed}
    taken = {*map(stem, fixed), *(stem(each.name) for each in parameters.values())}
    # Objects go first, so that one whose key is another parameter's name is the one that is blamed.
    for argument, name, style in sorted(given, key=lambda each: not isinstance(values[each[0]], dict)):
        value = values[argument]
        place.compare(argument, style.leaves(value), style.read_pairs(name, received, value, taken))
    return text


def _split(text: str, separators: list[str]) -> list[str]:
    pieces = []
    for separator in separators:
        piece, _, text = text.partition(separator)
        pieces.append(piece)
    return [*pieces, text]


@dataclass(frozen=True)
class _Place:
    escape: Callable[[str], str]
    receive: Callable[[str], str | None]
    """What a server makes of escaped text. None if it cannot be relied on to get there."""
    limits: str

    def compare(self, argument: str, meant: Leaves, received: Leaves) -> None:
        if received != meant:
            raise Unfaithful(f"{argument} would not reach the server as it is. {self.limits}", argument)


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _past_a_proxy(escaped: str) -> str | None:
    """Proxies decode %2E and %2F, and then resolve the path."""
    parts = set(re.split(r"[/\\]", text := unquote(escaped)))
    return None if parts == {""} or parts & {".", ".."} else text


def _in_a_header(text: str) -> str | None:
    return text.strip() if text.isascii() and text.isprintable() else None


_OF_PAIRS = (
    "cannot carry a null, an empty list or object, an item that holds the list's separator, or the name of "
    "another parameter."
)
_PATH = _Place(
    _escaped,
    _past_a_proxy,
    "A value in the URL's path cannot be empty, null or a list that the tool does not declare, "
    "have a . or .. part, or hold the text that separates it from the next.",
)
_QUERY = _Place(_escaped, unquote, f"The URL's query {_OF_PAIRS} If you mean no filter, leave it out.")
_FORM = _Place(quote_plus, unquote, f'A form {_OF_PAIRS} Some APIs empty a field that is given as "".')
_HEADER = _Place(
    str,
    _in_a_header,
    "A value in a header must be one line of ASCII, with no space at either end, "
    "and without the text that separates it from the next.",
)
