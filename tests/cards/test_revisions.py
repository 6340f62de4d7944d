"""The one window for a no with words, and the card that follows a request for changes."""

import pytest

from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import email
from sayso_testing.playbooks import playbook
from sayso_testing.team import ANN, CAT
from sayso_testing.waiting import until

CHANGES = "sayso_request_changes"


@pytest.fixture
def window(team, slack, office):
    def window(task, user=ANN):
        before = Calls(email("ann"), email("bob"), email("eva"))
        after = Calls(email("ann"), email("bob", body="Dear Bob"), email("dan"))
        team.model.brain = playing(before, after, Say("Done."))
        team.start(playbook(team.folder, "call('send_email', {'to': 'ann'})"), tools=office.tools)
        slack.start_bot()
        slack.command(CAT, "C0SUPPORT", "/sayso", task)
        slack.click(user, slack.card(), CHANGES)
        until(lambda: (shown := slack.modal(user)) and shown.inputs, "the window")

    return window


@pytest.mark.parametrize("user", [ANN, CAT], ids=["approver", "requester"])
def test_a_revision_says_what_was_added_removed_or_changed(window, slack, user):
    window("Email them", user)
    slack.submit(user, {"What should change?": "Dan in place of Eva"})
    said = " ".join(slack.message("Revised.").plain.split())
    assert "Removed 1 call: • send_email to: eva Added 1 call: • call 3" in said
    assert "call 2: body: Hello → body: Dear Bob" in said


def test_for_a_playbook_it_is_a_decline_with_those_words(window, slack):
    window("do chase")
    slack.submit(ANN, {"Reason": "Not Ann"})
    (run,) = slack.runs()
    assert (run.outcomes(), run.cards()[0].items[0].reason) == (["declined"], "Not Ann")
