"""Keys, imports, and each provider's own habits."""

import json
import subprocess
import sys

import pytest

from sayso.config import ConfigError
from sayso.models.conversation import Stop, Usage
from sayso.models.providers import connect
from sayso.tools.credentials import scrubber_for
from sayso_testing.model_server import KEY, Calls, Say, Verbatim

pytestmark = pytest.mark.slow

NAMED_KEY = 'api_key_env = "TEST_MODEL_KEY"\n'


def only(provider):
    return pytest.mark.parametrize("provider", [provider])


def test_the_named_key_and_the_settings_are_sent(talk, server):
    talk().ask()
    (request,) = server.requests
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body["model"] == "test-model"
    assert request.body.get("max_tokens", request.body.get("max_output_tokens")) == 16_000


def test_a_missing_key_names_its_variable(server, settings_from, provider):
    with pytest.raises(ConfigError, match="TEST_MODEL_KEY is not set"):
        connect(settings_from(server.config(provider), {}))


@pytest.mark.parametrize(
    ("name", "variable"), [("anthropic", "ANTHROPIC_API_KEY"), ("openai", "OPENAI_API_KEY")]
)
def test_the_usual_variable_is_the_default(server, settings_from, name, variable):
    with pytest.raises(ConfigError, match=f"{variable} is not set"):
        connect(settings_from(server.config(name).replace(NAMED_KEY, ""), {}))


@pytest.mark.parametrize("key", ["secret\nmore", "secret…"])
def test_a_badly_pasted_key_is_refused_without_being_shown(server, settings_from, key):
    with pytest.raises(ConfigError, match="TEST_MODEL_KEY holds") as raised:
        connect(settings_from(server.config(), {"TEST_MODEL_KEY": key}))
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("address", ["http://", "http://127.0.0.1:port", "http://127.0.0.1:99999"])
def test_a_base_url_that_is_no_address_is_refused(server, settings_from, address):
    with pytest.raises(ConfigError, match=r"model\.base_url"):
        connect(settings_from(server.config().replace(server.url, address), server.environ))


