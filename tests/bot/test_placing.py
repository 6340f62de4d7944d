import pytest

from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import CAT
from sayso_testing.waiting import until

OWN_APPROVAL = '[approvals]\napprovers = ["requester"]'


def sent_to(slack, channel):
    writes = ("chat.", "files.")
    return [c for c in slack.calls if c.method.startswith(writes) and channel in c.args.values()]


@pytest.mark.parametrize(
    ("channel", "cause"), [("C0SHARED", "another organisation"), ("C0PRIVATE", "not been invited")]
)
def test_a_run_moves_to_a_dm_and_nothing_goes_to_its_channel(team, slack, office, channel, cause):
    slack.expect_refusal("channel_not_found")
    team.model.brain = playing(Calls(email("ann")), Say("Sent."))
    team.start(OWN_APPROVAL, tools=office.tools)
    slack.start_bot()
    slack.command(CAT, channel, "/sayso", "Email Ann")
    first = slack.message(cause, CAT)
    slack.click(CAT, slack.card(CAT), "sayso_approve")
    assert slack.message("Sent.", CAT).thread_ts == first.ts

    slack.say(CAT, slack.dm(CAT), "Again, please", first.ts)
    assert slack.message("Again, please").thread_ts == first.ts
    slack.settle()
    assert not sent_to(slack, channel)


def test_a_run_and_its_card_leave_a_channel_that_becomes_shared(team, slack, office):
    team.model.brain = playing(Calls(email("ann")), Say("Sent."))
    team.start(OWN_APPROVAL, tools=office.tools)
    slack.start_bot()
    slack.say(CAT, "C0SUPPORT", "@Sayso email Ann")
    card = slack.card("C0SUPPORT")
    slack.settle()
    slack.workspace.channels["C0SUPPORT"].is_ext_shared = True
    slack.click(CAT, card, "sayso_approve")
    slack.message("Sent.", CAT)
    slack.settle()
    left = [message.plain for message in slack.messages("C0SUPPORT") if message.user == "U0SAYSO"]
    assert left == ["Sayso can no longer show this here."] * 2


def test_a_run_moves_when_slack_refuses_its_answer(team, slack):
    team.configure()
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Count")
    slack.settle()
    slack.fail("chat.postMessage", "restricted_action")
    team.start()
    assert slack.message("Done.", CAT).thread_ts == slack.message("not allowed to post", CAT).ts


@pytest.mark.parametrize("channel", ["C0SHARED", "C0PRIVATE"])
def test_a_card_with_no_fit_channel_is_undeliverable(team, slack, office, channel):
    slack.expect_refusal("channel_not_found")
    team.start(f'[approvals]\napprovers = ["U0ANN"]\nchannel = "{channel}"', tools=office.tools)
    slack.start_bot()
    assert team.ask(Calls(email("ann"))).outcomes() == ["undeliverable"]
    slack.settle()
    assert not sent_to(slack, channel)


def test_a_card_that_slack_will_never_take_is_undeliverable(team, slack, office):
    team.start(tools=office.tools)
    run = team.ask(Calls(email("ann")))
    run.card()
    slack.on_call(
        "chat.postMessage",
        lambda call: (
            call.args["channel"] == "C0APPROVALS" and slack.fail("chat.postMessage", "invalid_blocks")
        ),
    )
    slack.start_bot()
    assert run.outcomes() == ["undeliverable"]


def test_a_question_that_can_reach_nobody_is_undeliverable(team, slack):
    team.start()
    slack.fail("conversations.open", "user_disabled", probability=1)
    slack.start_bot()
    run = team.ask(Calls(("ask_user", {"question": "Which?"})), channel="C0SHARED")
    assert run.outcomes() == ["undeliverable"]
    slack.settle()


def test_a_run_whose_first_message_is_deleted_gets_a_new_thread(team, slack):
    team.model.brain = playing(Calls(("ask_user", {"question": "Which one?"})), Say("Thanks."))
    team.start()
    slack.start_bot()
    slack.command(CAT, "C0SUPPORT", "/sayso", "Count")
    old = slack.message("Which one?")
    slack.settle()
    slack.delete(slack.message("Count"))
    until(lambda: slack.message("Which one?").thread_ts != old.thread_ts)
    slack.say(CAT, "C0SUPPORT", "Acme", slack.message("Count").ts)
    slack.message("Thanks.")
