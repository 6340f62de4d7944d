"""Anthropic's Messages API."""

from collections.abc import Iterable, Sequence

import anthropic
import httpx2

from sayso.config.schema import ModelConfig
from sayso.models import failures, hosted_scripts, streams
from sayso.models.adapter import Adapter
from sayso.models.calls import CallReader, replayed_input, replayed_name
from sayso.models.conversation import Prompt, Reply, Stop, ToolRequest, ToolResults, Turn, Usage, UserText
from sayso.models.history import NOTHING
from sayso.models.schemas import offered_tools
from sayso.models.wire import Json
from sayso.schemas.portable import current_draft

_CACHED = {"type": "ephemeral"}
_FINISHED = ("end_turn", "stop_sequence")
_STOPS = {
    "max_tokens": Stop.CUT_OFF,
    "model_context_window_exceeded": Stop.CONTEXT_FULL,
    "refusal": Stop.REFUSED,
    "pause_turn": Stop.PAUSED,
}


class AnthropicMessages(Adapter):
    sdk_error = anthropic.APIError

    def __init__(self, config: ModelConfig, key: str, headers: dict[str, str]) -> None:
        super().__init__(config, key, headers)
        self._client = anthropic.AsyncAnthropic(
            api_key=key, base_url=config.base_url, timeout=self._timeout, max_retries=0
        )

    async def _post(self, body: bytes) -> httpx2.Response:
        return await self._client.post(
            "/v1/messages",
            content=body,
            cast_to=httpx2.Response,
            options={"headers": self._headers, "follow_redirects": False},
        )

    def _assemble(self, events: Iterable[Json]) -> Json | None:
        return streams.message(events)

    def _write(self, prompt: Prompt, history: Sequence[Turn]) -> Json:
        request: Json = {
            "model": self._config.name,
            "max_tokens": self._config.max_tokens,
            "messages": _messages(history),
            "cache_control": _CACHED,
            "stream": True,
        }
        if prompt.system.strip():
            # A marker of its own, so that other runs reuse the tools and the system prompt.
            request["system"] = [{**_text(prompt.system), "cache_control": _CACHED}]
        if tools := offered_tools(prompt, current_draft):
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                | hosted_scripts.callers(tool)
                for tool in tools
            ]
        if any(tool.hosted for tool in tools):
            request["tools"].append(hosted_scripts.runner(tools))
            if container := hosted_scripts.container_in_use(history):
                request["container"] = container
        return request

    def _read(self, response: Json, history: Sequence[Turn]) -> Reply:
        reader = CallReader(history)
        blocks = []
        for block in response["content"]:
            if block["type"] == "tool_use":
                script = hosted_scripts.calling_script(block)
                call = reader.read(block.get("id"), block.get("name"), block.get("input"), script)
                blocks.append(block | _tool_use(call))
            else:
                blocks.append(block)
        reason = response["stop_reason"]
        if not reader.calls and reason not in (*_FINISHED, *_STOPS):
            return self._broken_off(failures.MISSING_CALLS if reason == "tool_use" else reason)
        stop = _stop(reason, bool(reader.calls))
        text = _prose(blocks)
        if stop is Stop.REFUSED:
            text = (response.get("stop_details") or {}).get("explanation") or text
        return Reply(
            stop=stop,
            text=text,
            calls=tuple(reader.calls),
            usage=_usage(response.get("usage") or {}),
            hosted_scripts=hosted_scripts.sources(blocks),
            raw={
                "content": _replayable(blocks, stop),
                "container": (response.get("container") or {}).get("id"),
            },
        )


def _messages(history: Sequence[Turn]) -> list[Json]:
    messages: list[Json] = []
    held: list[Json] = []
    script_waits = False
    for turn in history:
        match turn:
            case Reply():
                content = turn.raw["content"] if turn.raw else _rebuilt(turn)
                messages.append({"role": "assistant", "content": content})
                script_waits = any(map(hosted_scripts.calling_script, content))
                continue
            case ToolResults():
                blocks: list[Json] = [
                    {
                        "type": "tool_result",
                        "tool_use_id": each.id,
                        "content": each.content,
                        "is_error": each.is_error,
                    }
                    for each in turn.results
                ]
            case UserText():
                blocks = []
                for picture in turn.pictures:
                    source = {"type": "base64", "media_type": "image/jpeg", "data": picture.jpeg}
                    held += [_text(picture.label), {"type": "image", "source": source}]
                held.append(_text(turn.text))
        # A waiting script may be sent results only, so text goes with the first message after it.
        if not script_waits:
            blocks, held = blocks + held, []
        if messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": "user", "content": blocks})
    return messages


def _rebuilt(reply: Reply) -> list[Json]:
    return ([_text(reply.text)] if reply.text else []) + [_tool_use(call) for call in reply.calls]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tool_use(call: ToolRequest) -> Json:
    return {"type": "tool_use", "id": call.id, "name": replayed_name(call), "input": replayed_input(call)}


def _stop(reason: str, has_calls: bool) -> Stop:
    if reason == "tool_use" and has_calls:
        return Stop.CALLS
    if reason in _FINISHED and not has_calls:
        return Stop.FINISHED
    return _STOPS.get(reason, Stop.CUT_OFF)


def _prose(blocks: list[Json]) -> str:
    """Neighbouring text blocks are one passage; anything between them starts a paragraph."""
    passages = [""]
    for block in blocks:
        if block["type"] == "text":
            passages[-1] += block["text"]
        else:
            passages.append("")
    return "\n\n".join(passage for passage in passages if passage.strip())


def _replayable(blocks: list[Json], stop: Stop) -> list[Json]:
    """The reply's blocks, less those that the API produces but refuses in a later request."""
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    if stop not in (Stop.CALLS, Stop.PAUSED):
        blocks = hosted_scripts.without_unfinished(blocks)
        blocks = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
    if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
        blocks.append(_text(NOTHING))
    return blocks


def _usage(usage: Json) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    output = usage.get("output_tokens") or 0
    return Usage(input_tokens=fresh + cached, output_tokens=output, cached_tokens=cached)
