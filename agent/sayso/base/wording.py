"""Pieces of sentences that many messages share."""

import difflib
from collections.abc import Iterable


def count(number: int, noun: str, *, plural: str | None = None, zero: str = "0") -> str:
    """For example "1 call" or "1,200 calls". Give `plural` for a noun that does not just take an s."""
    amount = f"{number:,}" if number else zero
    return f"{amount} {noun}" if number == 1 else f"{amount} {plural or noun + 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append, with a space before it. Empty if no known name is close."""
    close = difflib.get_close_matches(name, known, 1)
    return f" Did you mean {close[0]}?" if close else ""
