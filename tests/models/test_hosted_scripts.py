"""Anthropic's programmatic tool calling."""

import pytest

from sayso.models.conversation import ModelError, Stop, ToolDefinition, Usage
from sayso.models.schemas import has_ref_cycle
from sayso_testing.model_server import Calls, HostedCalls, HostedScript, Paused, Say, Verbatim

CALL = ("lookup", {"id": 7})
TREE = {"type": "object", "properties": {"child": {"$ref": "#"}}}
SHARED = {"type": "string"}


def tool(name, hosted=True, parameters=None):
    return ToolDefinition(
        name=name, description=name, parameters=parameters or {"type": "object"}, hosted=hosted
    )


@pytest.fixture
def provider():
    return "anthropic"


@pytest.fixture
def hosted(talk):
    def begin(*turns):
        chat = talk(*turns)
        chat.offer(tool("lookup"), tool("send", hosted=False), tool("tree", parameters=TREE))
        return chat

    return begin


def test_only_hosted_tools_without_a_cycle_are_offered_to_scripts(hosted, server):
    hosted().ask()
    (request,) = server.requests
    assert (request.seen.tools, request.seen.hosted_tools) == (["lookup", "send", "tree"], ["lookup"])
    assert request.body["tools"][0]["allowed_callers"] == ["direct", "code_execution_20260120"]


def test_no_code_runs_at_anthropic_unless_a_tool_is_hosted(talk, server):
    talk().ask()
    assert b"code_execution" not in server.requests[0].data


def test_a_scripts_calls_name_it_and_its_container_is_sent_only_while_it_runs(hosted, server):
    chat = hosted(
        HostedScript("await lookup()", CALL), HostedCalls(CALL, CALL), Calls(("send", {})), Say("Done.")
    )
    replies = []
    for _ in range(3):
        replies.append(chat.ask())
        chat.answer()
    assert chat.ask().text == "Done."

    ((script, source),) = replies[0].hosted_scripts.items()
    assert source == "await lookup()"
    assert [[call.hosted_script for call in reply.calls] for reply in replies] == [
        [script],
        [script] * 2,
        [None],
    ]
    assert (replies[1].stop, replies[1].usage, replies[1].hosted_scripts) == (Stop.CALLS, Usage(), {})
    assert ["container" in request.body for request in server.requests] == [False, True, True, False]


def test_user_text_waits_until_the_script_has_its_results(hosted, server):
    chat = hosted(HostedScript("...", CALL), Calls(CALL), Say("Done."))
    chat.ask()
    chat.answer()
    chat.say("Hurry.")
    chat.ask()
    chat.answer()
    chat.ask()
    assert [request.seen.task for request in server.requests] == [
        "Find ticket 7.",
        "Find ticket 7.",
        "Hurry.",
    ]


@pytest.mark.parametrize("turn", [Paused(text="Working."), HostedScript("...")])
def test_a_paused_reply_is_sent_back_last(hosted, server, turn):
    chat = hosted(turn, Say("Done."))
    assert chat.ask().stop is Stop.PAUSED
    assert chat.ask().text == "Done."
    assert server.requests[-1].body["messages"][-1]["role"] == "assistant"


def test_a_script_that_was_cut_off_is_recorded_but_not_sent_back(hosted, server):
    script = {
        "type": "server_tool_use",
        "id": "srvtoolu_1",
        "name": "code_execution",
        "input": {"code": "for"},
    }
    cut_off = {"content": [script], "stop_reason": "max_tokens", "container": {"id": "container_1"}}
    chat = hosted(Verbatim(cut_off), Say("Done."))
    assert chat.ask().hosted_scripts == {"srvtoolu_1": "for"}
    chat.say("Be brief.")
    assert chat.ask().text == "Done."


def test_another_provider_can_take_over_from_a_script(hosted, models):
    chat = hosted(HostedScript("...", CALL), Say("Done."))
    chat.ask()
    chat.answer()
    chat.model = models["openai"]
    assert chat.ask().text == "Done."


def test_a_tool_with_the_runners_name_is_explained(talk):
    chat = talk()
    chat.offer(tool("code_execution"))
    with pytest.raises(ModelError, match="rename that tool"):
        chat.ask()


@pytest.mark.parametrize(
    ("schema", "cyclic"),
    [
        (TREE, True),
        ({"$defs": {"a": {"items": [{"$ref": "#/$defs/b"}]}, "b": {"$ref": "#/$defs/a"}}}, True),
        ({"definitions": {"a/b c": {"not": {"$ref": "#/definitions/a~1b%20c"}}}}, True),
        ({"anyOf": [{"items": {"$ref": "#/anyOf/0"}}]}, True),
        ({"items": {"$anchor": "node", "items": {"$ref": "#node"}}}, True),
        ({"$id": "urn:tree", "items": {"$ref": "urn:tree"}}, True),
        ({"anyOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/a"}], "$defs": {"a": {}}}, False),
        ({"properties": {"a": SHARED, "b": SHARED, "$ref": SHARED}}, False),
        ({"anyOf": [{"$ref": "#/missing/0"}, {"$ref": "#missing"}, {"$ref": "urn:other"}]}, False),
        ({}, False),
    ],
)
def test_ref_cycles_are_found(schema, cyclic):
    assert has_ref_cycle(schema) is cyclic
