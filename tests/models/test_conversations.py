"""What holds for every provider. The server refuses a bad replay, so a next reply proves a good one."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.models.conversation import Reply, Stop, ToolDefinition, Usage, UserText
from sayso.models.providers import connect
from sayso_testing.model_server import PROVIDERS, Calls, ContextFull, CutOff, Empty, Filtered, Refusal, Say

CALL = ("lookup", {"id": 7})


def test_calls_get_their_results_and_the_model_answers(talk, server, provider):
    chat = talk(Calls(CALL, ("lookup", {"id": 8}), text="Looking."), Calls(CALL), Say("Found it."))
    first = chat.ask()
    chat.answer('{"n": 1}')
    chat.ask()
    chat.answer('{"n": 2}')
    last = chat.ask()

    assert (first.stop, first.text, first.provider) == (Stop.CALLS, "Looking.", provider)
    assert [(call.name, json.loads(call.arguments), call.hosted_script) for call in first.calls] == [
        ("lookup", {"id": 7}, None),
        ("lookup", {"id": 8}, None),
    ]
    assert (last.stop, last.text, last.calls) == (Stop.FINISHED, "Found it.", ())
    assert last.usage == Usage(input_tokens=100, cached_tokens=40, output_tokens=20)
    seen = server.requests[-1].seen
    assert (seen.system, seen.tools, seen.task, seen.step) == ("Be careful.", ["lookup"], "Find ticket 7.", 2)
    assert (seen.results, seen.all_results) == ([{"n": 2}], [{"n": 1}, {"n": 1}, {"n": 2}])


@pytest.mark.parametrize(
    ("turn", "stop"),
    [
        (CutOff(CALL, ("lookup", '{"id": ')), Stop.CUT_OFF),
        (Filtered(CALL, CALL), Stop.REFUSED),
        (Refusal("No.", CALL, CALL), Stop.REFUSED),
    ],
)
def test_calls_of_an_unfinished_reply_are_kept_but_not_sent_to_the_gate(talk, turn, stop):
    chat = talk(turn, Say("Again."))
    reply = chat.ask()
    assert (reply.stop, len(reply.calls)) == (stop, 2)
    chat.answer("Not run.", is_error=True)
    assert chat.ask().text == "Again."


@pytest.mark.parametrize(
    ("turn", "stop", "text"),
    [
        (Empty(), Stop.FINISHED, ""),
        (Say(" \n"), Stop.FINISHED, ""),
        (CutOff(), Stop.CUT_OFF, ""),
        (CutOff(text="It was"), Stop.CUT_OFF, "It was"),
        (Refusal("No."), Stop.REFUSED, "No."),
        (Filtered(), Stop.REFUSED, ""),
    ],
)
def test_the_conversation_goes_on_after_a_reply_with_no_answer(talk, turn, stop, text):
    chat = talk(turn, Say("Again."))
    reply = chat.ask()
    assert (reply.stop, reply.text.strip()) == (stop, text)
    chat.say("Go on.")
    assert chat.ask().text == "Again."


def test_a_reply_that_used_every_token_is_cut_off_whatever_the_server_says(
    talk, server, provider, settings_from
):
    chat = talk(Calls(CALL))
    chat.model = connect(settings_from(f"{server.config(provider)}\nmax_tokens = 20", server.environ))
    reply = chat.ask()
    assert (reply.usage.output_tokens, reply.stop) == (20, Stop.CUT_OFF)


@pytest.mark.parametrize("provider", ["openai"])
def test_every_item_of_a_responses_request_names_its_type(talk, server):
    chat = talk()
    chat.history += [Reply(stop=Stop.FINISHED, text="Found it."), UserText(text="And ticket 8?")]
    chat.ask()
    assert [item["type"] for item in server.requests[-1].body["input"]] == ["message"] * 3


def test_a_prompt_that_is_too_long_is_a_stop_and_not_an_error(talk):
    assert talk(ContextFull()).ask().stop is Stop.CONTEXT_FULL


@pytest.mark.parametrize(
    "arguments",
    ['{"id": 7', "[1, 2]", '{"id": NaN}', '{"a": ' * 300 + "1" + "}" * 300, '{"id": "\0'],
    ids=["cut", "list", "nan", "deep", "nul"],
)
def test_broken_arguments_reach_the_gate_as_written_and_go_back_empty(talk, server, arguments):
    chat = talk(Calls(("lookup", arguments)), Say("Sorry."))
    assert chat.ask().calls[0].arguments == arguments
    chat.answer("Invalid.", is_error=True)
    assert chat.ask().text == "Sorry."
    assert b'"input":{}' in server.requests[-1].data or b'"arguments":"{}"' in server.requests[-1].data


@pytest.mark.parametrize("arguments", ["", "  "])
def test_empty_arguments_are_an_empty_object(talk, arguments):
    assert talk(Calls(("lookup", arguments))).ask().calls[0].arguments == "{}"


@pytest.mark.parametrize("name", ["", "functions.look up", "x" * 200], ids=["empty", "odd", "long"])
def test_an_invented_tool_name_reaches_the_gate_and_does_not_break_the_history(talk, name):
    chat = talk(Calls((name, {})), Say("Sorry."))
    assert chat.ask().calls[0].name == name
    chat.answer("Unknown.", is_error=True)
    assert chat.ask().text == "Sorry."


def test_empty_and_repeated_ids_are_made_distinct_across_replies(talk):
    careless = Calls(*[CALL] * 5, ids=["call_0", "call_0", "", None, "sayso0002"])
    chat = talk(careless, careless, Say("Done."))
    ids = []
    for _ in range(2):
        ids += [call.id for call in chat.ask().calls]
        chat.answer()
    assert chat.ask().text == "Done."
    assert ids[0] == "call_0"
    assert len(set(filter(None, ids))) == 10


def test_user_text_can_follow_user_text_and_results(talk, server):
    chat = talk(Calls(CALL), Say("Done."))
    chat.say("Quickly.")
    chat.ask()
    chat.answer()
    chat.say("")
    chat.say("Last step.")
    chat.ask()
    assert server.requests[-1].seen.user_texts == ["Find ticket 7.", "Quickly.", "(empty)", "Last step."]


def test_a_run_opens_with_one_user_message(talk, server):
    chat = talk()
    chat.say("Quickly.")
    chat.ask()
    body = server.requests[0].body
    assert [message["role"] for message in body.get("messages") or body["input"]].count("user") == 1


@pytest.mark.parametrize("provider", ["openai-compatible"])
@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("\n<think>Ann is\nwrong.</think>\n\nSent.", "Sent."),
        ("<think>Ann is", ""),
        ("Ann is wrong.\n</think>\nSent.", "Sent."),
        ("<thought>Hmm.</thought>Sent.", "Sent."),
        ("[THINK]Hmm.[/THINK]Sent.", "Sent."),
        ("It ends with </think>.", "It ends with </think>."),
        ("Like so:\n<think>\nHmm.\n</think>", "Like so:\n<think>\nHmm.\n</think>"),
    ],
)
def test_thinking_stays_out_of_the_answer_and_in_the_history(talk, said, answer):
    reply = talk(Say(said)).ask()
    assert (reply.text, reply.raw["content"]) == (answer, said)


def test_lone_surrogates_and_nul_pass_in_both_directions(talk, server):
    chat = talk(Calls(("lookup", '{"id": "a\ud800"}'), text="b\udc00\0 😀"), Say("Done."))
    chat.say("c\ud83d\0 😀")
    reply = chat.ask()
    chat.answer("d\udfff\0")
    chat.ask()
    assert reply.text == "b\ufffd\ufffd 😀"
    assert json.loads(reply.calls[0].arguments) == {"id": "a\ud800"}
    seen = server.requests[-1].seen
    assert (seen.task, seen.results) == ("c\ufffd\0 😀", ["d\ufffd\0"])


@pytest.mark.parametrize("successor", PROVIDERS)
def test_a_run_survives_a_change_of_provider(talk, server, models, provider, successor):
    ids = ["functions.lookup:0", "x" * 90] if provider == "openai-compatible" != successor else None
    chat = talk(Empty(), Calls(CALL, ("lookup", '{"id'), ids=ids), Calls(CALL), Say("Done."))
    chat.ask()
    chat.say("Go on.")
    chat.ask()
    chat.answer("1")
    chat.model = models[successor]
    chat.ask()
    chat.answer("2")
    assert chat.ask().text == "Done."
    assert (server.requests[-1].seen.provider, server.requests[-1].seen.all_results) == (successor, [1, 1, 2])


def test_earlier_exchanges_need_no_raw_blocks(talk, server):
    chat = talk()
    chat.history[:0] = [UserText(text="Hello."), Reply(stop=Stop.FINISHED, text="An earlier answer.")]
    chat.ask()
    request = server.requests[-1]
    assert (request.seen.turns, request.seen.step) == (1, 0)
    assert b"An earlier answer." in request.data


def test_a_prompt_needs_no_tools(talk, server):
    chat = talk()
    chat.offer()
    assert chat.ask().text == "Done."
    assert "tools" not in server.requests[-1].body


def test_equal_prompts_are_equal_bytes_whatever_their_order(talk, server):
    one = ToolDefinition(name="a", description="A", parameters={"type": "object", "title": "A"})
    same = ToolDefinition(name="a", description="A", parameters={"title": "A", "type": "object"})
    other = ToolDefinition(name="b", description="B", parameters={})
    for tools in ((one, other), (other, same)):
        chat = talk()
        chat.offer(*tools)
        chat.ask()
    assert server.requests[0].data == server.requests[1].data


def test_threads_share_one_adapter(talk):
    talk(lambda seen: Calls(("lookup", {"task": seen.task})), lambda seen: Say(seen.results[0]["task"]))

    def converse(task):
        chat = talk()
        chat.say(task)
        chat.answer(chat.ask().calls[0].arguments)
        return chat.ask().text

    tasks = [f"Task {number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(converse, tasks)) == tasks
