"""Slack's own status under a run's thread."""

import threading

import pytest

from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.team import ANN, CAT
from sayso_testing.waiting import until


@pytest.fixture
def replies(team):
    """The model gives one reply for each release."""
    allowed, brain = threading.Semaphore(0), playing(Calls(email("ann")), Say("Sent."))
    team.model.brain = lambda seen: allowed.acquire(timeout=60) and brain(seen)
    yield allowed
    allowed.release(10)


def test_a_thread_shows_the_status_only_while_its_run_works(team, slack, office, replies):
    team.start(tools=office.tools)
    slack.start_bot()
    ts = slack.say(CAT, "C0SUPPORT", "@Sayso email Ann").message.ts
    until(lambda: slack.status("C0SUPPORT", ts) == "is working…")
    replies.release()
    card = slack.card("C0APPROVALS")
    until(lambda: not slack.status("C0SUPPORT", ts))
    slack.click(ANN, card, "sayso_approve")
    until(lambda: slack.status("C0SUPPORT", ts))
    replies.release()
    slack.message("Sent.")
    slack.settle()
    assert not slack.status("C0SUPPORT", ts)


def test_a_run_that_ends_leaves_the_status_of_another_in_its_thread(team, slack, office, replies):
    team.start(tools=office.tools)
    slack.start_bot()
    ts = slack.say(CAT, "C0SUPPORT", "@Sayso email Ann").message.ts
    slack.say(CAT, "C0SUPPORT", "@Sayso email Bob", ts)
    until(lambda: [run.row.state for run in slack.runs()] == ["running"] * 2)
    team.service.runs.cancel(slack.runs()[0].id, CAT)
    slack.settle()
    assert slack.status("C0SUPPORT", ts)
