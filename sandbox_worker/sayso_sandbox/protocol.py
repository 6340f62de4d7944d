"""What a worker and a sidecar say to each other: one WebSocket per script, one binary message per value.

The worker sends a Start, then one answer for each Call or Load, until the End. A message's first byte is
its kind. Arguments and results travel as JSON text that the sidecar never parses.

A `call_each` is one Call, with a line of arguments for each call. It is answered with a page that has a line
for each answer. If they do not all fit, the script asks for the next page with a Call that has no lines.
"""

import json
import math
import re
import struct
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

SCRIPTS_PATH = "/v1/scripts"

# The worker pings, and the sidecar answers. Either gives the other up after this much silence.
HEARTBEAT_SECONDS = 15.0
SILENCE_SECONDS = 60.0

MAX_CODE_BYTES = 64 * 1024
MAX_NAME_CHARACTERS = 256
MAX_ARGUMENT_BYTES = 1024 * 1024
MAX_EACH_BYTES = 8 * 1024 * 1024
MAX_ANSWER_BYTES = 32 * 1024 * 1024
MAX_ERROR_CHARACTERS = 8000
MAX_LOADS = 100
MAX_FILES = 10
MAX_FILE_BYTES = 8 * 1024 * 1024

# What a placeholder leaves in a call's text. URL quoting, HTML escaping and JSON all leave it as it is.
PLACEHOLDER_MARKER = "sayso_placeholder_5c1e"
COMPUTED = f"{PLACEHOLDER_MARKER}_computed_"
REFERENCE_MARKER = re.compile(rf"{PLACEHOLDER_MARKER}_([0-9]{{1,9}})(whole|text)((?:[0-9a-f]{{2}})+)_")
"""The call's position, how the value is used, and its path as JSON in hex."""

SCRIPT_GUIDE = """\
Python 3 with the computational standard library (json, re, datetime, zoneinfo, decimal, csv, \
collections, statistics, ...). No network, files, processes or other packages. Built in, with no import:
- call(name, arguments) runs a tool, synchronously, and returns {"ok": True, "result": ...} or \
{"ok": False, "error": {"code": ..., "message": ...}}. It never raises, so check "ok". It waits by \
itself for any approval. For a change that should last only a while, add undo_after="4h": never sleep and \
reverse it yourself.
- call_each(name, [arguments, ...]) makes independent calls of one tool, side by side where it can, and \
returns a list of those results, in order. Use it for many reads. Once one of its writes fails, the rest are \
not made unless a person says to carry on.
- load(handle) returns a large result that you were given a handle for.
- rows(name) returns a CSV, TSV or xlsx file that came with the task as a list of dicts of text, keyed by \
its headings; of several sheets, name one: rows(name, sheet). text(name) returns a PDF's or a text file's \
whole text, and attachment(name) any file's bytes.
- save_file(name, text_or_bytes) attaches a file, such as a CSV, to your answer.
Only what you print comes back, so print a short summary. The clock is in the team's time zone, and \
time.sleep really waits, for hours if need be. To wait for something, poll: sleep between reads, for \
longer each time, in a bounded loop. Never sleep for a rate limit: call waits those out by itself. \
A list may come in pages: follow its cursor or "next" to the end before you act on it. \
Do a whole task in one script, which the approvers then get as one card. Use a write's result as you would \
in any program: test it, pass a part of it to a later call, or put it in an f-string. Never retype an id or \
a link. Example, with made-up tools:

for ticket in call("list_tickets", {"tag": "bug"})["result"]:
    issue = call("create_issue", {"title": ticket["subject"]})
    if issue["ok"]:
        call("comment", {"ticket": ticket["id"], "text": f"Filed as {issue['result']['url']}"})
    print(ticket["id"], "filed" if issue["ok"] else issue["error"]["code"])"""

Status = Literal["ok", "failed", "timeout", "busy", "stopped"]


@dataclass(frozen=True)
class Limits:
    calls: int
    cpu_seconds: float
    wall_seconds: float
    memory_bytes: int
    output_bytes: int


@dataclass(frozen=True)
class Start:
    code: str
    seed: str
    started_at: float
    limits: Limits
    replayed: int = 0  # this many first calls are never flagged busy
    resume: bool = False  # wait for a slot however long it takes
    rehearsal: bool = False
    flipped: tuple[int, ...] = ()  # in a rehearsal, the guesses to make the other way
    variables: dict[str, object] = field(default_factory=dict)  # globals that the script begins with
    time_zone: str = "UTC"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str  # JSON text, unless it could not be encoded or was cut at MAX_ARGUMENT_BYTES
    busy: bool  # the cap on waiting scripts is reached
    guesses: int = 0  # in a rehearsal, how many so far could be flipped
    slept: float = 0  # seconds in all so far; the script does not wait, so the worker must
    each: bool = False  # a call_each
    undo_after: str | None = None  # one line, and never with `each`


@dataclass(frozen=True)
class Load:
    handle: str


@dataclass(frozen=True)
class SavedFile:
    name: str
    content: bytes


