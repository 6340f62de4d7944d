"""The script's end of its pipe, and the built-ins that use it."""

import json
import os
from typing import Any, NoReturn

from sayso_sandbox import pipe, protocol
from sayso_sandbox.pipe import Exit
from sayso_sandbox.protocol import PLACEHOLDER_MARKER, Call, Load, SavedFile
from sayso_sandbox.runtime import guessing, placeholder
from sayso_sandbox.runtime.awaiting import Envelope
from sayso_sandbox.runtime.determinism import clock

_CHUNK = 256 * 1024
_NO_ARGUMENTS: Any = {}

_saved_sizes: dict[str, int] = {}
_has_placeholder = False


def call(name: object, arguments: object = _NO_ARGUMENTS) -> Any:
    """Run a tool. Returns {"ok": True, "result": ...} or {"ok": False, "error": {...}}."""
    label = _as_name(name)
    try:
        text = json.dumps(placeholder.as_arguments(arguments) if _has_placeholder else arguments)
    except (TypeError, ValueError, RecursionError) as error:
        text = f"<not JSON: {error}>".encode("ascii", "backslashreplace").decode()
    label, text = label[: protocol.MAX_NAME_CHARACTERS], text[: protocol.MAX_ARGUMENT_BYTES]
    return Envelope(_ask(Call(label, text, False, _guesses(), clock.slept)))


def load(handle: object) -> Any:
    """The large result behind a handle."""
    label = _as_name(handle)
    if _has_placeholder and PLACEHOLDER_MARKER in label:
        _stop_rehearsal()
    envelope = _ask(Load(label[: protocol.MAX_NAME_CHARACTERS]))
    if not envelope["ok"]:
        raise LookupError(envelope["error"]["message"])
    return envelope["result"]


def save_file(name: object, text_or_bytes: object) -> None:
    """Attach a file to the answer. Saving a name again replaces it."""
    if not isinstance(name, str) or not isinstance(text_or_bytes, str | bytes | bytearray | memoryview):
        raise TypeError("save_file takes a file name, then text or bytes")
    if isinstance(text_or_bytes, str):
        content = str.encode(text_or_bytes, "utf-8", "backslashreplace")
    else:
        content = bytes(text_or_bytes)
    file = SavedFile(_as_name(name), content)
    pipe.check_file(file.name, len(content), _saved_sizes)
    _saved_sizes[file.name] = len(content)
    _send(file)


def receive() -> bytearray:
    (size,) = pipe.LENGTH.unpack(_read(pipe.LENGTH.size))
    return _read(size)


def finish(ending: Exit) -> NoReturn:
    try:
        _send(Exit(ending.status, ending.error, _guesses(), clock.slept))
    finally:
        os._exit(0 if ending.status == "ok" else 1)


def _as_name(value: object) -> str:
    return str.__str__(value) if isinstance(value, str) else repr(value)


def _stop_rehearsal() -> NoReturn:
    finish(Exit("stopped", "The script needed the result of a call that a rehearsal does not make."))


placeholder.Placeholder.stop = _stop_rehearsal


def _guesses() -> int:
    return min(guessing.count(), 255)


def _ask(request: Call | Load) -> Any:
    global _has_placeholder
    _send(request)
    try:
        answer = receive()
    except MemoryError:
        # Half an answer is left in the pipe, so the script cannot be allowed to catch this and go on.
        finish(Exit("failed", "The script ran out of memory while it received a result."))
    if answer[:1] == protocol.PLACEHOLDER and isinstance(request, Call):
        _has_placeholder = True
        return {
            "ok": True,
            "result": placeholder.result_of(f"{request.name} {request.arguments}", answer[1:]),
        }
    del answer[:1]
    return json.loads(answer)


def _send(frame: pipe.Frame) -> None:
    rest = memoryview(pipe.encode_frame(frame))
    while rest:
        rest = rest[os.write(pipe.SCRIPT_FD, rest) :]


def _read(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (chunk := os.read(pipe.SCRIPT_FD, min(size - len(data), _CHUNK))):
            os._exit(1)
        data += chunk
    return data
