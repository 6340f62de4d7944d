"""Schedules that Eve asks for: only she confirms one, each time starts one run, and a stop is final."""

import time
import uuid
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso.store.tables import AskedSchedule
from sayso.worker import schedules
from sayso_testing.simulation.driver import HOUR
from sayso_testing.simulation.policies import Need
from sayso_testing.simulation.rules.errands import EVE, NOTE, Errands, deaths, fates
from sayso_testing.simulation.rules.world import pick, picks
from sayso_testing.team import ADMIN, ANN

HOURLY = "0 * * * *"
ONE_MORE = ("schedule_task", {"task": "Keep going", "cron": HOURLY})


@dataclass
class Schedule:
    id: str
    since: float
    once_at: float | None
    stopped: bool = False
    orphaned: bool = False
    """A time has come since its person left."""
    started: set[float] = field(default_factory=set)

    def due(self, now):
        """Its latest time, if one has come."""
        at = self.once_at or now - now % HOUR
        return at if self.since < at <= now and not self.stopped else None


class Schedules(Errands):
    SITUATIONS = (
        "a schedule was stored",
        "a task started once",
        "a task started again",
        "a scheduled run wrote",
        "a schedule was stopped by hand",
        "a schedule stopped when its person left",
        "an errand was edited",
    )
    OPENINGS = ("once", "edit", "leave")

    def begin(self, policy, job):
        super().begin(policy, job)
        self.schedules, self.times = [], {}

    def open(self, data):
        self.ask_for_a_schedule(self.opening == "once", False, "ok")
        if self.opening == "edit":
            self.edit_an_errand(0, EVE)
        self.approve_errands(data.draw(fates))
        self.let_time_pass(HOUR + 1, "ok", data.draw(deaths))
        self.let_eve_leave(self.opening == "leave")
        super().open(data)

    def play_on(self):
        self.let_time_pass(HOUR + 1, "ok")
        super().play_on()

    def wind_down(self):
        for which in range(len(self.schedules)):
            self.stop_a_schedule(which, ADMIN)
        super().wind_down()

    def teardown(self):
        try:
            super().teardown()
        finally:
            for each in self.rows(AskedSchedule):
                self.bot.playbooks.stop_schedule(each.id, ADMIN)

    @rule(once=st.booleans(), confirmed=st.booleans(), fate=fates)
    def ask_for_a_schedule(self, once, confirmed, fate):
        task, at = f"Chase {uuid.uuid4().hex[:8]}", int(self.site.now) + 100
        when = {"at": time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))} if once else {"cron": HOURLY}
        self.times[task] = at if once else None
        self.ask_for(("schedule_task", {"task": task, **when}), self._judge_storing)
        self.work_on_errands("ok" if confirmed else fate)
        if confirmed:
            self.approve_errands(fate)

    @rule(which=picks, user=st.sampled_from([EVE, ADMIN, ANN]))
    def stop_a_schedule(self, which, user):
        if self.schedules:
            refused = self.bot.playbooks.stop_schedule((schedule := pick(self.schedules, which)).id, user)
            assert refused or user != ANN, "someone stopped another's schedule"
            schedule.stopped |= user != ANN
            self.reached["a schedule was stopped by hand"] += not refused

    def do_chores(self, core):
        schedules.start_due(core)
        super().do_chores(core)

    def look_for_errands(self):
        for schedule in self.schedules:
            for run in self.new_runs(schedule=schedule.id):
                assert run.slot == schedule.due(self.site.now), "a schedule started when it was not due"
                assert run.slot not in schedule.started, "one time started two runs"
                assert run.requester == EVE, "a schedule ran as someone else"
                self.reached["a task started once"] += bool(schedule.once_at)
                self.reached["a task started again"] += bool(schedule.started)
                schedule.started.add(run.slot)
                schedule.orphaned = self.eve_has_left
                self.take_on(run.id, self._judge_scheduled, NOTE, ONE_MORE)
        super().look_for_errands()

    def check_chores_are_done(self):
        for schedule in self.schedules:
            if due := schedule.due(self.site.now):
                assert due in schedule.started, "a schedule missed its time"
                if schedule.orphaned or (self.eve_has_left and not self.rows(AskedSchedule, id=schedule.id)):
                    schedule.stopped = True
                    self.reached["a schedule stopped when its person left"] += 1
        known = {schedule.id for schedule in self.schedules if not schedule.stopped}
        assert {each.id for each in self.rows(AskedSchedule)} <= known, "a schedule stands that nobody wants"
        super().check_chores_are_done()

    def _judge_storing(self, errand, tool, arguments):
        self.check_write(errand, tool, arguments, Need((EVE,), 1, self.oracle.policy.usual.expires))
        stored = self.rows(AskedSchedule, task=arguments["task"])
        assert len(stored) == 1, f"one call stored {len(stored)} schedules"
        once_at = self.times[arguments["task"].rstrip("!")]  # An edit adds one.
        self.schedules.append(Schedule(stored[0].id, self.site.now, once_at))
        self.reached["a schedule was stored"] += 1

    def _judge_scheduled(self, errand, tool, arguments):
        assert tool != "schedule_task", "a scheduled run made a schedule"
        self.check_write(errand, tool, arguments, self.oracle.policy.usual)
        self.reached["a scheduled run wrote"] += 1
