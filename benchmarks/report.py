"""What a benchmark finds, and the table that shows it."""

import os
import platform
import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    measure: str
    figure: str
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    """None where the row is there for context."""


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ms(value: float) -> str:
    return f"{number(value)} ms"


def at_most(measure: str, figure: str, ratio: float, of: str, limit: float) -> Row:
    return Row(measure, figure, f"{ratio:.2f} × {of}", f"at most {limit:g} ×", ratio <= limit)


def table(rows: Iterable[Row]) -> str:
    verdicts = {True: "met", False: "**missed**", None: ""}
    lines = [("Measure", "Figure", "Ratio", "Target", "Result"), ("---",) * 5]
    lines += [(row.measure, row.figure, row.ratio, row.target, verdicts[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hardware() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}, "
        f"{memory:.0f} GiB, {platform.system()} {platform.release().partition('-')[0]}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}. "
        f"Load average at the start: {os.getloadavg()[0]:.1f}."
    )
