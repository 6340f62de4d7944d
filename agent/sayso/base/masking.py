"""Hiding the values of secret arguments from people. Tools and the run's own model still get them."""

import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar, cast

from sayso.base.scrubbing import SHORTEST_SECRET, Scrubber

T = TypeVar("T")

SHORTEST_WORD = 4
"""A shorter secret would turn up in any text, so it is hidden only as its own argument, or by name."""
_IDENTIFIERS = {"tool", "ticket", "key", "kind", "batch", "later", "pauses"}
"""The fields of a view that code reads, and that hold nobody's text."""
_QUOTING = re.compile(r"""\\\n|[\\'"]""")
"""What a shell takes out of a word."""


class Mask:
    """Replaces each value with `[secret NAME]`, where NAME is that of its argument."""

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        """Takes (name, value) pairs."""
        self._secrets = {(name, value) for name, value in secrets}
        self._values = {value for _, value in self._secrets}
        self._long = Scrubber(sorted(self._secrets))
        self._short = {
            value: name
            for name, value in sorted(self._secrets)
            if SHORTEST_WORD <= len(value) < SHORTEST_SECRET
        }
        tiny = (pair for pair in sorted(self._secrets) if len(pair[1]) < SHORTEST_WORD)
        self._after_name = [_after_name(name, pairs) for name, pairs in groupby(tiny, itemgetter(0))]
        words = "|".join(map(re.escape, sorted(self._short, key=len, reverse=True)))
        self._words = re.compile(rf"(?<!\w)(?:{words})(?!\w)") if words else None
        self._unquoted = {
            bare: value
            for value in sorted(self._values, key=len, reverse=True)
            if len(bare := _QUOTING.sub("", value)) >= SHORTEST_WORD
        }
        self._spaced = [
            (name, parts)
            for name, value in sorted(self._secrets)
            if len(value) >= SHORTEST_WORD and len(parts := value.split()) > 1
        ]

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def over(self, value: T) -> T:
        """A masked copy of text, JSON-like data, or a view made of dataclasses."""
        return cast(T, self._over(value, "")) if self else value

    def _over(self, value: Any, name: str) -> Any:
        if type(value) is float:  # Only as a whole: the digits of a fraction could be anything.
            return self._whole(name, str(value)) or self._whole(name, str(value).removesuffix(".0")) or value
        if type(value) in (str, int):
            if (name, text := str(value)) in self._secrets:
                return f"[secret {name}]"
            return value if (masked := self._text(text)) == text else masked
        if isinstance(value, dict) and type(value) is dict:
            # An edit of an argument is stored under the argument's name, as "from" and "to".
            return {
                key: self._over(each, name if _is_side(key, name) else key) for key, each in value.items()
            }
        if type(value) in (list, tuple):
            items = [self._over(each, name) for each in value]
            for secret_name, parts in self._spaced:
                _hide_split(items, parts, f"[secret {secret_name}]")
            return type(value)(items)
        if is_dataclass(value) and not isinstance(value, type):
            shown = (each.name for each in fields(value) if each.init and each.name not in _IDENTIFIERS)
            return replace(value, **{field: self._field(getattr(value, field)) for field in shown})
        return value

    def _field(self, value: Any) -> Any:
        return value if isinstance(value, int | float) else self._over(value, "")

    def _whole(self, name: str, text: str) -> str | None:
        """The label of the secret that is exactly this text."""
        if (name, text) in self._secrets:
            return f"[secret {name}]"
        return self._text(text) if len(text) >= SHORTEST_WORD and text in self._values else None

    def _text(self, text: str) -> str:
        text = self._long.text(self._spelt_plainly(text))
        for pattern in self._after_name:
            text = pattern.sub(r"\1\2[secret \1]", text)
        return self._words.sub(lambda word: f"[secret {self._short[word[0]]}]", text) if self._words else text

    def _spelt_plainly(self, text: str) -> str:
        """A command may have quotes or escapes inside a secret, as in `pa\\$\\$word` or `'it'"'"'s'`."""
        bare_text, has_quoting = _QUOTING.subn("", text)
        for bare, value in self._unquoted.items() if has_quoting else ():
            if bare in bare_text:
                spelt = f"(?:{_QUOTING.pattern})*+".join(map(re.escape, bare))
                whole = spelt if len(value) >= SHORTEST_SECRET else rf"(?<!\w){spelt}(?!\w)"
                text = value.join(re.split(f"{re.escape(value)}|{whole}", text))
        return text


def _hide_split(items: list[Any], parts: list[str], label: str) -> None:
    """A secret with spaces may run over several items, as in the words of a command."""
    first, *middle, last = parts
    for start, (head, tail) in enumerate(zip(items, items[len(parts) - 1 :], strict=False)):
        end = start + len(parts)
        ends_fit = type(head) is type(tail) is str and head.endswith(first) and tail.startswith(last)
        if ends_fit and items[start + 1 : end - 1] == middle:
            before, after = head.removesuffix(first), tail.removeprefix(last)
            items[start:end] = [before + label, *[label] * len(middle), label + after]


def _is_side(key: object, parent: str) -> bool:
    return bool(parent) and key in ("from", "to")


def _after_name(name: str, secrets: Iterable[tuple[str, str]]) -> re.Pattern[str]:
    """As a script writes an argument: `"cvv": "123"` or `cvv=123`."""
    values = "|".join(re.escape(value) for _, value in secrets)
    return re.compile(rf"""\b({re.escape(name)})(["']? ?[:=] ?["']?)(?:{values})(?!\w)""")
