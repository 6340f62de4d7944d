"""Undo from a card, a record, a command or a thread, and what admins see of a timed one."""

import pytest

from sayso.undo import timed
from sayso_bot.on_call import alerts
from sayso_testing.accounts_desk import UNDOS, set_status
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.waiting import until


def asked(team, slack, *calls):
    team.model.brain = playing(Calls(*calls), Say("Done."))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Do it")
    return slack.card()


@pytest.mark.parametrize("way", ["card", "record", "command", "thread"])
def test_every_way_to_ask_leads_to_one_card(team, slack, desk, way):
    team.start(UNDOS, tools=desk.tools)
    slack.start_bot()
    card = asked(team, slack, set_status("eve"), ("send_note", {"text": "Hi"}))
    assert "Can be undone, except for 1 of 2 (send_note)." in card.plain
    slack.click(ANN, card, "sayso_approve")
    record = slack.message("Sayso's record: 2 changes made")
    (run,) = slack.runs()
    if way == "card":
        slack.click(ANN, slack.card("C0APPROVALS", "sayso_undo"), "sayso_undo")
    elif way == "record":
        slack.click(DAN, record, "sayso_undo")
        slack.told(DAN, "Only a run's requester")
        slack.click(CAT, record, "sayso_undo")
    elif way == "command":
        slack.command(CAT, "C0SUPPORT", "/sayso", "undo")
        slack.told(CAT, "Say which run")
        slack.command(CAT, "C0SUPPORT", "/sayso", f"undo {run.id}")
    else:
        slack.say(CAT, "C0SUPPORT", "Undo that, please", thread_ts=run.row.thread_ts)
    slack.message("Left alone: 1 × send_note (cannot be undone)")
    slack.click(BOB, slack.card(), "sayso_approve")
    record = slack.message("1 change made, 1 left alone. The job is only partly done.", "C0SUPPORT")
    assert (record.thread_ts, desk.status["eve"]) == (run.row.thread_ts, "active")


def test_a_card_with_no_inverse_says_that_it_cannot_be_undone(team, slack, desk):
    team.start(UNDOS, tools=desk.tools)
    slack.start_bot()
    card = asked(team, slack, ("send_note", {"text": "Hi"}), ("send_note", {"text": "Bye"}))
    assert "Cannot be undone." in card.plain
    assert "Can be undone" not in card.plain
    slack.click(ANN, card, "sayso_approve")
    assert "Undo…" not in slack.message("Sayso's record: 2 changes made").plain


def test_an_admin_lets_a_held_end_through_from_slack(team, slack, desk, monkeypatch):
    monkeypatch.setattr(alerts, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(timed, "LOOK_AGAIN", 0.1)
    rule = '[[rules]]\ntools = ["add_member"]\naction = "approve"\nundo_after = "1s"\n'
    team.start(f'{UNDOS}{rule}[worker]\nlease = "3s"\n', tools=desk.tools)
    slack.start_bot()
    team.service.on_call.freeze("remove_member", ADMIN)
    card = asked(team, slack, ("add_member", {"user": "eve"}))
    assert "1 second after it runs" in card.plain
    slack.click(ANN, card, "sayso_approve")
    alert = slack.message("a freeze is holding that")
    for user, sees in ((CAT, True), (DAN, False)):
        slack.open_home(user)
        assert ("Due to be undone" in until(lambda user=user: slack.home(user), "Home").plain) == sees
    slack.click(ADMIN, alert, "sayso_let_through")
    slack.message("Undid 1 of 1 change.")
    assert desk.members == set()
