"""OpenAI's Responses and Chat Completions APIs, and what they refuse."""

from sayso_testing.model_server.checks import (
    Rejected,
    Transcript,
    as_text,
    check_arguments,
    check_fields,
    halves,
    need,
    sign,
)
from sayso_testing.model_server.turns import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    CutOff,
    Filtered,
    Refusal,
    new_id,
)


class Responses:
    provider = "openai"
    too_long = "Your input exceeds the context window of this model."

    def __init__(self, body):
        self.body = body

    def read(self):
        body, transcript = self.body, Transcript(self.provider)
        optional = {"instructions", "tools", "store", "max_output_tokens", "prompt_cache_key", "include"}
        check_fields(body, {"model", "input"}, optional | {"stream"})
        transcript.seen.system = body.get("instructions") or ""
        for tool in body.get("tools", []):
            transcript.tool(tool["name"], schema := tool["parameters"])
            all_required = set(schema.get("required", [])) == set(schema.get("properties", {}))
            need(tool.get("strict") is False or all_required, "strict mode makes every property required")
        speaking, reasoning = False, None
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            kind = item.get("type", "message")
            from_model = kind in ("reasoning", "function_call") or item.get("role") == "assistant"
            if from_model and not speaking:
                transcript.assistant()
            speaking = from_model
            if kind == "reasoning":
                reasoning = item["id"].removeprefix("rs_")
                need(item == self.reasoning(reasoning), "a reasoning item was changed")
                need(reasoning in following.get("id", ""), "a reasoning item lacks its following item")
            elif "id" in item and from_model:
                need(reasoning and reasoning in item["id"], "an item lacks its reasoning item")
            if kind == "function_call":
                need(len(item["call_id"]) <= 64, "call_id is too long")
                check_arguments(item["arguments"])
                transcript.call(item["call_id"], item["name"])
            elif kind == "function_call_output":
                transcript.result(item["call_id"], item["output"])
            elif not from_model:
                transcript.user_message(item["content"], "input_text", "input_image")
        return transcript.settled()

    def events(self, response):
        yield {"type": "response.created", "response": response | {"status": "in_progress", "output": []}}
        for item in response["output"]:
            yield {"type": "response.output_item.done", "item": item}
        yield {"type": f"response.{response['status']}", "response": response}

    def reasoning(self, id):
        return {"type": "reasoning", "id": f"rs_{id}", "summary": [], "encrypted_content": sign(id)}

    def write(self, turn):
        id = new_id("")
        output = [self.reasoning(id)]
        if turn.text:
            part = {"type": "output_text", "text": turn.text, "annotations": []}
            if isinstance(turn, Refusal):
                part = {"type": "refusal", "refusal": turn.text}
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{id}",
                    "role": "assistant",
                    "status": "completed",
                    "content": [part],
                }
            )
        for number, (call_id, name, arguments) in enumerate(turn.identified_calls("call_")):
            call = {"call_id": call_id, "name": name, "arguments": as_text(arguments)}
            output.append({"type": "function_call", "id": f"fc_{id}_{number}", **call})
        reason = {CutOff: "max_output_tokens", Filtered: "content_filter"}.get(type(turn))
        return {
            "id": f"resp_{id}",
            "object": "response",
            "model": self.body["model"],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
                "output_tokens": OUTPUT_TOKENS,
            },
        }


class Chat:
    """The habits of several compatible servers at once."""

    provider = "openai-compatible"
    too_long = "This model's maximum context length is 8192 tokens."

    def __init__(self, body):
        self.body = body

    def read(self):
        body, transcript = self.body, Transcript(self.provider)
        check_fields(
            body, {"model", "messages"}, {"tools", "max_tokens", "temperature", "stream", "stream_options"}
        )
        for tool in body.get("tools", []):
            transcript.tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in body["messages"]:
            match message["role"]:
                case "system":
                    transcript.seen.system = message["content"]
                case "user":
                    transcript.user_message(message["content"], "text", "image_url")
                case "tool":
                    transcript.result(message["tool_call_id"], message["content"])
                case "assistant":
                    self.read_assistant(message, transcript)
                case _:
                    raise Rejected("unknown role")
        return transcript.settled()

    def read_assistant(self, message, transcript):
        transcript.assistant()
        need(message.get("content") or message.get("tool_calls"), "a message needs content or tool_calls")
        need(message.get("tool_calls") != [], "tool_calls must not be an empty list")
        for call in message.get("tool_calls") or []:
            check_arguments(call["function"]["arguments"], 500)
            transcript.call(call["id"], call["function"]["name"])
            if call["id"].startswith("call_signed"):
                need(call.get("extra_content") == self.signature(call["id"]), "extra_content is missing")

    def events(self, completion):
        [choice] = completion["choices"]
        message = choice["message"]
        deltas = [
            {"role": "assistant", field: piece}
            for field in ("content", "refusal")
            for piece in halves(message[field] or "")
        ]
        for index, call in enumerate(message["tool_calls"]):
            first, rest = halves(call["function"]["arguments"])
            begun = call | {"index": index, "function": call["function"] | {"arguments": first}}
            deltas += [
                {"tool_calls": [each]} for each in (begun, {"index": index, "function": {"arguments": rest}})
            ]
        for delta in deltas:
            yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if self.body.get("stream_options", {}).get("include_usage"):
            yield {"choices": [], "usage": completion["usage"]}
        yield "[DONE]"

    def signature(self, id):
        return {"google": {"thought_signature": sign(id)}}

    def write(self, turn):
        refused = isinstance(turn, Refusal)
        message = {
            "role": "assistant",
            "content": None if refused else turn.text or None,
            "refusal": turn.text if refused else None,
            "tool_calls": [
                {
                    "id": id,
                    "type": "function",
                    "function": {"name": name, "arguments": as_text(arguments)},
                    "extra_content": self.signature(id),
                }
                for id, name, arguments in turn.identified_calls("call_signed")
            ],
        }
        reason = {CutOff: "length", Filtered: "content_filter"}.get(type(turn))
        usual = "tool_calls" if turn.calls else "stop"
        return {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion",
            "model": self.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason or usual}],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
                "completion_tokens": OUTPUT_TOKENS,
            },
        }
