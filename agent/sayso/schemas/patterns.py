"""Matching a JSON Schema's patterns in bounded processor time.

`regex` counts a timeout in the whole process's time, so other threads would use it up. And a long match
cannot be made to take turns with them. So one that is not over at once gets a low-priority process.
"""

import functools
import json
import subprocess
import sys

import regex
import structlog

from sayso.base import cpu

log = structlog.get_logger(__name__)

MAX_SECONDS = 0.25
"""For one pattern on one text."""
_IN_PROCESS_SECONDS = 0.004
_PATIENCE = 3
"""Seconds to wait for the other process. A busy machine gives it almost no time, and a thread is waiting."""

_PROGRAM = """
import json, os, sys, time
os.nice(10)
sys.path, pattern, text, seconds = json.load(sys.stdin)
import regex
try:
    found = bool(regex.search(pattern, text, timeout=seconds))
except (TimeoutError, MemoryError):
    found = None
print(json.dumps([found, time.process_time()]))
"""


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
    """The argument is the pattern."""


def matches(pattern: str, text: str) -> bool:
    """Raises SlowPattern. The time counts towards the caller's `cpu.limit`."""
    cpu.check()
    expression = compiled(pattern)
    if (found := _search(expression, text, _IN_PROCESS_SECONDS, concurrent=False)) is None:
        try:
            found = _search_in_a_process(expression, text)
        except (OSError, subprocess.SubprocessError) as error:  # That is no fault of the arguments.
            log.warning("pattern_process_failed", error=type(error).__name__)
            cpu.spend(MAX_SECONDS)
            found = _search(expression, text, MAX_SECONDS, concurrent=True)
    if found is None:
        raise SlowPattern(pattern)
    return found


def _search(expression: regex.Pattern[str], text: str, seconds: float, *, concurrent: bool) -> bool | None:
    """None if it takes longer than that."""
    try:
        return bool(expression.search(text, timeout=seconds, concurrent=concurrent))
    except (TimeoutError, MemoryError):
        return None


def _search_in_a_process(expression: regex.Pattern[str], text: str) -> bool | None:
    job = json.dumps([[*map(str, sys.path)], expression.pattern, text, MAX_SECONDS]).encode()
    command = [sys.executable, "-IS", "-c", _PROGRAM]
    found, seconds = json.loads(subprocess.check_output(command, input=job, timeout=_PATIENCE))
    cpu.spend(seconds)
    return None if found is None else bool(found)


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str) -> regex.Pattern[str]:
    """It may be JavaScript's, as the standard says, or Python's, as plugins write it."""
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
