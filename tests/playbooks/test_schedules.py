"""Which slots start. The clock is the test's, and each `tick` is one look by a worker's sweeper."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Barrier

import pytest

from sayso.audit.integrity.verify import verify
from sayso.runs import starting
from sayso.runs.core import Core
from sayso.store.wakeups import Wakeups
from sayso.worker.schedules import start_due
from sayso_testing.playbooks import playbook, schedule, scheduled_runs
from sayso_testing.team import CAT, on_both_databases


def at(text):
    return datetime.fromisoformat(f"2026-{text}").timestamp()


class Calendar:
    def __init__(self, team):
        self.team, self.now = team, at("01-01T00:00Z")

    def publish(self, when, sections, more=""):
        self.now = at(when)
        self.team.configure(playbook(self.team.folder, "print(1)", more) + sections, provider=None)
        self.team.core.publish_policy("reload")
        start_due(self.team.core)

    def tick(self, when, standing="member", *, finish=True):
        """A bot has looked Cat up just before, unless there is no `standing`."""
        self.now = at(when) if isinstance(when, str) else when
        if standing:
            self.team.set_person(CAT, standing)
        start_due(self.team.core)
        for run in scheduled_runs(self.team) if finish else ():
            if not run.row.ended_at:
                self.team.service.runs.cancel(run.id, CAT)

    @property
    def slots(self):
        return [run.row.slot for run in scheduled_runs(self.team)]

    @property
    def last(self):
        return self.team.service.runs.view(scheduled_runs(self.team)[-1].id)


@pytest.fixture
def calendar(team, monkeypatch):
    calendar = Calendar(team)
    monkeypatch.setattr(time, "time", lambda: calendar.now)
    return calendar


@pytest.mark.parametrize(
    ("cron", "evening", "slot"),
    [("30 2 * * *", "03-28T22:00Z", "03-29T03:00+02"), ("30 2 * * *", "10-24T22:00Z", "10-25T02:30+02")],
    ids=["forward", "back"],
)
def test_a_slot_starts_once_on_a_night_when_the_clocks_change(calendar, cron, evening, slot):
    calendar.publish(evening, schedule(cron, zone="Europe/Berlin"))
    for quarter in range(24):
        calendar.tick(at(evening) + 900 * quarter)
    assert (calendar.slots, calendar.last.run.created_at) == ([at(slot)], at(slot))


@on_both_databases
def test_workers_that_look_at_the_same_moment_start_a_slot_once(calendar, team):
    calendar.publish("06-01T08:00Z", schedule("0 9 * * *"))
    calendar.tick("06-01T08:59Z")
    workers, together = [Core.open(team.core.settings) for _ in range(4)], Barrier(4)
    calendar.now = at("06-01T09:00Z")

    def look(core):
        together.wait()
        start_due(core)
        core.db.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, workers))
    assert [run.row.state for run in scheduled_runs(team)] == ["queued"]


@on_both_databases
def test_workers_either_side_of_a_slot_start_no_runs_that_overlap(calendar, team, monkeypatch):
    def overtaken(*_):
        monkeypatch.setattr(starting, "read_files", lambda *_: [])
        calendar.tick("06-01T09:01:00Z", finish=False)
        return []

    calendar.publish("06-01T08:59:30Z", schedule("* * * * *"))
    monkeypatch.setattr(starting, "read_files", overtaken)  # The last step before a run is stored.
    calendar.tick("06-01T09:00:59Z", finish=False)
    assert [run.row.was_skipped for run in scheduled_runs(team)] == [True, False]


@pytest.mark.parametrize("last_look", ["06-01T08:59:59Z", "06-01T09:00:00Z"])
def test_a_restart_at_the_slot_neither_loses_nor_repeats_it(calendar, last_look):
    calendar.publish("06-01T08:00Z", schedule("0 9 * * *"))
    calendar.tick(last_look)
    calendar.publish("06-01T09:00:20Z", schedule("0 9 * * *"))
    assert calendar.slots == [at("06-01T09:00Z")]


def test_after_an_outage_only_the_latest_missed_slot_runs(calendar):
    calendar.publish("06-01T08:00Z", schedule("0 9 * * *"))
    calendar.tick("06-05T11:00Z")
    calendar.tick("06-05T11:01Z")
    assert calendar.slots == [at("06-05T09:00Z")]


def test_missed_slots_start_in_the_order_of_their_times(calendar, monkeypatch):
    started = []
    monkeypatch.setattr(Wakeups, "ring", lambda _, __, run: started.append(run))
    later = re.sub(r"schedules\.\w+", "schedules.close", schedule("0 10 * * *"))
    calendar.publish("06-01T08:00Z", later + schedule("0 9 * * *"))
    calendar.tick("06-01T11:00Z", finish=False)
    slots = {run.id: run.row.slot for run in scheduled_runs(calendar.team)}
    assert [slots[run] for run in started if run] == [at("06-01T09:00Z"), at("06-01T10:00Z")]


def test_a_clock_that_is_set_back_or_lags_repeats_nothing(calendar):
    calendar.publish("06-01T08:01Z", schedule("*/10 * * * *"))
    for when in ("09:00", "08:55", "09:00", "09:10", "09:05"):
        calendar.tick(f"06-01T{when}Z")
    assert calendar.slots == [at("06-01T09:00Z"), at("06-01T09:10Z")]


def test_a_clock_that_was_months_ahead_does_not_silence_the_schedule(calendar):
    calendar.publish("12-01T08:00Z", schedule("0 9 * * *"))
    for when in ("12-01T09:00Z", "06-01T08:00Z", "06-01T09:00Z"):
        calendar.tick(when)
    assert calendar.slots == [at("06-01T09:00Z"), at("12-01T09:00Z")]


def test_a_schedule_that_is_new_or_retimed_or_put_back_has_missed_nothing(calendar):
    for when, sections in [
        ("06-01T10:00Z", schedule("0 9 * * 1")),
        ("06-03T10:00Z", schedule("0 9 * * *")),
        ("06-03T11:00Z", ""),
        ("06-05T10:00Z", schedule("0 9 * * *")),
    ]:
        calendar.publish(when, sections)
        calendar.tick(when)
    calendar.tick("06-06T09:00Z")
    assert calendar.slots == [at("06-06T09:00Z")]


def test_a_slot_is_skipped_for_good_while_the_last_run_is_unfinished(calendar, team):
    calendar.publish("06-01T08:00Z", schedule("0 9 * * *"))
    calendar.tick("06-01T09:00Z", finish=False)
    calendar.tick("06-02T09:00Z")
    assert scheduled_runs(team)[0].id in calendar.last.reason
    calendar.tick("06-02T09:01Z")
    calendar.tick("06-03T09:00Z")
    assert [run.row.was_skipped for run in scheduled_runs(team)] == [False, True, False]
    assert not verify(team.db, None, lambda *_: None).faults


@pytest.mark.parametrize(
    ("sections", "more", "standing", "says"),
    [
        (schedule("0 9 * * *"), "", "deactivated", "you are deactivated"),
        (schedule("0 9 * * *"), 'users = ["S0FINANCE"]', "member", "you are not among its users"),
        (schedule("0 9 * * *", user="U0NOBODY"), "", "member", "could not be looked up"),
        (schedule("0 9 * * *"), 'schema.required = ["days"]', "member", "Give a value for days"),
        (schedule("0 9 * * *", 'task = "Sum up"'), "", "member", "no model"),
    ],
)
def test_a_slot_that_is_refused_is_a_failed_run_that_says_why(calendar, sections, more, standing, says):
    calendar.publish("06-01T08:00Z", sections, more)
    calendar.tick("06-01T09:03Z", standing)
    calendar.tick("06-01T09:04Z", standing)
    assert (len(calendar.slots), calendar.last.run.state) == (1, "failed")
    assert says in calendar.last.reason


def test_after_an_outage_nothing_starts_until_a_bot_has_seen_whether_its_person_is_still_there(calendar):
    calendar.publish("06-01T08:00Z", schedule("0 9 * * *"))
    calendar.tick("06-03T10:00Z", standing=None)
    assert calendar.slots == []
    calendar.tick("06-03T10:01Z", "deactivated")
    assert calendar.last.run.state == "failed"


def test_a_person_whom_slack_never_knew_fails_even_a_schedule_of_every_minute(calendar):
    calendar.publish("06-01T08:00Z", schedule("* * * * *", user="U0NOBODY"))
    calendar.tick("06-01T08:01Z")
    calendar.tick("06-01T08:03Z")
    assert calendar.slots == [at("06-01T08:03Z")]
    assert "could not be looked up" in calendar.last.reason


def test_thirty_schedules_of_one_person_and_minute_all_queue(calendar, team):
    calendar.publish(
        "06-01T08:00Z", "".join(schedule("0 9 * * *").replace("regular", f"s{n}") for n in range(30))
    )
    calendar.tick("06-01T09:00Z", finish=False)
    assert [run.row.state for run in scheduled_runs(team)] == ["queued"] * 30
