"""Finding words in stored JSON. It is done here, as the two databases disagree on case beyond ASCII."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

_STRAIGHT = str.maketrans("‘’“”", "''\"\"")


def fold(text: str) -> str:
    """Without the differences that a reader overlooks: case, spacing, composition and the style of quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(text.casefold().split())


def has_all(words: Iterable[str], values: Iterable[Any]) -> bool:
    """Whether each folded word or phrase is somewhere in the JSON values."""
    text = fold("\0".join(_texts(list(values))))
    return all(word in text for word in words)


def _texts(value: Any) -> Iterator[str]:
    unread = [value]
    while unread:
        item = unread.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            yield from item
            unread += item.values()
        elif isinstance(item, list):
            unread += item
        elif item is not None:
            yield json.dumps(item)
