import threading

import pytest

from sayso_bot.queues import claims
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import CAT, DAN, on_both_databases
from sayso_testing.waiting import until


@pytest.mark.parametrize(
    ("how", "when"),
    [(429, "before"), (503, "before"), ("hang_up", "after"), ("internal_error", "after")],
)
def test_a_post_that_fails_is_delivered_once_and_in_order(team, slack, how, when):
    team.start()
    team.ask().ended()
    seen = []

    def fail_each_first_try(call):
        if call.args["text"] not in seen:
            seen.append(call.args["text"])
            slack.fail("chat.postMessage", how, when=when)

    slack.on_call("chat.postMessage", fail_each_first_try)
    slack.start_bot()
    slack.settle()
    first, answer = slack.messages()
    assert (answer.thread_ts, answer.text) == (first.ts, "Done.")


def test_an_outage_delays_everything_and_loses_nothing(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Sent."))
    team.start(tools=office.tools)
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Email Ann")
    card = slack.card()
    slack.outage()
    team.approve((run := slack.runs()[0]).card())
    run.ended()
    assert slack.command(DAN, "C0SUPPORT", "/sayso", "status").ok
    assert slack.command(DAN, "C0SUPPORT", "/sayso", "cancel run_0000000000000000").ok
    until(
        lambda: (
            {"users.info", "response_url", "conversations.info"} <= {c.method for c in slack.calls if c.error}
        )
    )
    slack.heal()
    slack.settle()
    assert len(slack.ephemerals(DAN)) == 2
    assert len(slack.messages("C0SUPPORT")) == 3
    assert "sayso_approve" not in slack.latest(card).action_ids


def test_a_limit_on_edits_holds_up_no_answer(team, slack):
    team.configure()
    run = team.ask()
    slack.start_bot()
    slack.settle()
    slack.fail("chat.update", 429, retry_after=600)
    team.start()
    run.ended()
    slack.message("Done.")
    until(lambda: [call for call in slack.calls if call.method == "chat.update"])
    later = team.ask()
    later.ended()
    until(lambda: sum(message.text == "Done." for message in slack.messages()) == 2)
    assert sum(call.method == "chat.update" for call in slack.calls) == 1


def test_a_slow_channel_holds_up_no_other(team, slack):
    team.configure()
    unstuck = threading.Event()
    slack.on_call("chat.postMessage", lambda call: call.args["channel"] == "C0GENERAL" and unstuck.wait(60))
    for _ in range(8):
        team.ask(channel="C0GENERAL")
    slack.start_bot()
    team.ask(text="Elsewhere")
    slack.message("Elsewhere")
    assert not slack.messages("C0GENERAL")
    unstuck.set()
    slack.settle()
    assert len(slack.messages("C0GENERAL")) == 8


def test_a_card_does_not_wait_for_the_channel_of_its_run(team, slack, office):
    team.start(tools=office.tools)
    team.ask(Calls(email("ann"))).card()
    stop = slack.on_call(
        "chat.postMessage",
        lambda call: call.args["channel"] == "C0SUPPORT" and slack.fail("chat.postMessage", 429),
    )
    slack.start_bot()
    card = slack.message("Approval needed")  # It is not at rest: its link to the run is still to come.
    assert not slack.messages("C0SUPPORT")
    stop()
    slack.settle()
    assert slack.messages("C0SUPPORT")[0].ts.replace(".", "") in str(slack.latest(card).blocks)


def test_a_change_during_delivery_is_delivered_too(team, slack):
    team.configure()
    run = team.ask()
    stop = slack.on_call("chat.postMessage", lambda _: (stop(), team.service.runs.cancel(run.id, CAT)))
    slack.start_bot()
    slack.settle()
    assert "Cancelled" in slack.messages()[0].plain


@on_both_databases
def test_what_one_bot_acknowledged_and_never_handled_is_handled_by_the_next(team, slack, monkeypatch):
    monkeypatch.setattr(claims, "GRACE", 0)
    team.configure()
    slack.start_bot()
    slack.outage()
    assert slack.command(CAT, "C0SUPPORT", "/sayso", "Count the tickets").ok
    slack.stop_bots()
    slack.heal()
    slack.start_bot()
    slack.message("Count the tickets")


def test_the_bot_rides_out_the_loss_of_redis_and_of_its_connection(team, slack, redis_server):
    team.configure()
    slack.start_bot()
    redis_server.stop()
    slack.drop_connections("refresh_requested")
    until(lambda: slack.connections)
    slack.say(CAT, "C0SUPPORT", "@Sayso count the tickets")
    slack.message("Queued")
    redis_server.start()


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_the_bot_rides_out_the_loss_of_the_database(team, slack, postgres):
    team.configure('[worker]\nlease = "2s"')
    slack.start_bot("http")
    postgres.stop()
    try:
        assert "cannot reach its database" in slack.command(CAT, "C0SUPPORT", "/sayso", "Lost").body["text"]
        assert slack.say(CAT, slack.dm(CAT), "Count the tickets").status == 503
    finally:
        postgres.start()
    team.db.engine.dispose()
    until(lambda: slack.redeliver().ok)
    slack.message("Count the tickets")
    slack.settle()
    assert len(slack.runs()) == 1


def test_a_post_is_found_again_even_if_slack_drops_its_metadata(team, slack):
    team.configure()
    team.ask()
    slack.on_call("chat.postMessage", lambda call: call.args.pop("metadata", None))
    slack.fail("chat.postMessage", "hang_up", when="after")
    slack.start_bot()
    slack.settle()
    assert len(slack.messages()) == 1


def test_a_message_whose_blocks_slack_refuses_is_posted_more_simply(team, slack):
    team.start()
    team.ask(Say("The **whole** answer.")).ended()
    seen = []

    def refuse_each_first_try(call):
        if call.args["text"] not in seen:
            seen.append(call.args["text"])
            slack.fail("chat.postMessage", "invalid_blocks")

    slack.on_call("chat.postMessage", refuse_each_first_try)
    slack.start_bot()
    slack.settle()
    first, answer = slack.messages("C0SUPPORT")
    assert "Done" in first.plain
    assert answer.plain.splitlines() == ["The whole answer.", "Sayso's record: nothing was changed."]


def test_a_reply_takes_another_way_when_its_response_url_fails(team, slack):
    team.configure()
    slack.start_bot()
    slack.fail("response_url", 500, times=1000)
    slack.command(CAT, "C0SUPPORT", "/sayso", "status")
    slack.told(CAT, "no runs yet")
