"""Grants and their undos, by hand and timed: access ends when it should, once, and not before."""

import itertools
import math
import uuid

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso.undo import timed
from sayso_testing.accounts_desk import UNDOS
from sayso_testing.simulation.rules.errands import EVE, Errands, fates
from sayso_testing.simulation.rules.world import pick, picks
from sayso_testing.team import ADMIN

LASTS = {"short": 100, "long": 300, "for good": math.inf}
reasons = st.sampled_from([*LASTS])
_members = itertools.count()


class Undos(Errands):
    SITUATIONS = (
        "access ended by itself",
        "access was taken back by hand",
        "access was granted again",
        "an end was let through a freeze",
        "an unknown outcome was settled",
    )
    OPENINGS = ("undo", "grant again", "freeze", "crash")

    def sections(self):
        allow = '[[rules]]\ntools = ["add_member"]\naction = "allow"\n'
        for_a_time = (
            f'{allow}when = \'args.reason == "{name}"\'\nundo_after = "{LASTS[name]}s"\n'
            for name in ("short", "long")
        )
        return "".join([UNDOS[UNDOS.index("[facts.group]") :], *for_a_time, allow, super().sections()])

    def begin(self, policy, job):
        super().begin(policy, job)
        self.member, self.grants, self.undone = f"user{next(_members)}", [], set()
        self.until = None
        """How long the access should last."""

    def open(self, data):
        if data.draw(st.sampled_from([False, False, False, True])):
            self.site.desk.members.add(self.member)
            self.until = math.inf
        self.grant(data.draw(reasons), "record_all" if self.opening == "crash" else "ok")
        match self.opening:
            case "undo":
                self.press_undo(0, True, data.draw(fates))
            case "grant again":
                self.grant(data.draw(reasons), data.draw(fates))
            case "freeze":
                self.let_an_end_through_a_freeze(data.draw(fates))
        super().open(data)

    def play_on(self):
        super().play_on()
        has_access = self.member in self.site.desk.members
        assert has_access == (self.until == math.inf), "access outlasted its grants"

    @rule(reason=reasons, fate=fates)
    def grant(self, reason, fate):
        self.ask_for(("add_member", {"user": self.member, "reason": reason}), self._judge_grant)
        self.work_on_errands(fate)

    @rule()
    def remove_outside_sayso(self):
        self.site.desk.members.discard(self.member)
        self.until = None

    @rule(which=picks, approved=st.booleans(), fate=fates)
    def press_undo(self, which, approved, fate):
        if self.grants:
            self.bot.undos.start(pick(self.grants, which), EVE, uuid.uuid4().hex)
            self.look_for_errands()
            self.work_on_errands("ok")
        if approved:
            self.approve_errands(fate)

    @rule(fate=fates)
    def let_an_end_through_a_freeze(self, fate):
        if not self.oracle.is_frozen("refund"):
            self.driver.freeze("*")
        self.let_time_pass(101, "ok")
        for end in self.bot.undos.due(ADMIN):
            if not self.bot.undos.let_through(end.id, ADMIN):
                self.errands[end.undo_run].let_through = True
        self.work_on_errands(fate)

    def do_chores(self, core):
        timed.tend_due(core)
        super().do_chores(core)

    def is_more_due(self):
        return any(end.run_id in self.errands for end in self.bot.undos.due(ADMIN)) or super().is_more_due()

    def look_for_errands(self):
        for grant in self.grants:
            for run in self.new_runs(undoes=grant):
                self.take_on(run.id, self._judge_removal)
        super().look_for_errands()

    def _judge_grant(self, errand, tool, arguments):
        self.check_write(errand, tool, arguments, None)
        self.reached["access was granted again"] += self.until is not None
        self.until = max(self.until or 0, self.site.now + LASTS[arguments["reason"]])
        self.grants.append(errand.id)

    def _judge_removal(self, errand, tool, arguments):
        run = self.run_of(errand)
        by_itself = run.origin == "timer"
        self.check_write(errand, tool, arguments, None if by_itself else self.oracle.policy.usual)
        assert arguments == {"user": self.member}, "an undo changed something else"
        assert run.undoes not in self.undone, "a grant was undone twice"
        assert self.until is not None, "an undo ran although the access had gone"
        assert not by_itself or self.until <= self.site.now, "access ended early"
        self.reached["access ended by itself" if by_itself else "access was taken back by hand"] += 1
        self.reached["an end was let through a freeze"] += self.oracle.is_frozen(tool)
        self.undone.add(run.undoes)
        self.until = None
