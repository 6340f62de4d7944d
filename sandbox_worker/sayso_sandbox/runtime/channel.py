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


def call(name: object, arguments: object = _NO_ARGUMENTS, *, undo_after: object = None) -> Any:
    """Run a tool. Returns {"ok": True, "result": ...} or {"ok": False, "error": {...}}."""
    label, text = _as_name(name)[: protocol.MAX_NAME_CHARACTERS], _as_json(arguments)
    period = None if undo_after is None else " ".join(str(undo_after).split())[:100]
    return _envelope(label, text, _ask(Call(label, text, False, _guesses(), clock.slept, undo_after=period)))


def call_each(name: object, list_of_arguments: Any) -> list[Any]:
    """Make independent calls of one tool. Returns what `call` would for each, in order."""
    if isinstance(list_of_arguments, str | bytes | dict):
        raise TypeError("call_each takes a tool's name, then a list with the arguments of each call")
    label, texts = _as_name(name)[: protocol.MAX_NAME_CHARACTERS], [*map(_as_json, list_of_arguments)]
    if len(lines := "\n".join(texts)) > protocol.MAX_EACH_BYTES:
        raise ValueError(f"call_each takes at most {protocol.MAX_EACH_BYTES >> 20} MB of arguments in all")
    envelopes: list[Any] = []
    while left := texts[len(envelopes) :]:
        page = _ask(Call(label, "" if envelopes else lines, False, _guesses(), clock.slept, each=True))
        answers = page[1:].split(b"\n") if page[:1] == protocol.PAGE else [page.copy() for _ in left]
        envelopes += (_envelope(label, text, answer) for text, answer in zip(left, answers, strict=False))
    return envelopes


def load(handle: object) -> Any:
    """The large result behind a handle."""
    label = _as_name(handle)
    if _has_placeholder and PLACEHOLDER_MARKER in label:
        _stop_rehearsal()
    envelope = _parsed(_ask(Load(label[: protocol.MAX_NAME_CHARACTERS])))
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


def _as_json(arguments: object) -> str:
    """One line of ASCII."""
    try:
        text = json.dumps(placeholder.as_arguments(arguments) if _has_placeholder else arguments)
    except (TypeError, ValueError, RecursionError) as error:
        text = f"<not JSON: {error}>".encode("ascii", "backslashreplace").decode().replace("\n", " ")
    return text[: protocol.MAX_ARGUMENT_BYTES]


def _stop_rehearsal() -> NoReturn:
    finish(Exit("stopped", "The script needed the result of a call that a rehearsal does not make."))


placeholder.Placeholder.stop = _stop_rehearsal


def _guesses() -> int:
    return min(guessing.count(), 255)


def _ask(request: Call | Load) -> bytearray:
    _send(request)
    try:
        return receive()
    except MemoryError:
        # Half an answer is left in the pipe, so the script cannot be allowed to catch this and go on.
        finish(Exit("failed", "The script ran out of memory while it received a result."))


def _envelope(name: str, arguments: str, answer: bytearray) -> Envelope:
    global _has_placeholder
    if answer[:1] != protocol.PLACEHOLDER:
        return Envelope(_parsed(answer))
    _has_placeholder = True
    return Envelope(ok=True, result=placeholder.result_of(f"{name} {arguments}", answer[1:]))


def _parsed(answer: bytearray) -> Any:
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
