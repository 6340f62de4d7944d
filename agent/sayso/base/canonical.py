"""JSON values: walking them, and text and digests that are the same on every machine and database."""

import hashlib
import hmac
import json
from collections.abc import Iterator
from typing import Any

Path = tuple[str | int, ...]
"""A place inside a value, as the names of fields and the indexes of items."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_encode_sorted = json.JSONEncoder(allow_nan=False, separators=(",", ":"), sort_keys=True).encode


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value that is neither an object nor a list, with its path."""
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, (*path, key))
    else:
        yield path, value


def encode(value: Any) -> str:
    """Compact JSON in the value's own key order. NUL and lone surrogates come out as escapes."""
    text = _encode(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def keyed(salt: str, text: str) -> str:
    """A digest against which nobody can test a guess without the salt."""
    return hmac.digest(salt.encode(), text.encode(), "sha256").hex()


def fingerprint(value: Any) -> str:
    """Equal for values that mean the same in JSON, whatever their key order, and for 5 and 5.0."""
    return digest(_encode_sorted(_whole_numbers(value)))


def call_fingerprint(tool: str, arguments: object, templated: bool = False) -> str:
    """A call that holds references gets another one than a call whose text merely looks like them."""
    return fingerprint([tool, arguments, "template"] if templated else [tool, arguments])


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
