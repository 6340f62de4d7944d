"""Undo from a card, a record, a command or a thread, and what admins see of a timed one."""

import pytest

from sayso import ToolError
from sayso.store.states import Resolution
from sayso.tools.registry import as_tool
from sayso.undo import timed
from sayso_bot.on_call import alerts
from sayso_testing.accounts_desk import UNDOS, set_status
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.team import ADMIN, ANN, BOB, CAT, DAN
from sayso_testing.timed_undos import look, time_is_up
from sayso_testing.waiting import until

FOR_FOUR_HOURS = UNDOS.replace("[tools.add_member]", '[tools.add_member]\nsecret = ["reason"]')
FOR_FOUR_HOURS += '[[rules]]\ntools = ["add_member"]\naction = "approve"\nundo_after = "4h"\n'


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


def card_and_record(slack):
    """Of the first run, once the bot has caught up."""
    slack.settle()
    records = [each for each in slack.messages("C0SUPPORT") if "Sayso's record" in each.plain]
    return slack.messages("C0APPROVALS")[0], records[0]


def undone(team, slack, *calls, meanwhile=lambda: None):
    """Ann approves the calls, and then asks for their undo. Returns the undo, which Bob has approved."""
    slack.click(ANN, asked(team, slack, *calls), "sayso_approve")
    slack.message("Sayso's record")
    meanwhile()
    slack.click(ANN, slack.card("C0APPROVALS", "sayso_undo"), "sayso_undo")
    slack.click(BOB, slack.card(), "sayso_approve")
    (back := slack.runs()[-1]).ended()
    return back


def test_an_undone_job_says_by_whom_in_place_of_its_button(team, slack, desk):
    desk.status["fay"] = "suspended"  # So one of the writes changes nothing.
    team.start(UNDOS, tools=desk.tools)
    slack.start_bot()
    undone(team, slack, set_status("eve"), set_status("fay"))
    card, record = card_and_record(slack)
    assert "Undone: Set status" in card.plain
    for message in (card, record):
        assert f"*Undone* by <@{ANN}>" in str(message.blocks)
        assert "sayso_undo" not in message.action_ids


@pytest.mark.parametrize(
    ("other", "offered"), [(set_status("fay"), True), (("send_note", {"text": "Hi"}), False)]
)
def test_a_partly_undone_job_keeps_its_button_only_if_more_could_be_undone(team, slack, desk, other, offered):
    team.start(UNDOS, tools=desk.tools)
    slack.start_bot()
    undone(team, slack, set_status("eve"), other, meanwhile=lambda: desk.status.update(fay="closed"))
    for message in card_and_record(slack):
        assert "1 of 2 changes undone" in message.plain
        assert ("sayso_undo" in message.action_ids, "Undone:" in message.plain) == (offered, False)


def test_a_card_is_not_called_undone_while_a_write_that_a_rule_allowed_stands(team, slack, desk):
    team.start(UNDOS + '[[rules]]\ntools = ["send_note"]\naction = "allow"\n', tools=desk.tools)
    slack.start_bot()
    undone(team, slack, set_status("eve"), ("send_note", {"text": "Hi"}))
    assert "1 of 2 changes undone" in card_and_record(slack)[0].plain


def test_an_undo_in_doubt_is_shown_only_once_it_is_known_to_have_run(team, slack, desk):
    team.start(UNDOS, tools=desk.tools)
    slack.start_bot()
    back = undone(team, slack, set_status("eve"), meanwhile=lambda: setattr(desk, "trouble", OSError()))
    assert ["Undone" in each.plain for each in card_and_record(slack)] == [False, False]
    team.service.on_call.resolve(back.calls()[0].id, ADMIN, Resolution.HAPPENED)
    assert ["Undone" in each.plain for each in card_and_record(slack)] == [True, True]


@pytest.fixture
def granted(team, slack, desk, monkeypatch):
    """A run that has added Eve for four hours."""
    monkeypatch.setattr(alerts, "POLL_SECONDS", 0.1)
    team.start(FOR_FOUR_HOURS, tools=desk.tools)
    slack.start_bot()
    grant = "add_member", {"user": "eve", "reason": "the secret words"}
    slack.click(ANN, asked(team, slack, grant), "sayso_approve")
    (run,) = slack.runs()
    run.ended()
    return run


def alert_of_a_failed_end(team, slack, run):
    time_is_up(team, run).ended()
    look(team, run)
    return slack.message("should have been undone by now", slack.dm(ADMIN))


def test_it_is_dealt_with_stops_the_tries(team, slack, desk, granted, monkeypatch):
    desk.trouble = ToolError("Down for repairs.")
    alert = alert_of_a_failed_end(team, slack, granted)
    slack.click(ADMIN, alert, "sayso_dealt_with")
    slack.told(ADMIN, "will not try that undo again")
    desk.trouble = None
    monkeypatch.setattr(timed, "FIRST_RETRY", 0)
    look(team, granted)
    assert (len(slack.runs()), desk.members, team.service.undos.due(ADMIN)) == (2, {"eve"}, [])
    assert [event.actor for event in granted.events("undo.given_up")] == [ADMIN]
    assert ["Due to be undone" in each.plain for each in card_and_record(slack)] == [False, False]


def test_only_an_admin_says_that_it_is_dealt_with(team, granted):
    assert team.service.undos.give_up(granted.calls()[0].id, CAT).code == "not_allowed"
    assert len(team.service.undos.due(ADMIN)) == 1


def test_it_is_dealt_with_comes_too_late_once_the_end_has_worked(team, slack, desk, granted, monkeypatch):
    desk.trouble = ToolError("Down for repairs.")
    alert = alert_of_a_failed_end(team, slack, granted)
    desk.trouble = None
    monkeypatch.setattr(timed, "FIRST_RETRY", 0)
    look(team, granted).ended()
    slack.click(ADMIN, alert, "sayso_dealt_with")
    slack.told(ADMIN, "no longer due")
    assert granted.events("undo.given_up") == []


def test_an_alert_masks_a_secret_argument(team, slack, desk, granted):
    desk.trouble = ToolError("Down for repairs.")
    assert "user: eve, reason: [secret reason]" in alert_of_a_failed_end(team, slack, granted).plain


@pytest.mark.parametrize(
    ("gone", "toml", "why"),
    [
        ("remove_member", FOR_FOUR_HOURS, "remove_member"),
        ("get_members", FOR_FOUR_HOURS, "could not be compared"),
        ("add_member", "", "its tool is no longer available"),
        ("", "", "cannot be undone"),
    ],
    ids=["inverse", "read", "tool", "undo settings"],
)
def test_an_end_waits_with_admins_told_while_what_it_needs_is_gone(
    team, slack, desk, granted, monkeypatch, gone, toml, why
):
    team.start(toml, tools=[each for each in desk.tools if as_tool(each).spec.name != gone])
    assert why in alert_of_a_failed_end(team, slack, granted).plain.partition("What went wrong")[2]
    team.start(FOR_FOUR_HOURS, tools=desk.tools)
    monkeypatch.setattr(timed, "FIRST_RETRY", 0)
    assert (look(team, granted).outcomes(), desk.members) == (["ok"], set())


def test_admins_hear_of_an_end_whose_thing_had_changed(team, slack, desk, granted):
    desk.members.clear()
    time_is_up(team, granted)
    alert = slack.message("Sayso left it alone", slack.dm(ADMIN))
    assert ("user: eve" in alert.plain, list(alert.action_ids)) == (True, [])
