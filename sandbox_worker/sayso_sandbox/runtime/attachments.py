"""The built-ins that read the task's files. The worker has parsed them, and gives them out by handle."""

import base64

from sayso_sandbox.runtime.channel import load


def attachment(name: str) -> bytes:
    """The bytes of a file that came with the task."""
    return base64.b64decode(load(f"bytes.{name}"))


def text(name: str) -> str:
    """The text of a PDF or a text file that came with the task."""
    return str(load(f"file.{name}"))


def rows(name: str, sheet: str = "") -> list[dict[str, str]]:
    """A CSV file's or a workbook's rows, each keyed by the headings."""
    table = load(f"rows.{name}/{sheet}")
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
