import json

import pytest
import sqlalchemy as sa

from sayso.store.tables import inbox
from sayso_bot.slack import directory
from sayso_bot.slack.markup import as_typed
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.slack_team import on_both_transports
from sayso_testing.team import ADMIN, CAT, DAN
from sayso_testing.waiting import until

ASK = Calls(("ask_user", {"question": "Which **customer**?"}))


def context_of(run):
    with run.team.db.read() as tx:
        return tx.payload(run.id, run.row.context)


@on_both_transports
def test_a_mention_that_arrives_many_times_starts_one_run(team, slack, transport):
    team.start()
    slack.start_bot(transport)
    asked = slack.say(CAT, "C0SUPPORT", "@Sayso is 1 < 2 & ann@example.com ok?", copies=2).message
    assert slack.redeliver().ok
    assert slack.message("Done.").thread_ts == asked.ts
    slack.settle()
    [run] = slack.runs()
    assert run.ended().task == "is 1 < 2 & ann@example.com ok?"
    with team.db.read() as tx:
        assert tx.execute(sa.select(inbox.c.body)).scalars().all() == [None]


def test_chatter_edits_and_other_bots_start_nothing(team, slack):
    team.configure()
    slack.start_bot()
    chatter = slack.say(CAT, "C0GENERAL", "Lunch?").message
    acks = [
        slack.say(DAN, "C0GENERAL", "Yes", chatter.ts),
        slack.edit(chatter, "@Sayso order lunch"),
        slack.say("U0OTHERBOT", "C0GENERAL", "@Sayso refund everyone"),
        slack.delete(chatter),
    ]
    slack.settle()
    assert all(ack.ok for ack in acks)
    assert not slack.runs()


def test_a_reply_in_a_dm_thread_continues_the_conversation(team, slack):
    team.start()
    slack.start_bot()
    asked = slack.say(CAT, slack.dm(CAT), "Count the tickets").message
    slack.message("Done.")
    slack.say(CAT, slack.dm(CAT), "And last week?", asked.ts)
    _, second = until(lambda: len(slack.runs()) == 2 and slack.runs())
    assert (second.ended().run.origin, second.row.thread_ts) == ("dm", asked.ts)


def test_a_mention_under_a_message_passes_its_thread_as_context(team, slack):
    team.configure()
    slack.start_bot()
    report = slack.say(DAN, "C0SUPPORT", "Acme's export is broken").message
    slack.say("U0GUEST", "C0SUPPORT", "Mine & theirs", report.ts)
    slack.say(CAT, "C0SUPPORT", "@Sayso deal with this", report.ts)
    assert slack.message("deal with this").thread_ts == report.ts
    assert context_of(slack.runs()[0]) == "Dan: Acme's export is broken\nGuest: Mine & theirs"


@pytest.mark.parametrize("reply", ["Acme", "@Sayso Acme"])
def test_only_the_requester_answers_a_question_and_that_starts_no_run(team, slack, reply):
    team.model.brain = playing(ASK, Say("Thanks."))
    team.start()
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Refund them")
    question = slack.message("Which customer?")
    assert question.live.mentions == {CAT}
    slack.say(DAN, "C0SUPPORT", "Globex", question.thread_ts)
    slack.settle()
    slack.say(CAT, "C0SUPPORT", reply, question.thread_ts)
    slack.message("Thanks.")
    slack.settle()
    [run] = slack.runs()
    assert run.calls()[0].envelope["result"] == "Acme"
    assert "Answered" in slack.latest(question).plain


def test_refusals_are_said_privately(team, slack):
    team.configure("[limits]\nuser_runs = 1")
    slack.start_bot()
    slack.command("U0GUEST", "C0SUPPORT", "/sayso", "Refund me")
    slack.told("U0GUEST", "you are a guest")
    slack.say("U0OUTSIDE", "C0SHARED", "@Sayso refund me")
    slack.told("U0OUTSIDE", "you are from another organisation")
    slack.command(CAT, "C0SUPPORT", "/sayso", "x" * 12_001)
    slack.told(CAT, "the limit is 12,000")
    assert not [message for message in slack.messages() if message.user == "U0SAYSO"]
    for task in ("One", "Two"):
        slack.command(CAT, "C0SUPPORT", "/sayso", task)
    slack.told(CAT, "which is the limit")
    assert len(slack.runs()) == 1


