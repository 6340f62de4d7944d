"""Large results stay out of the model's context. It gets a preview and a handle instead."""

import json
from typing import Any

from sayso.attachments import stored
from sayso.canonical import encode
from sayso.outcomes import Code, Outcome
from sayso.store.ids import CallId
from sayso.store.tables import Call
from sayso.store.transaction import Transaction
from sayso.tools.arguments import MAX_BYTES, InvalidArguments, parse

MAX_MODEL_BYTES = 16 * 1024
PREVIEW_CHARACTERS = 2000
KEY = "$handle"

_PREFIX = "result"
_HOW = f'Too large to show. In a script, load(handle) returns it; as an argument, pass {{"{KEY}": handle}}.'


def fits_model(outcome: Outcome) -> bool:
    return len(outcome.envelope.encode()) <= MAX_MODEL_BYTES


def for_model(call_id: CallId, outcome: Outcome) -> str:
    """The envelope, within the size that the model is given."""
    if fits_model(outcome):
        return outcome.envelope
    envelope = json.loads(outcome.envelope)
    if edited := envelope.get("edited"):
        edited["changes"] = encode(edited["changes"])[:500]
    if outcome.code != Code.OK:
        error = envelope["error"]
        while error["message"] and len(encode(envelope).encode()) > MAX_MODEL_BYTES:
            error["message"] = error["message"][: len(error["message"]) * 9 // 10]
    elif len((text := encode(envelope["result"])).encode()) > PREVIEW_CHARACTERS:
        handle = f"{_PREFIX}.{call_id.path}"
        envelope["result"] = {
            "handle": handle,
            "bytes": len(outcome.envelope.encode()),
            "preview": text[:PREVIEW_CHARACTERS],
            "note": _HOW,
        }
    return encode(envelope)


def load(tx: Transaction, run_id: str, handle: str) -> Outcome:
    """A handle reaches only its own run's results and files."""
    if handle.startswith(stored.PREFIXES):
        return stored.load(tx, run_id, handle)
    call = tx.find(Call, run_id + handle.removeprefix(_PREFIX)) if handle.isprintable() else None
    if call and call.run_id == run_id and call.outcome == Code.OK and not call.rehearsal:
        return Outcome(Code.OK, tx.payload_text(run_id, call.result) or "")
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
        return json.loads(outcome.envelope)["result"]

    return parse(encode(resolved(arguments)))
