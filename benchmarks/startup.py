"""How long `sayso --help` takes, beside a Python that does nothing."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.report import Row, at_most, ms
from benchmarks.rounds import medians


def rows(quick: bool) -> list[Row]:
    commands = {
        "python": [sys.executable, "-c", "pass"],
        "sayso": [str(Path(sys.executable).with_name("sayso")), "--help"],
    }
    took = medians({name: partial(_ms, command) for name, command in commands.items()}, 3 if quick else 21)
    return [
        at_most("`sayso --help`", ms(took["sayso"]), took["sayso"] / took["python"], "a bare start", 20),
        Row("`python -c pass`", ms(took["python"])),
    ]


def _ms(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000
