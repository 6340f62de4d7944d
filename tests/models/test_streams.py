"""A streamed reply is the same as a whole one, and half of a reply is never taken for all of it."""

import json

import pytest

from sayso.models.conversation import ModelError, Stop, Usage
from sayso.models.providers import connect
from sayso_testing.model_server import Calls, CutOff, Say, Streamed, Verbatim

CHAT = pytest.mark.parametrize("provider", ["openai-compatible"])
BEGUN = {"type": "message_start", "message": {"content": [{"type": "text", "text": "I have"}]}}


def chunk(reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


def completion(reason, tokens=0, **message):
    choice = {"message": {"content": "I have", **message}, "finish_reason": reason}
    return Verbatim({"choices": [choice], "usage": {"prompt_tokens": tokens}})


@pytest.fixture
def long_talk(talk, server, settings_from, provider):
    def begin(*turns):
        chat = talk(*turns)
        chat.model = connect(settings_from(server.config(provider) + "max_tokens = 64000", server.environ))
        return chat

    return begin


def test_a_long_reply_is_streamed_and_goes_back_whole(long_talk, server):
    chat = long_talk(Calls(("lookup", {"id": 7}), ("lookup", {"id": 8}), text="Zoë\u2028🎉"), Say("Done."))
    reply = chat.ask()
    chat.answer()
    assert (reply.stop, reply.text) == (Stop.CALLS, "Zoë\u2028🎉")
    assert [json.loads(call.arguments) for call in reply.calls] == [{"id": 7}, {"id": 8}]
    assert reply.usage == Usage(input_tokens=100, cached_tokens=40, output_tokens=20)
    assert chat.ask().text == "Done."
    assert [request.body["stream"] for request in server.requests] == [True, True]


def test_a_call_that_is_cut_off_in_a_stream_is_not_completed(long_talk):
    reply = long_talk(CutOff(("lookup", '{"id": 7, "note": "ha'))).ask()
    assert (reply.stop, reply.calls[0].arguments) == (Stop.CUT_OFF, '{"id": 7, "note": "ha')


@CHAT
@pytest.mark.parametrize("marks", [{}, {"index": 0}])
def test_streamed_calls_with_no_index_of_their_own_stay_apart(long_talk, marks):
    calls = [{"function": {"name": "lookup", "arguments": f'{{"id": {id}}}'}, **marks} for id in (7, 8)]
    reply = long_talk(Streamed([*(chunk(tool_calls=[call]) for call in calls), chunk("stop")])).ask()
    assert [call.arguments for call in reply.calls] == ['{"id": 7}', '{"id": 8}']


@pytest.mark.parametrize(
    ("provider", "fault", "words"),
    [
        ("anthropic", Streamed([BEGUN]), "ended early"),
        ("anthropic", Streamed([BEGUN, {"type": "error", "error": {"type": "overloaded_error"}}]), "529"),
        ("anthropic", Verbatim(BEGUN["message"] | {"stop_reason": "tool_use"}), "held none"),
        ("anthropic", Verbatim(BEGUN["message"] | {"stop_reason": "a_future_reason"}), "a_future_reason"),
        ("openai", Streamed([{"type": "response.created"}]), "ended early"),
        ("openai", Streamed([{"type": "error", "code": "server_error", "message": "Oops"}]), "Oops"),
        ("openai", Verbatim({"status": "in_progress", "output": []}), "in_progress"),
        ("openai", Verbatim({"status": "incomplete", "incomplete_details": {"reason": "new"}}), "new"),
        ("openai-compatible", Streamed([chunk(content="I have"), "[DONE]"]), "ended early"),
        ("openai-compatible", Streamed([chunk(content="I"), {"error": {"code": 502}}]), "502"),
        ("openai-compatible", completion("insufficient_system_resource"), "insufficient_system_resource"),
        ("openai-compatible", completion("other", tool_calls=[{"function": {"name": "lookup"}}]), "other"),
        ("openai-compatible", completion("tool_calls"), "held none"),
        ("openai-compatible", completion(None), "no finish_reason"),
    ],
)
def test_a_reply_that_ends_for_no_known_reason_is_tried_again(talk, fault, words):
    with pytest.raises(ModelError, match=words) as raised:
        talk(fault).ask()
    assert raised.value.passing


@CHAT
def test_a_first_prompt_that_the_server_cut_is_a_failure(talk):
    chat = talk(completion("stop", 4096))
    chat.say("word " * 6000)
    with pytest.raises(
        ModelError, match=r"read 4,096 tokens of at least 6,0.*OLLAMA_CONTEXT_LENGTH"
    ) as raised:
        chat.ask()
    assert not raised.value.passing


@CHAT
def test_a_prompt_that_stops_growing_with_its_results_is_a_failure(talk):
    call = [{"function": {"name": "lookup"}}]
    chat = talk(*(completion("tool_calls", tokens, tool_calls=call) for tokens in (3000, 4000, 4096)))
    for _ in range(2):
        chat.ask()
        chat.answer("word " * 1000)
    with pytest.raises(ModelError, match="read 4,096 tokens of at least 5,000"):
        chat.ask()
