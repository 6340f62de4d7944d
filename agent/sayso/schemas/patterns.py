"""Matching a JSON Schema's patterns in bounded time."""

import functools

import regex

from sayso.base import cpu

MAX_SECONDS = 0.25
"""For one pattern on one text. `regex` counts the processor time of the whole process."""

_PATTERN_PIECE = regex.compile(
    r"""\\u\{(?P<point>[0-9A-Fa-f]+)\} | \\k(?P<group><\w+>) | \\c(?P<control>[A-Za-z])
    | \\[pPN]\{[^}]*\} | \\.
    | \[\^\](?!.*\])  # Unless a later bracket closes it, as in Python's [^]].
    | \[(?P<members>\^?\]?(?:\\.|[^\]\\])*)\]
    | \{(?!\d*,?\d*\})
    | \$""",
    regex.DOTALL | regex.VERBOSE,
)
_SPELLINGS = {"$": r"\Z", "[^]": r"[\s\S]", "{": r"\{"}
"""Python's `$` also matches before a final line break, and `regex` reads `{id}` as a fuzzy match."""
_MULTILINE = regex.compile(r"\(\?[a-zA-Z]*m[a-zA-Z]*[:)]")


class SlowPattern(Exception):
    """A match ran out of time. The exception's text is the pattern."""


def matches(pattern: str, text: str) -> bool:
    """Raises SlowPattern. Other threads go on meanwhile, and the time counts towards `cpu.limit`."""
    cpu.check()
    try:
        return bool(compiled(pattern).search(text, timeout=MAX_SECONDS, concurrent=True))
    except (TimeoutError, MemoryError):
        raise SlowPattern(pattern) from None


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str) -> regex.Pattern[str]:
    """The pattern may be JavaScript's, as the standard says, or Python's, as plugins write it."""
    return regex.compile(_PATTERN_PIECE.sub(_respell, pattern))


def _respell(piece: regex.Match[str]) -> str:
    if piece["point"]:
        return rf"\U{int(piece['point'], 16):08x}"
    if piece["group"]:
        return rf"\g{piece['group']}"
    if piece["control"]:
        return rf"\x{ord(piece['control']) % 32:02x}"
    if piece[0] == "$" and piece.end() < len(piece.string) and _MULTILINE.search(piece.string):
        return "$"
    if members := piece["members"]:
        return "[" + "$".join(_PATTERN_PIECE.sub(_respell, part) for part in members.split("$")) + "]"
    return _SPELLINGS.get(piece[0], piece[0])
