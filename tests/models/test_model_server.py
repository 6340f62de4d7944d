"""Controls: each request that the server accepts from an adapter is refused once it is spoiled."""

import json
import socket
import struct
from http.client import HTTPConnection

import pytest

from sayso.models.conversation import ToolDefinition
from sayso_testing.model_server import Calls, HostedScript, ModelServer, Say

GONE = object()
CALL = ("lookup", {"id": 7})
TEXT = {"type": "text", "text": "And this."}
CYCLE = {"child": {"$ref": "#"}}
HELLO = {"model": "test-model", "input": [{"role": "user", "content": "Hello."}]}
CHAT_CALL = "messages.2.tool_calls.0"


def post(server, path, body):
    connection = HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": "Bearer key", "Content-Type": "application/json"}
    connection.request("POST", path, json.dumps(body), headers)
    status = connection.getresponse().status
    connection.close()
    return status


def spoil(body, place, value):
    *parents, last = (int(part) if part.isdigit() else part for part in place.split("."))
    for part in parents:
        body = body[part]
    if value is GONE:
        del body[last]
    elif isinstance(body, list):
        body.insert(last, value)
    else:
        body[last] = value


def rejection(server, chat, place, value):
    chat.ask()
    chat.answer()
    chat.ask()
    path, body = server.requests[-1].path, server.requests[-1].body
    assert post(server, path, body) == 200
    spoil(body, place, value)
    assert post(server, path, body) >= 400
    return server.rejections[-1]


@pytest.mark.parametrize(
    ("provider", "place", "value", "reason"),
    [
        ("anthropic", "temperature", 0, "temperature"),
        ("anthropic", "tool_choice", {"type": "any"}, "forced"),
        ("anthropic", "container", "container_1", "needs the code execution tool"),
        ("anthropic", "messages.2", GONE, "without a result"),
        ("anthropic", "messages.2.content.0", TEXT, "without a result"),
        ("anthropic", "messages.1.content", [], "must have content"),
        ("anthropic", "messages.1.content.0", GONE, "thinking block is missing"),
        ("anthropic", "messages.1.content.0.thinking", "Edited.", "was changed"),
        ("anthropic", "messages.1.content.1.input", "{", "not an object"),
        ("anthropic", "messages.0.content.0.text", "Edited.", "was changed"),
        ("anthropic", "messages.0.content.0.text", "\ud800", "surrogates"),
        ("anthropic", "system.0.text", "Edited.", "was changed"),
        ("anthropic", "tools.0.description", "Edited.", "was changed"),
        ("anthropic", "tools.0.name", "files.read", "invalid tool name"),
        ("anthropic", "tools.0.input_schema.type", "string", "root type"),
        ("anthropic", "tools.0.input_schema.oneOf", [], "oneOf"),
        ("anthropic", "tools.0.input_schema.properties.$top", {}, "property name"),
        ("openai", "tools.0.strict", GONE, "strict mode"),
        ("openai", "tools.0.name", "x" * 65, "invalid tool name"),
        ("openai", "input.1", GONE, "lacks its reasoning"),
        ("openai", "input.2", GONE, "lacks its following"),
        ("openai", "input.3", GONE, "without a result"),
        ("openai", "input.1.encrypted_content", GONE, "was changed"),
        ("openai", "input.2.arguments", "{", "not a JSON object"),
        ("openai-compatible", "tools", [], "empty list"),
        ("openai-compatible", "messages.3", GONE, "without a result"),
        ("openai-compatible", "messages.2.tool_calls", GONE, "needs content"),
        ("openai-compatible", f"{CHAT_CALL}.id", "", "not empty"),
        ("openai-compatible", f"{CHAT_CALL}.extra_content", GONE, "extra_content"),
        ("openai-compatible", f"{CHAT_CALL}.function.arguments", "{", "not a JSON object"),
    ],
)
def test_the_server_refuses_what_providers_refuse(talk, server, place, value, reason):
    assert reason in rejection(server, talk(Calls(CALL), Say("Done.")), place, value)


@pytest.mark.parametrize("provider", ["anthropic"])
@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ("container", GONE, "container is required"),
        ("container", "container_old", "expired"),
        ("messages.2.content.1", TEXT, "only tool_result"),
        ("messages.2.content.0.content", [{"type": "image"}], "text only"),
        ("tools.1", GONE, "not declared"),
        ("tools.0.strict", True, "strict"),
        ("tools.0.input_schema.properties", CYCLE, "circular"),
        ("tool_choice", {"type": "auto", "disable_parallel_tool_use": True}, "disable_parallel"),
    ],
)
def test_the_server_keeps_the_rules_of_hosted_scripts(talk, server, place, value, reason):
    chat = talk(HostedScript("...", CALL), Say("Done."))
    chat.offer(ToolDefinition(name="lookup", description="", parameters={}, hosted=True))
    assert reason in rejection(server, chat, place, value)


def test_a_client_that_dies_in_mid_request_makes_no_noise(capfd):
    with ModelServer() as server:
        with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
            client.sendall(b"POST /v1/messages HTTP/1.1\r\nContent-Length: 100\r\n\r\n{")
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert post(server, "/v1/responses", HELLO) == 200
    assert len(server.requests) == 1
    assert capfd.readouterr().err == ""


def test_a_brain_that_raises_fails_its_test():
    with pytest.raises(ZeroDivisionError), ModelServer(lambda seen: 1 / 0) as server:
        post(server, "/v1/responses", HELLO)
