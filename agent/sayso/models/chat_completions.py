"""Chat Completions, as Ollama, vLLM, llama.cpp, Gemini and gateways speak it, each a little differently."""

from collections.abc import Iterator, Sequence

import openai

from sayso.config.schema import ModelConfig
from sayso.models.adapter import Adapter, output_tokens
from sayso.models.calls import CallReader, replayed_arguments, replayed_name
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, ToolResults, Turn, Usage, UserText
from sayso.models.history import NOTHING, alternating
from sayso.models.schemas import current_draft, offered_tools, plain_arrays
from sayso.models.wire import Json

_PLAIN_HEADERS = {"accept", "content-type", "user-agent"}
_STOPS = {
    "length": Stop.CUT_OFF,
    "model_length": Stop.CUT_OFF,
    "content_filter": Stop.REFUSED,
}


class ChatCompletions(Adapter):
    sdk_error = openai.APIError

    def __init__(self, config: ModelConfig, key: str) -> None:
        super().__init__(config, key)
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused", base_url=config.base_url, timeout=self._timeout, max_retries=0
        )
        # The SDK makes headers of OPENAI_* variables, which are meant for OpenAI and not for this host.
        self._headers: dict[str, str | openai.Omit] = {
            name: openai.omit
            for name in self._client.default_headers
            if name.lower() not in {*_PLAIN_HEADERS, "authorization"}
        }
        self._headers["Authorization"] = f"Bearer {key}" if key else openai.omit

    async def _post(self, body: bytes) -> bytes:
        return await self._client.post(
            "/chat/completions",
            content=body,
            cast_to=bytes,
            options={"headers": self._headers, "follow_redirects": False},
        )

    def _write(self, prompt: Prompt, history: Sequence[Turn]) -> Json:
        system = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
        request: Json = {
            "model": self._config.name,
            "max_tokens": self._config.max_tokens,  # Ollama ignores the newer max_completion_tokens
            "messages": system + [message for turn in alternating(history) for message in _messages(turn)],
        }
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
        if choice.get("error") or choice.get("finish_reason") in ("error", "abort"):
            return self._broken_off(
                choice.get("error") or choice.get("native_finish_reason") or choice["finish_reason"]
            )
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
        text = message.get("refusal") or _prose(message.get("content", ""))
        if not reader.calls and not _prose(message.get("content", "")).strip():
            message["content"] = text.strip() or NOTHING
        # Gemini says "stop" when it makes calls, so the reason is believed only when it is bad news.
        stop = _STOPS.get(choice.get("finish_reason"), Stop.CALLS if reader.calls else Stop.FINISHED)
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
