"""Matching a pattern in bounded processor time.

`regex` counts a timeout in the whole process's time, so other threads would use it up. And a long match
cannot be made to take turns with them. So one that is not over at once gets a low-priority process.
"""

import json
import subprocess
import sys

import regex

from sayso import cpu

MAX_SECONDS = 0.25
"""For one pattern on one text."""
_IN_PROCESS_SECONDS = 0.004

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


def search(pattern: regex.Pattern[str], text: str) -> bool | None:
    """None if it takes too long. The time counts towards the caller's `cpu.limit`."""
    cpu.check()
    try:
        return bool(pattern.search(text, timeout=_IN_PROCESS_SECONDS, concurrent=False))
    except TimeoutError:
        job = json.dumps([[*map(str, sys.path)], pattern.pattern, text, MAX_SECONDS]).encode()
    found, seconds = json.loads(
        subprocess.check_output([sys.executable, "-IS", "-c", _PROGRAM], input=job, env={})
    )
    cpu.spend(seconds)
    return None if found is None else bool(found)
