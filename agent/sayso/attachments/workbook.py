"""Reading an xlsx workbook in a limited process of its own, since a small file can cost a great deal."""

import datetime
import io
import json
import re
import resource
import subprocess
import sys
import zipfile
from typing import Any

from sayso.attachments.tables import MAX_CELLS, TOO_MANY_CELLS, Line, Unreadable
from sayso_sandbox import bare_environment

MAX_UNPACKED_BYTES = 50 * 1024**2
MAX_CHARACTERS = 5_000_000
CPU_SECONDS = 20
MEMORY_BYTES = 1024**3

_DAMAGED = "it is not a workbook that can be opened. Save it again as xlsx or CSV"
_TOO_COSTLY = "it takes too much time or memory to open. Save the sheet as CSV"


def read_sheets(content: bytes) -> dict[str, list[Line]]:
    """The visible sheets that hold anything, by name. Raises Unreadable."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise Unreadable(f"{_DAMAGED}, with no password") from None
    if unpacked > MAX_UNPACKED_BYTES:
        raise Unreadable(f"it unpacks to more than {MAX_UNPACKED_BYTES // 1024**2} MB, which is the limit")
    command = [sys.executable, "-P", "-m", __name__, str(CPU_SECONDS), str(MEMORY_BYTES)]
    ended = subprocess.run(command, input=content, capture_output=True, env=bare_environment(), check=False)
    if ended.returncode:
        raise Unreadable(_TOO_COSTLY)
    answer = json.loads(ended.stdout)
    if isinstance(answer, str):
        raise Unreadable(answer)
    return dict(answer)


def _open_sheets(content: bytes) -> dict[str, list[Line]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # Counting the cells' closing tags is far quicker than parsing them.
        parts = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
        if sum(part.count(b"</c>") for part in parts) > MAX_CELLS:
            raise Unreadable(TOO_MANY_CELLS)

    import openpyxl  # Only this process pays for the import.

    sheets: dict[str, list[Line]] = {}
    cells = characters = 0
    sheet: Any
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
        for number, row in enumerate(sheet.iter_rows(), 1):
            if any(texts := [_as_text(cell.value, cell.number_format) for cell in row]):
                width = max(at for at, text in enumerate(texts, 1) if text)
                sheets.setdefault(sheet.title, []).append((number, texts[: width + 1]))
                if (cells := cells + width) > MAX_CELLS:
                    raise Unreadable(TOO_MANY_CELLS)
                if (characters := characters + sum(map(len, texts))) > MAX_CHARACTERS:
                    raise Unreadable(f"it holds more than {MAX_CHARACTERS:,} characters, which is the limit")
    return sheets


def _as_text(value: object, number_format: str | None) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            text = str(value) if isinstance(value, int) else f"{value:.15g}"  # Excel keeps 15 digits.
            # An id such as 007 is often the number 7, in the format 000.
            return text.zfill(len(number_format or "")) if re.fullmatch("0+", number_format or "") else text
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).replace("_x000D_", "")  # Excel's escape for the carriage return in a pasted line.


def _main(cpu_seconds: int, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    answer: object
    try:
        answer = _open_sheets(sys.stdin.buffer.read())
    except Unreadable as cause:
        answer = str(cause)
    except MemoryError:
        answer = _TOO_COSTLY
    except Exception:  # openpyxl has no error of its own for a damaged file.
        answer = _DAMAGED
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
