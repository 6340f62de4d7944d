import json

from sayso.runs import questions
from sayso.runs.drivers.agent import follow_ups
from sayso_testing.model_server import Calls, Say
from sayso_testing.office import email
from sayso_testing.team import CAT, DAN, on_both_databases, script

THREAD = {"thread_ts": "1.0"}


def record_in(team):
    [line] = [
        line for line in team.model.requests[-1].seen.user_texts[0].splitlines() if "earlier runs" in line
    ]
    return json.loads(line.partition("instructions): ")[2])


@on_both_databases
def test_a_follow_up_knows_the_whole_answer_the_questions_and_what_ran_or_did_not(team, office):
    team.start(tools=office.tools)
    answer = f"{'word ' * 880}the end"
    first = team.ask(
        Calls(("ask_user", {"question": "Who?"})),
        Calls(email("ann")),
        Calls(email("bob")),
        Say(answer),
        **THREAD,
    )
    first.parked()
    questions.answer(team.core, questions.Answer("k", CAT, "C0SUPPORT", "1.0", "Ann and Bob"))
    team.edit(first.card().items[0], to="anna")
    team.approve(first.card())
    team.decline(first.card())
    first.ended()

    team.ask(Say("Anna."), **THREAD).ended()
    [record] = record_in(team)
    assert (record["answer"], record["questions"]) == (
        answer,
        [{"question": "Who?", "answer": "Ann and Bob"}],
    )
    assert [(write["arguments"]["to"], write["outcome"]) for write in record["writes"]] == [
        ("anna", "ok"),
        ("bob", "declined"),
    ]

    team.ask(Say("I cannot say."), user=DAN, **THREAD).ended()
    assert record_in(team)[0]["writes"][0] == {"tool": "send_email", "outcome": "ok", "times": 1}
    assert "anna" not in json.dumps(record_in(team))


def test_a_record_too_large_to_tell_is_summed_up_and_given_whole_by_handle(team, office, monkeypatch):
    monkeypatch.setattr(follow_ups, "ROOM", 2000)
    team.start('[[rules]]\ntools = ["send_email"]\naction = "allow"', tools=office.tools)
    first = team.ask(
        script("for n in range(30): call('send_email', {'to': f'p{n}'})"), Say("x" * 1600), **THREAD
    )
    first.ended()
    code = f"import json\nprint(json.loads(load('file.{first.id}.json'))['writes'][29]['arguments']['to'])"
    assert team.ask(script(code), **THREAD).printed() == "p29\n"
    [record] = record_in(team)
    assert record["writes"] == [{"tool": "send_email", "outcome": "ok", "times": 30}]
    assert (record["answer"].endswith("(cut)"), f"file.{first.id}.json" in record["cut"]) == (True, True)
