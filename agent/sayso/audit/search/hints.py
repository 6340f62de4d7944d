"""What to try when a query finds nothing, because a word in it was meant as a filter."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from sayso.audit.search import dates, query
from sayso.audit.search.filters import BadFilter, Filter
from sayso.store.database import Database

_MOST_TRIES = 4
_SCAN_LIMIT = 5000
_BARE_WORD = re.compile(r"""(?<!\S)(?<!: )[^\s:"'“”‘’]+(?!\S)""")


def better_query(db: Database, text: str, parse: Callable[[str], Filter]) -> str | None:
    """A query like `text` that does find a call. `parse` must apply the reader's own limits."""

    for guess in islice(_guesses(text, parse), _MOST_TRIES):
        if query.page(db, parse(guess), 1, scan_limit=_SCAN_LIMIT).found:
            return guess
    return None


def _guesses(text: str, parse: Callable[[str], Filter]) -> Iterator[str]:
    """First with a date as the range, and then also with one other word as a filter."""
    words = parse(text).words

    def rewritten(text: str, word: re.Match[str], name: str) -> Iterator[str]:
        guess = f"{text[: word.start()]}{name}:{text[word.start() :]}"
        with suppress(BadFilter):
            if word[0].casefold() in words and parse(guess):
                yield guess

    dated = (word for word in _BARE_WORD.finditer(text) if dates.is_date(word[0]))
    if guess := next((each for word in dated for each in rewritten(text, word, "since")), None):
        text = guess if parse(guess).time != "requested" or "time:" in guess.lower() else f"{guess} time:any"
        yield text
    for name in ("decision", "outcome", "user", "tool"):
        for word in _BARE_WORD.finditer(text):
            yield from rewritten(text, word, name)