@only("openai-compatible")
@pytest.mark.parametrize(("key_line", "sent"), [("", None), (NAMED_KEY, f"Bearer {KEY}")])
def test_a_compatible_server_gets_nothing_meant_for_openai(
    talk, server, settings_from, monkeypatch, provider, key_line, sent
):
    ambient = {f"OPENAI_{name}": "private" for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID")}
    ambient["OPENAI_CUSTOM_HEADERS"] = "X-Token: private\nauthorization: Bearer private"
    ambient["OPENAI_BASE_URL"] = f"{server.url}/elsewhere"
    for name, value in ambient.items():
        monkeypatch.setenv(name, value)
    chat = talk()
    chat.model = connect(
        settings_from(server.config(provider).replace(NAMED_KEY, key_line), ambient | server.environ)
    )
    chat.ask()
    (request,) = server.requests
    assert "private" not in str(request.headers)
    assert request.headers.get("authorization") == sent


def test_only_the_chosen_sdk_is_imported(server, tmp_path):
    path = tmp_path / "sayso.toml"
    path.write_text(server.config("openai") + '[approvals]\napprovers = ["requester"]')
    program = f"""
import pathlib, sys
import sayso.config, sayso.models.providers, sayso.models.schemas
print(sorted({{"anthropic", "openai"}} & sys.modules.keys()))
sayso.models.providers.connect(sayso.config.load_settings(pathlib.Path({str(path)!r}), {server.environ!r}))
print(sorted({{"anthropic", "openai"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[]", "['openai']"]


@only("anthropic")
def test_anthropic_is_asked_to_cache_the_system_prompt_and_the_history(talk, server):
    talk().ask()
    body = server.requests[0].body
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


@only("anthropic")
def test_empty_and_redacted_thinking_go_back_untouched(talk, server):
    blocks = [
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "thinking", "thinking": "", "signature": "signed", "later_field": None},
        {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}},
    ]
    reply = talk(Verbatim({"content": blocks, "stop_reason": "tool_use"})).ask()
    assert reply.raw["content"] == blocks
    assert reply.calls[0].hosted_script is None


@only("anthropic")
@pytest.mark.parametrize(
    ("reason", "stop"),
    [
        ("model_context_window_exceeded", Stop.CONTEXT_FULL),
        ("schema_enforcement_failed", Stop.CUT_OFF),
        ("end_turn", Stop.CUT_OFF),
        ("a_future_reason", Stop.CUT_OFF),
    ],
)
def test_anthropic_calls_run_only_after_tool_use(talk, reason, stop):
    call = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}}
    assert talk(Verbatim({"content": [call], "stop_reason": reason})).ask().stop is stop


@only("anthropic")
def test_a_refusal_gives_its_explanation(talk):
    refusal = {"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "Against policy."}}
    assert talk(Verbatim(refusal)).ask().text == "Against policy."


@only("openai")
def test_openai_stores_nothing_and_runs_share_a_cache_key(talk, server):
    talk().ask()
    chat = talk()
    chat.say("Another task.")
    chat.ask()
    chat.offer()
    chat.say("With other tools.")
    chat.ask()
    first, second, third = (request.body for request in server.requests)
    assert (first["store"], first["tools"][0]["strict"]) == (False, False)
    assert first["prompt_cache_key"] == second["prompt_cache_key"] != third["prompt_cache_key"]


@only("openai")
def test_an_incomplete_call_in_a_completed_response_does_not_run(talk):
    call = {
        "type": "function_call",
        "call_id": "a",
        "name": "lookup",
        "arguments": "{}",
        "status": "incomplete",
    }
    assert talk(Verbatim({"status": "completed", "output": [call]})).ask().stop is Stop.CUT_OFF


@only("openai-compatible")
def test_a_careless_compatible_server_is_understood(talk, server):
    calls = [{"function": {"name": "lookup", "arguments": {"id": 7}}}, {"function": {"name": "lookup"}}]
    message = {"content": [{"type": "text", "text": "Looking."}], "reasoning": "Hmm.", "tool_calls": calls}
    chat = talk(Verbatim({"choices": [{"message": message, "finish_reason": "stop"}]}), Say("Done."))
    reply = chat.ask()
    chat.answer()
    chat.ask()
    assert (reply.stop, reply.text, reply.usage) == (Stop.CALLS, "Looking.", Usage())
    assert [json.loads(call.arguments) for call in reply.calls] == [{"id": 7}, {}]
    assert server.requests[-1].body["messages"][2]["reasoning"] == "Hmm."


@only("openai-compatible")
def test_empty_reasoning_goes_back_and_thinking_is_counted(talk, server):
    message = {"reasoning_content": "", "refusal": None, "tool_calls": [{"function": {"name": "lookup"}}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    chat = talk(Verbatim({"choices": [{"message": message}], "usage": usage}), Say("Done."))
    assert chat.ask().usage == Usage(input_tokens=10, output_tokens=105)
    chat.answer()
    chat.ask()
    assert server.requests[-1].body["messages"][2]["reasoning_content"] == ""


@only("openai")
@pytest.mark.parametrize(
    ("name", "include"), [("our-deployment", ["reasoning.encrypted_content"]), ("gpt-4.1", None)]
)
def test_openai_is_asked_for_the_reasoning_that_must_go_back(talk, server, settings_from, name, include):
    chat = talk()
    chat.model = connect(settings_from(server.config("openai").replace("test-model", name), server.environ))
    chat.ask()
    assert server.requests[0].body.get("include") == include


def test_each_request_begins_with_the_one_before(talk, server):
    chat = talk(Calls(("lookup", {"id": 1.5})))
    for _ in range(3):
        chat.ask()
        chat.answer()
    _, shorter, longer = (
        request.body.get("messages") or request.body["input"] for request in server.requests
    )
    assert longer[: len(shorter)] == shorter


@only("openai")
@pytest.mark.parametrize(("name", "reasons"), [("prod-chat", False), ("gpt-4-successor", True)])
def test_the_reasoning_setting_overrules_the_name(talk, server, settings_from, name, reasons):
    chat, section = talk(), server.config("openai").replace("test-model", name)
    chat.model = connect(settings_from(f"{section}reasoning = {json.dumps(reasons)}", server.environ))
    chat.ask()
    assert ("include" in server.requests[0].body) == reasons


def test_the_models_headers_are_sent(talk, server, settings_from, provider):
    headers = (
        'headers = { anthropic-workspace-id = "${WORKSPACE}", openai-project = "p1", authorization = "A b" }'
    )
    chat = talk()
    chat.model = connect(
        settings_from(server.config(provider) + headers, server.environ | {"WORKSPACE": "w1"})
    )
    chat.ask()
    sent = server.requests[0].headers
    assert (sent["anthropic-workspace-id"], sent["openai-project"], sent["authorization"]) == (
        "w1",
        "p1",
        "A b",
    )


def test_a_variable_in_the_models_headers_is_a_secret(server, settings_from):
    section = server.config() + 'headers = { x-gateway = "${GATEWAY}" }'
    assert "hunter2" not in scrubber_for(settings_from(section, {"GATEWAY": "hunter2hunter2"})).text(
        "hunter2hunter2"
    )
