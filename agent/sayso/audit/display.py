"""Times and stored values as text for people."""

import json
import unicodedata
from datetime import UTC, datetime, tzinfo
from typing import Any

ERASED = "[erased]"
MISSING = "[missing from the database]"

Zone = tzinfo | None
"""None is this machine's zone."""

_HIDDEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_LONGEST_ID = 80
_encode = json.JSONEncoder(ensure_ascii=False).encode


def utc(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local(at: float, zone: Zone, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(at, UTC).astimezone(zone).strftime(form)


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms" if milliseconds >= 1 else "under 1 ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.0f} min"


def visible(text: str) -> str:
    """Characters that would steer a terminal or hide text become escapes. Newlines and tabs stay."""
    if text.isprintable():
        return text
    return "".join(
        ascii(each)[1:-1] if each not in "\n\t" and unicodedata.category(each) in _HIDDEN else each
        for each in text
    )


def json_line(value: Any) -> str:
    """JSON that is safe to print."""
    text = _encode(value)
    return text if text.isprintable() else json.dumps(value)


def readable(value: Any) -> str:
    """Text as it is, and anything else as JSON: on one line if it is short."""
    if isinstance(value, str):
        return value
    line = _encode(value)
    return line if len(line) <= 90 else json.dumps(value, ensure_ascii=False, indent=2)


def identifying_first(arguments: dict[str, Any]) -> dict[str, Any]:
    """Addresses, ids and numbers, then the rest from the shortest, so that prose cannot crowd them out."""

    def place(name: str) -> int:
        text = _encode(value := arguments[name])
        is_flag = value is None or isinstance(value, bool)
        return len(text) if is_flag or " " in text or len(text) > _LONGEST_ID else 0

    return {name: arguments[name] for name in sorted(arguments, key=place)}


def gist(value: Any, length: int) -> str:
    """One short line, for a list."""
    if isinstance(value, dict):
        value = ", ".join(f"{name}={_encode(item)[:length]}" for name, item in value.items())
    text = " ".join(str(value)[: length * 4].split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
