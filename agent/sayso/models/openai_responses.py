"""OpenAI's Responses API, with nothing stored on OpenAI's side."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import httpx2
import openai

from sayso.config.schema import ModelConfig
from sayso.models import streams
from sayso.models.adapter import Adapter, output_tokens
from sayso.models.calls import CallReader, replayed_arguments, replayed_name
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, ToolResults, Turn, Usage, UserText
from sayso.models.history import NOTHING, alternating
from sayso.models.schemas import offered_tools
from sayso.models.wire import Json, encode
from sayso.schemas.portable import current_draft, plain_arrays


class OpenAIResponses(Adapter):
    sdk_error = openai.APIError

    def __init__(self, config: ModelConfig, key: str, headers: dict[str, str]) -> None:
        super().__init__(config, key, headers)
        self._client = openai.AsyncOpenAI(
            api_key=key, base_url=config.base_url, timeout=self._timeout, max_retries=0
        )

    async def _post(self, body: bytes) -> httpx2.Response:
        return await self._client.post(
            "/responses",
            content=body,
            cast_to=httpx2.Response,
            options={"headers": self._headers, "follow_redirects": False},
        )

    def _assemble(self, events: Iterable[Json]) -> Json | None:
        return streams.response(events)

    def _write(self, prompt: Prompt, history: Sequence[Turn]) -> Json:
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # strict mode, the default, makes every optional argument mandatory
            }
            for tool in offered_tools(prompt, current_draft, plain_arrays)
        ]
        request: Json = {
            "model": self._config.name,
            "max_output_tokens": self._config.max_tokens,
            "instructions": prompt.system,
            "input": [item for turn in alternating(history) for item in _items(turn)],
            "store": False,
            "prompt_cache_key": hashlib.sha256(encode([prompt.system, tools])).hexdigest()[:32],
        }
        # Azure sends replayable reasoning only if asked. Models that do not reason refuse the asking.
        by_name = not self._config.name.startswith(("gpt-3", "gpt-4"))
        if by_name if self._config.reasoning is None else self._config.reasoning:
            request["include"] = ["reasoning.encrypted_content"]
        if self._is_long:
            request["stream"] = True
        if tools:
            request["tools"] = tools
        return request

    def _read(self, response: Json, history: Sequence[Turn]) -> Reply:
        ending = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        if ending not in ("completed", "max_output_tokens", "content_filter"):
            return self._broken_off(ending)
        reader = CallReader(history)
        items = []
        for item in response["output"]:
            if item["type"] == "function_call":
                call = reader.read(item.get("call_id"), item.get("name"), item.get("arguments"))
                items.append(item | _function_call(call))
            else:
                items.append(item)
        refusal = _said(items, "refusal", "refusal")
        usage = response.get("usage") or {}
        return Reply(
            stop=Stop.REFUSED if refusal else _stop(response, bool(reader.calls)),
            text=refusal or _said(items, "output_text", "text"),
            calls=tuple(reader.calls),
            usage=Usage(
                input_tokens=usage.get("input_tokens") or 0,
                output_tokens=output_tokens(usage, "input_tokens", "output_tokens"),
                cached_tokens=(usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
            ),
            raw={"output": _replayable(items)},
        )


def _items(turn: Turn) -> Iterator[Json]:
    match turn:
        case UserText() if turn.pictures:
            parts: list[Json] = []
            for picture in turn.pictures:
                image = {"type": "input_image", "image_url": picture.url, "detail": "auto"}
                parts += [{"type": "input_text", "text": picture.label}, image]
            yield _message("user", [*parts, {"type": "input_text", "text": turn.text}])
        case UserText():
            yield _message("user", turn.text)
        case ToolResults():
            for result in turn.results:
                yield {"type": "function_call_output", "call_id": result.id, "output": result.content}
        case Reply() if turn.raw:
            yield from turn.raw["output"]
        case Reply():
            if turn.text:
                yield _message("assistant", turn.text)
            yield from map(_function_call, turn.calls)


def _message(role: str, content: str | list[Json]) -> Json:
    # OpenAI takes a message without its type, but llama.cpp does not.
    return {"type": "message", "role": role, "content": content}


def _function_call(call: ToolRequest) -> Json:
    return {
        "type": "function_call",
        "call_id": call.id,
        "name": replayed_name(call),
        "arguments": replayed_arguments(call),
    }


def _said(items: list[Json], kind: str, field: str) -> str:
    messages = (
        "".join(part[field] for part in item["content"] if part["type"] == kind)
        for item in items
        if item["type"] == "message"
    )
    return "\n\n".join(filter(None, messages))


def _stop(response: Json, has_calls: bool) -> Stop:
    if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        return Stop.REFUSED
    unfinished = any(item.get("status") == "incomplete" for item in response["output"])
    if unfinished or response["status"] != "completed":
        return Stop.CUT_OFF
    return Stop.CALLS if has_calls else Stop.FINISHED


def _replayable(items: list[Json]) -> list[Json]:
    """Reasoning that led to nothing is refused when it is sent back."""
    while items and items[-1]["type"] == "reasoning":
        items = items[:-1]
    return items or [_message("assistant", NOTHING)]
