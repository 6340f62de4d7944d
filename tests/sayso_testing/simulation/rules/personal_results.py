"""A job that has used its requester's account: approvers see another tool's call only with their leave."""

from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso_testing.simulation.record import Line
from sayso_testing.simulation.rules.jobs import any_job
from sayso_testing.simulation.rules.sign_ins import SignIns
from sayso_testing.simulation.rules.world import picks
from sayso_testing.team import CAT


class PersonalResults(SignIns):
    """A rule allows the first refund, so the account is used before anybody has seen the job."""

    SITUATIONS = (
        "approvers were asked once the requester had agreed",
        "a write ran after its requester and its approvers",
        "the requester kept a call back",
    )
    OPENINGS = ("undecided", "agreed", "kept back")
    jobs = any_job.filter(lambda job: not job.playbook).map(
        lambda job: replace(job, lines=[Line(), Line("send"), *job.lines[:2]])
    )

    def begin(self, policy, job):
        super().begin(replace(policy, free_tool="refund"), job)

    def open(self, data):
        super().open(data)
        self.driver.work()
        if self.opening != "undecided":
            self.agree(0, False, {1} if self.opening == "kept back" else set(), "ok")

    def play_on(self):
        self.agree(0, False, set(), "ok")
        super().play_on()

    @rule(
        which=picks,
        stale=st.booleans(),
        untick=st.sets(st.integers(1, 2), max_size=1),
        then=st.sampled_from(["ok", "killed", None]),
    )
    def agree(self, which, stale, untick, then):
        """The requester presses Approve, perhaps on a card that is not theirs to decide."""
        if card := self.card(which, stale=stale):
            receipt = self.driver.click(card, CAT, untick=untick)
            self.reached["the requester kept a call back"] += bool(getattr(receipt, "declined", None))
        self.work([then] if then else [], False)
