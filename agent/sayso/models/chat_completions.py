"""Chat Completions, as Ollama, vLLM, llama.cpp, Gemini and gateways speak it, each a little differently."""

from collections.abc import Iterable, Iterator, Sequence

import httpx2
import openai

from sayso.config.schema import ModelConfig
from sayso.models import failures, streams
from sayso.models.adapter import Adapter, output_tokens
from sayso.models.calls import CallReader, replayed_arguments, replayed_name
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, ToolResults, Turn, Usage, UserText
from sayso.models.history import NOTHING, alternating
from sayso.models.schemas import offered_tools
from sayso.models.wire import Json
from sayso.schemas.portable import current_draft, plain_arrays

_PLAIN_HEADERS = {"accept", "content-type", "user-agent"}
_COMPLETE = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence")
_STOPS = {
    "length": Stop.CUT_OFF,
    "model_length": Stop.CUT_OFF,
    "content_filter": Stop.REFUSED,
}


class ChatCompletions(Adapter):
    sdk_error = openai.APIError

    def __init__(self, config: ModelConfig, key: str, headers: dict[str, str]) -> None:
        super().__init__(config, key, headers)
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused", base_url=config.base_url, timeout=self._timeout, max_retries=0
        )
        # The SDK makes headers of OPENAI_* variables, which are meant for OpenAI and not for this host.
        self._sent: dict[str, str | openai.Omit] = {
            name.title(): openai.omit
            for name in self._client.default_headers
            if name.lower() not in {*_PLAIN_HEADERS, "authorization"}
        }
        self._sent["Authorization"] = f"Bearer {key}" if key else openai.omit
        self._sent |= {name.title(): value for name, value in headers.items()}

    async def _post(self, body: bytes) -> httpx2.Response:
        return await self._client.post(
            "/chat/completions",
            content=body,
            cast_to=httpx2.Response,
            options={"headers": self._sent, "follow_redirects": False},
        )

    def _assemble(self, events: Iterable[Json]) -> Json | None:
        return streams.completion(events)

    def _write(self, prompt: Prompt, history: Sequence[Turn]) -> Json:
        system = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
        request: Json = {
            "model": self._config.name,
            "max_tokens": self._config.max_tokens,  # Ollama ignores the newer max_completion_tokens
            "messages": system + [message for turn in alternating(history) for message in _messages(turn)],
        }
        if self._is_long:  # Only then, because many servers get streamed calls wrong.
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        if tools := offered_tools(prompt, current_draft, plain_arrays):
            request["tools"] = [
                {
                    "type": "function",
                    "function": tool.model_dump(include={"name", "description", "parameters"}),
                }
                for tool in tools
            ]
        return request

    def _read(self, response: Json, history: Sequence[Turn]) -> Reply:
        choice = response["choices"][0]
        reason = (choice.get("finish_reason") or "").lower()
        if choice.get("error") or reason not in ("", *_COMPLETE, *_STOPS):
            return self._broken_off(choice.get("error") or choice.get("native_finish_reason") or reason)
        # Every field goes back, since servers keep reasoning and signatures under names of their own.
        # DeepSeek wants its reasoning back even when that is empty.
        message = {
            field: value
            for field, value in (choice.get("message") or {}).items()
            if value or (field.startswith("reasoning") and value == "")
        }
        reader = CallReader(history)
        if "tool_calls" in message:
            message["tool_calls"] = [_read_call(entry, reader) for entry in message["tool_calls"]]
        if not reader.calls and reason in ("", "tool_calls", "function_call"):
            return self._broken_off(failures.MISSING_CALLS if reason else "it gave no finish_reason")
        text = message.get("refusal") or _prose(message.get("content", ""))
        if not reader.calls and not _prose(message.get("content", "")).strip():
            message["content"] = text.strip() or NOTHING
        # Gemini says "stop" when it makes calls, so the reason is believed only when it is bad news.
        stop = _STOPS.get(reason, Stop.CALLS if reader.calls else Stop.FINISHED)
        usage = response.get("usage") or {}
        return Reply(
            stop=Stop.REFUSED if "refusal" in message else stop,
            text=text,
            calls=tuple(reader.calls),
            usage=Usage(
                input_tokens=usage.get("prompt_tokens") or 0,
                output_tokens=output_tokens(usage, "prompt_tokens", "completion_tokens"),
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            ),
            raw={"content": None, **message, "role": "assistant"},
        )


def _messages(turn: Turn) -> Iterator[Json]:
    match turn:
        case UserText() if turn.pictures:
            parts: list[Json] = []
            for picture in turn.pictures:
                image = {"type": "image_url", "image_url": {"url": picture.url}}
                parts += [{"type": "text", "text": picture.label}, image]
            yield {"role": "user", "content": [*parts, {"type": "text", "text": turn.text}]}
        case UserText():
            yield {"role": "user", "content": turn.text}
        case ToolResults():
            for result in turn.results:
                yield {"role": "tool", "tool_call_id": result.id, "content": result.content}
        case Reply() if turn.raw:
            yield turn.raw
        case Reply():
            calls = {"tool_calls": [_tool_call(call) for call in turn.calls]} if turn.calls else {}
            yield {"role": "assistant", "content": turn.text or None, **calls}


def _read_call(entry: Json, reader: CallReader) -> Json:
    function = entry.get("function") or {}
    return entry | _tool_call(reader.read(entry.get("id"), function.get("name"), function.get("arguments")))


def _tool_call(call: ToolRequest) -> Json:
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": replayed_name(call), "arguments": replayed_arguments(call)},
    }


def _prose(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
