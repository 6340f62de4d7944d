"""Large results stay out of the model's context. It gets a preview and a handle instead."""

import json
import re
from itertools import accumulate
from typing import Any

from sayso.attachments import stored
from sayso.base.canonical import encode
from sayso.base.outcomes import Code, Outcome
from sayso.schemas.arguments import MAX_BYTES, InvalidArguments, parse
from sayso.store.ids import CallId
from sayso.store.tables import Call
from sayso.store.transaction import Transaction

MAX_MODEL_BYTES = 16 * 1024
PREVIEW_CHARACTERS = 2000
KEY = "$handle"

_PREFIX = "result"
_ENDINGS = {"result": "", "text": "/text", "media": "/media"}
"""By an envelope's field, how its handle ends."""
_MAY_HOLD_MEDIA = re.compile(r'"type":"(image|audio)"|"blob":"')
_BASE64 = re.compile(r"[\w+/=\r\n-]+", re.ASCII)
_HOW = f'Too large to show. In a script, load(handle) returns it; as an argument, pass {{"{KEY}": handle}}.'


def fits_model(outcome: Outcome) -> bool:
    return len(outcome.envelope.encode()) <= MAX_MODEL_BYTES


def for_model(call_id: CallId, outcome: Outcome) -> str:
    """The envelope, without base64 and within the size that the model is given."""
    if fits_model(outcome) and not _MAY_HOLD_MEDIA.search(outcome.envelope):
        return outcome.envelope
    envelope = json.loads(outcome.envelope)
    handles = {
        field: f"{_PREFIX}.{call_id.path}{ending}" for field, ending in _ENDINGS.items() if field in envelope
    }
    envelope |= {field: _without_media(envelope[field], handle) for field, handle in handles.items()}
    if _fits(envelope):
        return encode(envelope)
    if edited := envelope.get("edited"):
        edited["changes"] = encode(edited["changes"])[:500]
    if writes := envelope.get("writes"):
        _shorten(writes)
    if outcome.code != Code.OK:
        error = envelope["error"]
        while error["message"] and not _fits(envelope):
            error["message"] = error["message"][: len(error["message"]) * 9 // 10]
    characters = PREVIEW_CHARACTERS // (len(handles) or 1)
    for field, handle in handles.items():
        if len((text := encode(envelope[field])).encode()) > PREVIEW_CHARACTERS:
            size = len(outcome.envelope.encode())
            envelope[field] = {"handle": handle, "bytes": size, "preview": text[:characters], "note": _HOW}
    return encode(envelope)


def _shorten(writes: dict[str, Any]) -> None:
    """Keep the first of a script's writes that did not run. The counts still cover them all."""
    sizes = accumulate(len(encode(each).encode()) for each in writes["not_run"])
    kept = sum(size <= MAX_MODEL_BYTES // 2 for size in sizes)
    if left_out := len(writes["not_run"]) - kept:
        writes |= {"not_run": writes["not_run"][:kept], "left_out": left_out}


def _fits(envelope: dict[str, Any]) -> bool:
    return len(encode(envelope).encode()) <= MAX_MODEL_BYTES


def _without_media(value: Any, handle: str) -> Any:
    """With a note in place of the bytes of each image, sound or file in MCP's form."""
    if isinstance(value, list):
        return [_without_media(item, handle) for item in value]
    if not isinstance(value, dict):
        return value
    field = "data" if value.get("type") in ("image", "audio") else "blob" if "uri" in value else None
    if field and isinstance(data := value.get(field), str) and _BASE64.fullmatch(data):
        note = f"{len(data):,} characters of base64, left out. A script gets them with load(handle)."
        return value | {field: {"handle": handle, "note": note}}
    return {name: _without_media(item, handle) for name, item in value.items()}


def load(tx: Transaction, run_id: str, handle: str) -> Outcome:
    """A handle reaches only its own run's results and files."""
    if handle.startswith(stored.PREFIXES):
        return stored.load(tx, run_id, handle)
    path, _, field = handle.removeprefix(_PREFIX).partition("/")
    call = tx.find(Call, run_id + path) if handle.isprintable() else None
    if call and call.run_id == run_id and call.outcome == Code.OK and not call.rehearsal:
        envelope = tx.payload_text(run_id, call.result) or ""
        if not field:
            return Outcome(Code.OK, envelope)
        if field in _ENDINGS and (part := json.loads(envelope).get(field)):
            return Outcome.success(part)
    return Outcome.error(Code.INVALID_ARGUMENTS, f"No result in this run has the handle {handle[:80]!r}.")


def resolve(tx: Transaction, run_id: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with each handle replaced by its value, so that the rules and approvers see that."""
    loaded = 0

    def resolved(value: Any) -> Any:
        nonlocal loaded
        if isinstance(value, list):
            return [resolved(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() != {KEY} or not isinstance(value[KEY], str):
            return {name: resolved(item) for name, item in value.items()}
        if (outcome := load(tx, run_id, value[KEY])).code != Code.OK:
            raise InvalidArguments(outcome.message)
        if (loaded := loaded + len(outcome.envelope)) > 2 * MAX_BYTES:
            raise InvalidArguments(
                f"With their handles, the arguments are larger than {MAX_BYTES // 1024} KB."
            )
        return outcome.result

    return parse(encode(resolved(arguments)))
