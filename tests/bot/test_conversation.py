"""Stopping a run, and answering it, in the words and places that come naturally."""

from support.model_server import Calls, Say, playing
from support.office import email
from support.team import CAT, DAN
from support.waiting import until

ASK = Calls(("ask_user", {"question": "Which customer?"}))


def test_cancel_or_stop_alone_cancels_the_run_of_its_thread_and_elsewhere_asks_which(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Done."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "stop")
    slack.told(CAT, "nothing to stop")
    for number, word in enumerate(["@Sayso cancel", "Stop!"], 1):
        asked = slack.say(CAT, "C0SUPPORT", f"@Sayso task {number}").message
        card = slack.card()
        slack.say(DAN, "C0SUPPORT", word, asked.ts)
        slack.command(CAT, "C0SUPPORT", "/sayso", "stop")
        assert slack.told(CAT, f"task {number}").action_ids == ["sayso_cancel"]
        slack.settle()
        assert not slack.runs()[-1].row.ended_at
        slack.say(CAT, "C0SUPPORT", word, asked.ts)
        assert slack.runs()[-1].ended().run.state == "cancelled"
        slack.settle()
        assert "sayso_approve" not in slack.latest(card).action_ids
    slack.told(DAN, "Only the person who started")
    assert (len(slack.runs()), office.done) == (2, [])


def test_a_task_that_may_mean_to_cancel_a_waiting_run_is_told_how_to(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Done."))
    team.start(tools=office.tools)
    slack.start_bot()
    asked = slack.say(CAT, "C0SUPPORT", "@Sayso email Ann").message
    slack.card()
    (waiting,) = slack.runs()
    slack.say(CAT, "C0SUPPORT", "@Sayso oops, please cancel that", asked.ts)
    assert waiting.id in slack.told(CAT, "reply with only").plain
    assert not waiting.row.ended_at


def test_a_dms_main_box_answers_the_one_open_question_or_sayso_asks_which(team, slack):
    team.model.brain = playing(ASK, Say("Thanks."))
    team.start()
    slack.start_bot()
    dm = slack.dm(CAT)
    for task in ("Refund them", "Email them"):
        slack.command(CAT, dm, "/sayso", task)
    questions = until(
        lambda: len(found := [m for m in slack.messages(dm) if "Which" in m.plain]) == 2 and found
    )
    slack.settle()
    slack.say(CAT, dm, "Acme")
    slack.told(CAT, "Reply in the thread of the one that you mean")
    slack.say(CAT, dm, "Globex", questions[0].thread_ts)
    slack.message("Thanks.")
    slack.say(CAT, dm, "status")
    slack.told(CAT, "Your runs")
    slack.say(CAT, dm, "Acme")
    slack.told(CAT, "took that as your answer")
    assert [run.ended().answer for run in slack.runs()] == ["Thanks.", "Thanks."]
    assert sorted(run.calls()[0].envelope["result"] for run in slack.runs()) == ["Acme", "Globex"]
