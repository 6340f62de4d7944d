"""Tables and results on stdout, and progress on stderr. No text in them can steer the terminal."""

import io
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Self

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style

from sayso.audit.display import gist, visible
from sayso.config import ConfigError

Piece = tuple[str, str]
"""Untrusted text, and its rich style. The text is never read as markup."""
Line = Sequence[Piece]

_MEASURED_ROWS = 200


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Piece]],
    *,
    figures: bool = False,
    clip: bool = False,
) -> Iterator[Line]:
    """Rows in columns. Those from an iterator are sized by the first few, so that any number can stream.

    `figures` aligns every column but the first to the right. `clip` cuts the last one to fit a terminal.
    """
    lines = ([(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows)
    measured = [[(text, "bold") for text in headings]]
    measured += islice(lines, _MEASURED_ROWS if isinstance(rows, Iterator) else None)
    widths = [max(cell_len(visible(text)) for text, _ in column) for column in zip(*measured, strict=True)]
    last = len(widths) - 1
    room = max(30, shutil.get_terminal_size().columns - sum(width + 2 for width in widths[:last]))
    clip = clip and sys.stdout.isatty()

    def fitted(column: int, text: str) -> str:
        padding = " " * (widths[column] - cell_len(visible(text)))
        if figures:
            return f"  {padding}{text}" if column else text + padding
        if column < last:
            return f"{text}{padding}  "
        return gist(text, room) if clip else text

    for line in chain(measured, lines):
        yield [(fitted(column, text), style) for column, (text, style) in enumerate(line)]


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
