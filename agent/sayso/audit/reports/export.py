"""Records as JSON Lines or CSV, a line at a time."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from sayso.audit.display import json_line, visible
from sayso.audit.records import Record

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def lines(records: Iterable[Record], format: str, fields: Sequence[str]) -> Iterator[str]:
    """`format` is "jsonl" or "csv". Each line comes with its ending."""
    if format == "jsonl":
        yield from (json_line(record) + "\n" for record in records)
        return
    line = io.StringIO()
    # With every cell quoted, a spreadsheet that splits on semicolons cannot start a cell inside one.
    writer = csv.writer(line, quoting=csv.QUOTE_ALL)
    for cells in chain([fields], ([_cell(record[name]) for name in fields] for record in records)):
        writer.writerow(cells)
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = visible(value) if isinstance(value, str) else json_line(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith("\t") else text
