"""A loopback stand-in for model providers. It speaks all three protocols, and refuses what they refuse.

    with ModelServer(playing(Calls(("lookup", {"id": 7})), Say("Done."))) as server:
        toml, environ = server.config("anthropic"), server.environ

A brain is a function from `Seen` to one of the turns below. Signatures and ids carry all that the checks
need, so a conversation can move between processes and between servers.
"""

import contextlib
import hashlib
import json
import re
import socket
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROVIDERS = ("anthropic", "openai", "openai-compatible")
KEY = "test-model-key-0123456789"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 20
"""What every reply costs, except `HostedCalls`, which is free."""


# What a brain sees, and what it may answer


@dataclass
class Seen:
    provider: str
    system: str = ""
    tools: list = field(default_factory=list)
    hosted_tools: list = field(default_factory=list)
    user_texts: list = field(default_factory=list)
    step: int = 0
    """Assistant turns since the last user text."""
    turns: int = 0
    """Assistant turns in the whole history."""
    results: list = field(default_factory=list)
    """Of the latest calls: parsed where they are JSON."""
    all_results: list = field(default_factory=list)

    @property
    def task(self):
        return self.user_texts[-1]


class Turn:
    """A call is `(name, arguments)`, with the arguments as a dict or as raw text."""

    def __init__(self, *calls, text="", ids=None):
        self.calls, self.text, self.ids = calls, text, ids

    def identified_calls(self, prefix):
        ids = self.ids or [new_id(prefix) for _ in self.calls]
        return [(id, *call) for id, call in zip(ids, self.calls, strict=True)]


class Say(Turn):
    def __init__(self, text):
        super().__init__(text=text)


class Calls(Turn):
    pass


class CutOff(Turn):
    """The token limit, reached after these calls or this text, or else while thinking."""


class Filtered(Turn):
    """A content filter stopped the reply."""


class Refusal(Turn):
    def __init__(self, text="I cannot help with that.", *calls):
        super().__init__(*calls, text=text)


class Empty(Turn):
    pass


class HostedScript(Turn):
    """Anthropic only: a script begins and makes these calls. The next turn of another kind ends it."""

    def __init__(self, code, *calls):
        super().__init__(*calls)
        self.code = code


class HostedCalls(Turn):
    """Anthropic only: more calls from the script that is running."""


class Paused(Turn):
    """Anthropic only: `pause_turn`."""


@dataclass
class Status:
    code: int
    retry_after: object = None
    message: str = "The stand-in was told to fail."
    headers: dict = field(default_factory=dict)


class ContextFull:
    """The provider's error for a prompt that is too long."""


class HangUp:
    """The connection closes with no answer."""


@dataclass
class Verbatim:
    """This very body, as bytes or a JSON value."""

    body: object
    status: int = 200


def playing(*turns):
    """A brain that plays `turns[seen.turns]`, and the last one from then on. A turn may be a brain."""

    def brain(seen):
        turn = turns[min(seen.turns, len(turns) - 1)]
        return turn(seen) if callable(turn) and not isinstance(turn, type) else turn

    return brain


# Checks that the protocols share


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def need(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:20]


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def parsed(text):
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def check_fields(body, required, optional):
    need(not (missing := required - body.keys()), f"missing fields: {sorted(missing)}")
    need(not (extra := body.keys() - required - optional), f"unsupported fields: {sorted(extra)}")
    need(body.get("tools") != [], "tools must not be an empty list")


def check_name(name):
    need(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"invalid tool name {name!r}")


def check_arguments(text, status=400):
    need(isinstance(text, str) and isinstance(parsed(text), dict), "arguments are not a JSON object", status)


def is_recursive(node, root, followed=()):
    if isinstance(node, list):
        return any(is_recursive(child, root, followed) for child in node)
    if not isinstance(node, dict):
        return False
    if isinstance(reference := node.get("$ref"), str):
        target = root
        for part in reference.split("/")[1:]:
            target = target.get(part, {})
        if reference in followed or is_recursive(target, root, (*followed, reference)):
            return True
    return is_recursive(list(node.values()), root, followed)


class Transcript:
    """Builds `Seen`, and holds every call to exactly one result before the conversation goes on."""

    def __init__(self, provider):
        self.seen = Seen(provider)
        self.pending, self.used = set(), set()

    def tool(self, name, schema):
        check_name(name)
        need(name not in self.seen.tools, "tool names must be unique")
        need(schema.get("type") == "object", "a schema's root type must be object")
        need(not {"oneOf", "anyOf", "allOf"} & schema.keys(), "no oneOf, anyOf or allOf at a schema's root")
        self.seen.tools.append(name)

    def user(self, text):
        self.settled()
        self.seen.user_texts.append(text)
        self.seen.step = 0

    def assistant(self):
        self.settled()
        self.seen.step += 1
        self.seen.turns += 1

    def call(self, id, name):
        check_name(name)
        need(id and id not in self.used, "call ids must be unique and not empty")
        self.used.add(id)
        self.pending.add(id)
        self.seen.results = []

    def result(self, id, text):
        need(id in self.pending, f"the result for {id} answers no call")
        self.pending.remove(id)
        self.seen.results.append(parsed(text))
        self.seen.all_results.append(parsed(text))

    def settled(self):
        need(not self.pending, f"calls without a result: {sorted(self.pending)}")
        return self.seen


