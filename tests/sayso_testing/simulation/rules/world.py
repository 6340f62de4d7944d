"""What every subject shares: one job, the admin, deploys and time, and what must hold after each step."""

import sys
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from sayso_testing.simulation.driver import Driver
from sayso_testing.simulation.policies import BRIEF, DENIED, ONE, ROLES, SENIOR, TWO, Need, Policy
from sayso_testing.simulation.record import Job, Line
from sayso_testing.team import ANN, BOB, DAN

who_approves = st.sampled_from(
    [
        Policy(ONE),
        Policy(TWO),
        Policy(BRIEF),
        Policy(TWO, large=SENIOR, free_for="chase"),
        Policy(ONE, large=ROLES, by_fact=True),
        Policy(BRIEF, large=ROLES, free_without_cascade=True, by_fact=True),
        Policy(ONE, large=DENIED, by_fact=True),
        Policy(ONE, large=SENIOR),
        Policy(BRIEF, large=SENIOR, free_without_cascade=True),
        Policy(TWO, large=DENIED),
        Policy(replace(TWO, expires=100), large=SENIOR),
        Policy(Need((DAN,), 1, 3600), free_without_cascade=True),
    ]
)
policies = st.builds(
    replace,
    who_approves,
    free_tool=st.sampled_from(["send", None]),
    shows_payee=st.booleans(),
    rated=st.sampled_from([None, None, "send", "refund"]),
)
picks = st.integers(0, 5)


def pick(things, number):
    """Counting from the newest."""
    return things[-1 - number % len(things)]


class World(RuleBasedStateMachine):
    """A subject extends this. Any number of subjects make one machine, so each calls `super()`."""

    SITUATIONS = ()
    """A search must come to each, or it would pass without having tried it."""
    OPENINGS = (None,)
    """First steps that a search seldom takes by itself. Each gets a share of the examples."""
    jobs = st.just(Job([Line("send")]))
    policies = policies

    def __init__(self, installation, opening=None):
        super().__init__()
        self.opening = opening
        self.site, self.reached, self.driver = installation, installation.reached, None

    def sections(self):
        """What the subjects need in sayso.toml."""
        return ""

    @initialize(data=st.data())
    def ask(self, data):
        self.begin(data.draw(self.policies), data.draw(self.jobs))
        self.open(data)

    def begin(self, policy, job):
        self.driver = Driver(self.site, replace(policy, more=self.sections()), job)
        self.oracle = self.driver.oracle

    def open(self, data):
        """Take the first steps, without which the subject's rules would have nothing to act on."""

    def sweep(self):
        self.driver.sweep()

    def play_on(self):
        """Bring everything to its end, so that what is still approved or due is judged too."""

    def teardown(self):
        if not self.driver:
            return
        try:
            if not sys.exc_info()[0]:
                self.play_on()
        finally:
            self.driver.cancel()

    @rule(glob=st.sampled_from(["*", "refund"]))
    def freeze_or_thaw(self, glob):
        if self.oracle.is_frozen("refund"):
            self.driver.thaw()
        else:
            self.driver.freeze(glob)

    @rule(idempotent=st.booleans(), cascade=st.sampled_from([True, True, False]))
    def deploy(self, idempotent, cascade):
        self.driver.restart(idempotent=idempotent, cascade=cascade)
        self.driver.work()

    @rule(policy=policies, swept=st.booleans())
    def publish(self, policy, swept):
        self.driver.publish(replace(policy, more=self.sections()))
        if swept:
            self.sweep()

    @rule(seconds=st.sampled_from([101, 60, 3601]), swept=st.booleans())
    def wait(self, seconds, swept):
        self.driver.wait(seconds)
        if swept:
            self.sweep()

    @rule(leaver=st.sampled_from([None, None, ANN, BOB]))
    def change_the_world(self, leaver):
        if leaver:
            self.driver.deactivate(leaver)
        else:
            self.site.balance += 1

    @invariant()
    def cards_tell_the_truth(self):
        self.driver.check_cards_tell_the_truth()

    @invariant()
    def the_run_can_move(self):
        self.driver.check_run_can_move()

    @invariant()
    def the_ending_is_true(self):
        self.driver.check_the_ending_is_true()