@dataclass(frozen=True)
class End:
    status: Status
    output: str
    error: str
    files: tuple[SavedFile, ...]
    guesses: int = 0
    slept: float = 0


class ProtocolError(ValueError):
    """A message that the protocol does not allow."""


START, ANSWER, PLACEHOLDER, PAGE, FINAL = b"S", b"A", b"P", b"G", b"Z"
CALL, EACH, TIMED, LOAD, END = b"C", b"M", b"T", b"L", b"E"

_CALL_HEADER = struct.Struct("!c?BdH")  # kind, busy, guesses, slept, length of the name
_END_HEADER = struct.Struct("!cI")  # kind, length of the JSON that precedes the files


def encode_start(start: Start) -> bytes:
    return START + json.dumps({**vars(start), "limits": vars(start.limits)}).encode()


def decode_start(message: bytes) -> Start:
    try:
        if message[:1] != START:
            raise ValueError("wrong kind")
        fields = json.loads(message[1:])
        start = Start(**{**fields, "limits": Limits(**fields["limits"])})
        numbers = (start.started_at, start.replayed, *vars(start.limits).values())
        if not all(0 <= number < 2**53 for number in numbers):
            raise ValueError("a number is out of range")
        if not all(isinstance(text, str) for text in (start.code, start.seed, start.time_zone)):
            raise ValueError("the code and the seed must be text")
        if not isinstance(start.variables, dict):
            raise ValueError("the variables must be an object")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ProtocolError(f"not a valid start: {error}") from None
    return start


def encode_answer(envelope: str) -> bytes:
    return ANSWER + envelope.encode("utf-8", "surrogatepass")


def encode_final(envelope: str) -> bytes:
    """An answer that stands for every later call too, so the sidecar asks about no more."""
    return FINAL + envelope.encode("utf-8", "surrogatepass")


def encode_page(answers: list[bytes]) -> bytes:
    return PAGE + b"\n".join(answers)


def encode_placeholder(**description: object) -> bytes:
    """The call's position, unless its result may not be referenced; and any `shape` and `example`."""
    return PLACEHOLDER + json.dumps(description).encode()


def reference_marker(position: int, path: tuple[str | int, ...], whole: bool) -> str:
    return f"{PLACEHOLDER_MARKER}_{position}{'whole' if whole else 'text'}{json.dumps(path).encode().hex()}_"


def encode_event(event: Call | Load | End) -> bytes:
    if isinstance(event, Call):
        name = _printable(event.name)
        kind, body = EACH if event.each else CALL, event.arguments
        if event.undo_after is not None:
            kind, body = TIMED, f"{event.undo_after}\n{body}"
        header = _CALL_HEADER.pack(kind, event.busy, event.guesses, event.slept, len(name))
        return header + name + _printable(body)
    if isinstance(event, Load):
        return LOAD + _printable(event.handle)
    sizes = [(file.name, len(file.content)) for file in event.files]
    summary = json.dumps(
        [event.status, event.output, event.error, sizes, event.guesses, event.slept]
    ).encode()
    return b"".join([_END_HEADER.pack(END, len(summary)), summary, *(file.content for file in event.files)])


def decode_event(message: bytes) -> Call | Load | End:
    kind = message[:1]
    try:
        if kind in (CALL, EACH, TIMED):
            _, busy, guesses, slept, length = _CALL_HEADER.unpack_from(message)
            split = _CALL_HEADER.size + length
            name, arguments = message[_CALL_HEADER.size : split].decode(), message[split:].decode()
            undo_after, arguments = arguments.split("\n", 1) if kind == TIMED else (None, arguments)
            return Call(name, arguments, busy, guesses, checked_seconds(slept), kind == EACH, undo_after)
        if kind == LOAD:
            return Load(message[1:].decode())
        if kind == END:
            return _decode_end(message)
    except (ValueError, TypeError, struct.error) as error:
        raise ProtocolError(f"a malformed message: {error}") from None
    raise ProtocolError(f"a message of unknown kind {kind!r}")


def _decode_end(message: bytes) -> End:
    position = _END_HEADER.size + _END_HEADER.unpack_from(message)[1]
    status, output, error, sizes, guesses, slept = json.loads(message[_END_HEADER.size : position])
    files = []
    for name, size in sizes:
        files.append(SavedFile(name, message[position : position + size]))
        position += size
    return End(status, output, error, tuple(files), guesses, slept)


def checked_seconds(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise ProtocolError("a time that is out of range")
    return seconds


def _printable(text: str) -> bytes:
    """UTF-8, with any lone surrogate spelled out so that the receiver can store it."""
    return text.encode("utf-8", "backslashreplace")


def parse_address(url: str) -> str | tuple[str, int]:
    """A sidecar's URL as a socket address: a path, or a host and a port."""
    if url.startswith("unix:///"):
        return url.removeprefix("unix://")
    try:
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname and not parts.username and parts.path in ("", "/"):
            return parts.hostname, parts.port or 80
    except ValueError:
        pass
    raise ValueError("The sandbox's URL must look like unix:///absolute/path or http://host:port.")
