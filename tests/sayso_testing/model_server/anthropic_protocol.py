"""Anthropic's Messages API, and what it refuses."""

import re

from sayso_testing.model_server.checks import (
    Transcript,
    as_text,
    check_fields,
    halves,
    is_recursive,
    need,
    parsed,
    sign,
)
from sayso_testing.model_server.turns import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    CutOff,
    Empty,
    Filtered,
    HostedCalls,
    HostedScript,
    Paused,
    Refusal,
    new_id,
)


class Messages:
    provider = "anthropic"
    too_long = "prompt is too long: 250000 tokens > 200000 maximum"
    runners = ("code_execution_20260120", "code_execution_20260521")

    def __init__(self, body):
        self.body = body
        self.script = None
        self.has_runner = False
        self.transcript = Transcript(self.provider)

    def read(self):
        body, transcript = self.body, self.transcript
        optional = {"system", "tools", "tool_choice", "cache_control", "container", "thinking", "metadata"}
        check_fields(body, {"model", "max_tokens", "messages"}, optional | {"stream"})
        choice = body.get("tool_choice", {"type": "auto"})
        need(choice["type"] in ("auto", "none"), "this model cannot be forced to use a tool")
        self.read_tools()
        need(not (self.has_runner and choice.get("disable_parallel_tool_use")), "disable_parallel_tool_use")
        transcript.seen.system = "".join(block["text"] for block in self.blocks(body.get("system", [])))
        need(body["messages"], "at least one message is required")

        self.prefix = sign(body.get("system"), body.get("tools"))
        script_waits = False
        for message in body["messages"]:
            blocks = self.blocks(message["content"])
            need(blocks, "messages must have content")
            if message["role"] == "assistant":
                script_waits = self.read_assistant(blocks)
            else:
                need(message["role"] == "user", "unknown role")
                self.read_user(blocks, script_waits)
            self.prefix = sign(self.prefix, message)
        if "container" in body:
            need(self.has_runner, "container needs the code execution tool")
            need(body["container"] == f"container_{self.script}", "the container has expired", 404)
        else:
            need(not script_waits, "container is required while a script's calls are pending")
        return transcript.settled()

    def blocks(self, content):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        need(all(each["text"].strip() for each in blocks if each["type"] == "text"), "text must not be blank")
        return blocks

    def read_tools(self):
        tools = self.body.get("tools", [])
        runners = {tool["type"] for tool in tools if tool.get("type") in self.runners}
        self.has_runner = bool(runners)
        need(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")
        for tool in tools:
            if tool.get("type") in runners:
                need(tool["name"] == "code_execution", "the runner must be named code_execution")
                continue
            schema = tool["input_schema"]
            self.transcript.tool(tool["name"], schema)
            for name in schema.get("properties", {}):
                need(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name), f"invalid property name {name!r}")
            if callers := set(tool.get("allowed_callers", [])) - {"direct"}:
                need(callers <= runners, "allowed_callers names a tool that is not declared")
                need(not tool.get("strict"), "a strict tool cannot be called from a script")
                need(not is_recursive(schema, schema), "a circular $ref cannot be called from a script")
                self.transcript.seen.hosted_tools.append(tool["name"])

    def read_assistant(self, blocks):
        self.transcript.assistant()
        need(blocks[-1]["type"] != "thinking", "the final block of a message cannot be thinking")
        script_waits = False
        for block in blocks:
            match block["type"]:
                case "thinking":
                    need(
                        block == self.thinking(block["thinking"]),
                        "a thinking block or its prefix was changed",
                    )
                case "server_tool_use":
                    self.script = block["id"]
                case "code_execution_tool_result":
                    need(block["tool_use_id"] == self.script, "the script's result answers no script")
                    self.script = None
                case "tool_use":
                    need(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "invalid tool_use id")
                    need(isinstance(block["input"], dict), "input is not an object")
                    self.transcript.call(block["id"], block["name"])
                    if caller := block.get("caller", {}).get("tool_id"):
                        need(caller == self.script, "the caller is not a running script")
                        script_waits = True
                    elif "caller" in block and block["id"].startswith("toolu_thought"):
                        need(
                            any(each["type"] == "thinking" for each in blocks), "a thinking block is missing"
                        )
        return script_waits

    def read_user(self, blocks, script_waits):
        need(script_waits or not self.script, "a script has neither a result nor pending calls")
        for block, following in zip(blocks, [*blocks[1:], {}], strict=True):
            if block["type"] == "tool_result":
                content = block.get("content", "")
                if not isinstance(content, str):
                    need(all(part["type"] == "text" for part in content), "results must be text only")
                    content = "".join(part["text"] for part in content)
                self.transcript.result(block["tool_use_id"], content)
            else:
                need(not script_waits, "only tool_result blocks may answer a script's calls")
                if following.get("type") == "image":
                    source = following["source"]
                    self.transcript.picture(block["text"], source["media_type"], source["data"])
                elif block["type"] != "image":
                    self.transcript.user(block["text"])
        self.transcript.settled()

    def events(self, message):
        ending = {field: message[field] for field in ("stop_reason", "container")}
        begun = {"content": [], "usage": message["usage"] | {"output_tokens": 1}} | dict.fromkeys(ending)
        yield {"type": "message_start", "message": message | begun}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            empty, deltas = {}, []
            for field in ("text", "thinking", "signature"):
                if field in block:
                    empty[field] = ""
                    deltas += [{"type": f"{field}_delta", field: piece} for piece in halves(block[field])]
            if "input" in block:
                empty["input"] = {}
                pieces = halves(as_text(block["input"]))
                deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {"input_tokens": None, "output_tokens": message["usage"]["output_tokens"]}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}

    def thinking(self, thought):
        return {"type": "thinking", "thinking": thought, "signature": sign(self.prefix, thought)}

    def write(self, turn):
        content, caller, script = [], {"type": "direct"}, self.script
        if isinstance(turn, HostedCalls):
            assert script, "HostedCalls needs a HostedScript before it"
        else:
            if script:
                output = {"type": "code_execution_result", "stdout": "", "stderr": "", "return_code": 0}
                ending = {"tool_use_id": script, "content": {**output, "content": []}}
                content.append({"type": "code_execution_tool_result", **ending})
                script = None
            if not isinstance(turn, Empty):
                content.append(self.thinking("Let me think."))
        if turn.text:
            content.append({"type": "text", "text": turn.text})
        if isinstance(turn, HostedScript):
            assert self.has_runner, "HostedScript needs a request that offers code execution"
            script = new_id("srvtoolu_")
            content.append(
                {
                    "type": "server_tool_use",
                    "id": script,
                    "name": "code_execution",
                    "input": {"code": turn.code},
                }
            )
        if script:
            caller = {"type": self.runners[0], "tool_id": script}
        for id, name, arguments in turn.identified_calls("toolu_thought"):
            given = parsed(as_text(arguments))
            content.append({"type": "tool_use", "id": id, "name": name, "input": given, "caller": caller})
        usual = "tool_use" if turn.calls else "pause_turn" if script else "end_turn"
        stops = {CutOff: "max_tokens", Refusal: "refusal", Filtered: "refusal", Paused: "pause_turn"}
        usage = {
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS - 10,
            "cache_creation_input_tokens": 10,
            "cache_read_input_tokens": CACHED_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        }
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": self.body["model"],
            "content": content,
            "stop_reason": stops.get(type(turn), usual),
            "usage": {"input_tokens": 0, "output_tokens": 0} if isinstance(turn, HostedCalls) else usage,
            "container": script and {"id": f"container_{script}", "expires_at": "2030-01-01T00:00:00Z"},
        }
