"""Putting a streamed reply together, into the document that the provider sends when it does not stream.

Each function returns None if the stream ended early. The SDKs' own accumulators would complete a call's
unfinished JSON, and drop fields that have to be sent back.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

import httpx2

from sayso.models.wire import Json

_LABELS = ("role", "id", "type", "name", "format")
"""Fields that some servers repeat in every chunk."""


def events_in(response: httpx2.Response) -> Iterator[Json]:
    for event in httpx2.EventSource(response, max_event_size=None):
        if event.data not in ("", "[DONE]"):
            yield json.loads(event.data)


def message(events: Iterable[Json]) -> Json | None:
    """Anthropic's Messages."""
    whole: Json = {}
    inputs: dict[int, str] = defaultdict(str)
    for event in events:
        match event:
            case {"type": "error"}:
                return event
            case {"type": "message_start"}:
                whole = event["message"]
            case {"type": "content_block_start"}:
                whole["content"].append(event["content_block"])
            case {"type": "content_block_delta", "delta": {"partial_json": piece}}:
                inputs[event["index"]] += piece
            case {"type": "content_block_delta", "delta": {"citation": citation}}:
                block = whole["content"][event["index"]]
                block["citations"] = [*(block.get("citations") or ()), citation]
            case {"type": "content_block_delta", "delta": delta}:
                _extend(whole["content"][event["index"]], delta)
            case {"type": "message_delta"}:
                whole |= _given(event["delta"])
                whole["usage"] = (whole.get("usage") or {}) | _given(event.get("usage") or {})
            case {"type": "message_stop"}:
                for index, text in inputs.items():
                    _set_input(whole["content"][index], text)
                return whole
    return None


def response(events: Iterable[Json]) -> Json | None:
    """OpenAI's Responses, whose last event holds all of it."""
    for event in events:
        if event["type"] == "error":
            return {"error": event.get("error") or event}
        if event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            return dict(event["response"])
    return None


def completion(chunks: Iterable[Json]) -> Json | None:
    """Chat Completions."""
    choice: Json = {"message": {}}
    calls: list[Json] = []
    by_index: dict[int | None, Json] = {}
    usage = None
    for chunk in chunks:
        if chunk.get("error"):
            return chunk
        usage = chunk.get("usage") or usage
        for each in chunk.get("choices") or ():
            delta = each.pop("delta", None) or {}
            for piece in delta.pop("tool_calls", None) or ():
                index = piece.pop("index", None)
                # Gemini and Ollama have given every call the same index, or none.
                if index not in by_index or _begins_another(by_index[index], piece):
                    by_index[index] = {}
                    calls.append(by_index[index])
                _extend(by_index[index], piece)
            _extend(choice["message"], delta)
            choice |= _given(each)
    choice["message"]["tool_calls"] = calls
    return {"choices": [choice], "usage": usage} if choice.get("finish_reason") else None


def _begins_another(call: Json, piece: Json) -> bool:
    if piece.get("id"):
        return bool(piece["id"] != call.get("id"))
    return bool((piece.get("function") or {}).get("name"))


def _extend(whole: Json, delta: Json) -> None:
    for field, piece in _given(delta).items():
        if not whole.get(field):
            whole[field] = piece
        elif isinstance(piece, dict):
            _extend(whole[field], piece)
        elif isinstance(piece, str | list) and field not in _LABELS:
            whole[field] += piece


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _set_input(block: Json, text: str) -> None:
    """A call's input stays text unless it is a whole object, so that the gate sees what the model wrote."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        block["input"] = value
    elif text and block["type"] == "tool_use":
        block["input"] = text
