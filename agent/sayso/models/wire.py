"""JSON on its way to and from a provider."""

import json
import re
from typing import Any

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(value: object) -> bytes:
    """Equal values give equal bytes, which prompt caches and thinking signatures depend on."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()  # providers refuse half a character, even escaped


def storable(value: Json) -> Json:
    """A copy that can be written as UTF-8."""
    copy: Json = json.loads(encode(value))
    return copy


def readable(text: str) -> str:
    """The text with U+FFFD in place of any character that UTF-8 or PostgreSQL cannot hold."""
    return (text if text.isascii() else _SURROGATE.sub("\ufffd", text)).replace("\0", "\ufffd")
