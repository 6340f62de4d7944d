"""A job that acts as its requester: a write runs only as the account for which its card was made."""

from contextlib import suppress
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso.gate import sign_ins
from sayso.service import Service
from sayso.tools.definition import SignInRequired
from sayso_testing.simulation.policies import ONE, Policy
from sayso_testing.simulation.rules.jobs import Jobs
from sayso_testing.team import CAT

logins = st.sampled_from(["cat", "root"])


class SignIns(Jobs):
    SITUATIONS = (
        "a sign-in woke the run",
        "an approved write ran as its requester",
        "a new sign-in was asked about again",
        "a sign-in ended under a write",
        "an account was disconnected under an approval",
    )
    OPENINGS = ("another account", "lapse", "disconnect", "no account")

    def sections(self):
        return self.site.sign_in_server.toml + super().sections()

    def begin(self, policy, job):
        self.server = self.site.sign_in_server
        self.accounts = Service(self.site.process(Policy(ONE, more=self.sections()))).accounts
        self.accounts.disconnect(CAT, self.server.service)  # What an earlier job left connected.
        super().begin(policy, replace(job, personal=True))

    def open(self, data):
        super().open(data)
        if self.opening != "no account":
            self.connect("cat")
        if self.opening == "another account":
            self.approve_and_connect_another("root", None)
            self.driver.work_until_idle()
        elif self.opening in ("lapse", "disconnect"):
            self.end_the_sign_in(self.opening == "disconnect", True)

    def play_on(self):
        if self._waits_for_a_sign_in():
            self.connect("cat")
        super().play_on()

    @rule(login=logins, bot_dies_at=st.sampled_from([None, None, 1, 2, 3, 4, 5, 6]))
    def connect(self, login, bot_dies_at=None):
        self.site.now += 1
        waited, service = self._waits_for_a_sign_in(), self.server.service
        address = self.server.consent(self.accounts.start(CAT, service), login)
        with self.site.dying_at(bot_dies_at) as life:
            self.accounts.finish(CAT, service, address)
        if life.ended:
            self.reached["a bot died in a sign-in"] += 1
            sign_ins.wake_connected(self.site.db)  # As the sweeper would.
        if not life.ended or self._stored_account() == login:
            self.oracle.account = login
        if waited and not life.ended:
            assert self.driver.run.wake_at <= self.site.now, "a sign-in left its run waiting"
            self.reached["a sign-in woke the run"] += 1
        self.driver.work()

    @rule(login=logins, first=st.sampled_from([None, "busy", "killed"]))
    def approve_and_connect_another(self, login, first):
        """Perhaps the write has been tried, and waits to be tried again."""
        self.approve_everything_and_work([first] if first else [], idempotent=True)
        self.connect(login)

    @rule(by_hand=st.booleans(), approved=st.booleans())
    def end_the_sign_in(self, by_hand, approved):
        """Unless that is done by hand, Sayso learns of it only when a call is turned away."""
        if approved and (card := self.card(0)):
            self.driver.approve_in_full(card)
            self.reached["an account was disconnected under an approval"] += by_hand
        if by_hand:
            self.accounts.disconnect(CAT, self.server.service)
            self.oracle.account = None
        else:
            self.server.accounts.clear()
        self.driver.work()

    def _stored_account(self):
        with suppress(SignInRequired):
            return self.server.accounts.get(self.site.personal_accounts.token(CAT))
        return None

    def _waits_for_a_sign_in(self):
        run = self.driver.run
        return not run.ended_at and "must connect" in (run.waiting_for or "")
