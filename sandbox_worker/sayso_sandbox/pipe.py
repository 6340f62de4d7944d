"""The frames between the sidecar and a script's process: a length, then a message.

A script can write anything here, so `read_frame` either returns a well-formed value or raises.
"""

import asyncio
import struct
from dataclasses import dataclass

from sayso_sandbox import protocol
from sayso_sandbox.protocol import Call, Load, ProtocolError, SavedFile, Status

SCRIPT_FD = 3
LENGTH = struct.Struct("!I")

# The first thing that a new process sends, before any script reaches it.
CONFINED = b"confined"

# What the sidecar asks of the zygote. Any other request is a pid to kill and reap.
FORK = b"fork"

FILE = b"F"
MAX_FILE_NAME = 100

_EXIT_HEADER = struct.Struct("!Bd")  # guesses, slept
_EXIT_KINDS: dict[Status, bytes] = {"ok": b"0", "failed": b"1", "stopped": b"2"}
_EXIT_STATUSES = {kind: status for status, kind in _EXIT_KINDS.items()}
_MAX_SIZES = {
    protocol.CALL: protocol.MAX_ARGUMENT_BYTES + 4096,
    protocol.TIMED: protocol.MAX_ARGUMENT_BYTES + 4096,
    protocol.EACH: protocol.MAX_EACH_BYTES + 4096,
    protocol.LOAD: 4096,
    FILE: protocol.MAX_FILE_BYTES + 4096,
    **dict.fromkeys(_EXIT_STATUSES, 6 * protocol.MAX_ERROR_CHARACTERS),
}


@dataclass(frozen=True)
class Exit:
    """The script's own account of how it ended."""

    status: Status
    error: str = ""
    guesses: int = 0
    slept: float = 0


Frame = Call | Load | SavedFile | Exit


def framed(message: bytes) -> bytes:
    return LENGTH.pack(len(message)) + message


def encode_frame(frame: Frame) -> bytes:
    if isinstance(frame, SavedFile):
        return framed(FILE + frame.name.encode() + b"\0" + frame.content)
    if isinstance(frame, Exit):
        error = frame.error.encode("utf-8", "backslashreplace")
        return framed(_EXIT_KINDS[frame.status] + _EXIT_HEADER.pack(frame.guesses, frame.slept) + error)
    return framed(protocol.encode_event(frame))


async def read_frame(reader: asyncio.StreamReader) -> Frame:
    """Raises ProtocolError on garbage, and EOFError when the pipe closes."""
    header = await reader.readexactly(LENGTH.size + 1)
    (size,), kind = LENGTH.unpack_from(header), header[LENGTH.size :]
    if kind not in _MAX_SIZES:
        raise ProtocolError("a frame of unknown kind")
    if not 1 <= size <= _MAX_SIZES[kind]:
        raise ProtocolError(f"a frame of {size} bytes")
    body = await reader.readexactly(size - 1)
    if kind in _EXIT_STATUSES:
        guesses, slept = _EXIT_HEADER.unpack_from(body.ljust(_EXIT_HEADER.size, b"\0"))
        error = body[_EXIT_HEADER.size :].decode(errors="replace")
        return Exit(_EXIT_STATUSES[kind], error, guesses, protocol.checked_seconds(slept))
    if kind == FILE:
        name, _, content = body.partition(b"\0")
        return SavedFile(name[: 4 * MAX_FILE_NAME + 1].decode(errors="replace"), content)
    request = protocol.decode_event(kind + body)
    assert isinstance(request, Call | Load)
    return request


def check_file(name: str, size: int, saved: dict[str, int]) -> None:
    """Raise ValueError unless this file may join, or replace one of, those saved (names and sizes)."""
    plain = name.isprintable() and not set(name) & set('/\\:*?"<>|') and not name.startswith((".", " "))
    if not (plain and 0 < len(name) <= MAX_FILE_NAME):
        raise ValueError(
            f"save_file needs a plain file name such as 'report.csv', of at most {MAX_FILE_NAME} characters"
        )
    sizes = {**saved, name: size}
    if len(sizes) > protocol.MAX_FILES:
        raise ValueError(f"a script may save at most {protocol.MAX_FILES} files")
    if sum(sizes.values()) > protocol.MAX_FILE_BYTES:
        raise ValueError(f"a script may save at most {protocol.MAX_FILE_BYTES >> 20} MB of files in all")