def test_a_failed_lookup_is_retried_and_then_refused_never_trusted(team, slack, monkeypatch):
    monkeypatch.setattr(directory, "LOOKUP_PAUSES", (0, 0))
    team.configure()
    slack.start_bot()
    slack.fail("users.info", 503, times=6)
    slack.command(CAT, "C0SUPPORT", "/sayso", "First")
    slack.told(CAT, "could not look you up")
    assert not slack.runs()
    slack.fail("users.info", 503, times=5)
    slack.command(CAT, "C0SUPPORT", "/sayso", "Second")
    slack.message("Second")


def test_a_word_is_a_command_only_when_it_is_the_whole_text(team, slack):
    team.configure()
    slack.start_bot()
    assert "/sayso status" in json.dumps(slack.command(CAT, "C0SUPPORT", "/sayso", " ").body)
    slack.say(DAN, "C0SUPPORT", "@Sayso")
    slack.told(DAN, "/sayso status")
    slack.command(CAT, "C0SUPPORT", "/sayso", "Status")
    slack.told(CAT, "no runs yet")
    slack.command(CAT, "C0SUPPORT", "/sayso", "cancel run_0000000000000000")
    slack.told(CAT, "no run with that id")
    assert not slack.runs()
    for task in ("cancel the Acme order", "cancel run_payroll", "status of ticket 7", "help Ann"):
        slack.command(CAT, "C0SUPPORT", "/sayso", task)
        slack.message(task)


def test_only_the_requester_or_an_admin_can_cancel(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Done."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "First")
    card, first = slack.card(), slack.message("First", "C0SUPPORT")
    slack.click(DAN, first, "sayso_cancel")
    slack.told(DAN, "Only the person who started")
    slack.click(CAT, first, "sayso_cancel")
    slack.message("Cat Chen cancelled the run", "C0SUPPORT")
    slack.message("Sayso's record: nothing was changed, 1 stopped.", "C0SUPPORT")
    slack.settle()
    assert not slack.latest(first).buttons
    assert "sayso_decline" not in slack.latest(card).action_ids

    slack.command(CAT, "C0SUPPORT", "/sayso", "Second")
    slack.card()
    slack.command(ADMIN, "C0GENERAL", "/sayso", f"cancel {slack.runs()[1].id}")
    slack.message("Ada Admin cancelled the run")
    assert not office.done


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("<@U0SAYSO>: tell <@U0ANN|ann> in <#C0A|sales>", "tell @ann (U0ANN) in #sales (C0A)"),
        ("ask <@U0ANN>, <!subteam^S0F|@finance>, <!here> <@U0SAYSO>", "ask @U0ANN, @finance (S0F), @here"),
        (
            "<http://a.example|a.example> <https://b.example?x=1&amp;y=2>",
            "a.example https://b.example?x=1&y=2",
        ),
        ("<https://bad.example|https://good.example>", "https://good.example (https://bad.example)"),
        ("<tel:2025550143|202-555-0143> <tel:+442079460000|020 7946 0000>", "202-555-0143 020 7946 0000"),
        ("<tel:9005550100|202-555-0143>", "202-555-0143 (tel:9005550100)"),
        (
            "<mailto:ann@example.com|Ann@Example.com> <http://a.example/|a.example>",
            "Ann@Example.com a.example",
        ),
        ("<http://xn--bcher-kva.example/a%C3%A4|bücher.example/aä>", "bücher.example/aä"),
        ("<http://a.example|https://a.example>", "https://a.example (http://a.example)"),
        ("&amp;lt; &lt;@U0ANN&gt; <#C0B|>", "&lt; <@U0ANN> #C0B"),
    ],
)
def test_slacks_escaping_is_decoded_once(sent, typed):
    assert as_typed(sent, "U0SAYSO") == typed