# The protocols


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
        check_fields(body, {"model", "max_tokens", "messages"}, optional)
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
        for block in blocks:
            if block["type"] == "tool_result":
                content = block.get("content", "")
                if not isinstance(content, str):
                    need(all(part["type"] == "text" for part in content), "results must be text only")
                    content = "".join(part["text"] for part in content)
                self.transcript.result(block["tool_use_id"], content)
            else:
                need(not script_waits, "only tool_result blocks may answer a script's calls")
                self.transcript.user(block["text"])
        self.transcript.settled()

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


class Responses:
    provider = "openai"
    too_long = "Your input exceeds the context window of this model."

    def __init__(self, body):
        self.body = body

    def read(self):
        body, transcript = self.body, Transcript(self.provider)
        optional = {"instructions", "tools", "store", "max_output_tokens", "prompt_cache_key", "include"}
        check_fields(body, {"model", "input"}, optional)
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
                transcript.user(item["content"])
        return transcript.settled()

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
        check_fields(body, {"model", "messages"}, {"tools", "max_tokens", "temperature"})
        for tool in body.get("tools", []):
            transcript.tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in body["messages"]:
            match message["role"]:
                case "system":
                    transcript.seen.system = message["content"]
                case "user":
                    transcript.user(message["content"])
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


PROTOCOLS = {"/v1/messages": Messages, "/v1/responses": Responses, "/v1/chat/completions": Chat}


# The server


@dataclass
class Request:
    path: str
    headers: dict
    """With names in lower case."""
    data: bytes
    seen: Seen | None = None
    rejection: str | None = None

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def size(self):
        return len(self.data)


def failure(status, message, headers=None):
    return status, headers or {}, {"type": "error", "error": {"type": "error", "message": message}}


class ModelServer:
    def __init__(self, brain=None):
        self.brain = brain or playing(Say("Done."))
        self.requests = []
        self.environ = {"TEST_MODEL_KEY": KEY}
        self._brain_errors = []

    def __enter__(self):
        self._listener = Listener(self._answer)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.stop()
        if self._brain_errors:
            raise self._brain_errors[0]

    def config(self, provider="anthropic"):
        """The `[model]` section. More of its keys can be appended."""
        base_url = self.url if provider == "anthropic" else f"{self.url}/v1"
        return (
            f'[model]\nprovider = "{provider}"\nname = "test-model"\n'
            f'base_url = "{base_url}"\napi_key_env = "TEST_MODEL_KEY"\n'
        )

    @property
    def rejections(self):
        return [request.rejection for request in self.requests if request.rejection]

    def _answer(self, request):
        try:
            protocol = self._admit(request)
        except Rejected as rejected:
            request.rejection = str(rejected)
            return failure(rejected.status, request.rejection)
        finally:
            self.requests.append(request)
        try:
            return self._play(self.brain(request.seen), protocol)
        except Exception as error:
            self._brain_errors.append(error)
            return failure(400, f"The test's brain raised {error!r}")

    def _admit(self, request):
        need(request.path in PROTOCOLS, "no such route", 404)
        try:
            protocol = PROTOCOLS[request.path](request.body)
            json.dumps(protocol.body, ensure_ascii=False, allow_nan=False).encode()
            has_key = request.headers.get("authorization") or request.headers.get("x-api-key")
            need(has_key or isinstance(protocol, Chat), "no API key", 401)
            need(request.headers.get("content-type") == "application/json", "the body must be JSON")
            request.seen = protocol.read()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        return protocol

    def _play(self, turn, protocol):
        match turn() if isinstance(turn, type) else turn:
            case Status(code, retry_after, message, headers):
                wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
                return failure(code, message, wait | headers)
            case ContextFull():
                return failure(400, protocol.too_long)
            case Verbatim(body, status):
                return status, {}, body
            case HangUp():
                return None
            case HostedScript() | HostedCalls() | Paused() if not isinstance(protocol, Messages):
                raise AssertionError("Only Anthropic has hosted scripts and pauses")
            case reply:
                return 200, {}, protocol.write(reply)


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.connections = set()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):  # tests kill clients in mid-request
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("Content-Length") or 0)
        data = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Request(self.path, headers, data)) if 0 < length == len(data) else None
        if answer is None:
            self.close_connection = True
            return
        status, headers, body = answer
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
