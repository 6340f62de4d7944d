"""A card's calls as a CSV file: exact, and with no cell that a spreadsheet would take for a formula."""

import csv
import io
import re
from typing import Any

from sayso.base import cpu
from sayso.service.card_views import CardView
from sayso_bot.cards.layout import notation, values
from sayso_bot.cards.layout.calls import Calls
from sayso_bot.cards.layout.steps import entry_of
from sayso_bot.cards.review import pages

_PLAIN_START = re.compile(r"\w|‹")
# Some spreadsheets split on semicolons, and then start a cell or a row inside a quoted one.
_COULD_START_A_FORMULA = re.compile(r"""[;\n](?=[\s"]*[-=+@＝＋－＠])""")


def as_csv(view: CardView) -> bytes:
    """A row for each step, decided here or not. An empty cell is an argument that is absent."""
    try:
        with cpu.limit(pages.MAX_SECONDS):
            return _written(view)
    except cpu.Overrun:
        raise pages.too_large(view) from None


def _written(view: CardView) -> bytes:
    calls = [*(entry_of(view, step) for step in view.others), *Calls.on(view).entries.values()]
    labels = list(dict.fromkeys(label for call in calls for label in call.shown))
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(["call", "tool", "status", *map(_heading, labels)])
    for call in calls:
        cpu.check()
        cells = (_cell(call.shown[label]) if label in call.shown else "" for label in labels)
        writer.writerow([call.name, _cell(call.tool), call.status, *cells])
    return file.getvalue().encode("utf-8-sig")  # Without the mark, Excel guesses at the encoding.


def _heading(label: str) -> str:
    return f"args.{label}" if values.NAME.fullmatch(label) else label


def _cell(value: Any) -> str:
    """Text is itself, unless it could pass for JSON or a formula. All else is JSON: quotes disarm it."""
    plain = isinstance(value, str) and _PLAIN_START.match(value) and values.is_plain(value.replace("\n", "/"))
    if plain and not _COULD_START_A_FORMULA.search(value):
        return str(value)
    return notation.escaped(_COULD_START_A_FORMULA, values.as_json(value))
