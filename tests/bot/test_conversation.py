"""Stopping a run, and answering it, in the words and places that come naturally."""

import json
import threading
from dataclasses import asdict

from sayso.service.metrics import read_figures
from sayso.service.people import Users
from sayso.store.tables import Arrival
from sayso_bot.intake import cancelling
from sayso_bot.intake.events import Request
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import ADMIN, CAT, DAN
from sayso_testing.waiting import until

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


def test_a_stop_that_overtakes_its_task_still_stops_it(team, slack, office, monkeypatch):
    has_looked, may_start, thread_of = threading.Event(), Users.may_start, cancelling.thread_of
    monkeypatch.setattr(Users, "may_start", lambda *given: has_looked.wait(90) and may_start(*given))
    monkeypatch.setattr(cancelling, "thread_of", lambda *given: (thread_of(*given), has_looked.set())[0])
    team.model.brain = playing(Calls(email("ann")), Say("Done."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.say(CAT, "C0SUPPORT", "stop", slack.say(CAT, "C0SUPPORT", "@Sayso email Ann").message.ts)
    slack.told(CAT, "You have cancelled")
    assert [run.row.state for run in slack.runs()] == ["cancelled"]


def test_only_what_was_written_after_a_question_answers_it_and_an_answer_freezes_nothing(team, slack):
    team.model.brain = playing(ASK, Say("Thanks."))
    team.start()
    slack.start_bot()
    asked = slack.say(ADMIN, "C0SUPPORT", "@Sayso close it").message
    slack.message("Which customer?")
    slack.settle()
    early = Request("early", "reply", ADMIN, "yes, go ahead", "C0SUPPORT", asked.ts, asked.ts)
    with team.db.write() as tx:
        tx.insert(
            Arrival(kind="request", key="early", body=json.dumps(asdict(early)), received_at=1, due_at=1)
        )
    slack.settle()
    slack.say(ADMIN, "C0SUPPORT", "@Sayso freeze", asked.ts)
    slack.told(ADMIN, "Nothing was frozen or thawed")
    [run] = slack.runs()
    run.ended()
    assert (run.calls()[0].envelope["result"], read_figures(team.db).freezes) == ("freeze", 0)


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
