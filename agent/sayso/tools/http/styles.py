"""Writing a value as text in one of OpenAPI's styles, and reading that text as a server would."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from sayso.schemas.arguments import MAX_DEPTH

SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|", "deepObject": ","}

Leaves = list[tuple[tuple[str, ...], str | None]]
"""Each part of a value, as the keys that lead to it and its text. None is a part that no text stands for."""


@dataclass(frozen=True)
class Style:
    name: str
    """One of SEPARATORS, or "json", or "single" for a place that takes no list or object."""
    explode: bool = False

    def leaves(self, value: Any) -> Leaves:
        """What a server must find, if it is to have received this value."""
        if self.name == "json":
            return [((), _json(value))]
        if self.name == "single":
            return [((), None if value is None or isinstance(value, dict | list) else _text(value))]
        return list(_leaves(value, (), MAX_DEPTH if self.name == "deepObject" else 1))

    def write(self, value: Any) -> str:
        """For a path or a header."""
        if not self._has_items(value):
            return self.leaves(value)[0][1] or ""
        items = [(path[0], text) for path, text in self.leaves(value) if text is not None]
        if isinstance(value, list):
            pieces = [text for _, text in items]
        else:
            pieces = list(map("=".join, items) if self.explode else chain.from_iterable(items))
        return SEPARATORS[self.name].join(pieces)

    def read(self, text: str, like: Any) -> Leaves:
        """`like` says whether to expect a list, an object or neither, as a server's own types would."""
        if not self._has_items(like):
            return [((), text)]
        pieces = text.split(SEPARATORS[self.name])
        if isinstance(like, list):
            return _numbered(pieces)
        if self.explode:
            return [((key,), item) for key, _, item in (piece.partition("=") for piece in pieces)]
        return [((key,), item) for key, item in zip_longest(pieces[::2], pieces[1::2], fillvalue="")]

    def write_pairs(self, name: str, value: Any) -> list[tuple[str, str]]:
        """For a query or a form."""
        leaves = [(path, text) for path, text in self.leaves(value) if text is not None]
        if self.name == "deepObject":
            return [(name + "".join(f"[{key}]" for key in path), text) for path, text in leaves]
        if self.explode:
            return [(path[0] if isinstance(value, dict) else name, text) for path, text in leaves]
        return [(name, self.write(value))] if leaves else []

    def read_pairs(
        self, name: str, received: Mapping[str, list[str]], like: Any, taken: Collection[str]
    ) -> Leaves:
        """`taken` holds the `stem` of every parameter. A key with one of those belongs to that parameter."""
        if self.name == "deepObject":
            return [
                (tuple(re.findall(r"\[([^][]+)\]", key.removeprefix(name))), text)
                for key, texts in received.items()
                if key == name or key.startswith(f"{name}[")
                for text in texts
            ]
        if self.explode and isinstance(like, dict):
            own = [key for key in like if key == name or stem(key) not in taken]
            return [((key,), text) for key in own for text in received.get(key, [])]
        if self.explode and isinstance(like, list):
            return _numbered(received.get(name, []))
        return [leaf for text in received.get(name, []) for leaf in self.read(text, like)]

    def _has_items(self, value: Any) -> bool:
        return self.name in SEPARATORS and isinstance(value, dict | list)


JSON, SINGLE, REPEATED = Style("json"), Style("single"), Style("form", explode=True)


def stem(name: str) -> str:
    """To many servers, `Amount` and `amount[0]` are both the parameter `amount`."""
    return name.partition("[")[0].lower()


def _leaves(value: Any, path: tuple[str, ...], depth: int) -> Iterator[tuple[tuple[str, ...], str | None]]:
    if not depth or not isinstance(value, dict | list):
        yield path, None if value is None else _text(value)
    elif not value:
        yield path, None
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, str(key)), depth - 1)


def _numbered(texts: list[str]) -> Leaves:
    return [((str(index),), text) for index, text in enumerate(texts)]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
