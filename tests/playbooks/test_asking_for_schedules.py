"""Schedules that people ask for, with `schedule_task`."""

import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from sayso import tool
from sayso.on_call import restores
from sayso.runs.starting import Firing, Task, start_run
from sayso.store.tables import AskedSchedule, Event, Person, Run, asked_schedules
from sayso.worker import schedules
from sayso_bot.home import tab
from sayso_bot.playbooks.schedules import STOP
from sayso_testing.browser import browser_page
from sayso_testing.model_server import Calls, Say, playing
from sayso_testing.office import refund
from sayso_testing.playbooks import scheduled_runs
from sayso_testing.screen import Screen
from sayso_testing.team import ADMIN, ANN, CAT, DAN, RunHandle, on_both_databases
from sayso_testing.waiting import until

TASK = "Email Ann the open tickets"


def asking(**when):
    return Calls(("schedule_task", {"task": TASK} | (when or {"cron": "0 9 * * 1"})))


def stored(team):
    with team.db.read() as tx:
        return tx.select(AskedSchedule, sa.select(asked_schedules))


def confirmed(team, **when):
    run = team.ask(asking(**when))
    team.approve(run.card(), CAT)
    assert run.outcomes() == ["ok"]
    return stored(team)[-1]


def make_due(team):
    with team.db.write() as tx:
        tx.execute(sa.update(asked_schedules).values(next_at=time.time() - 1))


def move_cat_to(team, zone):
    with team.db.write() as tx:
        tx.update(Person, {"id": CAT}, {"time_zone": zone})


@pytest.fixture
def page():
    with browser_page(height=1000) as page:
        yield page


def test_a_schedule_asked_for_in_slack_runs_through_a_restart(team, slack, office, page):
    team.start(tools=office.tools)
    slack.start_bot()
    screen = Screen(page, slack)
    page.set_viewport_size({"width": 390, "height": 1000})
    page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
    team.model.brain = playing(asking(), Say("Scheduled."))
    slack.command(CAT, "C0SUPPORT", "/sayso", "Every Monday at 9, email Ann the open tickets")
    card = slack.card("C0SUPPORT")
    page.get_by_text("1 reply").click()
    screen.shows(page.locator("body"), "The next times", "schedule_card")
    assert (TASK in card.plain, stored(team)) == (True, [])
    slack.click(CAT, card, "sayso_approve")
    slack.message("Scheduled.")
    slack.stop_bots()
    team.stop()
    make_due(team)
    team.model.brain = playing(Calls(("send_email", {"to": "ann"})), Say("Sent."))
    team.start()
    slack.start_bot()
    card = slack.card("C0APPROVALS")
    assert ("asked, for Cat" in card.plain, office.done) == (True, [])
    slack.click(ANN, card, "sayso_approve")
    slack.message("Sent.", "C0SUPPORT")
    assert (office.emailed, len(scheduled_runs(team))) == (["ann"], 1)
    assert stored(team)[0].next_at > time.time()
    slack.command(CAT, "C0SUPPORT", "/sayso", "schedules")
    page.goto(f"{slack.url}?user={CAT}&channel=C0SUPPORT")
    screen.shows(page.locator("body"), "Runs as", "schedule_list")
    slack.click(CAT, slack.told(CAT, "Runs as"), STOP)
    slack.told(CAT, "is stopped")
    assert not stored(team)


@pytest.mark.parametrize(
    ("when", "said"),
    [
        ({"cron": "0 9 * * 1"}, "At 09:00 every Monday"),
        ({"at": "2099-01-02T09:00"}, "Once, on Fri 2 Jan 2099"),
    ],
)
def test_a_schedules_card_gives_its_times_in_words_alone(team, slack, office, when, said):
    team.start(tools=office.tools)
    slack.start_bot()
    team.ask(asking(**when))
    card = slack.card("C0SUPPORT").plain
    assert [each in card for each in (said, "Dry run", *when.values())] == [True, False, False]


