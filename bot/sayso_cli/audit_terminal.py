"""Output for `sayso audit`: results on stdout and progress on stderr, whatever the text holds."""

import io
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Self

from rich.console import Console
from rich.style import Style

from sayso.audit.display import visible
from sayso.config import ConfigError

Line = Sequence[tuple[str, str]]
"""Pieces of untrusted text, each with a rich style. Nothing in them is ever read as markup."""


def show(lines: Iterable[Line]) -> None:
    console = Console()
    coloured = console.is_terminal and not console.no_color and not console.is_dumb_terminal

    def painted(text: str, style: str) -> str:
        text = visible(text).replace("\n", "\\n")
        return Style.parse(style).render(text) if coloured and style else text

    write(("".join(painted(*piece) for piece in line) + "\n" for line in lines), encoding=None)


def write(lines: Iterable[str], encoding: str | None = "utf-8") -> bool:
    """Stops quietly, and returns false, when the reader has had enough, as `head` does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise ConfigError(f"The output is incomplete: {error.strerror}. Send it elsewhere.") from None
        return False
    return True


class Meter:
    """A count that moves on a terminal, and is logged now and then elsewhere. Quick work shows none."""

    def __init__(self, *, beside_output: bool = False) -> None:
        self._moving = sys.stderr.isatty()
        self._silent = beside_output and self._moving and sys.stdout.isatty()
        self._interval = 0.25 if self._moving else 5.0
        self._due = time.monotonic() + self._interval

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._moving and not self._silent:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def update(self, what: str, done: int) -> None:
        if not self._silent and time.monotonic() >= self._due:
            self._due = time.monotonic() + self._interval
            text = f"Read {done:,} {what}…"
            print(f"\r\x1b[K{text}" if self._moving else f"{text}\n", end="", file=sys.stderr, flush=True)