def test_an_admin_stops_a_schedule_from_home(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    confirmed(team)
    slack.open_home(ADMIN)
    home = until(lambda: (view := slack.home(ADMIN)) and TASK in view.plain and view, "Home")
    slack.click(ADMIN, home, STOP)
    slack.message("is stopped")
    with team.db.read() as tx:
        assert tx.first(Event, kind="schedule.stopped").actor == ADMIN
    assert not stored(team)


def test_a_persons_own_stop_counts_while_slack_cannot_look_them_up(team, slack, office):
    team.start(tools=office.tools)
    slack.start_bot()
    confirmed(team)
    slack.command(CAT, "C0SUPPORT", "/sayso", "schedules")
    listed = slack.told(CAT, "Runs as")
    slack.fail("users.info", 503, times=1000)
    slack.click(CAT, listed, STOP)
    slack.told(CAT, "is stopped")
    assert not stored(team)


@pytest.mark.parametrize(("place", "scheduled_in"), [("D0CAT", ["D0CAT"]), ("C0SUPPORT", [])])
def test_a_run_that_went_private_schedules_nothing_in_the_channel(team, office, place, scheduled_in):
    team.start(tools=office.tools)
    card = (run := team.ask(asking())).card()
    with team.db.write() as tx:
        tx.update(Run, {"id": run.id}, {"personal": True, "channel": place})
    team.approve(card, CAT)
    run.ended()
    assert [each.channel for each in stored(team)] == scheduled_in


def test_a_schedule_that_exists_is_refused_before_anyone_is_asked(team, office):
    team.start(tools=office.tools)
    confirmed(team)
    again = team.ask(asking())
    assert (again.outcomes(), len(stored(team))) == (["tool_failed"], 1)
    assert "already scheduled" in again.calls()[0].envelope["error"]["message"]


def test_two_cards_for_one_schedule_make_it_once(team, office):
    team.start(tools=office.tools)
    card = (first := team.ask(asking())).card()
    confirmed(team)
    team.approve(card, CAT)
    assert (first.outcomes()[0] != "ok", len(stored(team))) == (True, 1)


def test_a_restore_does_not_revive_a_stopped_schedule(team, office):
    team.start(tools=office.tools)
    stopped, kept = confirmed(team), confirmed(team, cron="0 8 * * 2")
    team.stop()
    team.configure()
    restores.look(team.db, team.core.wakeups)
    make_due(team)
    team.db.close()
    copy = shutil.copy(file := team.db.engine.url.database, team.folder / "copy")
    team.service.playbooks.stop_schedule(stopped.id, CAT)
    restores.look(team.db, team.core.wakeups)
    team.db.close()
    shutil.copy(copy, file)
    restores.look(team.db, team.core.wakeups)
    schedules.start_due(team.core)
    assert (len(stored(team)), scheduled_runs(team)) == (2, [])
    team.service.playbooks.stop_schedule(stopped.id, ADMIN)
    team.service.on_call.thaw(ADMIN)
    schedules.start_due(team.core)
    assert [run.row.schedule for run in scheduled_runs(team)] == [kept.id]


def test_a_schedule_that_falls_due_in_a_freeze_writes_only_after_the_thaw(team, office):
    team.start('[[rules]]\ntools = ["refund"]\naction = "allow"', tools=office.tools)
    confirmed(team)
    team.model.brain = playing(Calls(refund(1, 40)), Say("Refunded."))
    team.service.on_call.freeze("*", ADMIN)
    make_due(team)
    schedules.start_due(team.core)
    (run,) = scheduled_runs(team)
    until(lambda: run.row.held, "the run to be frozen")
    assert office.done == []
    team.service.on_call.thaw(ADMIN)
    assert (run.outcomes(), len(office.done)) == (["ok"], 1)


def test_a_schedule_that_is_confirmed_in_a_freeze_is_made_after_the_thaw(team, office):
    team.start(tools=office.tools)
    card = (run := team.ask(asking())).card()
    team.service.on_call.freeze("*", ADMIN)
    team.approve(card, CAT)
    until(lambda: run.row.held, "the run to be frozen")
    assert not stored(team)
    team.service.on_call.thaw(ADMIN)
    assert (run.outcomes(), len(stored(team))) == (["ok"], 1)


def test_a_full_home_still_says_where_the_schedules_are(team, slack, office, monkeypatch):
    monkeypatch.setattr(tab, "MOST_BLOCKS", 0)
    team.start(tools=office.tools)
    slack.start_bot()
    confirmed(team)
    slack.open_home(CAT)
    assert "has 1 schedule that you can stop" in until(lambda: slack.home(CAT), "Home").plain


def test_others_neither_see_nor_stop_a_schedule(team, office):
    team.start(tools=office.tools)
    schedule, door = confirmed(team), team.service.playbooks
    assert (door.schedules(DAN), door.stop_schedule(schedule.id, DAN).code) == ([], "not_allowed")


@pytest.mark.parametrize("action", ["allow", "approve"])
def test_no_glob_takes_the_say_from_the_requester(team, office, action):
    team.start(f'[[rules]]\ntools = ["*"]\nscope = "write"\naction = "{action}"', tools=office.tools)
    run = team.ask(asking())
    team.click(run.card(), ANN)
    team.decline(run.card(), CAT)
    assert (run.outcomes(), stored(team)) == (["declined"], [])


def test_a_glob_can_deny_scheduling(team, office):
    team.start('[[rules]]\ntools = ["*"]\nscope = "write"\naction = "deny"', tools=office.tools)
    assert team.ask(asking()).outcomes() == ["not_permitted"]


def test_among_many_tools_it_is_activated_like_the_others(team, office):
    team.start("[limits]\nlisted_tools = 1", tools=office.tools)
    using = {"name": "schedule_task", "arguments": {"task": TASK, "cron": "0 9 * * 1"}}
    run = team.ask(Calls(("activate_tools", {"names": ["schedule_task"]})), Calls(("use_tool", using)))
    team.approve(run.card(), CAT)
    assert (run.outcomes(), run.row.active_tools, len(stored(team))) == (["ok", "ok"], ["schedule_task"], 1)


def test_a_schedule_confirmed_in_a_dm_stays_there(team, office):
    team.start(tools=office.tools)
    run = team.ask(asking(at="2099-01-02T09:00"))
    card = run.card()
    team.service.runs.place(run.id, "D0CAT", "1.0")
    team.approve(card, CAT)
    run.ended()
    assert [(each.channel, each.thread_ts) for each in stored(team)] == [("D0CAT", "1.0")]


def test_a_plugins_tool_of_that_name_keeps_working(team):
    @tool(scope="write")
    def schedule_task(job: int):
        """Schedule a job elsewhere."""

    team.start(tools=[schedule_task])
    run = team.ask(Calls(("schedule_task", {"job": 1})))
    team.approve(run.card(), ANN)
    assert (run.outcomes(), stored(team)) == (["ok"], [])


def test_a_change_of_zone_after_the_card_is_asked_about(team, office):
    team.start(tools=office.tools)
    move_cat_to(team, "Asia/Tokyo")
    run = team.ask(asking(at="2099-01-02T09:00"))
    card = run.card()
    assert "Fri 2 Jan 2099, 09:00 (Asia/Tokyo)" in card.items[0].preview
    move_cat_to(team, "Europe/Berlin")
    team.approve(card, CAT)
    until(lambda: "Berlin" in str(run.card().waiting[0].preview), "a new card")
    team.approve(run.card(), CAT)
    run.ended()
    assert stored(team)[0].next_at == datetime(2099, 1, 2, 9, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()


def test_times_that_cannot_be_kept_are_refused_before_anyone_is_asked(team, office):
    team.start(tools=office.tools)
    wrong = [{"cron": "Mondays"}, {"at": "2099-02-30T09:00"}, {"cron": "0 9 * * 1", "at": "2099-01-01T09:00"}]
    run = team.ask(*(asking(**when) for when in wrong), asking(at="2001-01-01T09:00"))
    assert run.outcomes() == ["invalid_arguments"] * 3 + ["tool_failed"]


def test_a_person_has_only_so_many_schedules(team, office, monkeypatch):
    monkeypatch.setattr("sayso.runs.scheduling.MOST_PER_PERSON", 1)
    team.start(tools=office.tools)
    confirmed(team)
    assert (team.ask(asking(cron="0 8 * * 2")).outcomes(), len(stored(team))) == (["tool_failed"], 1)


@on_both_databases
def test_a_scheduled_run_cannot_schedule(team, office):
    team.start(tools=office.tools)
    confirmed(team, at="2099-01-02T09:00")
    make_due(team)
    schedules.start_due(team.core)
    (run,) = scheduled_runs(team)
    assert (run.outcomes(), stored(team)) == (["unknown_tool"], [])


def test_a_run_that_a_webhook_started_cannot_schedule(team, office):
    team.start(tools=office.tools)
    team.model.brain = playing(asking(), Say("I cannot."))
    task = Task("key", CAT, "Look into it", "trigger", "C0SUPPORT", firing=Firing("disk", "key"))
    assert RunHandle(team, start_run(team.core, task).run_id).outcomes() == ["unknown_tool"]


def test_a_schedule_stops_when_its_person_leaves(team, office):
    team.start(tools=office.tools)
    confirmed(team)
    assert CAT in team.service.people.to_keep_current()
    team.set_person(CAT, "deactivated")
    make_due(team)
    schedules.start_due(team.core)
    (run,) = scheduled_runs(team)
    assert ("has left" in run.ended().reason, stored(team)) == (True, [])


def test_a_schedule_that_is_stopped_as_it_falls_due_starts_nothing(team, office):
    team.start(tools=office.tools)
    confirmed(team)
    team.stop()
    team.configure()
    make_due(team)
    (seen_by_a_worker,) = stored(team)
    team.service.playbooks.stop_schedule(seen_by_a_worker.id, CAT)
    schedules._start_asked(team.core, seen_by_a_worker, time.time())
    assert not scheduled_runs(team)


@pytest.mark.parametrize("cron", ["* * * * *", "0,14 9 * * 1", "5,55 * * * *", "0,30,59 0,23 * * *"])
def test_runs_under_15_minutes_apart_are_refused_before_the_card(team, office, cron):
    team.start(tools=office.tools)
    run = team.ask(asking(cron=cron))
    assert (run.outcomes(), run.cards(), stored(team)) == (["invalid_arguments"], [], [])
    assert "at least 15 minutes apart" in run.calls()[0].envelope["error"]["message"]


@pytest.mark.parametrize("cron", ["*/15 * * * *", "0 9 29 2 *"])
def test_runs_15_minutes_apart_or_more_are_accepted(team, office, cron):
    team.start(tools=office.tools)
    assert confirmed(team, cron=cron).cron == cron
